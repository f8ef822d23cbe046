"""Finds the records that stand for one work."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence

from ctx_magic.sources.records.reference import Reference

DISTINCTIVE = 30  # letters, from which a title alone is taken to identify a work


def duplicates(references: Sequence[Reference]) -> dict[int, int]:
    """Return a dict from the position of each duplicate record to that of its first copy."""
    found: dict[int, int] = {}
    by_doi: dict[str, int] = {}
    by_title: dict[tuple[str, ...], list[int]] = {}
    dois = [reference.doi for reference in references]
    for position, (reference, doi) in enumerate(zip(references, dois, strict=True)):
        title, year = _letters(reference.title), reference.year
        abstract = "" if len(title) >= DISTINCTIVE else _letters(reference.abstract)
        is_telling = len(title) >= DISTINCTIVE or bool(title and abstract)
        namesakes = by_title.setdefault((title, year, abstract), []) if is_telling else []
        same = (other for other in namesakes if not (doi and dois[other]))
        first = by_doi[doi] if doi in by_doi else next(same, position)
        if first != position:
            found[position] = first
            dois[first] = dois[first] or doi
        namesakes.append(first)
        if doi:
            by_doi.setdefault(doi, first)
    return found


def _letters(text: str) -> str:
    """Return the letters and digits of a text, without case, accents or TeX's braces."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
