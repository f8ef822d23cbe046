"""The process in which documents are parsed: it answers pickled jobs until its input closes.

A parser that crashes, hangs or eats memory here cannot harm the kernel and its variables.
"""

from __future__ import annotations

import os
import pickle
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from ctx_magic.sources.documents.file_types import Unreadable

MAX_MEMORY = 2_000_000_000  # bytes
MAX_CHARACTERS = 50_000_000


def answer(parser: str, *arguments: Any) -> str | bytes | Unreadable:
    """Run the parser named "module.function", and return its result or the reason it failed."""
    module, _, function = parser.rpartition(".")
    parse = getattr(import_module(f"ctx_magic.sources.documents.{module}"), function)
    try:
        result: str | bytes = parse(*arguments)
    except Unreadable as reason:
        return reason
    except ImportError:
        raise
    except MemoryError:
        return Unreadable(f"needs over {MAX_MEMORY // 10**9} GB of memory, the limit.")
    except Exception as error:  # parsers raise all sorts for a damaged file
        return Unreadable(f"is damaged ({str(error)[:120] or type(error).__name__}).")
    if len(result) > MAX_CHARACTERS:
        return Unreadable(f"holds over {MAX_CHARACTERS:,} characters, the limit.")
    return result if result.strip() else Unreadable("is empty.")


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a parser prints must not mix with the answers
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    sys.setrecursionlimit(20_000)  # tags that are never closed nest deeply
    with suppress(EOFError):
        while True:
            pickle.dump(answer(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


if __name__ == "__main__":
    serve()
