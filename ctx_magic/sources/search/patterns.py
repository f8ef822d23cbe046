"""Finds the lines that match a regular expression, and phrases whatever typesetting did to them."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from ctx_magic.errors import AgentError
from ctx_magic.sources.documents.normalize import DROPPED_WORDS, Normalized, composed, normalize
from ctx_magic.sources.search import ranking
from ctx_magic.sources.search.corpus import Corpus, Source
from ctx_magic.sources.search.excerpts import (
    Excerpts,
    Hit,
    SearchResults,
    at_column,
    with_context,
    within_budget,
)
from ctx_magic.workspace.text import SAMPLE

MAX_SHOWN = 100
CONTEXT_SIZE = 3000  # characters of the lines around all hits together
TABLE_SIZE = 1500  # characters of a table whose title is a hit
NEAREST_SIZES = (800, 400, 400)  # characters of the passages that are shown if nothing matches
NEAREST = "No match. These passages hold the pattern's words, though not as it asks:"
BEST = 6  # hits that are shown when there are too many
REACH = 8  # lines on each side of a part of a phrase, in which the rest is looked for
MAX_COUNTED = 50  # files
MIN_NEEDLE = 4  # letters: fewer occur nearly everywhere
# The pieces of a pattern: syntax, or literal text in which punctuation may be escaped.
_PIECE = re.compile(
    r"\(\?(?:P<\w+>|<?[=!]|[a-zA-Z-]*[:)])|\[(?:\\.|[^\]])+\]|\{[\d,]*\}|\\\w"
    r"|(?P<literal>(?:[^\\.^$*+?{}\[\]|()]|\\\W)+)|.",
    re.DOTALL,
)
# Anchors and open-ended wildcards mean something else without line ends, and code is no phrase.
_NO_PHRASE = re.compile(
    r'(?<!\\)[$^]|(?:(?<!\\)\.|\\[WDS])[*+]|\\[n*|\[\]\\AZ]|[_`]|\(\?\w*x|^\S*"\S*$'
)
_HAS_CHOICES = re.compile(r"\||\((?!\?i\))")  # alternatives or groups, which may be optional
_LOWER_CASE = bytes(range(256)).lower()
_NOT_LETTERS = bytes(c for c in range(128) if not chr(c).isalnum() and chr(c) != "\n")


class Pattern:
    """A search pattern, which is matched against each line as a regular expression.

    If it looks like a phrase, it is also matched against normalized text, so that line breaks,
    hyphenation and ligatures do not hide it.
    """

    def __init__(self, pattern: str) -> None:
        try:
            self._exact = re.compile(pattern)
        except (re.error, ValueError, OverflowError) as error:
            raise AgentError(f"The pattern is not a regular expression: {error}") from None
        self._loose: re.Pattern[str] | None = None
        self._needles: list[bytes] = []  # letters, of which a match holds at least one run
        self._required: list[bytes] = []  # letters, of which a match holds every run
        if not _NO_PHRASE.search(pattern):
            with suppress(re.error):
                self._loose = re.compile(_PIECE.sub(self._normalized, pattern))

    def nearest_expression(self) -> str:
        """Return an FTS5 query for passages that hold the pattern's words in any order, or "".

        Each alternative of the pattern is taken separately, and one with a single word is left out.
        """
        pieces = _PIECE.finditer(self._exact.pattern)
        text = "".join("\n" if p[0] == "|" else p["literal"] or " " for p in pieces)
        choices = (ranking.terms_of(choice) for choice in text.split("\n"))
        return " OR ".join(f"({' AND '.join(terms)})" for terms in choices if len(terms) > 1)

    def _normalized(self, piece: re.Match[str]) -> str:
        if not (literal := piece["literal"]):
            return piece[0]
        literal = re.sub(r"\\(\W)", r"\1", literal)
        is_last_optional = piece.string.startswith(("?", "*", "{"), piece.end())
        letters = _letters(literal[:-1] if is_last_optional else literal).replace(b"\n", b"")
        if len(letters) >= MIN_NEEDLE:
            self._needles.append(letters)
        elif not literal.isascii():
            self._needles.append(b"")
        if not _HAS_CHOICES.search(piece.string):
            self._required.append(letters)
        return re.escape(normalize(literal) or literal)

    def find(self, lines: list[str], block: str) -> dict[int, tuple[re.Match[str] | None, int]]:
        """Find the matches in a block of text, which is also given as `lines`.

        The result maps the index of each match's first line to the match and the index of its last.
        """
        matches = enumerate(map(self._exact.search, lines))
        found: dict[int, tuple[re.Match[str] | None, int]] = {n: (m, n) for n, m in matches if m}
        for start, stop in self._stretches(block):
            for index, column, last in self._phrases("\n".join(lines[start:stop]), start):
                found.setdefault(index, (at_column(lines[index], column), last))
        return dict(sorted(found.items()))

    def _stretches(self, block: str) -> list[list[int]]:
        """Return the ranges of lines that may hold the phrase. Normalizing all would be slow."""
        if not (self._loose and self._needles):
            return []
        if b"" in self._needles:
            return [[0, block.count("\n") + 1]]
        if "]" in block:
            for dropped in DROPPED_WORDS:
                block = dropped.sub("", block)
        lines = _letters(block).split(b"\n")
        letters, ends, near = b"".join(lines), list(accumulate(map(len, lines))), set()
        for needle in self._needles:
            position = letters.find(needle)
            while position >= 0:
                near.add(line := bisect_right(ends, position))
                position = letters.find(needle, ends[line])
        stretches: list[list[int]] = []
        for line in sorted(near):
            if not stretches or line - REACH > stretches[-1][1]:
                stretches.append([max(0, line - REACH), 0])
            stretches[-1][1] = line + REACH + 1
        return [
            [start, stop]
            for start, stop in stretches
            if all(map(b"".join(lines[start:stop]).__contains__, self._required))
        ]

    def _phrases(self, text: str, line: int) -> Iterator[tuple[int, int, int]]:
        """Yield the line, column and last line of each match in a text that starts at `line`."""
        assert self._loose
        normalized, passed = Normalized(text := composed(text)), 0
        for match in self._loose.finditer(normalized.text):
            if words := match[0].strip():
                first = match.start() + match[0].index(words)
                start, end = normalized.original(first), normalized.original(first + len(words) - 1)
                line, passed = line + text.count("\n", passed, start), start
                column = start - text.rfind("\n", 0, start) - 1
                yield line, column, line + text.count("\n", start, end)


def _letters(text: str) -> bytes:
    """Reduce a text to its line breaks, its digits and its ASCII letters in lower case."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore")
    return plain.translate(_LOWER_CASE, _NOT_LETTERS)


