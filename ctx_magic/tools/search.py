"""The tool that searches the user's files, documents included."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from ctx_magic.errors import AgentError
from ctx_magic.execution.deadline import TimeUp, within
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.states import Hasher
from ctx_magic.journal.events import Trace
from ctx_magic.sources.documents.converter import encoding_warning
from ctx_magic.sources.search import patterns, ranking
from ctx_magic.sources.search.corpus import Corpus
from ctx_magic.sources.search.excerpts import SearchResults
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.files import readable
from ctx_magic.workspace.files import digest, is_data

QUIET = 0.5  # seconds before progress is shown
TOO_SLOW = (
    "The search ran out of time. Narrow it or simplify the pattern. "
    "The documents converted so far are kept, so another try gets further."
)


@tool()
def file_search(
    step: Step,
    pattern: str | None = None,
    query: str | None = None,
    path: str = ".",
    glob: str = "*",
) -> Outcome:
    """Search the folder's files and documents: lines by a Python regex pattern, or the best
    passages by a query's words."""
    find: Callable[[Corpus], SearchResults]
    if query and not pattern:
        find = partial(ranking.search, expression=ranking.expression_of(query))
    elif pattern is not None and not query:
        find = partial(patterns.search, pattern=patterns.Pattern(pattern))
    else:
        raise AgentError("Give either a pattern or a query.")
    top = readable(step, path)
    step.trace = Trace(repeatable=True)
    top.stat()
    progress = _Progress(step)

    def search() -> tuple[Corpus, SearchResults]:
        corpus = Corpus(step.workspace, top, glob, step.stop, progress.show)
        return corpus, find(corpus)

    try:
        corpus, results = within(step.settings.timeout, search)
    except TimeUp:
        step.trace = Trace()
        raise AgentError(TOO_SLOW) from None
    finally:
        progress.end()
    step.trace = _trace(corpus, results)
    if warning := encoding_warning({name: corpus.paths[name] for name in corpus.guesses}):
        step.host.notify(warning)
    return Outcome(corpus.report(results.lines), facts=results.facts)


class _Progress:
    """Shows the progress of a search once it has taken a while."""

    def __init__(self, step: Step) -> None:
        self._host, self._from, self._total = step.host, time.monotonic() + QUIET, 0

    def show(self, done: int, total: int, name: str) -> None:
        if time.monotonic() > self._from and total >= self._total:
            self._total = total
            self._host.progress("Searching", done, total, name)

    def end(self) -> None:
        if self._total:
            self._host.progress("Searching", self._total, self._total)


def _trace(corpus: Corpus, results: SearchResults) -> Trace:
    """Return a trace in which only files with a match count as read.

    All searched data files also share one hash. What was found in a file is the hash of its
    matches, which is all that format 1 has, and then that of the lines shown around them.
    """
    hasher, outputs = Hasher(), outputs_of(corpus.workspace.root)
    reads = {name: hasher.state(corpus.paths[name]) for name in results.matches}
    states = (
        f"{name} {hasher.state(path)}\n"
        for name, path in corpus.paths.items()
        if is_data(name) and not outputs.is_own(name)
    )
    found = {}
    for name, lines in results.matches.items():
        around = [(hit.text, hit.context) for hit in results.hits if hit.name == name]
        found[name] = _hash("\n".join(lines)) + _hash(repr(around))
    scope = f"{corpus.workspace.name(corpus.top)}/{corpus.glob}"
    return Trace(
        repeatable=True,
        reads=reads,
        found=found,
        corpus={scope: _hash("".join(states))},
        is_partial=bool(corpus.unsearched()),
    )


def _hash(text: str) -> str:
    return digest(text.encode(errors="replace"))[:16]
