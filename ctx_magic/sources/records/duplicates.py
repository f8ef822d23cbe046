"""Finds the records that stand for one report, however their databases spell them.

A false merge loses a study, and a missed one only costs a reading. So records are merged only if
several of their parts agree, and never through a third record if they contradict each other.
"""

from __future__ import annotations

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from ctx_magic.sources.records.reference import RETRACTED_TITLE, Reference, family_name

DISTINCTIVE = 30  # letters, from which a title is unlikely to be another work's too
NEIGHBOURS = 12  # with which a record is compared, among those that share a key
MAX_COMPARED = 50  # records of a group, with which a newcomer must not conflict
RULED = "a person's ruling"
TYPOS = 3  # letters by which two spellings of a title may differ
SAME, CLOSE = 96, 88  # how alike two titles are, in per cent
# Databases add notes to a title, such as "[Review] [45 refs]" or the title in another language.
_NOTES = re.compile(r"(?<=[.?\]]) ?\[.*|(?<= )\[[^\][]*\]\.?$|<ORIGINAL>.*", re.DOTALL)
_REPLY = re.compile(
    r"\b(erratum|corrigendum|correction|retraction|reply|response to|comment|commentary|re)\b"
)
_NUMERAL = re.compile(r"\d+|\b(?:i{1,3}|iv|vi{0,3})\b")

Pair = tuple[int, int]  # of positions, the earlier first


@dataclass(frozen=True)
class Duplicate:
    """The record that stands for this one, and why."""

    of: int
    reason: str


def duplicates(
    references: Sequence[Reference], rulings: Mapping[Pair, bool] | None = None
) -> dict[int, Duplicate]:
    """Return each duplicate by its position. `rulings` say which pairs a person holds to be one.

    Of a report's records, the first with an abstract stands for the others. One that knows of a
    retraction comes before all.
    """
    rulings = rulings or {}
    works = [_Work.of(reference) for reference in references]
    reasons = {pair: RULED for pair, is_same in rulings.items() if is_same}
    agreeing = {pair: _agreement(works[pair[0]], works[pair[1]]) for pair in _candidates(works)}
    for pair in sorted(filter(agreeing.get, agreeing), key=lambda p: (-len(agreeing[p]), p)):
        reasons.setdefault(pair, f"same {', '.join(agreeing[pair])}")

    apart = [pair for pair, is_same in rulings.items() if not is_same]
    groups = {position: [position] for position in range(len(works))}
    joined: dict[int, str] = {}
    for pair, reason in reasons.items():
        small, large = sorted((groups[pair[0]], groups[pair[1]]), key=len)
        if small is large:
            continue
        is_ruled_out = any(
            {id(groups[a]), id(groups[b])} == {id(small), id(large)} for a, b in apart
        )
        across = product(small[:MAX_COMPARED], large[:MAX_COMPARED])
        is_barred = is_ruled_out or any(_contradict(works[a], works[b]) for a, b in across)
        if rulings.get(pair) or not is_barred:
            large += small
            groups |= dict.fromkeys(small, large)
            for position in pair:
                joined.setdefault(position, reason)

    found = {}
    for position, group in groups.items():
        if position == group[0]:
            kept = min(
                group, key=lambda p: (not references[p].is_retracted, not works[p].abstract, p)
            )
            for other in set(group) - {kept}:
                reason = reasons.get((min(kept, other), max(kept, other)), joined[other])
                found[other] = Duplicate(kept, reason)
    return dict(sorted(found.items()))


