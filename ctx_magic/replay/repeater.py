"""Calling a recorded step's tool again, in the kernel or in a sub-agent's process."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.process import ProcessPython
from ctx_magic.execution.tracing.guard import Forbidden, Guard
from ctx_magic.journal.events import Call, Mask, StepRecord
from ctx_magic.loop.run import Run
from ctx_magic.loop.steps import step_for
from ctx_magic.provenance.kinds import only_changes_files
from ctx_magic.replay.variables import ReplayedVariables
from ctx_magic.tools.approvals import Approvals, Denied
from ctx_magic.tools.base import Outcome
from ctx_magic.tools.dispatch import dispatch
from ctx_magic.tools.host import Action, NobodyToAsk
from ctx_magic.workspace.text import SAMPLE, clip, some


class Repeater:
    """Runs steps, with the approvals that they need. Call `close` after the last."""

    def __init__(self, run: Run, variables: ReplayedVariables) -> None:
        self._run, self._variables = run, variables
        self._process: tuple[str, ProcessPython] | None = None  # of the present sub-agent
        self.is_foreign = False  # The present step was recorded elsewhere.
        self.has_foreign = False  # Some step so far was.

    def call(self, step: StepRecord, guard: Guard | None, *, is_approved: bool = False) -> Outcome:
        """Call the tool. If the guard stops it, the outcome is a failure that is marked `once`.

        Under a guard, a step that was recorded on this machine needs no new approval. If an
        approval is refused, raise `AgentError`.
        """
        run = self._run
        call = Call(id="", name=step.tool, input=step.input)
        repeat = replace(step_for(run, call, run.limits.turn), record=lambda _: None, guard=guard)
        if step.process and step.tool == "python_run":
            repeat.python, repeat.is_alone = self._process_of(step.process), False
        if is_approved or (guard and not self.is_foreign):
            repeat.approvals = Approvals("auto", run.host, set())
        elif guard and step.tool == "python_run":
            title = "Run Python from a recording made elsewhere"
            self._require(Action("python", title, step.argument))
        try:
            outcome = dispatch(repeat, Mask(allowed=(step.tool,)))
        except Forbidden as reason:
            text = f"{repeat.output.text()}\nThis repeat was stopped, since {reason}.".lstrip()
            trace = repeat.trace.replace(action=str(reason), once=True, repeatable=False)
            return Outcome(text, failed=True, cut_short=True, trace=trace, facts={"stopped": "yes"})
        if outcome.declined:
            raise _stopped(outcome.text)
        return outcome

    def agrees_to_action(self, step: StepRecord, wanted: list[str]) -> bool:
        """Ask whether a colleague's action may run here, to make these variables.

        One that reaches beyond files needs a person's word, whatever the approval mode.
        """
        run, trace = self._run, step.trace
        approvals = (
            run.approvals if only_changes_files(trace) else Approvals("ask", run.host, set())
        )
        title = (
            f"Run an action from a recording made elsewhere ({trace.action}), for {some(wanted)}"
        )
        try:
            approvals.require(Action(f"action {step.time}", title, step.argument))
        except (Denied, NobodyToAsk):
            return False
        return True

    def approve_write(self, path: Path, data: bytes) -> None:
        """Ask before content that was recorded elsewhere goes to a file that may get run."""
        workspace = self._run.workspace
        if (risk := workspace.write_risk(path)) and self.has_foreign:
            title = f"Write {workspace.name(path)} ({risk}), from a recording made elsewhere"
            detail = clip(data.decode(errors="replace"), SAMPLE)
            self._require(Action(f"write {path}", title, detail))

    def close(self) -> None:
        if self._process:
            self._process[1].close()
        self._process = None

    def _process_of(self, name: str) -> ProcessPython:
        """Return the Python process for this sub-agent, and end that of the previous one.

        A sub-agent's steps are played together, so one process at a time is enough.
        """
        if self._process is None or self._process[0] != name:
            self.close()
            run, values = self._run, self._variables.values()
            given = {n: values[n] for n in self._variables.given if n in values}
            self._process = (
                name,
                ProcessPython(given, run.stop, run.workspace.sandbox_command or ()),
            )
        return self._process[1]

    def _require(self, action: Action) -> None:
        try:
            self._run.approvals.require(action)
        except Denied as refusal:
            raise _stopped(str(refusal)) from None


def _stopped(refusal: str) -> AgentError:
    return AgentError(f"{refusal} The replay stopped. --fresh asks anew.")
