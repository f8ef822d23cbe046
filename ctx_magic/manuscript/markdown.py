"""The prose and tables of a Markdown, Quarto or R Markdown file."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from ctx_magic.manuscript.document import Block, Cell, Passage, Table, Text

INCLUDE = r"\{\{< *include +(\S+) *>\}\}"

_FRONT_MATTER = r"\A\ufeff?---[ \t\r]*\n(?s:.*?)\n(?:---|\.\.\.)[ \t\r]*(?=\n|\Z)"
_CODE = r"(?m)^[ \t]*(`{3,}|~{3,})(?s:.*?)(?:^[ \t]*\1|\Z)"
_PROSE_OPTION = (
    r"(?m)^(?:#\| *)?(?:(?:sub)?title|abstract|(?:fig|tbl)-cap): *(?:[|>]-?)?"
    r"(.*(?:\n(?:#\| |\s*\n)?[ \t]+.*)*)"
    r"""|\b(?:fig\.cap|caption) *= *("[^"\n]*"|'[^'\n]*')"""  # as R Markdown has them
)
_NO_PROSE = (
    r"(?m)^[ \t]*:::.*|^\[[^\]^]+\]: .*",  # divisions, and the targets of links
    r" ?\[[^\[\]]*(?<!\w)@[^\[\]]*\]|(?<=\])\([^()\n]*\)",  # citations and links
    r" ?\{(?:[#.][A-Za-z]|[a-z-]+=)[^{}\n]*\}|\{\{<.*?>\}\}",  # attributes and shortcodes
)
_BREAK = r"(?m)\n\s*\n|^(?=#+ |\[\^)|(?=<tr\b)"
_ITEM = r"(?m)^[ \t]*(?:[-*+]|\d{1,3}[.)]) +"
_FIRST_ITEM = r"(?m)\A\s*\d{1,3}[.)] |^[ \t]*(?:[-*+]|1[.)]) "
_COLUMNS = re.compile(r"(?m)^[ \t]*(?:\+[-=:+]+\+|-+(?: +-+)+)[ \t\r]*$")
_RULE = re.compile(r"[ \t]*[|+]?(?:[ \t]*:?[-=]+:?[ \t]*[|+]?)++\s*")


def without_comments(text: Text) -> Text:
    return text.sub(r"(?s)<!--(?:(?!<!--).)*?-->", "")


def blocks(source: Text) -> Iterator[Block]:
    text = _only_options(_only_options(source, _FRONT_MATTER), _CODE)
    text = text.sub(r"`(?:r|\{\w+\}) [^`\n]+`", "(computed)").sub("|".join(_NO_PROSE), "")
    text = text.sub(r"&#?\w+;", lambda found: html.unescape(found[0]))
    text = text.sub(r"\\([<>*%()\[\]-])", lambda found: found[1])
    for part in (item for paragraph in text.split(_BREAK) for item in _items(paragraph)):
        lines = [line for line in part.split("\n") if line.value.strip()]
        if lines and lines[0].value.startswith("#"):
            yield Passage(_tidied(lines.pop(0).sub(r"\A#+[\d. ]* ", "")), "heading")
        rules = [line for line in lines if _RULE.fullmatch(line.value)]
        rows = [line for line in lines if line not in rules]
        if rules and rows and "|" in rows[0].value:
            yield Table(list(map(_cells, rows)))
        elif rows and _COLUMNS.search(part.value):
            cells = (row.sub(r"\A\s+|\s+\Z", "").split(r"\s{2,}") for row in rows)
            yield Table([[Cell(_tidied(cell)) for cell in row] for row in cells])
        elif rows:
            yield _passage(Text.joined(x for row in rows for x in (row, Text.added(" "))))


def is_aligned(source: str, position: int) -> bool:
    """Whether a place is in a table whose columns are told by their positions."""
    paragraph = re.split(r"\n\s*\n", source[max(0, position - 20_000) : position])[-1]
    return bool(_COLUMNS.search(paragraph))


def spelled(new: str, before: str) -> str:
    """Return a new number as it is typed in this file."""
    return new if "−" in before else new.replace("−", "-")


def _only_options(text: Text, pattern: str) -> Text:
    """Keep of front matter or code only the options that readers see, each as a paragraph."""

    def options(found: re.Match[str]) -> Text:
        whole, parts = text.cut(*found.span()), []
        for option in re.finditer(_PROSE_OPTION, whole.value):
            parts += [whole.cut(*option.span(option.lastindex or 0)), Text.added("\n\n")]
        return Text.joined(parts)

    return text.sub(pattern, options)


def _items(paragraph: Text) -> list[Text]:
    """Part a list into its items. Elsewhere, "12." may begin a line of wrapped prose."""
    if not (first := re.search(_FIRST_ITEM, paragraph.value)):
        return [paragraph]
    return [paragraph.cut(0, first.start()), *paragraph.cut(first.start()).split(_ITEM)]


def _tidied(text: Text) -> Text:
    return text.sub(r"---?", "–").tidied()


def _passage(text: Text) -> Passage:
    if mark := re.match(r"\s*(?:[Tt]able)?: ", text.value):
        return Passage(_tidied(text.cut(mark.end())), "caption")
    if mark := re.match(r"\[\^[^\]]+\]:", text.value):
        return Passage(_tidied(text.cut(mark.end())), "footnote")
    return Passage(_tidied(text))


def _cells(row: Text) -> list[Cell]:
    cells = row.sub(r"\A\s*\||\|\s*\Z", "").split(r"(?<!\\)\|")
    return [Cell(_tidied(cell)) for cell in cells]
