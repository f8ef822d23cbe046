"""The one place where a number gets its kind, whether it is in an answer, a report or a value."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import chain, islice

from ctx_magic.evidence import locations
from ctx_magic.evidence.numbers import Figure, all_readings, figures_of, occurrences, readings
from ctx_magic.evidence.sentences import Sentences
from ctx_magic.evidence.shown import CODE_TOOLS, SESSION, Shown
from ctx_magic.evidence.tracing import DOCUMENT_CAVEAT, TRACED, Kind, Number
from ctx_magic.evidence.typed import lineage, makers, written
from ctx_magic.journal.events import Binding, Citation
from ctx_magic.sources.documents.marks import cited, without_locator

UNSEEN = "it is not bound, and rounds from nothing that the model saw"
SHORT = "it is not bound, and has too few digits to be looked for"
SEEN = "it is not bound, and no current result or cited page has it in this form"
TYPED = "the model typed it in its own code"
MAX_OCCURRENCES = 50  # in one text
WEAKEST_FIRST: tuple[Kind, ...] = ("missing", "unchecked", *reversed(TRACED))
# These need no source in an expression: counts to divide by, the calendar and the normal quantile.
CONSTANTS = {*range(13), 24, 52, 60, 360, 365, 0.5, 1.96, *(10.0**n for n in range(-15, 16))}
_YEAR = re.compile(r"(?:1[6-9]|20)\d\d(?![\d.,]\d|\** [a-z]{3,}s\b)")  # unless it counts things
_AFTER_NAME = re.compile(r"(?:\b[A-Z]{3,}s?|[#§]) ?\Z")  # as in ISO 8601


class Judge:
    """Judges numbers by their bindings, the answer's quotations, and what the model was shown."""

    def __init__(self, shown: list[Shown], citations: Sequence[Citation] = ()) -> None:
        verified = [citation for citation in citations if citation.verified]
        self._quotations = {(c.source, c.quote): c for c in verified}
        self._pages = {_place_of(citation) for citation in verified}
        unpaged = (citation for citation in verified if citation.place.startswith("line"))
        self._shown = [*shown, *(Shown(_place_of(c), c.passage, is_cited=True) for c in unpaged)]
        self._looked_up = cache(self._look_up)

    def in_text(self, text: str, bindings: Sequence[Binding] = ()) -> list[Number]:
        """Judge each number of a text in Markdown."""
        sentences = Sentences(text)

        @cache
        def quotations(span: tuple[int, int]) -> list[Citation]:
            return list(filter(None, map(self._quotations.get, cited(text[slice(*span)]))))

        bound = [binding for binding in bindings if text.startswith(binding.text, binding.start)]
        numbers = [self._bound(b, quotations(sentences.at(b.start))) for b in bound]
        taken = {at for b in bound for at in range(b.start, b.start + len(b.text))}
        for ways in readings(text):
            beside = quotations(sentences.at(ways[0][0].start))
            free = ([f for f in way if taken.isdisjoint(range(f.start, f.end))] for way in ways)
            judged = ([self.unbound(figure, beside, text) for figure in way] for way in free)
            likeliest = next(judged)
            plausible = (way for way in chain([likeliest], judged) if _are_plausible(way))
            numbers += next(plausible, likeliest)
        return sorted(numbers, key=lambda number: number.start)

    def unbound(
        self, figure: Figure, quotations: Sequence[Citation] = (), text: str = ""
    ) -> Number:
        """Judge a figure by the quotations of its sentence, and else by looking for it."""
        number = _quoted(figure, quotations)
        if number is None and not figure.is_distinctive:
            number = Number("", problem=SHORT)
        if number is None:
            number = self._looked_up(replace(figure, start=0, end=0))
            is_year = figure.text.isdigit() and _YEAR.match(text, figure.start)
            is_name = _AFTER_NAME.search(text, max(0, figure.start - 12), figure.start)
            if is_year or (is_name and figure.text.isdigit() and number.has_failed):
                number = Number("", problem="it seems to be a date or a label")
        return replace(number, text=figure.text, start=figure.start)

    def _bound(self, binding: Binding, quotations: Sequence[Citation]) -> Number:
        """Judge a bound number. It is no better than the figures that its expression has."""
        steps = makers(binding.variables, self._shown)
        number = Number(
            binding.text,
            source=", ".join(step.name for step in steps) or SESSION * bool(binding.variables),
            problem=binding.problem,
            kind=binding.verdict,
            expression=binding.expression,
            excerpt=(f"{binding.expression} = ", binding.value, ""),
            code="\n\n".join(step.code for step in steps),
            start=binding.start,
        )
        if binding.verdict != "computed":
            return number
        literals = [figure for literal in binding.literals for figure in figures_of(literal)]
        own = [figure for figure in figures_of(binding.text) if figure.is_distinctive]
        if own and any(_is_in(own[0], written(step)) for step in steps):
            literals += own  # The variable may only hold what the model typed.
        judged = [(f, self._literal(f, quotations)) for f in literals]
        parts = [part for f, part in judged if part.kind == "quoted" or not _is_constant(f)]
        if binding.variables:
            parts = [p for p in parts if p.has_failed or (own and p.text == own[0].text)]
            if not parts:
                return replace(number, traced=True)
        if not parts:
            return replace(number, kind="unchecked", problem="its expression has only constants")
        weakest = min(parts, key=lambda part: WEAKEST_FIRST.index(part.kind))
        return replace(
            number,
            kind=weakest.kind,
            traced=weakest.traced,
            source="; ".join(dict.fromkeys(part.source for part in parts if part.source)),
            problem=weakest.problem
            if weakest.traced
            else f"as to {weakest.text}, {weakest.problem}",
        )

    def _literal(self, figure: Figure, quotations: Sequence[Citation]) -> Number:
        """Judge a figure of an expression, whose sign is the expression's own business."""
        number = self.unbound(figure, quotations)
        if number.traced:
            return number
        negative = self.unbound(replace(figure, value=-figure.value), quotations)
        return negative if negative.traced else number

    def _look_up(self, figure: Figure) -> Number:
        problem = ""
        for index, step in reversed(list(enumerate(self._shown))):
            for found in islice(occurrences(figure, step.text), MAX_OCCURRENCES):
                problem = problem or SEEN
                if not (step.is_current or step.is_cited or (self._pages and step.is_document)):
                    break
                if number := self._copied(figure, step, found):
                    if not any(_is_in(figure, written(s)) for s in lineage(self._shown, index)):
                        return number
                    problem = TYPED
                    break
        if not problem and any(_is_in(figure, step.code) for step in self._shown):
            problem = TYPED
        return Number("", problem=problem or UNSEEN, kind="unchecked" if problem else "missing")

    def _copied(self, figure: Figure, step: Shown, found: Figure) -> Number | None:
        if not step.is_evidence or locations.is_label(step, found):
            return None
        source = locations.source_of(step, found.start)
        is_cited = step.is_cited or source in self._pages
        if step.is_document or step.is_cited:  # A document has too many numbers to allow rounding.
            is_exact = _is_stated(figure, found, step.text)
            agrees = is_exact and (is_cited or (step.is_current and found.value == figure.value))
        else:
            agrees = step.is_current and any(map(figure.is_rounding_of, _amounts(figure, found)))
        if not agrees:
            return None
        return Number(
            "",
            traced=True,
            kind="copied",
            source=source,
            problem="" if step.tool in CODE_TOOLS else DOCUMENT_CAVEAT,
            excerpt=locations.excerpt(step.text, found),
            headings=locations.headings(step.text, found),
            code=step.code,
        )


