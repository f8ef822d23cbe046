"""The prose and tables of a LaTeX file. Commands stay as they are, since a model reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctx_magic.manuscript.document import Block, Cell, Passage, Table, Text

INCLUDE = (
    r"\\(?:input|include|subfile|(?:sub)?import\*?\{([^{}]*)\})"
    r"(?:\s*\{([^{}]+)\}| +([\w./-]+))"
)
COMMENT = r"(?m)(?<!\\)(?:\\\\)*(%.*(?:\n[ \t]*+(?![\r\n]))?)"

_GROUP = r"\{[^{}]*+\}"
for _ in range(5):  # Braces may be nested this deep.
    _GROUP = rf"\{{(?:[^{{}}]++|{_GROUP})*+\}}"
_OPTIONS = r"(?:\[[^\[\]]*\])*"
_NO_PROSE = (
    r"\\begin\{(verbatim|lstlisting|minted|comment|tikzpicture|thebibliography)\}(?s:.*?)\\end\{\1\}",
    rf"~?\\(?:\w*cite\w*|label|includegraphics|url|href|[vh]space|bibliography\w*)\*?{_OPTIONS}{_GROUP}",
    rf"\\(?:setlength|setcounter|resizebox|rule|definecolor|fontsize){_OPTIONS}(?:{_GROUP}){{2}}",
    rf"\\(?:scalebox|rotatebox|rowcolor|cellcolor|cline|phantom|noalign){_OPTIONS}{_GROUP}",
    rf"\\renewcommand(?:{_GROUP}|\\\w+){_OPTIONS}{_GROUP}|\\multirow{_OPTIONS}(?:{_GROUP}){{2}}",
    rf"\\cmidrule{_OPTIONS}(?:\(\w*\))?{_GROUP}|(?<=\\\\)\[[^\[\]]*[a-z]\]",
    rf"\\(?:(?:top|mid|bottom)rule|hline|addlinespace|centering|end\w*(?:head|foot))\b{_OPTIONS}",
    rf"\\begin\{{(?:minipage|adjustbox)\}}{_OPTIONS}{_GROUP}|\\end\{{minipage\}}",
    r"-?[\d.]+\\(?:text|line|column)(?:width|height)",
)
_SYMBOLS = {
    r"\$-\$|\\\(-\\\)|\\textminus(?:\{\}| )?": "−",
    r"\$<\$|\\(?:textless|lt)(?![a-z])(?:\{\}| )?": "<",
    r"\$>\$|\\(?:textgreater|gt)(?![a-z])(?:\{\}| )?": ">",
    r"---?": "–",
    r"\\%": "%",
    r"(?<!\\)~": " ",
    rf"\\(?:auto|eq|page|[cC])?ref{_GROUP}": "(ref)",
}
_IN_PREAMBLE = rf"\\(?:title|abstract|newcommand\*?(?:{_GROUP}|\\\w+)|def\\\w+){_GROUP}"
_TABLE = (
    rf"\\begin\{{(?P<kind>tabular[*xy]?|longtable)\}}(?:(?<=[*xy]\}}){_GROUP})?\s*{_OPTIONS}{_GROUP}"
    r"(?P<rows>(?s:.*?))\\end\{(?P=kind)\}"
)
_CAPTION = rf"\\caption\*?{_OPTIONS}(?P<caption>{_GROUP})"
_HEADING = rf"\\(?:chapter|(?:sub)*section|paragraph)\*?{_OPTIONS}(?P<heading>{_GROUP})"
_BREAK = rf"\n\s*\n|\\item\b|\\(?:begin|end)\{{[\w*]+\}}{_OPTIONS}|(?=\\newcommand|\\def\\)"
_SPANNING = re.compile(rf"\s*\\multicolumn\{{(\d{{1,3}})\}}{_GROUP}")


def without_comments(text: Text) -> Text:
    kept = text.sub(COMMENT, lambda found: text.cut(found.start(), found.start(1)))
    return kept.sub(r"(?s)\\iffalse\b(?:(?!\\if|\\else\b).)*?\\fi\b", "")


def blocks(source: Text) -> Iterator[Block]:
    text = _body(source).sub("|".join(_NO_PROSE), "")
    for pattern, symbol in _SYMBOLS.items():
        text = text.sub(pattern, symbol)
    return _blocks(text)


def spelled(new: str, before: str) -> str:
    """Return a new number as it must be typed after this much of its file."""
    paragraph = re.split(r"\n\s*\n", before[-5000:])[-1]
    opened = len(re.findall(r"(?<!\\)\$|\\[()\[\]]|\\(?:begin|end)\{(?:equation|align)", paragraph))
    if opened % 2 or re.search(r"\\(?:num|SI|qty)\w*\{\Z", paragraph):
        return new.replace("−", "-")
    return new.replace("−", "$-$").replace("<", "$<$")


def _body(source: Text) -> Text:
    """Return the document, after its title and the macros that may hold its results."""
    body = re.search(r"(?s)\\begin\{document\}(.*?)(?:\\end\{document\}|\Z)", source.value)
    if not body:
        return source
    kept = re.finditer(_IN_PREAMBLE, source.value[: body.start()])
    spans = [*(found.span() for found in kept), body.span(1)]
    return Text.joined(part for span in spans for part in (source.cut(*span), Text.added("\n\n")))


def _blocks(text: Text) -> Iterator[Block]:
    position = 0
    for found in re.finditer(f"{_TABLE}|{_CAPTION}|{_HEADING}", text.value):
        yield from _paragraphs(text.cut(position, found.start()))
        position = found.end()
        start, end = found.span(found.lastgroup or 0)
        if found.lastgroup == "rows":
            yield from _table(text.cut(start, end))
        else:
            words = text.cut(start + 1, end - 1).tidied()
            yield Passage(words, "caption" if found["caption"] else "heading")
    yield from _paragraphs(text.cut(position))


def _paragraphs(text: Text) -> Iterator[Passage]:
    for part in text.split(_BREAK):
        if re.search(r"\w", re.sub(r"\\\w+", "", part.value)):
            yield Passage(part.tidied())


def _table(text: Text) -> Iterator[Block]:
    for caption in re.finditer(_CAPTION, text.value):  # A longtable holds its own.
        yield from _blocks(text.cut(*caption.span()))
    stacked = rf"\\(?:makecell|shortstack|thead){_OPTIONS}{_GROUP}"
    lines = text.sub(stacked, lambda found: text.cut(*found.span()).sub(r"\\\\", " "))
    rows = lines.sub(_CAPTION, "").split(r"\\\\|\\tabularnewline")
    yield Table([list(map(_cell, row.split(r"(?<!\\)&"))) for row in rows if row.value.strip()])


def _cell(text: Text) -> Cell:
    if spanning := _SPANNING.match(text.value):
        inner = text.cut(spanning.end()).tidied().sub(r"\A\{|\}\Z", "")
        return Cell(inner, int(spanning[1]))
    return Cell(text.tidied())
