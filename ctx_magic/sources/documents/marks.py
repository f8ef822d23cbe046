"""The marks that stand in text: page numbers in converted documents, and citations in answers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ctx_magic.sources.documents.normalize import UNSPACED

if TYPE_CHECKING:
    from ctx_magic.journal.events import Citation

NO_TEXT = "(This page is empty of text.)"
ONLY_IMAGE = "(This page is an image, with little or no text. Look at it to read it.)"
PLACE = re.compile(r"^\[((?:page|slide|cell) \d+|sheet [^\n]+)(?:, \w+)?\]$", re.MULTILINE)
LOCATOR = re.compile(r"(#.*|:[\d-]+|,? \(?(pp?\.|pages?|lines?|slide) ?[\d–-]+\)?)$")
_PAGES = re.compile(r"[ (#](?:pp?\.|pages?|slide)[ =]?(\d{1,9})(?:[-–](\d{1,9}))?\)?$")
QUOTES = '"“”„«»「」『』'
MIN_QUOTED_WORDS = 4
# A mark that touches one of these letters on its outer side is an apostrophe.
_SPACED = rf"(?!{UNSPACED})[^\W_\uac00-\ud7af]"
_OPENING = rf"(?<!{_SPACED})['‘‚‹](?!\s|(?:\d0)?s\b)"
_CLOSING = rf"(?<!\s)['’‘›](?!{_SPACED})"
_QUOTED = re.compile(
    rf"[{QUOTES}][^{QUOTES}]*[{QUOTES}]"
    rf"|{_OPENING}(?:s['’] |(?!{_CLOSING}| {_OPENING}).){{1,5000}}{_CLOSING}"
)
_BLOCK = re.compile(r"(?:^[ \t]*>(?!>>).*\n?)+", re.MULTILINE)
# A short remark after a dash, on its own line or after the last sentence, names the author.
_BLOCK_MARKS = re.compile(r"^[ \t>]*(?:(?:[—–―]|--).{0,60}+ *$|[-*+] )?", re.MULTILINE)
_ATTRIBUTION = re.compile(r"(?<=[.!?。])[*_]* *(?:[—–―(]|--).{0,60}$")
_SENTENCE_END = re.compile(r"(?:[.!?|][*_]* +|[。！？])(?=\w|\*)")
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
    """Return, for each citation, the phrases quoted in its sentence or in a block beside it.

    A reader takes those for the source's words, and sees the citation's own only in a note. An
    ellipsis or a remark in brackets ends a phrase, and short phrases are taken for mere terms.
    """
    phrases: dict[tuple[str, str], list[str]] = {}
    for found, quoted in (*_in_sentences(text), *_in_blocks(text)):
        parts = _OMISSION.split(quoted.replace("**", ""))
        long = [part.strip(" *_.,;:!?。，、；：！？") for part in parts if _is_long(part)]
        phrases.setdefault(_parts(found), []).extend(long)
    return phrases


def _is_long(phrase: str) -> bool:
    """Whether a phrase is more than a term. Two letters of an unspaced script count as a word."""
    rest, letters = re.subn(rf"(?=\w){UNSPACED}", " ", phrase)
    words = sum(any(map(str.isalnum, word)) or word.isascii() for word in rest.split())
    return words + letters / 2 >= MIN_QUOTED_WORDS


def _in_sentences(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each citation with each stretch in quotation marks in the sentence that it ends."""
    start = 0
    for found in CITATION.finditer(text):
        line, start = text[start : found.start()].rpartition("\n")[2], found.end()
        masked = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), line)
        opening = max((end.end() for end in _SENTENCE_END.finditer(masked)), default=0)
        yield from ((found, quoted[1:-1]) for quoted in _QUOTED.findall(line, opening))


def _in_blocks(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield the words of each block quotation, with the citation that stands in it or beside it."""
    citations = {found.start(): found for found in CITATION.finditer(text)}
    # Each citation becomes one null character, padded so that positions stay the same.
    masked = CITATION.sub(lambda found: "\0".ljust(len(found[0])), text.replace("\0", " "))
    for block in _BLOCK.finditer(masked):
        if owners := [citations[position] for position in _cited_at(masked, *block.span())]:
            for index, piece in enumerate(block[0].split("\0")):
                words = _ATTRIBUTION.sub("", _BLOCK_MARKS.sub("", piece).strip())
                words = " ".join(words.split())
                marked = _QUOTED.findall(words) if _QUOTED.match(words.lstrip("*_")) else []
                for quoted in [stretch[1:-1] for stretch in marked] or [words]:
                    yield owners[min(index, len(owners) - 1)], quoted


def _cited_at(masked: str, start: int, end: int) -> list[int]:
    """Return the positions of the citations in a block or, failing that, of one on a next line."""
    if inside := [start + found.start() for found in re.finditer("\0", masked[start:end])]:
        return inside
    lead = masked[:start].rstrip()
    before = masked.rfind("\0", lead.rfind("\n") + 1, start)
    after = re.compile(r"\s*+[^\n\0]*\0").match(masked, end)
    is_introduced = before >= 0 and lead.rstrip("\0 ").endswith((":", "："))
    if after and not is_introduced:
        return [after.end() - 1]
    return [before] if before >= 0 else []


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
