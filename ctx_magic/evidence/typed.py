"""Telling what a step worked out from what the model typed and the step gave back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ctx_magic.evidence.shown import CODE_TOOLS, Shown
from ctx_magic.workspace.text import strings


def typed_into(name: str, steps: list[Shown]) -> Iterator[str]:
    """Yield the code and the text that the model wrote, and that may have gone into this file."""
    for index, step in enumerate(steps):
        if name in (*step.saved, *(change.path for change in step.trace.changes)):
            yield from filter(None, map(written, lineage(steps, index)))


def makers(names: Iterable[str], steps: list[Shown]) -> list[Shown]:
    """Return the steps that last assigned these variables, in order."""
    wanted, found = set(names), []
    for step in reversed(steps):
        if not wanted.isdisjoint(step.trace.assigned):
            wanted -= step.trace.assigned.keys()
            found.append(step)
    return found[::-1]


def lineage(steps: list[Shown], index: int) -> Iterator[Shown]:
    """Yield a step, and the earlier ones that made the variables and files that it depends on."""
    yield (last := steps[index])
    names, paths = set(last.trace.variables), set(last.trace.reads)
    for step in reversed(steps[:index]):
        if not (names or paths):
            return
        trace = step.trace
        outputs = {*step.saved, *(change.path for change in trace.changes)}
        if not (names.isdisjoint(trace.assigned) and paths.isdisjoint(outputs)):
            yield step
            names = names - trace.assigned.keys() | trace.variables.keys()
            paths = paths - {c.path for c in trace.changes if c.how == "write"} | trace.reads.keys()


def written(step: Shown) -> str:
    """Return the code or the text of a file that the model wrote in this step."""
    if step.tool in CODE_TOOLS:
        return step.code
    return "\n".join(strings(step.input)) if step.tool in ("file_write", "file_edit") else ""