@dataclass(frozen=True)
class _Work:
    """A reference without what differs between databases, such as case, accents and signs."""

    title: str  # its letters and digits
    marks: tuple[str, ...]  # what sets apart the parts of a series, and a paper from its replies
    abstract: str
    authors: tuple[str, ...]
    year: int
    journal: tuple[str, ...]
    volume: str
    issue: str
    page: str
    is_long: bool  # It has over two pages, so no other work is likely to begin on its first.
    doi: str
    pmid: str

    @classmethod
    def of(cls, reference: Reference) -> _Work:
        whole = RETRACTED_TITLE.sub("", reference.title, count=1)
        title = _plain(_NOTES.sub("", whole)) or _plain(whole)
        authors = (_plain(family_name(author)).split() for author in reference.authors[:10])
        return cls(
            title=title.replace(" ", ""),
            marks=(*sorted(set(_NUMERAL.findall(title))), *_REPLY.findall(title)[:1]),
            abstract=_plain(reference.abstract[:400]).replace(" ", ""),
            authors=tuple(name[-1] for name in authors if name and name != ["anonymous"]),
            year=int(reference.year or 0),
            journal=tuple(_plain(reference.journal).removeprefix("the ").split()),
            volume=_number(reference.volume),
            issue=_number(reference.issue),
            page=_number(reference.pages),
            is_long=_length(reference.pages) > 2,
            doi=reference.doi,
            pmid=reference.pmid,
        )

    def keys(self) -> Iterator[tuple[object, ...]]:
        """Yield keys, of which any two records of one report are likely to share one."""
        first_author = self.authors[0] if self.authors else ""
        keys = [
            (self.doi,),
            (self.pmid,),
            (self.title[:DISTINCTIVE],),
            (self.title[-DISTINCTIVE:],),
            (self.title, self.year, first_author),
            (first_author, self.year),
            (self.volume, self.page),
        ]
        return ((kind, *key) for kind, key in enumerate(keys) if all(key))


def _candidates(works: list[_Work]) -> set[Pair]:
    """Return the pairs that are worth comparing. Their number grows only with that of records."""
    blocks = defaultdict(list)
    for position in sorted(range(len(works)), key=lambda position: works[position].title):
        for key in works[position].keys():  # noqa: SIM118
            blocks[key].append(position)
    return {
        (min(one, other), max(one, other))
        for block in blocks.values()
        for place, one in enumerate(block, 1)
        for other in block[place : place + NEIGHBOURS]
    }


def _agreement(one: _Work, other: _Work) -> list[str]:
    """Return the parts that agree if the two are one report, and otherwise nothing."""
    likeness = _title_likeness(one.title, other.title)
    parts = {
        "DOI": _equal(one.doi, other.doi),
        "PMID": _equal(one.pmid, other.pmid),
        "title": likeness >= CLOSE if one.title and other.title else None,
        "authors": _same_authors(one.authors, other.authors),
        "year": _equal(one.year, other.year),
        "journal": _same_journal(one.journal, other.journal),
        "volume": _equal(one.volume, other.volume),
        "page": _equal(one.page, other.page),
        "abstract": _same_abstract(one.abstract, other.abstract),
    }
    same = [name for name, agrees in parts.items() if agrees]
    differing = {name for name, agrees in parts.items() if agrees is False}
    has_id = parts["DOI"] or parts["PMID"]
    has_place = parts["page"] and (parts["volume"] or (parts["journal"] and parts["year"]))
    is_distinctive = min(len(one.title), len(other.title)) >= DISTINCTIVE

    if parts["title"] is False:  # A translated title, or else another chapter or abstract.
        is_same_text = parts["abstract"] or (parts["page"] and one.is_long and other.is_long)
        is_one = is_same_text and parts["authors"] and (has_id or (has_place and parts["year"]))
    elif has_id:
        is_one = True
    elif parts["title"] is None:
        is_one = has_place and parts["authors"]
    elif has_place:
        is_one = is_distinctive or parts["authors"]
    elif parts["authors"] is False or ("journal" in differing and not parts["volume"]):
        is_one = False
    elif not _is_respelled(one.title, other.title):  # as the parts of a series are alike
        is_one = parts["authors"] and parts["volume"] and "abstract" not in differing
    elif "abstract" in differing:
        is_one = parts["authors"] and parts["journal"] and one.title == other.title
    elif is_distinctive:
        is_one = parts["year"] or parts["volume"] or parts["abstract"] or not differing
    else:
        is_one = parts["abstract"] or (parts["authors"] and parts["journal"] and parts["year"])
    return same if is_one and not _contradict(one, other) else []


