"""Find the passages of a folder's documents that best fit some words."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ctx_magic.cli.commands._streams import destination
from ctx_magic.errors import AgentError
from ctx_magic.sources.search import patterns, ranking
from ctx_magic.sources.search.corpus import Corpus
from ctx_magic.workspace.paths import Workspace, make_store
from ctx_magic.workspace.secrets import redact


def command(
    query: str,
    path: Path = Path(),
    /,
    *,
    glob: str = "*",
    top: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000))] = ranking.SHOWN,
    regex: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Find the passages of a folder's documents that best fit some words.

    The converted text and its index are kept in ctx_store/.converted/ of the current
    folder, so that the next search is quick. You can delete them at any time.

    Args:
        query: The words, in quotation marks.
        path: The folder or file to search.
        glob: Search only the files that fit, such as "*.pdf".
        top: How many passages to show.
        regex: Take the query as a regular expression, and show every line that matches.
    """
    if not path.exists():
        raise AgentError(f"{path} does not exist. Put a query of several words in quotation marks.")
    wanted = patterns.Pattern(query) if regex else ranking.expression_of(query)
    workspace = Workspace()
    with suppress(OSError):  # The search works without a cache, too.
        make_store(workspace.root)
    corpus = Corpus(workspace, path.resolve(), glob, threading.Event(), _show_progress)
    if isinstance(wanted, str):
        results = ranking.search(corpus, wanted, top)
    else:
        results = patterns.matching_lines(corpus, wanted)
    with destination(None, source=path) as out:
        print(redact(corpus.report(results.lines)), file=out)


def _show_progress(done: int, total: int, _: str) -> None:
    if sys.stderr.isatty():
        line = f"Reading {done + 1:,} of {total:,} files" if done + 1 < total else ""
        print(f"\r{line:<40}\r", end="", file=sys.stderr)
