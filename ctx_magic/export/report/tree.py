"""Reads a report's Markdown into pandoc's tree, and draws its marks and pictures there."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from markdown_it import MarkdownIt

from ctx_magic.evidence.marking import MARK
from ctx_magic.evidence.tracing import Number
from ctx_magic.export.mathematics import BRACKETED
from ctx_magic.export.report.document import Document, described, for_pandoc
from ctx_magic.journal.events import Citation
from ctx_magic.sources.documents import pandoc
from ctx_magic.sources.documents.pandoc import Node

# What a cell shows, plus citations, footnotes and tables' captions. HTML and TeX are text.
MARKDOWN = (
    "markdown_strict-raw_html+pipe_tables+table_captions+backtick_code_blocks+fenced_code_blocks"
    "+strikeout+tex_math_dollars+citations+footnotes+all_symbols_escapable+intraword_underscores"
    "+lists_without_preceding_blankline+space_in_atx_header+startnum+header_attributes"
    "+link_attributes+escaped_line_breaks"
)
NO_ATTRIBUTES: list[Any] = ["", [], []]
_CODE_OR_FORMULA = re.compile(rf"(`+)[\s\S]*?\1|{BRACKETED.pattern}|\\.")
_LONE_PICTURE = re.compile(r"^!\[.*\]\(.*\) *$")
_LABEL = re.compile(r"(Figure|Fig\.) ?S?\d+\w?($|[.:]| [—–|-])")


def node(kind: str, content: object) -> Node:
    return {"t": kind, "c": content}


def text(words: str) -> list[Node]:
    pieces = filter(None, re.split(r"([ \n]+)", words))
    return [{"t": "Space"} if piece[0] in " \n" else node("Str", piece) for piece in pieces]


def warning(words: str) -> list[Node]:
    return [{"t": "Space"}, node("Span", [["", ["mark"], []], text(f"[{words}]")])]


def as_section(markdown: str, level: int) -> str:
    """Return a model's Markdown in the form in which pandoc reads it as the cell did.

    Its headings start at `level`, tables and pictures stand apart, and open code is closed.
    """

    def with_dollars(found: re.Match[str]) -> str:
        dollars = "$" if found["inline"] else "$$"
        formula = found["inline"] or found["display"]
        return f"{dollars}{formula.strip()}{dollars}" if formula else found[0]

    lines = re.split(r"\r\n?|\n", _CODE_OR_FORMULA.sub(with_dollars, markdown))
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
    tokens = parser.parse("\n".join([*lines, "", "end"]))
    headings = [t for t in tokens if t.type == "heading_open" and t.markup.startswith("#")]
    top = min((len(token.markup) for token in headings), default=0)
    for token in tokens:
        first = token.map[0] if token.map else 0
        if token.type == "heading_open" and token.markup.startswith("#"):
            hashes = "#" * min(6, len(token.markup) - top + level)
            lines[first] = lines[first].replace(token.markup, hashes, 1)
        elif token.type == "table_open" or (token.type == "hr" and not token.level):
            lines[first] = f"\n{lines[first]}"
        elif token.type == "paragraph_open" and token.map and not token.level:
            for index in range(first, min(token.map[1], len(lines))):
                lines[index] = _LONE_PICTURE.sub(r"\n\g<0>\n", lines[index])
    if tokens[-1].type == "fence":
        lines.append(tokens[-1].markup)
    return "\n".join(lines)


def parsed(blocks: list[str]) -> Node:
    """Read each block by itself, so that no footnote or open bracket reaches into another."""
    files = {str(n): for_pandoc(block) for n, block in enumerate(blocks)}
    return pandoc.read(b"", MARKDOWN, "--file-scope", *files, given=files)


class Drawing:
    """Replaces marks and pictures' addresses. `picture` gives a data address, or "" for none."""

    def __init__(
        self,
        document: Document,
        cite: Callable[[Citation], list[Node]],
        picture: Callable[[str], str],
    ) -> None:
        self._document, self._cite, self._picture = document, cite, picture
        self._shown: set[str] = set()
        self._marked: set[int] = set()

    def drawn(self, tree: Node) -> Node:
        result: Node = pandoc.rewritten(_without_attributes(tree), self._drawn)
        # A failure must show, even if it stood where nothing does, as in a link's address.
        lost = [item for item in self._document.marks.items if id(item) not in self._marked]
        failed = [item for item in lost if isinstance(item, Number | Citation)]
        marks = [part for item in failed for part in self._mark(item, is_apart=True)]
        closing = [node("Para", marks)] if marks else []
        return result | {"blocks": [*_with_figures(result["blocks"]), *closing]}

    def _drawn(self, part: Node) -> list[Node]:
        match part:
            case {"t": "Str", "c": words} if MARK.search(words):
                pieces = self._document.marks.split(words)
                return [n for before, item in pieces for n in (*text(before), *self._mark(item))]
            case {"t": "Code" | "Math" | "CodeBlock" as kind, "c": [first, words]}:
                items = [item for _, item in self._document.marks.split(words) if item]
                after = [n for item in items for n in self._mark(item, is_apart=True)]
                after = [node("Para", after)] if after and kind == "CodeBlock" else after
                return [node(kind, [first, MARK.sub("", words)]), *after]
            case {"t": "Para", "c": [{"t": "Displayed", "c": blocks}]}:
                return list(pandoc.rewritten(_without_attributes(blocks), self._drawn))
            case {"t": "Div", "c": [_, blocks]}:  # Word would join the tables of two such boxes.
                return list(blocks)
            case {"t": "Image", "c": [_, caption, [address, _]]}:
                return self._image(caption, MARK.sub("", address))
            case {"t": "Link", "c": [_, label, [address, _]]}:
                return [node("Link", [NO_ATTRIBUTES, label, [MARK.sub("", address), ""]])]
        return [part]

    def _mark(self, item: object, is_apart: bool = False) -> list[Node]:
        self._marked.add(id(item))
        match item:
            case Citation() if item.verified and (reference := self._cite(item)):
                return reference
            case Citation():
                note = node("Note", [node("Para", text(described(item)))])
                return [note] if item.verified else [note, *warning("unverified")]
            case Number():
                word = "wrong" if item.kind == "wrong" else "no source"
                return warning(f"{word}: {item.text}" if is_apart else word)
            case str():
                return warning(item)
            case list():
                return [node("Displayed", item)]
        return []

    def _image(self, caption: list[Node], address: str) -> list[Node]:
        if not (data := self._picture(address)):
            name = pandoc.words(caption) if address.startswith("data:") else address
            what = f"the picture {name}" if address not in self._document.pictures else "a picture"
            return [*caption, *warning(self._document.leave_out(what.strip()))]
        is_repeated = address in self._document.pictures and data in self._shown
        self._shown.add(data)
        return [] if is_repeated else [node("Image", [NO_ATTRIBUTES, caption, [data, ""]])]


def _without_attributes(tree: Any) -> Any:
    """Return the tree with no identifier, class or attribute, since those could style or run."""
    match tree:
        case [str(), list(), list()]:
            return NO_ATTRIBUTES
        case list():
            return list(map(_without_attributes, tree))
        case dict():
            return {key: _without_attributes(part) for key, part in tree.items()}
    return tree


def _with_figures(blocks: list[Node]) -> list[Node]:
    """Make a figure of each picture that stands alone. One that has a label keeps it."""
    result, count, rest = [], 0, blocks[::-1]
    while rest:
        match block := rest.pop():
            case {"t": "Para" | "Plain", "c": [{"t": "Image", "c": [_, caption, target]}]}:
                count += 1
                if rest and rest[-1]["t"] == "Para" and _LABEL.match(pandoc.words(rest[-1])):
                    caption = rest.pop()["c"]
                elif not _LABEL.match(pandoc.words(caption)):
                    caption = [*text(f"Figure {count}. "), *caption]
                image = node("Image", [NO_ATTRIBUTES, text(pandoc.words(caption)), target])
                parts = [[None, [node("Plain", caption)]], [node("Plain", [image])]]
                block = node("Figure", [NO_ATTRIBUTES, *parts])
        result.append(block)
    return result
