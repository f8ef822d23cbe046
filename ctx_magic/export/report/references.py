"""A report's references. Their details come from a bibliography or a paper, never from a model."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.export.report.document import Document
from ctx_magic.export.report.input_files import fetched_pages
from ctx_magic.export.report.tree import NO_ATTRIBUTES, node, text, warning
from ctx_magic.journal.events import Citation, Event, Json
from ctx_magic.sources.documents import office_xml, pandoc
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import without_locator
from ctx_magic.sources.documents.pandoc import Node
from ctx_magic.sources.records.reference import doi_in, with_comma
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.text import encoding_of

READERS = {".bib": "biblatex", ".bibtex": "bibtex", ".ris": "ris", ".json": "csljson"}
DISTINCTIVE = 30  # letters, from which a title alone is taken to identify a work


class References:
    """The works that a report may cite, as CSL JSON by their keys."""

    def __init__(
        self, document: Document, branch: list[Event], workspace: Workspace, converter: Converter
    ) -> None:
        self._document, self._workspace, self._converter = document, workspace, converter
        self._pages = {page["text"]: page for page in fetched_pages(branch)}
        self._works: dict[str, Json] = {}
        self._keys: dict[str, str] = {}  # by whatever identifies a work
        self._short_keys: dict[str, set[str]] = {}  # RIS records' keys, by first author and year
        self._papers: dict[str, Json] = {}  # what each cited file says of itself
        self._has_bibliography = False

    def add_bibliography(self, name: str, data: bytes) -> None:
        if not (reader := READERS.get(Path(name).suffix.lower())):
            raise AgentError(f"The bibliography {name} must be a .bib, .ris or CSL .json file.")
        source = data.decode(encoding_of(data) or "utf-8", "replace")
        if reader == "ris":
            source = "".join(_strict_ris(source))
        try:
            works = json.loads(pandoc.run(source.encode(), f"--from={reader}", "--to=csljson").data)
        except Unreadable as reason:
            raise AgentError(f"{name} {reason} Mend it, or export it again.") from None
        if not works:
            raise AgentError(f"{name} holds no reference. Export it again.")
        self._has_bibliography = True
        for work in works:
            self._add(work)
            if reader == "ris":
                self._short_keys.setdefault(_short_key(work), set()).add(work["id"])

    def cite(self, citation: Citation) -> list[Node]:
        """Return a checked citation as one of pandoc's, or nothing if its work is not known."""
        source, fetched = without_locator(citation.source), self._pages.get(citation.path, {})
        if citation.path not in self._papers:
            self._papers[citation.path] = {}
            with suppress(Unreadable, OSError):
                path = self._workspace.resolve(fetched.get("original", citation.path))
                self._papers[citation.path] = self._converter.paper_details(path)
        paper = self._papers[citation.path]
        names = [*_names(paper), *_names({"URL": source}), f"key {Path(source).stem}"]
        names.append(file := f"file {citation.path}")
        key = next(filter(None, map(self._keys.get, names)), "")
        if not key and paper.keys() >= {"title", "author", "issued"}:
            self._add(paper | {"id": (key := f"paper {len(self._works)}")})
            self._keys[file] = key
        if not key:
            return []
        page = _page(citation.place, paper, self._works[key])
        retraction = warning("retracted") if citation.is_retracted else []
        return [{"t": "Space"}, node("Cite", [[_cited(key, page)], []]), *retraction]

    def resolved(self, tree: Node, styles: dict[str, bytes]) -> Node:
        """Return the tree with its citations in any CSL style, and its list of references."""
        tree = dict(pandoc.rewritten(tree, self._known))
        cites = (part["c"][0] for part in pandoc.nodes(tree) if part["t"] == "Cite")
        if not (keys := {each["citationId"] for cite in cites for each in cite}):
            return tree
        given = {"works.json": json.dumps([self._works[key] for key in sorted(keys)]).encode()}
        options = ["--citeproc", "--bibliography=works.json"]
        for name, data in styles.items():
            given["style.csl"] = _checked_style(name, data)
            options.append("--csl=style.csl")
        if not any(block["t"] == "Header" for block in tree["blocks"][-1:]):
            tree["blocks"].append(node("Header", [2, NO_ATTRIBUTES, text("References")]))
        return pandoc.read(json.dumps(tree).encode(), "json", *options, given=given)

    def _add(self, work: Json) -> None:
        key = str(work.get("id", ""))
        if self._works.setdefault(key, work) is work:
            self._keys |= {name: key for name in _names(work) if name not in self._keys}
            if re.search(r"[^\W\d].*\d{4}", key):  # A key such as "1" could be any file's name.
                self._keys[f"key {key}"] = key

    def _full_key(self, key: str) -> str:
        """Return the key of the only RIS record with this first author and year, or else `key`."""
        meant = self._short_keys.get(_letters(key), set())
        return min(meant) if len(meant) == 1 and key not in self._works else key

    def _known(self, part: Node) -> list[Node]:
        """Mark the unknown keys of a citation, and join the citations that stand side by side."""
        if part.get("t") in ("Para", "Plain"):
            return [node(part["t"], _joined(part["c"]))]
        if part.get("t") != "Cite":
            return [part]
        cited, typed = part["c"]
        cited = [each | {"citationId": self._full_key(each["citationId"])} for each in cited]
        known = [each for each in cited if each["citationId"] in self._works]
        unknown = [each["citationId"] for each in cited if each not in known]
        if unknown and not self._has_bibliography and pandoc.words(typed).startswith("@"):
            return list(typed)  # It may be a person's handle, or a decorator.
        self._document.unknown_keys += unknown
        marks = warning(f"unknown key: {', '.join(unknown)}") if unknown else []
        return [*([node("Cite", [known, typed])] if known else typed), *marks]


