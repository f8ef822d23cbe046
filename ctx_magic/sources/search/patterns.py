"""Finds the lines that match a regular expression, and phrases whatever typesetting did to them."""

from __future__ import annotations

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ctx_magic.errors import AgentError
from ctx_magic.sources.documents.normalize import Normalized, composed, normalize
from ctx_magic.sources.search.corpus import Corpus, Source
from ctx_magic.sources.search.excerpts import Excerpts, Hit, Results, at_column, with_context
from ctx_magic.workspace.text import SAMPLE

MAX_SHOWN = 100
MAX_WITH_CONTEXT = 20
BEST = 6  # hits that are shown when there are too many
MAX_COUNTED = 50  # files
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
_NOT_LETTERS = bytes(c for c in range(128) if chr(c) not in string.ascii_letters + string.digits)


class Pattern:
    """A regular expression, and the same with its literal text normalized if it is a phrase."""

    def __init__(self, pattern: str) -> None:
        try:
            self._exact = re.compile(pattern)
        except (re.error, ValueError, OverflowError) as error:
            raise AgentError(f"The pattern is not a regular expression: {error}") from None
        self._loose: re.Pattern[str] | None = None
        self._needles: list[bytes] = []
        if not _NO_PHRASE.search(pattern):
            with suppress(re.error):
                self._loose = re.compile(_PIECE.sub(self._normalized, pattern))

    def _normalized(self, piece: re.Match[str]) -> str:
        if not (literal := piece["literal"]):
            return piece[0]
        literal = re.sub(r"\\(\W)", r"\1", literal)
        if len(letters := _letters(literal)) > 3:
            # A page's mark or a link may interrupt one half, and the last letter may be optional.
            self._needles += [letters[: len(letters) // 2], letters[len(letters) // 2 : -1]]
        elif not literal.isascii():
            self._needles.append(b"")
        return re.escape(normalize(literal) or literal)

    def find(self, lines: list[str], block: str) -> dict[int, tuple[re.Match[str] | None, int]]:
        """Return for each line where a match starts that match, and the line where it ends."""
        matches = enumerate(map(self._exact.search, lines))
        found: dict[int, tuple[re.Match[str] | None, int]] = {n: (m, n) for n, m in matches if m}
        for index, column, last in self._phrases(block):
            found.setdefault(index, (at_column(lines[index], column), min(last, len(lines) - 1)))
        return dict(sorted(found.items()))

    def _phrases(self, block: str) -> Iterator[tuple[int, int, int]]:
        """Yield the line, column and last line of each match in the normalized text."""
        if not (self._loose and self._needles):
            return
        letters = _letters(block)  # a quick way to pass over most texts
        if not any(needle in letters for needle in self._needles):
            return
        normalized, line, passed = Normalized(text := composed(block)), 0, 0
        for match in self._loose.finditer(normalized.text):
            if words := match[0].strip():
                first = match.start() + match[0].index(words)
                start, end = normalized.original(first), normalized.original(first + len(words) - 1)
                line, passed = line + text.count("\n", passed, start), start
                yield (
                    line,
                    start - text.rfind("\n", 0, start) - 1,
                    line + text.count("\n", start, end),
                )


def _letters(text: str) -> bytes:
    """Return only the ASCII letters and digits, in lower case, which no normalization changes."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore")
    return plain.translate(None, _NOT_LETTERS).lower()


def search(corpus: Corpus, pattern: Pattern) -> Results:
    hits: list[Hit] = []
    firsts: dict[str, list[Hit]] = {}
    counts: Counter[str] = Counter()
    for source in corpus.sources(list(corpus.paths)):
        for excerpts, index, match, last in _matches(source, pattern):
            counts[source.name] += 1
            if len(hits) <= MAX_SHOWN or counts[source.name] <= BEST:
                hit = excerpts.hit(index, match, last)
                firsts.setdefault(source.name, []).append(hit)
                if len(hits) <= MAX_SHOWN:
                    hits.append(hit)
        corpus.account(source.name, source.skipped, source.gap)
        if len(firsts) > BEST:
            del firsts[min(reversed(firsts), key=counts.__getitem__)]
    results = Results([], {"matching lines": str(counts.total()), "files": str(len(counts))})
    if len(hits) > MAX_SHOWN:
        _add_best(results, counts, firsts)
        return results
    for hit in hits:
        results.matches.setdefault(hit.name, []).append(str(hit))
    results.hits = hits if len(hits) <= MAX_WITH_CONTEXT else []
    results.lines = with_context(results.hits) or list(map(str, hits))
    return results


def _add_best(results: Results, counts: Counter[str], firsts: dict[str, list[Hit]]) -> None:
    """Show the first hits of the files that have the most, and the count for each file."""
    results.matches = {name: [f"{name}: {count}"] for name, count in counts.most_common()}
    for name in sorted(firsts, key=counts.__getitem__, reverse=True):
        results.hits += firsts[name][: BEST // len(firsts)]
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