def _contradict(one: _Work, other: _Work) -> bool:
    """Whether the two are different reports, such as a meeting's abstract and the paper."""
    if _equal(one.pmid, other.pmid) is not None:
        return one.pmid != other.pmid
    page, volume = _equal(one.page, other.page), _equal(one.volume, other.volume)
    if _equal(one.doi, other.doi):  # as a book's chapters or a meeting's abstracts may have
        is_respelled = _is_respelled(one.title, other.title) and one.marks == other.marks
        return bool(one.title and other.title and not is_respelled) and (
            page is False or (one.marks != other.marks and not page)
        )
    if _equal(one.doi, other.doi) is False:
        return not (page and volume and one.title == other.title)
    if one.year and other.year and abs(one.year - other.year) > 1:
        return not (page and volume)
    if one.marks != other.marks and not (page and volume):
        return True
    # Some databases number each article's pages from 1, where others give the article's number.
    is_renumbered = "1" in (one.page, other.page) and one.title == other.title
    return (page is False and not is_renumbered) or (volume is False and not page)


def _is_respelled(one: str, other: str) -> bool:
    return Levenshtein.distance(one, other) <= TYPOS


def _title_likeness(one: str, other: str) -> float:
    """Return how alike two titles are. One that only lacks the other's subtitle is close."""
    short, long = sorted((one, other), key=len)
    likeness = fuzz.ratio(short, long)
    if likeness < CLOSE and len(short) >= DISTINCTIVE:
        return max(likeness, CLOSE * (fuzz.ratio(short, long[: len(short)]) >= SAME))
    return likeness


def _same_authors(one: tuple[str, ...], other: tuple[str, ...]) -> bool | None:
    if not (one and other):
        return None
    shared = len(set(one) & set(other)) / min(len(set(one)), len(set(other)))
    return shared >= 0.5 or fuzz.ratio(one[0], other[0]) >= 80


def _same_journal(one: tuple[str, ...], other: tuple[str, ...]) -> bool | None:
    """Whether one name is the other, or a short form such as "J Clin Oncol" or "JCO"."""
    if not (one and other):
        return None
    short, long = sorted((one, other), key=lambda words: len("".join(words)))
    letters = iter("".join(long))
    is_abridged = short[0][0] == long[0][0] and all(each in letters for each in "".join(short))
    return is_abridged or fuzz.token_set_ratio(" ".join(one), " ".join(other)) >= CLOSE


def _same_abstract(one: str, other: str) -> bool | None:
    """Whether they begin alike. "No abstract available" is too short to count."""
    if min(len(one), len(other)) < 2 * DISTINCTIVE:
        return None
    return fuzz.ratio(one, other) >= CLOSE


def _equal(one: object, other: object) -> bool | None:
    """Whether two parts are equal, or None if either record lacks its part."""
    return one == other if one and other else None


def _number(text: str) -> str:
    found = re.search(r"\d+", text)
    return found[0].lstrip("0") if found else ""


def _length(pages: str) -> int:
    """Return how many pages "1324-1327" or "1324-7" are, or 0 if that is not known."""
    found = re.search(r"(\d{1,9})\D+(\d{1,9})", pages)
    if not found:
        return 0
    first, last = found.groups()
    return int(first[: -len(last)] + last) - int(first) + 1


def _plain(text: str) -> str:
    """Return the words of a text, without case, accents, markup or TeX's braces."""
    text = re.sub(r"</?\w+>|\\.(?=\W*\w)|[{}]", "", html.unescape(text))
    text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