def _strict_ris(text: str) -> Iterator[str]:
    """Yield lines as pandoc wants them: one for each field, and none between the records."""
    for record in re.findall(r"(?ms)^TY  -.*?(?=^(?:ER|TY)  -|\Z)", text):
        for tag, value in re.findall(r"(?ms)^([A-Z]\w)  -(.*?)(?=^[A-Z]\w  -|\Z)", record):
            if line := " ".join(value.split()):
                yield f"{tag}  - {with_comma(line) if tag in ('AU', 'A1') else line}\n"
        yield "ER  - \n"


def _short_key(work: Json) -> str:
    """Return a work's first author and year. Pandoc's own key for RIS names every author."""
    author: Json = next(iter(work.get("author", ())), {})
    parts = ("dropping-particle", "non-dropping-particle", "family", "literal")
    name = [author.get(part, "") for part in parts]
    date: list[object] = next(iter(work.get("issued", {}).get("date-parts", ())), [])
    return _letters("".join(map(str, [*name, *date[:1]])))


def _letters(words: str) -> str:
    return "".join(filter(str.isalnum, words.casefold()))


def _checked_style(name: str, data: bytes) -> bytes:
    """Return a CSL style, unless it is none or would make pandoc fetch the one that it follows."""
    with suppress(SyntaxError, AttributeError):
        root = office_xml.parse(data)
        for link in root.iterfind(".//{*}link[@rel='independent-parent']"):
            raise AgentError(f"{name} only points to {link.get('href')}. Save and name that style.")
        if root.find("{*}citation") is not None:
            return office_xml.serialize(root)
    raise AgentError(f"{name} is not a CSL style. Download it again.")


def _names(work: Json) -> list[str]:
    """Return the texts by which a work can be told from others."""
    address = str(work.get("URL", ""))
    title = _letters(re.sub("<[^>]*>", "", work.get("title", "")))
    names = [doi_in(work.get("DOI", "")), doi_in(address), address if "://" in address else ""]
    return list(filter(None, [*names, title if len(title) >= DISTINCTIVE else ""]))


def _page(place: str, paper: Json, work: Json) -> str:
    """Return the printed page at a place in a file, or the file's own if that is not known."""
    if not (found := re.fullmatch(r"page (\d+)", place)):
        return ""
    number, labels = int(found[1]), paper.get("labels", [])
    span = re.fullmatch(r"(\d+)[-–]+(\d+)", str(work.get("page", "")))
    if span and int(span[2]) - int(span[1]) + 1 == len(labels):
        return f", p. {int(span[1]) + number - 1}"
    label = "".join(labels[number - 1 : number])
    return f", p. {label}" if label and (not span or label != str(number)) else f", PDF p. {number}"


def _joined(inlines: list[Node]) -> list[Node]:
    """Join neighbouring citations, without a bare key whose work the next cites again."""
    result: list[Node] = []
    for part in inlines:
        match [*result[-2:], part]:
            case [{"t": "Cite", "c": [first, _]}, {"t": "Space"}, {"t": "Cite", "c": [second, _]}]:
                bare = [_cited(each["citationId"], "") for each in second]
                kept = [each for each in first if each | {"citationNoteNum": 0} not in bare]
                result[-2:] = [node("Cite", [[*kept, *(e for e in second if e not in kept)], []])]
            case _:
                result.append(part)
    return result


def _cited(key: str, page: str) -> Node:
    return {
        "citationId": key,
        "citationPrefix": [],
        "citationSuffix": text(page),
        "citationMode": {"t": "NormalCitation"},
        "citationNoteNum": 0,
        "citationHash": 0,
    }
