"""Running a task's check, in a process of its own: it may have to run what the model wrote."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from types import ModuleType

from ctx_magic.evaluation.differences import described


def load_module(source: str, path: str) -> ModuleType:
    """Run a task file's source, and return it as a module that is added to `sys.modules`.

    An ordinary import would leave the task's solutions in `__pycache__`.
    """
    module = ModuleType(f"task {path}")
    module.__file__, sys.modules[module.__name__] = path, module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _failure_reason(job_file: Path) -> str | None:
    """Run the check that the file describes. Return why it fails, or None if it passes."""
    source, path, given, expected = json.loads(job_file.read_bytes())
    try:
        task, answer = load_module(source, path), given
        if (schema := getattr(task, "SCHEMA", None)) is not None:
            from pydantic import TypeAdapter

            answer = TypeAdapter(schema).validate_json(json.dumps(given))
        verdict = task.check(answer, expected)
    except BaseException as error:  # the model's code may exit, and that is no pass
        message = " ".join(str(error).split())
        is_explained = isinstance(error, AssertionError) and message
        return message if is_explained else f"{type(error).__name__}: {message}"
    if verdict:
        return None
    if schema is not None and expected is not None and (where := described(given, expected)):
        return f"the check returned {verdict!r}. {where}"
    return f"the check returned {verdict!r}. Expected: {expected!r:.150}. Answer: {given!r:.150}"


if __name__ == "__main__":
    sys.exit(_failure_reason(Path(sys.argv[1])))
