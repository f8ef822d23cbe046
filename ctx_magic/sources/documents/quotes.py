"""Finding a quotation in a text, whatever typesetting did to either."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product

from ctx_magic.sources.documents.marks import NO_TEXT, ONLY_IMAGE, PLACE, without_citations
from ctx_magic.sources.documents.normalize import (
    ALL_RULES,
    LETTER,
    SPACES,
    Normalized,
    composed,
    normalize,
)
from ctx_magic.sources.documents.remarks import REMARK

AROUND = 200  # characters of passage on each side
MAX_OCCURRENCES = 2000  # among which one is chosen
MAX_SPELLINGS = 64  # of a quotation's dashes
_DASH = re.compile("[–—]")
# The full rules drop a long dash, so one that may be a minus or a range must not become long.
_DASH_IN_PROSE = re.compile(rf"—|(?<=[^\s(=])–(?={LETTER})")
# Two characters that belong to one word or number. Scripts without spaces have no such edges.
_SPACED = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_INSIDE = re.compile(
    rf"(?<={_SPACED})(?='?{_SPACED})|(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)|(?<=(?<!\w)[-.])(?=\d)"
    rf"|(?:(?<={LETTER}[-\u00ad])|(?<={LETTER}[-\u00ad] ))(?={LETTER})"
)
# A number with its groups of digits and its power, or a range, ratio or product of such.
_GAP = r"[^\S\n]?"
_VALUE = (
    r"(?:(?<![\w.,])\d{1,3}(?:[ \u00a0\u2009\u202f'’]\d{3})+(?!\d)|\d+)(?:[.,·]\d+)*"
    r"(?:\^[-−–+]?\d[\d.]*\^?| ?<sup>[-−–+]?\d[\d.]*</sup>|[⁺⁻]?[⁰¹²³⁴-⁹]+|[eE][-−+]?\d+)?"
)
_NUMBER = re.compile(
    rf"\([$€£]?{_GAP}{_VALUE}%?{_GAP}\)"  # In accounts, the brackets are its sign.
    rf"|{_VALUE}(?:(?:{_GAP}[-‐‑‒–−×x]{_GAP}|[-–]\n *|--|[/:]){_VALUE})*"
)


@dataclass(frozen=True)
class Passage:
    """The text around a quotation, and the page or line where it was found."""

    text: str
    place: str
    is_elsewhere: bool = False  # a page was named, and the words are only on another


class Haystack:
    """A source in which quotations are looked for. It is normalized only once for all of them."""

    def __init__(self, text: str) -> None:
        # Neither a report's own citations nor the converter's remarks are the source's words.
        text = REMARK.sub("", without_citations(text)).replace(NO_TEXT, "").replace(ONLY_IMAGE, "")
        self.text = composed(text)
        self._normalized = cache(partial(Normalized, self.text))
        self._marks = list(PLACE.finditer(self.text))

    def find(
        self, quote: str, pages: range = range(0), shown: Callable[[], str] = str
    ) -> Passage | None:
        """Return the passage around a quotation, or None if the text does not hold it.

        A match must not cut a word or number. If there are several, prefer one on the given
        `pages`, then one in the text that the model saw, which `shown` returns, and then the first.
        """
        if not (spans := list(islice(self.spans(quote), MAX_OCCURRENCES))):
            return None
        on_page = [span for span in spans if any(self._page(end) in pages for end in span)]
        spans = sorted(set(on_page or spans))
        seen = shown() if len(spans) > 1 else ""
        start, end = max(spans, key=lambda span: self._likeness(span[0], span[1], seen))
        is_elsewhere = bool(pages and self._page(start) and not on_page)
        return Passage(self._around(start, end), self._place(start), is_elsewhere)

    def spans(self, quote: str) -> Iterator[tuple[int, int]]:
        """Yield each span of `text` that holds the quotation. One may come twice."""
        # Spaces alone come first: the other rules look at neighbours, which a quotation lacks.
        for rules, dash in ((SPACES, _DASH), (ALL_RULES, _DASH_IN_PROSE)):
            for spelling in _spellings(quote, dash):
                words = re.sub(r"^[\s.]*\.\.|[\s.,;:]+$", "", normalize(spelling, rules)).strip()
                if any(map(str.isalnum, words)):
                    spans = _whole_words(words, self._normalized(rules))
                    yield from (span for span in spans if not any(map(self._cuts_number, span)))

    def _cuts_number(self, position: int) -> bool:
        """Whether the position is inside a number.

        The original text is used, since in normalized text a line break would pass for a space.
        """
        numbers = _NUMBER.finditer(self.text, max(0, position - AROUND), position + AROUND)
        return any(number.start() < position < number.end() for number in numbers)

    def _likeness(self, start: int, end: int, seen: str) -> int:
        """Score how likely it is that the model saw this occurrence, given the text that it saw."""
        text, place = self.text, self._place(start)
        line = text[text.rfind("\n", 0, start) + 1 : end + AROUND].partition("\n")[0]
        signs = [text[max(0, start - AROUND) : end], text[start : end + AROUND], line.strip()]
        signs += [f"[{place}]", f":{place.removeprefix('line ')}: "]
        return sum(sign in seen for sign in signs)

    def _mark(self, position: int) -> str:
        index = bisect_left(self._marks, position, key=re.Match.start)
        return self._marks[index - 1][1] if index else ""

    def _page(self, position: int) -> int:
        """Return the number of the page or slide at this position, or 0 if there are none."""
        kind, _, number = self._mark(position).partition(" ")
        return int(number) if kind in ("page", "slide") else 0

    def _place(self, position: int) -> str:
        return self._mark(position) or f"line {self.text.count(chr(10), 0, position) + 1}"

    def _around(self, start: int, end: int) -> str:
        low, high = max(0, start - AROUND), end + AROUND
        passage = " ".join(self.text[low:high].split())
        if low > 0:
            passage = f"…{passage}"
        if high < len(self.text):
            passage = f"{passage}…"
        return passage


def highlighted(passage: str, quote: str) -> tuple[str, str, str]:
    """Split a passage into what comes before the quotation, its own spelling of it, and the rest.

    The last two are empty if the quotation is not in it.
    """
    haystack = Haystack(passage)
    text = haystack.text
    start, end = next(haystack.spans(quote), (len(text), len(text)))
    return text[:start], text[start:end], text[end:]


def _spellings(quote: str, dash: re.Pattern[str]) -> list[str]:
    """Return the quotation as it is, and then with en and em dashes for each other."""
    first, *rest = dash.split(quote)
    mixtures = islice(product("–—", repeat=len(rest)), MAX_SPELLINGS)
    spellings = (first + "".join(map(str.__add__, dashes, rest)) for dashes in mixtures)
    return list(dict.fromkeys([quote, "—".join([first, *rest]), *spellings]))


def _whole_words(words: str, source: Normalized) -> Iterator[tuple[int, int]]:
    """Yield each span of the original text at which `words` occur as whole words."""
    # A quotation may begin a sentence, or begin inside one, where the source does not.
    first = words[0].swapcase() if re.match(rf"{LETTER}[^\W\dA-Z]* ", words) else words[0]
    for needle in dict.fromkeys([words, first + words[1:]]):
        start = -1
        while (start := source.text.find(needle, start + 1)) >= 0:
            end = start + len(needle)
            if not (_INSIDE.match(source.text, start) or _INSIDE.match(source.text, end)):
                yield source.original(start), source.original(end)
