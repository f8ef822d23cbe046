"""Checks the words that a map's worker gave as evidence for each field of its value.

A field is supported if its words are in the item, and hold each of its numbers. That shows where a
value came from, not that it was rightly read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.evidence import fields as field_numbers
from ctx_magic.journal.events import Citation, Json
from ctx_magic.loop.run import Run
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import LOCATOR, PLACE, cited, without_citations
from ctx_magic.sources.documents.quotes import Haystack
from ctx_magic.subagents.maps.items import MapItem
from ctx_magic.workspace.text import strings

NO_WORDS = "no words were quoted"
OPENING = 100_000  # characters of a file, by which to tell whether it has any text
_SILENCE = r"not[ _](reported|mentioned|stated|given|applicable)|unknown|unclear|n/a"
_NOT_REPORTED = re.compile(rf"\W*({_SILENCE})?\W*", re.I)
_EXPLAINED = re.compile(rf"\W*({_SILENCE}) ?[:;,.(—–-]", re.I)  # The reason follows.
_OMISSION = re.compile(r"\[?(?:…|\.\.\.)\]?")


@dataclass
class Verdicts:
    """The checked quotation for each field of a value, and how any derived number was found."""

    evidence: dict[str, Citation] = field(default_factory=dict)
    derived: dict[str, str] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)  # as in `Child`

    @property
    def unsupported(self) -> tuple[str, ...]:
        return tuple(name for name, citation in self.evidence.items() if not citation.verified)


class ItemSource:
    """An item in which quotations are looked up. Its text is not read until the first look-up."""

    def __init__(self, item: MapItem, run: Run) -> None:
        self._item, self._run = item, run
        self.name = item.name or "the item"

    @cached_property
    def _haystack(self) -> Haystack:
        return Haystack(self._item.words(self._run))

    def lack_of_text(self) -> str:
        """Return why the item's file gives no text, or "" if it gives some or is no file."""
        try:
            text = self._item.words(self._run, OPENING) if self._item.file else "text"
        except Unreadable as reason:
            return f"{self.name} {reason}"
        has_words = PLACE.sub("", Haystack(text).text).strip()
        return "" if has_words else f"{self.name} has no text."

    def look_up_parts(self, quote: str) -> list[Citation]:
        """Look up a quotation or, if it leaves words out, the parts on each side of the gap."""
        whole = self.look_up(quote)
        parts = [part.strip() for part in _OMISSION.split(quote) if any(map(str.isalnum, part))]
        return [whole] if whole.verified or len(parts) < 2 else list(map(self.look_up, parts))

    def look_up(self, quote: str) -> Citation:
        """Return the quotation with its verdict, and its passage and page if it was found."""
        citation = Citation(
            source=self.name,
            quote=quote,
            path=self._item.name,
            is_retracted=self._item.is_retracted,
        )
        try:
            passage = self._haystack.find(quote)
        except (AgentError, OSError) as error:
            return citation.model_copy(update={"problem": f"the item cannot be read: {error}"})
        if passage is None:
            return citation.model_copy(update={"problem": "these words are not in the item"})
        found = {"verified": True, "passage": passage.text, "place": passage.place}
        return citation.model_copy(update=found)

    def checked_again(self, citation: Citation) -> Citation:
        """Look up a citation's words in the item, if it cites the item and has no path yet.

        Any other citation is returned unchanged.
        """
        is_of_item = not self._item.file or LOCATOR.sub("", citation.source) == self._item.name
        if citation.quote and is_of_item and not citation.path:
            return self.look_up(citation.quote).model_copy(update={"source": citation.source})
        return citation


def check(fields: Json, given: Json, source: ItemSource, is_required: bool) -> Verdicts:
    """Return a verdict for each field, after looking up its quotations in the item.

    The quotations come from `given`, or else from citations in the field's own text. With
    `is_required`, a field that claims something and has no quotation is unsupported.
    """
    verdicts = Verdicts()
    entries = {n: [e for key, e in given.items() if _is_for(key, n, fields)] for n in fields}
    for name, value in fields.items():
        said = list(_quotes(entries[name]))
        quotes = [quote for quote in said if not _is_silence(quote, source)]
        quotes = quotes or [quote for _, quote in cited("\n".join(strings(value))) if quote]
        # An answer may rest on the item's silence if the worker says so, but a number may not.
        is_silence = any(said) and not field_numbers.has_numbers(value)
        if quotes:
            parts = [part for quote in quotes for part in source.look_up_parts(quote)]
            verdicts.evidence[name] = _combined(parts)
        elif is_required and is_reported(value) and not is_silence:
            verdicts.evidence[name] = Citation(source=source.name, quote="", problem=NO_WORDS)
        elif is_required:
            verdicts.absent.append(name)
    found = {name: citation for name, citation in verdicts.evidence.items() if citation.verified}
    for name in found:
        _check_numbers(name, without_tags(fields[name]), entries[name], found, verdicts)
    return verdicts


