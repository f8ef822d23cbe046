"""What co-authors left in a Word file: its comments and its tracked changes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ctx_magic.sources.documents.formatting_as_text import with_marks
from ctx_magic.sources.documents.office_xml import attribute, parse, serialize
from ctx_magic.sources.documents.remarks import remark
from ctx_magic.workspace.text import clip, some

STORIES = ("word/document.xml", "word/footnotes.xml", "word/endnotes.xml")
CHANGES = {"ins": "inserted", "del": "deleted", "moveFrom": "moved away", "moveTo": "moved here"}
MAX_ANCHOR = 200  # characters
_CHANGE = re.compile(rb"[<:](%s) " % "|".join(CHANGES).encode())


def notice(parts: dict[str, bytes]) -> str:
    """Return a remark on who has made tracked changes, or "" if there are none."""
    authors = [_author(change) for _, root in _changed(parts) for change in _changes(root)]
    if not authors:
        return ""
    return remark(
        f"This document has tracked changes by {some(dict.fromkeys(authors))}. "
        "It is shown as if all were accepted. To see them, read it with raw=true."
    )


def with_changes(parts: dict[str, bytes]) -> dict[str, bytes]:
    """Return the parts with each tracked change as text, as in [deleted by Ann: words]."""
    shown = dict(parts)
    for name, root in _changed(parts):
        space = root.tag[: root.tag.index("}") + 1]
        for change in _changes(root):
            if change.find(".//{*}r") is None:  # It is a paragraph's end or a row's frame.
                continue
            opening = f"[{CHANGES[change.tag.removeprefix(space)]} by {_author(change)}: "
            change.tag = f"{space}smartTag"  # Its content is read as any other.
            for position, words in ((0, opening), (len(change) + 1, "]")):
                change.insert(position, root.makeelement(f"{space}r"))
                change[position].append(root.makeelement(f"{space}t"))
                change[position][0].text = words
        for piece in root.iter(f"{space}delText", f"{space}t"):
            piece.tag = f"{space}t"
            piece.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        shown[name] = serialize(root)
    return shown


def comments(parts: dict[str, bytes]) -> Iterator[str]:
    """Yield each comment, with its author and the words to which it is attached."""
    if not parts.get("word/comments.xml"):
        return
    anchors = {key: words for name in STORIES for key, words in _anchors(parts.get(name, b""))}
    for comment in parse(parts["word/comments.xml"]).iter("{*}comment"):
        anchor = clip(anchors.get(attribute(comment, ".", "id"), ""), MAX_ANCHOR)
        where = f" on “{anchor}”" if anchor else ""
        yield f"{remark(f'A comment by {_author(comment)}{where}:')} {words_of(comment)}"


def words_of(element: Any) -> str:
    lines = ("".join(t.text or "" for t in p.iter("{*}t")) for p in element.iter("{*}p"))
    return with_marks(" ".join(" ".join(lines).split()))


def _anchors(part: bytes) -> Iterator[tuple[str, str]]:
    """Yield each comment's id with the words of its range, or else with those of its paragraph."""
    if not part:
        return
    pieces: list[str] = []
    starts: dict[str, int] = {}
    ranges: dict[str, str] = {}
    for element in parse(part).iter("{*}*"):
        kind = element.tag.rpartition("}")[2]
        if kind in ("t", "delText", "p", "tab", "br"):
            pieces.append(element.text or "" if kind in ("t", "delText") else " ")
        elif kind.startswith("comment"):
            key = attribute(element, ".", "id")
            if kind == "commentRangeStart":
                starts[key] = len(pieces)
            elif kind == "commentRangeEnd" and key in starts:
                ranges[key] = with_marks("".join(pieces[starts[key] :]).strip())
            elif kind == "commentReference":
                yield key, ranges.get(key) or words_of(next(element.iterancestors("{*}p")))


def _changed(parts: dict[str, bytes]) -> list[tuple[str, Any]]:
    return [(name, parse(parts[name])) for name in STORIES if _CHANGE.search(parts.get(name, b""))]


def _changes(root: Any) -> list[Any]:
    return list(root.iter(*("{*}" + tag for tag in CHANGES)))


def _author(element: Any) -> str:
    return attribute(element, ".", "author") or "someone"
