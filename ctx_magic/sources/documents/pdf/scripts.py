"""Keeps a PDF's raised and lowered text on its line, and marks it where it could be misread.

So 10^5^, 2^n^ and 81.2~0.3~ are marked, while CO2, 5th and 0.1** stay as a person would type them.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ctx_magic.sources.documents.pdf.words import Word

RAISED, LOWERED = "^", "~"
REACH = 0.3  # in heights of a line, between a script and what it belongs to
_ORDINAL = re.compile(r"st|nd|rd|th", re.IGNORECASE)


def mark_scripts(runs: list[Word], shift: Callable[[Word, Word], str]) -> None:
    """Change the runs in place. `shift` gives the mark of one run as a script of another, or ""."""
    base: Word | None = None  # the last run that stands on the line
    for last, run, following in zip([None, *runs], runs, [*runs[1:], None], strict=False):
        if base and last and _is_beside(run, base, last) and (mark := shift(run, base)):
            if _could_be_misread(run.text, mark, last.text):
                run.text = f"{mark}{run.text}{mark}"
            run.before = "" if run.left - last.right < 0.15 * base.size else run.before and " "
            if following and following.before == "\n" and _is_in_line(following, base):
                is_apart = following.left - max(run.right, last.right) > 0.1 * base.size
                following.before = " " if is_apart else ""
            continue
        base = run
        # A note's number, or an isotope's, stands before its text.
        is_number = following and run.text[-1].isdigit() and shift(run, following) == RAISED
        if following and is_number and abs(following.left - run.right) < 2 * REACH * following.size:
            run.text = f"{RAISED}{run.text}{RAISED}"
            following.before = following.before and " "


def _is_beside(run: Word, base: Word, last: Word) -> bool:
    """Whether a run starts right after `base`, or after `last`, which may be a script of it."""
    return base.right - REACH * base.size < run.left < last.right + REACH * base.size


def _is_in_line(run: Word, base: Word) -> bool:
    return run.left > base.right and base.top < run.middle < base.bottom


def _could_be_misread(script: str, mark: str, preceding: str) -> bool:
    if preceding[-1].isdigit() or preceding[-1] in (RAISED, LOWERED):
        return any(map(str.isalnum, script)) and not _ORDINAL.fullmatch(script)
    return mark == RAISED and any(map(str.isdigit, script))
