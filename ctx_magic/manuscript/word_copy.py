"""A copy of a Word file with comments and tracked changes. All else in it stays as it was."""

from __future__ import annotations

import copy
import io
import posixpath
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ctx_magic.manuscript.document import Edit, Remark, Text
from ctx_magic.sources.documents.office_xml import attribute

AUTHOR = "ctx-magic"
COMMENTS_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.comments+xml"
_KEEPS_SPACES = "{http://www.w3.org/XML/1998/namespace}space"


def name_of(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


@dataclass
class Character:
    """Where one character of the text stands in the XML."""

    element: Any
    offset: int
    is_plain: bool  # It is in no field, equation or text box, so it may be changed.
    around: list[Any]  # what a comment on it must go around, if not its own run


class Package:
    """The parts of a Word file, of which some have been parsed."""

    def __init__(self, parts: dict[str, bytes]) -> None:
        self._parts = parts
        self.trees: dict[str, Any] = {}
        links = self.tree("_rels/.rels")
        main = {link.get("Type", "").rpartition("/")[2]: link for link in links}["officeDocument"]
        self.main: str = main.get("Target", "").lstrip("/")
        self._types: str = main.get("Type").removesuffix("officeDocument")
        self._folder, name = posixpath.split(self.main)
        self._links = posixpath.join(self._folder, "_rels", f"{name}.rels")
        parts.setdefault(self._links, etree.tostring(etree.Element(links.tag, nsmap=links.nsmap)))

    def tree(self, name: str) -> Any:
        if name not in self.trees:
            parser = etree.XMLParser(resolve_entities=False)
            self.trees[name] = etree.fromstring(self._parts[name], parser)
        return self.trees[name]

    def related(self, kind: str) -> str:
        """Return the name of the part that holds the styles, footnotes or comments, or ""."""
        links = [x for x in self.tree(self._links) if x.get("Type") == self._types + kind]
        return posixpath.join(self._folder, links[0].get("Target", "")).lstrip("/") if links else ""

    def comments(self) -> Any:
        """Return the comments, for which a part is made if the file has none."""
        if not self.related("comments"):
            name = posixpath.join(self._folder, "comments.xml")
            space = etree.QName(self.tree(self.main)).namespace
            self.trees[name] = etree.Element(f"{{{space}}}comments", nsmap={"w": space})
            link = {"Id": "rIdComments", "Type": f"{self._types}comments", "Target": "comments.xml"}
            _append(self.tree(self._links), "Relationship", link)
            types = self.tree("[Content_Types].xml")
            if all(known.get("PartName") != f"/{name}" for known in types):
                _append(types, "Override", {"PartName": f"/{name}", "ContentType": COMMENTS_TYPE})
        return self.tree(self.related("comments"))

    def packed(self) -> bytes:
        parts = self._parts | {
            name: etree.tostring(root, encoding="UTF-8", standalone=True)
            for name, root in self.trees.items()
        }
        with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, part in parts.items():
                is_text = name.endswith((".xml", ".rels"))  # Pictures are compressed already.
                archive.writestr(name, part, None if is_text else zipfile.ZIP_STORED)
        return out.getvalue()


class WordCopy:
    def __init__(self, package: Package, characters: list[Character]) -> None:
        self._package, self._characters = package, characters
        self._comments = package.comments()
        self._space = etree.QName(self._comments).namespace
        key = f"{{{self._space}}}id"
        taken = (e.get(key, "") for root in package.trees.values() for e in root.iter("{*}*"))
        self._ids = count(max((int(i) for i in taken if i.isdecimal()), default=0) + 1)
        self._date = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def with_remarks(self, remarks: Sequence[Remark]) -> bytes:
        for remark in remarks:
            edits = [(edit, self._runs(edit.old)) for edit in remark.edits]
            around = self._of(remark.number)[0].around
            self._comment(around or self._runs(remark.number), remark.words)
            for edit, runs in edits:
                self._track(edit, runs)
        return self._package.packed()

    def _of(self, text: Text) -> list[Character]:
        spans = dict.fromkeys(filter(None, text.origins))
        return [character for start, end in spans for character in self._characters[start:end]]

    def _runs(self, text: Text) -> list[Any]:
        """Give the text runs of its own, and return them."""
        start, end = text.extent or (0, 0)
        self._cut_before(start)
        self._cut_before(end)
        elements = dict.fromkeys(character.element for character in self._of(text))
        for element in elements:
            if (previous := element.getprevious()) is not None and name_of(previous) != "rPr":
                self._part_after(previous)
            self._part_after(element)
        return [element.getparent() for element in elements]

    def _cut_before(self, index: int) -> None:
        """Make this character the first of its element."""
        if index == len(self._characters) or not (offset := self._characters[index].offset):
            return
        head = self._characters[index].element
        head.set(_KEEPS_SPACES, "preserve")
        head.addnext(tail := copy.deepcopy(head))
        head.text, tail.text = head.text[:offset], head.text[offset:]
        for character in self._characters[index : index + len(tail.text)]:
            character.element = tail
            character.offset -= offset

    def _part_after(self, element: Any) -> None:
        """Move what follows an element into a twin of its parent, a run or an insertion."""
        parent, rest = element.getparent(), list(element.itersiblings())
        if rest:
            parent.addnext(twin := etree.Element(parent.tag, parent.attrib))
            twin.extend(copy.deepcopy(style) for style in parent.findall("{*}rPr"))
            for revision in twin.iter("{*}ins", "{*}moveTo", "{*}rPrChange"):
                revision.set(f"{{{self._space}}}id", str(next(self._ids)))
            twin.extend(rest)

    def _put_after(self, element: Any, new: Any) -> None:
        """Put our own work after an element, and outside another person's insertion."""
        while name_of(element.getparent()) in ("ins", "moveTo"):
            self._part_after(element)
            element = element.getparent()
        element.addnext(new)

    def _comment(self, around: list[Any], words: str) -> None:
        comment = self._signed("comment")
        _append(_append(_append(comment, "p"), "r"), "t").text = words
        self._comments.append(comment)
        key = attribute(comment, ".", "id")
        start = self._new("commentRangeStart", id=key)
        if (previous := around[0].getprevious()) is None:
            around[0].addprevious(start)
        else:
            self._put_after(previous, start)
        self._put_after(around[-1], end := self._new("commentRangeEnd", id=key))
        end.addnext(run := self._new("r"))
        run.append(self._new("commentReference", id=key))

    def _track(self, edit: Edit, runs: list[Any]) -> None:
        new = self._new("r")
        new.extend(copy.deepcopy(style) for style in runs[-1].findall("{*}rPr"))
        etree.strip_elements(new, "{*}rPrChange")
        _append(new, "t", {_KEEPS_SPACES: "preserve"}).text = edit.new
        for run in runs:
            run.addprevious(deletion := self._signed("del"))
            deletion.append(run)
            for text in run.findall("{*}t"):
                text.tag = f"{{{self._space}}}delText"
        if edit.new:
            self._put_after(runs[-1].getparent(), insertion := self._signed("ins"))
            insertion.append(new)

    def _signed(self, name: str) -> Any:
        return self._new(name, id=str(next(self._ids)), author=AUTHOR, date=self._date)

    def _new(self, name: str, **attributes: str) -> Any:
        qualified = {f"{{{self._space}}}{key}": value for key, value in attributes.items()}
        return etree.Element(f"{{{self._space}}}{name}", qualified)


def _append(parent: Any, name: str, attributes: dict[str, str] | None = None) -> Any:
    """Add a child in its parent's namespace."""
    return etree.SubElement(parent, f"{{{etree.QName(parent).namespace}}}{name}", attributes)
