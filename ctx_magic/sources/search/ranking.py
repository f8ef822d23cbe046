"""Ranks passages by the words of a query, and shows the best lines of each.

The score is FTS5's BM25 over the passages that `index` keeps. Its constants (k1 = 1.2, b = 0.75)
are fixed by SQLite, and a passage is one column, so all of its words have the same weight.
"""

from __future__ import annotations

import os
import re
import sqlite3
from collections import Counter
from contextlib import closing

from ctx_magic.errors import AgentError
from ctx_magic.sources.documents.normalize import UNSPACED
from ctx_magic.sources.search.corpus import Corpus
from ctx_magic.sources.search.excerpts import Excerpts, Hit, SearchResults, with_context
from ctx_magic.sources.search.index import as_words, text_of, with_index

SHOWN = 10
SIZES = (1500, 1200, 800)  # characters that are shown of the best passages; the rest get a line
MAX_PER_FILE = 3  # unless other files have too few
MAX_TERMS = 100
PIECE = 200  # characters of a long line that are ranked together
# English words that only slow a search down.
COMMON = frozenset(
    """a an and are as at be by did do does for from had has have how in is it its of on or that the
    their there these this to was were what when where which who why with""".split()  # noqa: SIM905
)
RANKED = """
SELECT name, start, end FROM words JOIN passages ON id = words.rowid
WHERE words MATCH ? ORDER BY bm25(words), name, start LIMIT ?
"""

Passage = tuple[str, int, int]  # a file's name, and where the passage starts and ends in its text


def expression_of(query: str) -> str:
    """Return an FTS5 expression that any of the words satisfies. Nothing in a query is syntax."""
    if not (terms := terms_of(query)):
        raise AgentError("The query has no words. To find signs, give a pattern.")
    return " OR ".join(terms)


def terms_of(query: str) -> list[str]:
    """Return the distinct words of a query, each quoted for FTS5."""
    spaced = re.sub(
        r"[\s\0-/:-@\[-`{-\x7f\u2000-\u206f\u3000-\u3003\ud800-\udfff]", " ", as_words(query)
    )
    words = [word for word in spaced.lower().split() if any(map(str.isalnum, word))]
    terms = dict.fromkeys([word for word in words if word not in COMMON] or words)
    # One character of a script without spaces is the start of a pair.
    quoted = (f'"{term}"*' if re.fullmatch(UNSPACED, term) else f'"{term}"' for term in terms)
    return list(quoted)[:MAX_TERMS]


def search(
    corpus: Corpus, expression: str, count: int = SHOWN, sizes: tuple[int, ...] = SIZES
) -> SearchResults:
    """Return the `count` passages that best fit an FTS5 expression."""
    rows = with_index(corpus, lambda db: db.execute(RANKED, (expression, 10 * count)).fetchall())
    passages = _varied([(os.fsdecode(name), start, end) for name, start, end in rows], count)
    hits: dict[Passage, Hit] = {}
    for source in corpus.sources(list(dict.fromkeys(name for name, _, _ in passages))):
        text = text_of(source)
        excerpts = Excerpts(source.name, source.is_document)
        excerpts.advance(text.split("\n"))
        for passage in sorted(passage for passage in passages if passage[0] == source.name):
            position = passage[1] + _best_position(text[passage[1] : passage[2]], expression)
            index = text.count("\n", 0, position)
            column = position - text.rfind("\n", 0, position) - 1
            if (rank := passages.index(passage)) < len(sizes):
                hits[passage] = excerpts.passage(index, column, sizes[rank])
            else:
                hits[passage] = excerpts.line(index, column)
    results = SearchResults(
        [], {"best passages": str(len(hits)), "files searched": str(len(corpus.paths))}
    )
    results.hits = [hits[passage] for passage in passages]
    for hit in results.hits:
        results.matches.setdefault(hit.name, []).append(str(hit))
    results.lines = with_context(results.hits)
    return results


def _varied(passages: list[Passage], count: int) -> list[Passage]:
    """Choose the best passages, without letting one file crowd out the others."""
    taken: Counter[str] = Counter()
    first, others = [], []
    for passage in passages:
        taken[passage[0]] += 1
        if taken[passage[0]] <= MAX_PER_FILE:
            first.append(passage)
        else:
            others.append(passage)
    return sorted([*first, *others][:count], key=passages.index)


def _best_position(text: str, expression: str) -> int:
    """Return where the line, or the piece of a long line, starts that best fits the query."""
    pieces = re.finditer(rf"\S(?:.{{0,{PIECE}}}(?!\S)|.{{0,{PIECE}}})", text)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE VIRTUAL TABLE lines USING fts5(text, tokenize='porter unicode61')")
        rows = ((piece.start(), as_words(piece[0])) for piece in pieces)
        database.executemany("INSERT INTO lines (rowid, text) VALUES (?, ?)", rows)
        best = "SELECT rowid FROM lines WHERE lines MATCH ? ORDER BY rank, rowid LIMIT 1"
        found = database.execute(best, [expression]).fetchone()
    return int(found[0]) if found else 0