def _is_silence(evidence: str, source: ItemSource) -> bool:
    """Whether the evidence says that the item is silent. A table's own "Unknown (3)" does not."""
    is_explained = _EXPLAINED.match(evidence) and not source.look_up(evidence).verified
    return bool(is_explained or _NOT_REPORTED.fullmatch(evidence))


def _check_numbers(
    name: str, value: Any, entries: Any, found: dict[str, Citation], verdicts: Verdicts
) -> None:
    """Add the verdict on the numbers of a field whose words were found."""
    grounds = found[name], list(_workings(entries)), list(found.values())
    problem, derived = field_numbers.verdict(value, *grounds)
    is_zero_unstated = False
    if problem:  # Words such as "neither was observed" give a zero that they do not hold.
        problem, derived = field_numbers.verdict(_without_zeros(value), *grounds)
        is_zero_unstated = not problem
    if problem:
        failed = {"verified": False, "problem": problem}
        verdicts.evidence[name] = found[name].model_copy(update=failed)
    if derived:
        verdicts.derived[name] = derived
    if is_zero_unstated:
        verdicts.absent.append(name)


def _without_zeros(value: Any) -> Any:
    if isinstance(value, dict | list):
        return list(map(_without_zeros, value.values() if isinstance(value, dict) else value))
    return None if value == 0 else value


def reported(fields: Json) -> tuple[str, ...]:
    """Return the names of the fields that would need evidence."""
    return tuple(name for name, value in fields.items() if is_reported(value))


def is_reported(value: Any) -> bool:
    """Whether a value claims anything. Null, an empty value and "not reported" do not."""
    if isinstance(value, dict):
        return any(map(is_reported, value.values()))
    if isinstance(value, list | tuple):
        return any(map(is_reported, value))
    return value is not None and not (isinstance(value, str) and _NOT_REPORTED.fullmatch(value))


def without_tags(value: Any) -> Any:
    """Return a JSON value with the citations taken out of its text."""
    if isinstance(value, dict):
        return {key: without_tags(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(without_tags, value))
    if isinstance(value, str) and cited(value):
        return re.sub(r" +(?=[ .,;])", "", without_citations(value)).strip()
    return value


def _is_for(key: str, name: str, fields: Json) -> bool:
    """Whether evidence under this key is for the field, or for a part of it as in `arms[0].n`."""
    return list(fields) == ["value"] or key == name or key.startswith((f"{name}.", f"{name}["))


def _quotes(entry: Any) -> Iterator[str]:
    if isinstance(entry, dict):
        entry = [inner for key, inner in entry.items() if key not in ("derived", "page")]
    if isinstance(entry, list):
        for inner in entry:
            yield from _quotes(inner)
    elif isinstance(entry, str):
        yield from [quote for _, quote in cited(entry) if quote] or [entry]


def _workings(entry: Any) -> Iterator[str]:
    if isinstance(entry, dict):
        if entry.get("derived"):
            yield str(entry["derived"])
        entry = list(entry.values())
    if isinstance(entry, list):
        for inner in entry:
            yield from _workings(inner)


def _combined(citations: list[Citation]) -> Citation:
    """Combine the quotations for one field into the single citation that a field holds.

    If any was not found, that one is returned, so that the field counts as unsupported. Otherwise
    their words, passages and pages are put together.
    """
    if missed := [citation for citation in citations if not citation.verified]:
        return missed[0]
    parts = {
        part: separator.join(dict.fromkeys(getattr(citation, part) for citation in citations))
        for part, separator in (("quote", " … "), ("passage", "\n"), ("place", ", "))
    }
    return citations[0].model_copy(update=parts)
