"""Telling what a step worked out from what the model typed and the step gave back."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from ctx_magic.evidence.numbers import Figure, occurrences
from ctx_magic.evidence.report_files import REPORT_SUFFIXES
from ctx_magic.evidence.shown import CODE_TOOLS, Shown
from ctx_magic.workspace.text import strings

# A short number in one of these is a setting, as in head(5) or x[0]. It is not meant for output.
_USES = (ast.Call, ast.Subscript, ast.BinOp, ast.Compare, ast.FormattedValue, ast.comprehension)
_PRINTERS = ("print", "display", "str", "dict")
_SHELL_SETTING = re.compile(r"(?<!\S)-[a-zA-Z]? ?\+?\d\d?\b|\$\d|\d>&?\d?")


def is_echo(figure: Figure, steps: list[Shown], index: int) -> bool:
    """Whether the model typed the figure into this step, or into what the step made use of.

    Code that writes a report passes its prose to calls such as `write`. So for a figure in a
    report, any number in the code counts as typed, even one that looks like a setting.
    """
    is_in_report = steps[index].file.lower().endswith(REPORT_SUFFIXES)
    return any(
        any(occurrences(figure, _typed(step.tool, text)))
        or (is_in_report and any(occurrences(figure, text)))
        for step in _lineage(steps, index)
        if (text := _written(step))
    )


def typed_into(name: str, steps: list[Shown]) -> Iterator[str]:
    """Yield the code and the text that the model wrote, and that may have gone into this file."""
    for index, step in enumerate(steps):
        if name in (*step.saved, *(change.path for change in step.trace.changes)):
            yield from filter(None, map(_written, _lineage(steps, index)))


def is_setting(figure: Figure, steps: list[Shown]) -> bool:
    """Whether the figure is a constant of the model's Python, such as a number of resamples."""
    codes = (step.code for step in steps if step.tool == "python_run")
    return any(
        any(occurrences(figure, str(node.value)))
        for code in codes
        if any(occurrences(figure, code.replace("_", "")))  # as in 10_000
        for node in ast.walk(_parsed(code) or ast.Pass())
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float)
    )


def _lineage(steps: list[Shown], index: int) -> Iterator[Shown]:
    """Yield a step, and the earlier ones that made the variables and files that it depends on."""
    yield (last := steps[index])
    names, paths = set(last.trace.variables), set(last.trace.reads)
    for step in reversed(steps[:index]):
        if not (names or paths):
            return
        trace = step.trace
        written = {*step.saved, *(change.path for change in trace.changes)}
        if not (names.isdisjoint(trace.assigned) and paths.isdisjoint(written)):
            yield step
            names = names - trace.assigned.keys() | trace.variables.keys()
            paths = paths - {c.path for c in trace.changes if c.how == "write"} | trace.reads.keys()


def _written(step: Shown) -> str:
    if step.tool in CODE_TOOLS:
        return step.code
    return "\n".join(strings(step.input)) if step.tool in ("file_write", "file_edit") else ""


@lru_cache(maxsize=1024)
def _typed(tool: str, text: str) -> str:
    """Return the parts of the model's code or text that a step's output could simply repeat.

    For Python these are its literals, and for a command all but its short numeric options.
    """
    if tool == "python_run" and (tree := _parsed(text)):
        return "\n".join(_literals(tree))
    return _SHELL_SETTING.sub(" ", text) if tool == "shell_run" else text


def _parsed(code: str) -> ast.AST | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _literals(tree: ast.AST) -> Iterator[str]:
    pending = [(tree, False)]
    while pending:
        node, is_used = pending.pop()
        if isinstance(node, ast.Constant):
            text = str(node.value)
            if not is_used or re.search(r"[1-9][.,]?\d[.,]?\d*[1-9]", text):
                yield text
        elif isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
            if isinstance(node.op, ast.USub):
                pending.append((ast.Constant(f"-{node.operand.value!r}"), is_used))
        else:
            name = getattr(getattr(node, "func", None), "id", "")
            is_used = is_used or (isinstance(node, _USES) and name not in _PRINTERS)
            pending += [(child, is_used) for child in ast.iter_child_nodes(node)]
