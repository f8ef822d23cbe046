"""Running a task's check, in a process of its own: it may have to run what the model wrote."""

from __future__ import annotations

import json
import sys
import time
from copy import deepcopy
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from ctx_magic.evaluation.differences import Difference, described, differences

MAX_DIFFERENCES = 40
BLAME_SECONDS = 20  # for running the check again, once for each difference
RETURNED = "the check returned"


def load_module(source: str, path: str) -> ModuleType:
    """Run a task file's source, and return it as a module that is added to `sys.modules`.

    An ordinary import would leave the task's solutions in `__pycache__`.
    """
    module = ModuleType(f"task {path}")
    module.__file__, sys.modules[module.__name__] = path, module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _failure_reason(source: str, path: str, given: Any, expected: Any) -> str:
    """Run a task's check. Return why it fails, or "" if it passes."""
    try:
        task, answer = load_module(source, path), given
        if (schema := getattr(task, "SCHEMA", None)) is not None:
            from pydantic import TypeAdapter

            answer = TypeAdapter(schema).validate_json(json.dumps(given))
        verdict = task.check(answer, deepcopy(expected))
    except BaseException as error:  # the model's code may exit, and that is no pass
        message = " ".join(str(error).split())
        is_explained = isinstance(error, AssertionError) and message
        return message if is_explained else f"{type(error).__name__}: {message}"
    return "" if verdict else f"{RETURNED} {verdict!r}."


def _blamed(source: str, path: str, given: Any, expected: Any) -> list[Difference]:
    """Return the differences that fail the check by themselves, or all if none does."""
    deadline = time.monotonic() + BLAME_SECONDS

    def fails(value: Any) -> bool:
        return time.monotonic() > deadline or bool(_failure_reason(source, path, value, expected))

    found = list(islice(differences(given, expected, fails), MAX_DIFFERENCES))
    return found or list(islice(differences(given, expected), MAX_DIFFERENCES))


def _main(job_file: Path) -> None:
    """If the check fails, exit with a last line of JSON: the reason, and the differences."""
    source, path, given, expected, has_schema = json.loads(job_file.read_bytes())
    reason = _failure_reason(source, path, given, expected)
    if not reason:
        return
    found = _blamed(source, path, given, expected) if has_schema and expected is not None else []
    if reason.startswith(RETURNED):
        both = f"Expected: {expected!r:.150}. Answer: {given!r:.150}"
        reason = f"{reason} {described(found) or both}"
    print(f"\n{json.dumps([reason, found])}", flush=True)
    sys.exit(1)


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
