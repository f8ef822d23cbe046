"""A report before it has a format: Markdown, with marks for what Markdown cannot be trusted with.

A mark stands for a checked citation, a number that failed, a warning, or what a step displayed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ctx_magic.evidence.marking import MARK, Marks
from ctx_magic.evidence.tracing import Number
from ctx_magic.journal.events import Citation
from ctx_magic.sources.documents.marks import without_locator
from ctx_magic.sources.documents.pandoc import Node

# XML refuses these, and no reader would see them.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ESCAPED_MARK = re.compile(
    r"(&#x|\\U)0*(f|10)[\da-f]{4};?|&#0*(9[89]|1[01]\d)\d{4};?", re.IGNORECASE
)


@dataclass
class Document:
    """The blocks of a report, what their marks stand for, and what its statement must disclose."""

    title: str  # Markdown
    front_matter: Node = field(default_factory=dict)  # a draft's, as pandoc read it
    blocks: list[str] = field(default_factory=list)  # Each is parsed by itself.
    marks: Marks[Citation | Number | str | list[Node]] = field(default_factory=Marks)
    pictures: dict[str, bytes] = field(default_factory=dict)  # that steps made, by their hashes
    numbers: list[Number] = field(default_factory=list)
    disclosures: list[str] = field(default_factory=list)  # sentences, as on what a person changed
    corrections: dict[object, str] = field(default_factory=dict)  # of the values of maps
    unknown_keys: list[str] = field(default_factory=list)  # that the text cites
    left_out: list[str] = field(default_factory=list)

    @property
    def citations(self) -> list[Citation]:
        return [item for item in self.marks.items if isinstance(item, Citation)]

    def with_failures(self, text: str, numbers: Sequence[Number]) -> str:
        """Count the numbers of a text, and return it with a mark after each that failed."""
        self.numbers += numbers
        return self.marks.insert(
            text, [(n.start + len(n.text), n) for n in numbers if n.has_failed]
        )

    def leave_out(self, what: str) -> str:
        """Note that something is missing, and return the warning that takes its place."""
        self.left_out.append(printable(what))
        return f"left out: {printable(what)}"


def described(citation: Citation) -> str:
    """Return a citation's source, place and words, and why it failed if it did."""
    source = without_locator(citation.source) if citation.place else citation.source
    source = citation.origin or source
    warning = "RETRACTED" if citation.is_retracted else ""
    where = ", ".join(filter(None, [source, citation.place.replace("page ", "p. "), warning]))
    words = f"{where}: “{citation.quote}”" if citation.quote else where
    return printable(words if citation.verified else f"{words} Unverified: {citation.problem}.")


def for_pandoc(text: str) -> bytes:
    """Return the text without control characters, or escapes that pandoc would turn into marks."""
    return _ESCAPED_MARK.sub("\ufffd", _CONTROL.sub("\ufffd", text)).encode()


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", MARK.sub("", text))


def plain(value: object) -> str:
    """Return Markdown that shows a value on one line, with nothing in it taken for markup."""
    words = " ".join(printable(str(value)).split())
    escaped = re.sub(r"[\\`*\[<>|$~&#!]|(?<!\w)[_@]|_(?!\w)|^[-+=:]", r"\\\g<0>", words)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose cells are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
