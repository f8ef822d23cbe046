"""The tool that runs Python in the user's own namespace."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from ctx_magic.execution.python.base import Execution, last_frames
from ctx_magic.execution.tracing import audit, mentions, snapshots
from ctx_magic.execution.tracing.names import assigned_into, variables_in
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.python import Tracer
from ctx_magic.execution.tracing.threads import users_threads
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.effects import settled, temporary_backups
from ctx_magic.tools.host import Action
from ctx_magic.workspace.paths import IS_OPEN, Workspace
from ctx_magic.workspace.text import some


class OpenNotebook(BaseException):
    """The code was about to write an open notebook. The audit hook lets no `Exception` through."""


@tool(code=2000)
def python_run(step: Step, code: str, once: bool = False) -> Outcome:
    """Run Python as a cell in the user's namespace. Replay runs it again, so set once if it acts on
    the outside world."""
    edited = None if step.guard else step.approvals.require(_action(step, code))
    step.begin(edited=edited)
    code = code if edited is None else edited
    done = Execution(failed=True, cut_short=True)
    with temporary_backups() as backups:
        tracer = Tracer(step.workspace.root, backups, step.guard, step.is_alone)
        try:
            with audit.heard_by(_sparing(step.workspace)):
                done = step.python.run(code, step.settings.timeout, step.output, tracer)
        finally:
            trace = settled(step, tracer.trace, backups)
            if once or done.cut_short:
                action = "the model marked it" if once else "it was cut short"
                trace = trace.replace(action=action, once=True)
            if not step.guard:
                trace = snapshots.with_saved(trace, step.python.variables(), step.store)
            step.python.touched.update(trace.variables, trace.assigned)
            step.python.made.update(n for n, (was, _) in trace.assigned.items() if not was)
            step.trace = trace.replace(
                repeatable=not trace.action, plots=tuple(done.plots), finished=done.finished
            )
    return Outcome(
        last_frames(step.output.text()),
        failed=done.failed,
        cut_short=done.cut_short,
        images=tuple(done.images),
        details=done.details,
    )


def _sparing(workspace: Workspace) -> audit.Listener:
    """Return a listener that stops the step just before it changes an open notebook."""
    others = users_threads()

    def hear(access: audit.Access, path: str) -> None:
        is_change = access in ("write", "edit", "remove") and path.lower().endswith(".ipynb")
        is_ours = threading.current_thread() not in others
        if is_change and is_ours and workspace.is_open(Path(path).resolve()):
            raise OpenNotebook(f"{os.path.basename(path)} {IS_OPEN}")

    return hear


def _action(step: Step, code: str) -> Action:
    """Return the request for approval, naming the user's variables and files that are at risk."""
    values, root = step.python.variables(), step.workspace.root
    bound = variables_in(code)[1]
    targets = sorted((bound | assigned_into(code)) & values.keys() - step.python.made)
    names = [name for name in targets if type(values[name]).__name__ != "module"]
    title = f"Run Python, which would change your {some(names)}" if names else "Run Python"
    outputs = outputs_of(root)
    if edited := list(filter(outputs.is_edited, mentions.in_python(code, values, root).files)):
        title += f"; it names {some(edited)}, which you have edited since the agent wrote it"
        return Action(f"python on {' '.join(edited)}", title, code, is_editable=True)
    return Action("python", title, code, is_editable=True)