def search(corpus: Corpus, pattern: Pattern) -> SearchResults:
    """Return the matching lines or, if there are none, the passages that hold the same words."""
    results = matching_lines(corpus, pattern)
    if not results.matches and (expression := pattern.nearest_expression()):
        nearest = ranking.search(corpus, expression, len(NEAREST_SIZES), NEAREST_SIZES)
        if nearest.hits:
            return replace(nearest, lines=[NEAREST, *nearest.lines], facts=results.facts)
    return results


def matching_lines(corpus: Corpus, pattern: Pattern) -> SearchResults:
    hits: list[Hit] = []
    firsts: dict[str, list[Hit]] = {}
    counts: Counter[str] = Counter()
    for source in corpus.sources(list(corpus.paths)):
        for excerpts, index, match, last in _matches(source, pattern):
            counts[source.name] += 1
            if len(hits) <= MAX_SHOWN or counts[source.name] <= BEST:
                hit = excerpts.hit(index, match, last, TABLE_SIZE)
                firsts.setdefault(source.name, []).append(hit)
                if len(hits) <= MAX_SHOWN:
                    hits.append(hit)
        corpus.account(source.name, source.skipped, source.gap, source.guess)
        if len(firsts) > BEST:
            del firsts[min(reversed(firsts), key=counts.__getitem__)]
    results = SearchResults([], {"matching lines": str(counts.total())})
    if counts:
        results.facts["files"] = str(len(counts))
    else:
        results.facts["files searched"] = str(len(corpus.paths))
    if len(hits) > MAX_SHOWN:
        _add_best(results, counts, firsts)
        return results
    for hit in hits:
        results.matches.setdefault(hit.name, []).append(str(hit))
    results.hits = within_budget(hits, CONTEXT_SIZE)
    results.lines = with_context(results.hits)
    return results


def _add_best(results: SearchResults, counts: Counter[str], firsts: dict[str, list[Hit]]) -> None:
    """Fill in `results` for a search with too many matches to show.

    They get the first hits of the files with the most matches, and the count for each file.
    """
    results.matches = {name: [f"{name}: {count}"] for name, count in counts.most_common()}
    for name in sorted(firsts, key=counts.__getitem__, reverse=True):
        results.hits += firsts[name][: BEST // len(firsts)]
    results.hits = within_budget(results.hits, CONTEXT_SIZE)
    listed = [line for (line,) in results.matches.values()]
    results.lines = [*with_context(results.hits), "Too many to show. Matching lines in each file:"]
    results.lines += listed[:MAX_COUNTED]
    if len(listed) > MAX_COUNTED:
        results.lines.append(f"and {len(listed) - MAX_COUNTED:,} more files")


def _matches(
    source: Source, pattern: Pattern
) -> Iterator[tuple[Excerpts, int, re.Match[str] | None, int]]:
    """Yield the matches of a file, which is read in blocks so that its size does not matter."""
    excerpts = Excerpts(source.name, source.is_document)
    while source.file and (block := source.file.read(SAMPLE) + source.file.readline(SAMPLE)):
        source.note_missing(block)
        excerpts.advance(lines := block.removesuffix("\n").split("\n"))
        for index, (match, last) in pattern.find(lines, block).items():
            yield excerpts, index, match, last
