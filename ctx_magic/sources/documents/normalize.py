"""The one normalization under which search and the quotation checker compare texts.

Line breaks, hyphenation, ligatures, kinds of space, quotation mark and dash, and Markdown's marks
fall away. Letters, their case, digits, signs and word order do not.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable

from ctx_magic.sources.documents.remarks import REMARK

Rule = tuple[str, str | Callable[[str], str]]  # a regular expression, and what replaces a match

LETTER = r"[^\W\d_]"
UNSPACED = r"[\u0e00-\u0eff\u3001-\u30ff\u3400-\u9fff\uff01-\uff9f]"  # Thai, Chinese and Japanese
SAME = dict.fromkeys("‘’‚‛ʼ", "'") | dict.fromkeys("“”„‟«»", '"') | dict.fromkeys("‐‑‒–−", "-")
SAME["µ"] = "μ"  # the micro sign and the Greek letter
SPACES: tuple[Rule, ...] = ((r"\s{2,}", " "),)
_PAGE_LINE = r"\[page \d+\](?=\n)"
_LINK_TARGET = r"\]\((?:[^()\s]|\([^()\s]*\))*\)"
# All that the rules remove and that holds letters or digits.
DROPPED_WORDS = (REMARK, re.compile(_PAGE_LINE), re.compile(_LINK_TARGET))
MARKS: tuple[Rule, ...] = (
    (r"[ﬀ-ﬆ…]", lambda mark: unicodedata.normalize("NFKC", mark)),
    (r"\u00ad\s*|[\u200b-\u200d\u2060\ufeff]", ""),
    (REMARK.pattern, ""),
    (r"\|(?:---\|)*", " "),  # the borders of a table's cells
    (rf"\n(?:{_PAGE_LINE}|[ \t]*(?:>|#+)(?= [^\d]))", "\n"),
    (rf"{_LINK_TARGET}|[\[\]`\"\\]", ""),
    (r"[*_'](?:(?<!\w.)[*_']*|[*_']*+(?!\w))", ""),  # but not those inside a word: 2*3, we'll
    (rf"[—―]|---?(?=\s)|-(?<=\w-)--?(?={LETTER})|-(?<=\s-)(?=\s+{LETTER})", " "),
    (rf"-(?<={LETTER}-)\s*(?={LETTER})", ""),
    (r"-(?<=\w-)[ \t]*\n\s*", "-"),
    (rf"\s(?<={UNSPACED}\s)\s*|\s(?<!\s\s)\s*+(?={UNSPACED})", ""),
)
ALL_RULES = MARKS + SPACES


def composed(text: str) -> str:
    """Return the text in Unicode's composed form, which `Normalized` expects."""
    return unicodedata.normalize("NFC", text)


def normalize(text: str, rules: tuple[Rule, ...] = ALL_RULES) -> str:
    """Return the text as it is compared."""
    return Normalized(composed(text), rules).text


class Normalized:
    """A composed text with the rules applied, which can map positions back to the original."""

    def __init__(self, text: str, rules: tuple[Rule, ...] = ALL_RULES) -> None:
        text = re.sub(f"[{''.join(SAME)}]", lambda found: SAME[found[0]], text)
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

    def original(self, position: int) -> int:
        """Return where a position of the normalized text is in the original."""
        for shifts in reversed(self._shifts):
            after, before = shifts[bisect_right(shifts, position, key=lambda pair: pair[0]) - 1]
            position += before - after
        return position
