"""Where a command's result goes."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ctx_magic.errors import AgentError


@contextmanager
def destination(output: Path | None, source: Path | None = None) -> Iterator[TextIO]:
    """Open the output file, or else standard output, as UTF-8 whatever the locale is."""
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        yield sys.stdout
        sys.stdout.flush()
        return
    if source and output.exists() and output.samefile(source):
        raise AgentError(f"{output} is the input. Give another name for the output.")
    with output.open("w", encoding="utf-8", errors="replace", newline="") as file:
        yield file
