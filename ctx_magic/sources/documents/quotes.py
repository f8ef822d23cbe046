"""Finding a quotation in a text, whatever typesetting did to either.

Both are folded by the same rules. Line breaks, hyphenation, ligatures, kinds of quotation mark and
dash, and Markdown's marks fall away. Letters, their case, digits, signs and word order do not.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from ctx_magic.sources.documents.marks import NO_TEXT, ONLY_IMAGE, PLACE, without_citations

AROUND = 200  # characters of passage on each side
_LETTER = r"[^\W\d_]"
_SAME = dict.fromkeys("‘’‚‛ʼ", "'") | dict.fromkeys("“”„‟«»", '"') | dict.fromkeys("‐‑‒–−", "-")
_SAME["µ"] = "μ"  # the micro sign and the Greek letter
_Rule = tuple[str, str | Callable[[str], str]]
_SPACES: tuple[_Rule, ...] = ((r"\s{2,}", " "),)
_MARKS: tuple[_Rule, ...] = (
    (r"[ﬀ-ﬆ…]", lambda mark: unicodedata.normalize("NFKC", mark)),
    (r"\u00ad\s*|[\u200b-\u200d\u2060\ufeff]", ""),
    (r"\n(?:\[page \d+\](?=\n)|[ \t]*(?:>|#+)(?= [^\d]))", "\n"),
    (r"\]\((?:[^()\s]|\([^()\s]*\))*\)|[\[\]`\"\\]", ""),
    (r"[*_'](?:(?<!\w.)[*_']*|[*_']*+(?!\w))", ""),  # but not those inside a word: 2*3, we'll
    (rf"[—―]|---?(?=\s)|-(?<=\w-)--?(?={_LETTER})|-(?<=\s-)(?=\s{_LETTER})", " "),
    (rf"-(?<={_LETTER}-)\s*(?={_LETTER})", ""),
    (r"-(?<=\w-)[ \t]*\n\s*", "-"),
)
# Two characters that belong to one word or number. Scripts without spaces have no such edges.
_SPACED = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_INSIDE = re.compile(
    rf"(?<={_SPACED})(?='?{_SPACED})|(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)|(?<=(?<!\w)[-.])(?=\d)"
    rf"|(?:(?<={_LETTER}[-\u00ad])|(?<={_LETTER}[-\u00ad] ))(?={_LETTER})"
)
# A number with its groups of digits and its power, or a range, ratio or product of such.
_GAP = r"[^\S\n]?"
_VALUE = (
    r"(?:(?<![\w.,])\d{1,3}(?:[ \u00a0\u2009\u202f'’]\d{3})+(?!\d)|\d+)(?:[.,·]\d+)*"
    r"(?:\^[-−–+]?\d[\d.]*\^?| ?<sup>[-−–+]?\d[\d.]*</sup>|[⁺⁻]?[⁰¹²³⁴-⁹]+|[eE][-−+]?\d+)?"
)
_NUMBER = re.compile(rf"{_VALUE}(?:(?:{_GAP}[-‐‑‒–−×x]{_GAP}|[-–]\n *|--|[/:]){_VALUE})*")


@dataclass(frozen=True)
class Passage:
    """The text around a quotation, and the page or line where it was found."""

    text: str
    place: str


class Haystack:
    """A source in which quotations are looked for. It is folded only once for all of them."""

    def __init__(self, text: str) -> None:
        # Neither a report's own citations nor the converter's remarks are the source's words.
        text = without_citations(text).replace(NO_TEXT, "").replace(ONLY_IMAGE, "")
        self._text = unicodedata.normalize("NFC", text)
        self._folded = cache(partial(_Folded, self._text))

    def find(self, quote: str) -> Passage | None:
        """Return the first passage that holds the quotation without cutting a word or number."""
        # Spaces alone come first: the other rules look at neighbours, which a quotation lacks.
        for rules in (_SPACES, _MARKS + _SPACES):
            words = _Folded(unicodedata.normalize("NFC", quote), rules).text
            words = re.sub(r"^[\s.]*\.\.|[\s.,;:]+$", "", words).strip()
            for span in self._folded(rules).spans(words) if any(map(str.isalnum, words)) else ():
                if not any(map(self._cuts_number, span)):
                    return self._passage(*span)
        return None

    def _cuts_number(self, position: int) -> bool:
        """Whether the position is inside a number.

        The original text is used, since in folded text a line break would pass for a space.
        """
        numbers = _NUMBER.finditer(self._text, max(0, position - AROUND), position + AROUND)
        return any(number.start() < position < number.end() for number in numbers)

    def _passage(self, start: int, end: int) -> Passage:
        text, low, high = self._text, max(0, start - AROUND), end + AROUND
        shown = " ".join(text[low:high].split())
        if low > 0:
            shown = f"…{shown}"
        if high < len(text):
            shown = f"{shown}…"
        places = PLACE.findall(text, 0, start)
        return Passage(shown, places[-1] if places else f"line {text.count(chr(10), 0, start) + 1}")


class _Folded:
    """A text with the folding rules applied, which can map positions back to the original."""

    def __init__(self, text: str, rules: tuple[_Rule, ...]) -> None:
        text = re.sub(f"[{''.join(_SAME)}]", lambda found: _SAME[found[0]], text)
        self._shifts = []  # for each rule, pairs of the same position after it and before it
        for pattern, replacement in rules:
            pieces, pairs, taken, length = [], [(0, 0)], 0, 0
            for found in re.finditer(pattern, text):
                new = replacement if isinstance(replacement, str) else replacement(found[0])
                pieces += [text[taken : found.start()], new]
                length += found.start() - taken + len(new)
                pairs.append((length, taken := found.end()))
            text = "".join([*pieces, text[taken:]])
            self._shifts.append(pairs)
        self.text = re.sub(r"[^\S ]", " ", text)

    def spans(self, words: str) -> Iterator[tuple[int, int]]:
        """Yield each span of the original text at which `words` occur as whole words."""
        # A quotation may begin a sentence, or begin inside one, where the source does not.
        first = words[0].swapcase() if re.match(rf"{_LETTER}[^\W\dA-Z]* ", words) else words[0]
        for needle in dict.fromkeys([words, first + words[1:]]):
            start = -1
            while (start := self.text.find(needle, start + 1)) >= 0:
                end = start + len(needle)
                if not (_INSIDE.match(self.text, start) or _INSIDE.match(self.text, end)):
                    yield self._unfolded(start), self._unfolded(end)

    def _unfolded(self, position: int) -> int:
        for shifts in reversed(self._shifts):
            after, before = shifts[bisect_right(shifts, position, key=lambda pair: pair[0]) - 1]
            position += before - after
        return position
