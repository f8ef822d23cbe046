"""The plain cells that take the place of one agent cell, for the user to keep and change."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any

from nbformat import v4

from ctx_magic.execution.tracing.names import parsed, variables_in
from ctx_magic.export.page import without_effect
from ctx_magic.export.prose import fenced, markdown_for
from ctx_magic.journal.events import End, Event, Observation, Prompt, StepRecord
from ctx_magic.journal.steps import CODE
from ctx_magic.loop.result import Result
from ctx_magic.provenance.dependencies import Work, needed_by
from ctx_magic.workspace.text import some

FIXED = "*The model wrote this answer. It will not follow later changes to the code or the data.*"


def plain_cells(
    prompt: Prompt,
    result: Result,
    steps: list[tuple[Event, StepRecord]],
    used_below: Set[str],
    as_markdown: Callable[[str], str],
) -> list[Any]:
    """Return the question, the steps that matter, and last the answer.

    `used_below` are the variables that the rest of the notebook needs.
    """
    ran = [(event, _as_far_as_it_ran(step)) for event, step in steps if _is_kernels(step)]
    works = {_work(step): (event, step) for event, step in ran}
    named = re.findall(r"`(\w+)", f"{prompt.text} {result.text}")
    ends = [event for event in result.events if isinstance(event, End)]
    bound = [name for binding in ends[-1].bindings or () for name in binding.variables]
    # A function may use a variable that only a later step makes.
    late = [n for work, (_, step) in works.items() for n in work.uses - step.trace.variables.keys()]
    rest = Work("", {*used_below, *prompt.variables, *named, *bound, *late})
    idle = set(without_effect(result, {work: step for work, (_, step) in works.items()}))
    needed = needed_by({rest, *works} - idle, [*works, rest])
    cells = [v4.new_markdown_cell(markdown_for(prompt, [], as_markdown))]
    cells += [_cell(*works[work]) for work in works if work in needed and work.code.strip()]
    parts = [markdown_for(ends[-1], result.numbers, as_markdown), FIXED]
    others = (step for _, step in steps if not _is_kernels(step))
    if written := sorted({change.path for step in others for change in step.trace.changes}):
        parts.append(as_markdown(f"The agent also wrote {some(written)}, which no cell remakes."))
    return [*cells, v4.new_markdown_cell("\n\n".join(parts))]


def _is_kernels(step: StepRecord) -> bool:
    """Whether it is code that ran with the user's variables and folder."""
    has_run = step.trace.repeatable or bool(step.trace.action)
    return step.tool in CODE and has_run and not step.process


def _as_far_as_it_ran(step: StepRecord) -> StepRecord:
    """Return a failed step without its draft plots, and without the statements that did not run."""
    if not step.failed:
        return step
    trace = step.trace.replace(plots=())
    step = step.model_copy(update={"trace": trace, "result": ""})
    if trace.finished is None:
        return step
    tree, code = parsed(step.argument), ""
    if tree and 0 < trace.finished < len(tree.body):
        last = tree.body[trace.finished - 1]
        lines = step.argument.split("\n")[: last.end_lineno]
        lines[-1] = lines[-1].encode()[: last.end_col_offset].decode(errors="ignore")
        code = "\n".join(lines)
    created = {name for name, (was, _) in trace.assigned.items() if not was}
    if created - variables_in(code)[1]:  # A loop, say, made them before it failed.
        return step
    return step.model_copy(update={"input": {"code": code}, "failed": False})


def _work(step: StepRecord) -> Work:
    if step.tool != "python_run" or not step.argument.strip():
        return Work(step.argument)
    uses, makes = variables_in(step.argument)
    tree = parsed(step.argument)
    assignments = (node for node in (tree.body if tree else ()) if isinstance(node, ast.Assign))
    replaces = {t.id for node in assignments for t in node.targets if isinstance(t, ast.Name)}
    work = Work(step.argument, uses, makes | set(step.trace.assigned))
    return work if step.failed else replace(work, replaces=replaces)


def _cell(event: Event, step: StepRecord) -> Any:
    """A step that would do harm if it ran twice becomes text, so that Run All leaves it out."""
    trace, code = step.trace, step.argument.strip("\n")
    has_edited = any(change.how == "edit" or not change.after for change in trace.changes)
    if trace.once or has_edited or "sql" in trace.effects:
        reason = "This step has run, and is kept as text since it must happen only once"
        return v4.new_markdown_cell(f"{reason}:\n\n{fenced(code)}")
    if trace.action:
        code = f"# Mind that {' '.join(trace.action.split())}.\n{code}"
    if step.tool == "shell_run":
        code = f"%%bash --no-raise-error\n{code}"
    outputs = []
    if isinstance(event, Observation) and step.result:
        outputs.append(v4.new_output("stream", text=event.text))
    if isinstance(event, Observation) and trace.plots:
        outputs += [v4.new_output("display_data", {i.media_type: i.data}) for i in event.images]
    tags = {"tags": ["raises-exception"]} if step.failed and step.tool == "python_run" else {}
    return v4.new_code_cell(code, outputs=outputs, metadata=tags)
