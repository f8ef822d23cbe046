"""The marks that stand in text: page numbers in converted documents, and citations in answers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctx_magic.journal.events import Citation

NO_TEXT = "(This page is empty of text.)"
ONLY_IMAGE = "(This page is an image, with little or no text. Look at it to read it.)"
PLACE = re.compile(r"^\[((?:page|slide|cell) \d+|sheet [^\n]+)(?:, \w+)?\]$", re.MULTILINE)
LOCATOR = re.compile(r"(#.*|:[\d-]+|,? \(?(pp?\.|pages?|lines?|slide) ?[\d–-]+\)?)$")
_PAGES = re.compile(r"[ (#](?:pp?\.|pages?|slide)[ =]?(\d{1,9})(?:[-–](\d{1,9}))?\)?$")
QUOTES = '"“”„«»「」『』'
MIN_QUOTED_WORDS = 4
_QUOTED = re.compile(rf"[{QUOTES}]([^{QUOTES}]*)[{QUOTES}]")
_SENTENCE_END = re.compile(r"[.!?|][*_]* +(?=\w|\*)")
_OMISSION = re.compile(r"…|\.\.\.|\[[^\]]*\]")
CITATION = re.compile(
    rf"""\[source: (?:
        \s* (?P<source> (?: [^{QUOTES}\[\]\n] | \[(?!source:)[^"\[\]\n]*\] ){{1,2000}}+ )
        (?: \s*[{QUOTES}] (?P<quote> (?:(?!\[source:).){{0,5000}}? ) [{QUOTES}]
            (?: [^{QUOTES}\[\]\n] | \n(?!\n) | \[[\d, -]*\] ){{0,500}}+ )?
        \]
      | (?P<malformed> (?:(?!\[source:)[^\]\n]){{0,300}} ) \]?
    )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def page_mark(number: int) -> str:
    return f"[page {number}]"


def without_locator(source: str) -> str:
    """Return a cited source without the page or line that follows it."""
    return LOCATOR.sub("", source)


def pages_named(source: str) -> range:
    """Return the pages or slides that a cited source names, as in `paper.pdf p. 12`."""
    if not (found := _PAGES.search(source)):
        return range(0)
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def cited(text: str) -> list[tuple[str, str]]:
    """Return the source and quotation of each distinct citation in the text, in order.

    For a malformed citation, the source is its whole content and the quotation is "".
    """
    return list(dict.fromkeys(map(_parts, CITATION.finditer(text))))


def quoted_before(text: str) -> dict[tuple[str, str], list[str]]:
    """Return, for each citation, the phrases in quotation marks in the sentence that it ends.

    A reader takes those for the source's words, and sees the citation's own only in a note. An
    ellipsis or a remark in brackets ends a phrase, and short phrases are taken for mere terms.
    """
    phrases: dict[tuple[str, str], list[str]] = {}
    start = 0
    for found in CITATION.finditer(text):
        line, start = text[start : found.start()].rpartition("\n")[2], found.end()
        masked = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), line)
        opening = max((end.end() for end in _SENTENCE_END.finditer(masked)), default=0)
        for quoted in _QUOTED.findall(line, opening):
            parts = (part.strip(" *_.,;:!?") for part in _OMISSION.split(quoted.replace("**", "")))
            long = [part for part in parts if len(part.split()) >= MIN_QUOTED_WORDS]
            phrases.setdefault(_parts(found), []).extend(long)
    return phrases


def without_citations(text: str) -> str:
    """Remove the citations, and keep their line breaks so that line numbers do not change."""
    return CITATION.sub(lambda found: "\n" * found[0].count("\n"), text)


def numbered(text: str, citations: Sequence[Citation]) -> str:
    """Replace each citation with [1], [2] and so on, by its position in `citations`."""
    numbers = {(c.source, c.quote): f"[{n}]" for n, c in enumerate(citations, 1) if not c.report}
    return replaced(text, lambda source, quote: numbers.get((source, quote)))


def replaced(text: str, replacement: Callable[[str, str], str | None]) -> str:
    """Replace each citation with what the function gives for its source and quotation, if any."""
    return CITATION.sub(lambda found: replacement(*_parts(found)) or found[0], text)


def _parts(found: re.Match[str]) -> tuple[str, str]:
    source = found["source"] or found["malformed"]
    return source.strip(" \t,:`<>"), (found["quote"] or "").replace('\\"', '"')