def _quoted(figure: Figure, quotations: Sequence[Citation]) -> Number | None:
    for citation in quotations:
        for found in (f for ways in all_readings(citation.quote) for way in ways for f in way):
            if _is_stated(figure, found, citation.quote):
                excerpt = locations.excerpt(citation.quote, found)
                source = _place_of(citation)
                return Number("", True, source, DOCUMENT_CAVEAT, kind="quoted", excerpt=excerpt)
    return None


def _is_stated(figure: Figure, found: Figure, document: str) -> bool:
    """Whether a document's number has the figure's size, and shows any minus that the figure has.

    A figure with no sign may have it in words, as in "a loss of 21". Accounts print (21) for -21.
    """
    before = document[max(0, found.start - 4) : found.start].rstrip("$€£¥ ")
    is_negative = found.value < 0 or before.endswith("(")
    return abs(found.value) == abs(figure.value) and (figure.value >= 0 or is_negative)


def _amounts(figure: Figure, found: Figure) -> Iterator[Decimal]:
    """Yield what a printed number is in the figure's scale. Only per cent is ever converted."""
    if found.is_doubtful or (found.text.isdigit() and figure.step < 1):
        return  # A bare 370 is a count, and does not say 370.0.
    if figure.is_percent == found.is_percent:
        yield found.value
    elif found.is_percent:
        yield found.value / 100
    else:
        yield found.value * 100 if abs(found.value) <= 1 else found.value


def _is_in(figure: Figure, code: str) -> bool:
    """Whether the model's own code or text has the figure, as it is or as a share."""
    texts = (code, code.replace(",", " ; "))  # In code, a comma parts two numbers.
    amounts = (abs(found.value) for text in texts for found in occurrences(figure, text))
    sizes = (a * scale for a in amounts for scale in ((1, 100) if figure.is_percent else (1,)))
    return any(figure.is_rounding_of(size.copy_sign(figure.value)) for size in sizes)


def _is_constant(figure: Figure) -> bool:
    return float(figure.value) in CONSTANTS


def _are_plausible(numbers: list[Number]) -> bool:
    return not any(number.has_failed for number in numbers)


def _place_of(citation: Citation) -> str:
    return ", ".join(
        filter(None, [citation.origin or without_locator(citation.source), citation.place])
    )
