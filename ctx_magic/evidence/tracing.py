"""Tracing each figure of a text to where the model saw it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, groupby, islice

from ctx_magic.evidence.arithmetic import Traced, derivation, rounding
from ctx_magic.evidence.index import index_of
from ctx_magic.evidence.locations import content, source_of
from ctx_magic.evidence.numbers import Figure, Occurrence, readings
from ctx_magic.evidence.shown import CODE_TOOLS, Shown
from ctx_magic.evidence.typed import is_echo, is_setting
from ctx_magic.journal.events import Citation
from ctx_magic.sources.documents.marks import without_locator
from ctx_magic.workspace.text import some

Place = tuple[Shown, Occurrence]

CAVEAT = "Traced means that the number was seen there, not that it was rightly interpreted."
UNSEEN = "it is in no step's output, passage or words of the user"
ECHOED = "the model typed it, and a step only gave it back"
SETTING = "it is a value that the model chose in its code"
ARITHMETIC = "arithmetic"
MAX_TEXTS = 3  # The best place is chosen from the newest texts that hold the figure.
MAX_OCCURRENCES = 12  # in each of those
MAX_COUNTED = 99  # A whole number up to this may well have been counted by eye.
AROUND = 100  # characters on each side of a number
_WORD = re.compile(r"[^\W\d_]{3,}")


@dataclass(frozen=True)
class Number:
    """A number that the model stated, and where it had seen it."""

    text: str  # as written, less any unit or scale word
    traced: bool = False
    source: str = ""  # such as "step 3", "paper.pdf, page 12", "your words" or "arithmetic"
    problem: str = ""  # why it is not traced
    report: str = ""  # the file that states it, or "" for the answer
    key: str = ""  # its field, if it is in a structured value
    excerpt: tuple[str, str, str] = field(default=("", "", ""), repr=False)  # before, it, after
    code: str = field(default="", repr=False)  # of the step that gave it
    start: int = field(default=0, repr=False)  # its position in the answer or the report
    is_minor: bool = field(default=False, repr=False)  # it is not worth a turn of the model


class NumberTracer:
    """Looks for figures in what the model was shown, and in the passages that it quoted."""

    def __init__(self, shown: list[Shown], citations: Sequence[Citation] = ()) -> None:
        self._steps = [*shown, *(_passage(c) for c in citations if c.verified)]
        self._newest_first = [i for i, s in enumerate(self._steps) if s.is_evidence][::-1]
        self._found = cache(self._find)

    def in_text(self, text: str) -> list[Number]:
        """Trace each figure of a text in Markdown."""
        numbers: dict[Figure, Number] = {}
        all_traced: Traced = {}
        worked: dict[str, Number] = {}  # What one line works out may stand on the others too.
        figures = (figure for ways in readings(text) for figure in self._first_seen(ways))
        for _, group in groupby(figures, lambda one: text.rfind("\n", 0, one.start)):
            line = list(group)
            places = {figure: self._best_place(figure, _near(text, figure)) for figure in line}
            traced = {one: place[1].amount for one, place in places.items() if place}
            traced = {one: one.value for one in line if one.text in worked} | traced
            for figure in line:
                if figure not in traced and (formula := derivation(text, figure, line, traced)):
                    # A result of -12 is also restated as "a fall of 12".
                    for written in (figure.text, figure.unsigned):
                        worked[written] = replace(_worked_out(figure, formula), text=written)
                    traced |= {one: one.value for one in line if one.text == figure.text}
            numbers |= {figure: self._number(figure, places[figure]) for figure in line}
            all_traced |= traced
        for figure in [figure for figure, number in numbers.items() if not number.traced]:
            if figure.text in worked:
                numbers[figure] = replace(worked[figure.text], start=figure.start)
            elif formula := rounding(figure, all_traced):
                numbers[figure] = _worked_out(figure, formula)
        return list(numbers.values())

    def trace(self, figure: Figure, context: str) -> Number:
        """Trace one figure. `context` holds words that tell what it is."""
        return self._number(figure, self._best_place(figure, context))

    def _first_seen(self, ways: Iterator[list[Figure]]) -> list[Figure]:
        """Return the first way to read some digits in which all was seen, or else the likeliest."""
        likeliest = next(ways)
        seen = (way for way in chain([likeliest], ways) if all(self._places(f)[0] for f in way))
        return next(seen, likeliest)

    def _places(self, figure: Figure) -> tuple[list[Place], bool]:
        return self._found(replace(figure, start=0, end=0))

    def _best_place(self, figure: Figure, context: str) -> Place | None:
        """Of the places at which the figure was seen, return the one most like its context."""
        words = _words(context)

        def likeness(place: Place) -> int:
            step, found = place
            is_whole = step.text[found.start : found.end] == figure.text
            return 2 * len(words & _words(_near(step.text, found))) + found.is_exact + is_whole

        return max(self._places(figure)[0], key=likeness, default=None)

    def _number(self, figure: Figure, place: Place | None) -> Number:
        if place is None:
            return self._untraced(figure, self._places(figure)[1])
        step, found = place
        return Number(
            figure.text,
            traced=True,
            source=source_of(step, found.start),
            excerpt=_excerpt(step.text, found),
            code=step.code if step.tool in CODE_TOOLS else "",
            start=figure.start,
        )

    def _find(self, figure: Figure) -> tuple[list[Place], bool]:
        """Return the places where the model saw the figure, and whether any echo of it was skipped.

        An echo is a step's output that only repeats a number that the model typed.
        """
        places, texts, was_echoed = [], 0, False
        for index in self._newest_first:
            step = self._steps[index]
            if not index_of(step.text).may_hold(figure):
                continue
            if found := list(islice(content(figure, step), MAX_OCCURRENCES)):
                if is_echo(figure, self._steps, index):
                    was_echoed = True
                    continue
                places += [(step, occurrence) for occurrence in found]
                if (texts := texts + 1) == MAX_TEXTS or len(figure.digits) > 2:
                    break
        return places, was_echoed

    def _untraced(self, figure: Figure, was_echoed: bool) -> Number:
        if not was_echoed and is_setting(figure, self._steps):
            return Number(figure.text, problem=SETTING, start=figure.start, is_minor=True)
        is_count = not figure.power and figure.text.isdigit() and figure.value <= MAX_COUNTED
        is_rough = figure.power <= 0 and len(figure.digits) == 1
        is_unit = was_echoed and figure.text in ("10", "100", "1,000")  # as in "per 100 people"
        problem = ECHOED if was_echoed else UNSEEN
        return Number(
            figure.text,
            problem=problem,
            start=figure.start,
            is_minor=is_count or is_rough or is_unit,
        )


def tally(numbers: Sequence[Number]) -> str:
    """Return a count such as "12 numbers traced, 1 untraced"."""
    traced = sum(number.traced for number in numbers)
    counts = f"{traced:,} {'number' if traced == 1 else 'numbers'} traced"
    return f"{counts}, {len(numbers) - traced:,} untraced"


def evidence_line(numbers: Sequence[Number], coverage: str) -> str:
    """Return the count of traced numbers, those that are untraced, and how much was read."""
    counts = tally(numbers) if numbers else ""
    if names := _untraced_names(numbers):
        counts += f" ({names})"
    return " · ".join(filter(None, [counts, coverage]))


def untraced_notice(numbers: Sequence[Number]) -> str:
    """Return a warning for a script, which has no cell to mark the numbers in, or ""."""
    names = _untraced_names(numbers)
    return f"Untraced numbers: {names}. The result's .numbers say why." if names else ""


def _untraced_names(numbers: Sequence[Number]) -> str:
    names = (f"{n.text} in {n.report}" if n.report else n.text for n in numbers if not n.traced)
    return some(dict.fromkeys(names), 12)


def _worked_out(figure: Figure, formula: str) -> Number:
    excerpt = (f"{formula} gives ", figure.text, "")
    return Number(figure.text, True, ARITHMETIC, excerpt=excerpt, start=figure.start)


def _passage(citation: Citation) -> Shown:
    name = ", ".join(filter(None, [without_locator(citation.source), citation.place]))
    return Shown(name, citation.passage)


def _near(text: str, span: Figure | Occurrence) -> str:
    return "".join(_excerpt(text, span))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _excerpt(text: str, span: Figure | Occurrence) -> tuple[str, str, str]:
    """Return the part of the line before the number, the number, and the part after it."""
    before = text[max(0, span.start - AROUND) : span.start].rpartition("\n")[2]
    after = text[span.end : span.end + AROUND].partition("\n")[0]
    if len(before) == AROUND:
        before = f"…{before}"
    if len(after) == AROUND:
        after = f"{after}…"
    return before, text[span.start : span.end], after
