"""A report before it has a format: Markdown, with marks for its notes, numbers and figures.

A mark is a placeholder in the text, which each format draws in its own way.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from PIL import Image

from ctx_magic.evidence.marking import MARK, Marks
from ctx_magic.evidence.tracing import Number
from ctx_magic.export.mathematics import mathematics_plugin
from ctx_magic.journal.events import Citation
from ctx_magic.sources.documents.marks import without_locator

UNVERIFIED = "[unverified]"
# XML refuses these, and no reader would see them.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Footnote:
    number: int
    citation: Citation

    @property
    def text(self) -> str:
        citation = self.citation
        source = without_locator(citation.source) if citation.place else citation.source
        where = ", ".join(filter(None, [source, citation.place.replace("page ", "p. ")]))
        words = f"{where}: “{citation.quote}”" if citation.quote else where
        if not citation.verified:
            words += f" Unverified: {citation.problem}."
        return " ".join(printable(words).split())


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes
    width: int  # pixels
    height: int


Item = Footnote | Number | Picture


@dataclass
class Document:
    """The blocks of a report, and what their marks stand for."""

    title: str
    blocks: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)  # These blocks follow the notes.
    marks: Marks[Item] = field(default_factory=Marks)

    @property
    def body(self) -> str:
        return _CONTROL.sub("\ufffd", "\n\n".join(filter(None, self.blocks)))

    @property
    def appendix(self) -> str:
        return "\n\n".join(filter(None, self.closing))

    @property
    def footnotes(self) -> list[Footnote]:
        return [item for item in self.marks.items if isinstance(item, Footnote)]

    @property
    def numbers(self) -> list[Number]:
        return [item for item in self.marks.items if isinstance(item, Number)]

    def footnote(self, citation: Citation) -> str:
        """Add a footnote, and return the mark that stands for it in the text."""
        return self.marks.add(Footnote(len(self.footnotes) + 1, citation))

    def picture(self, data: bytes, caption: str) -> str:
        """Add a figure and return its mark, or return "" if the data is not a readable image."""
        try:
            with Image.open(io.BytesIO(data)) as image:
                image.convert("RGBA").save(png := io.BytesIO(), "PNG")
                size = image.size
        except (OSError, ValueError, Image.DecompressionBombError):
            return ""
        number = 1 + sum(isinstance(item, Picture) for item in self.marks.items)
        caption = f"Figure {number}. {' '.join(printable(caption).split())}".strip()
        return self.marks.add(Picture(caption, png.getvalue(), *size))


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", MARK.sub("", text))


def plain(value: object) -> str:
    """Return Markdown that shows a value on one line, with nothing in it taken for markup."""
    words = " ".join(printable(str(value)).split())
    escaped = re.sub(r"[\\`*\[<>|$~&#!]|(?<!\w)_|_(?!\w)|^[-+=]", r"\\\g<0>", words)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose cells are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@cache
def parser() -> MarkdownIt:
    """Return a parser to which raw HTML is text."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    options = {"allow_space": False, "allow_digits": False, "allow_labels": False}
    return markdown.use(dollarmath_plugin, double_inline=True, **options).use(mathematics_plugin)


def formula_and_marks(content: str) -> tuple[str, str]:
    """Return a formula's TeX, and the marks of its numbers, which can only be drawn after it."""
    return MARK.sub("", content).strip(), "".join(MARK.findall(content))


def failure_label(number: Number, before: str) -> str:
    """Return the warning for a number that is wrong or has no source.

    The warning repeats the number, unless the text `before` it ends with that number.
    """
    word = "wrong" if number.kind == "wrong" else "no source"
    return f"[{word}]" if before.endswith(number.text) else f"[{word}: {number.text}]"


def is_web_link(address: object) -> bool:
    """Whether the address is a web link. Other links would break outside the workspace."""
    return str(address).startswith(("https://", "http://"))
