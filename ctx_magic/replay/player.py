"""Replaying recorded steps, for cells, sub-agents and the items of maps alike.

An answer depends only on what the model saw. So each step is done again, and its result is
compared. A step that must not or cannot be done again is checked by its trace instead.
"""

from __future__ import annotations

import ast
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.process import ProcessPython
from ctx_magic.execution.tracing.backups import Unguarded
from ctx_magic.execution.tracing.names import parsed
from ctx_magic.journal.events import Call, Mask, StepRecord, Trace
from ctx_magic.journal.store import Store
from ctx_magic.loop.run import Run
from ctx_magic.loop.steps import step_for
from ctx_magic.replay.comparison.text_output import warning_difference
from ctx_magic.replay.differences import difference, file_changes
from ctx_magic.replay.file_history import FileHistory
from ctx_magic.replay.findings import Change, Findings, describe
from ctx_magic.replay.staging import FileReport, Staging
from ctx_magic.replay.variables import ReplayedVariables
from ctx_magic.tools.approvals import Approvals, Denied
from ctx_magic.tools.base import Outcome
from ctx_magic.tools.dispatch import dispatch
from ctx_magic.tools.host import Action
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import SAMPLE, clip, some

CODE = ("python_run", "shell_run")
UNSEEDED = "No input of it has changed, so it may draw random numbers without a seed"


@dataclass
class Played:
    """What became of one step."""

    outcome: Outcome | None = None  # It is None if the step was not done again.
    difference: str = ""  # how the model would see something else
    has_other_files: bool = False  # It wrote files that came out differently.
    missing: str = ""  # says which missing variable kept it from being played


class Repeats(dict[str, Outcome]):
    """The outcomes of searches and commands, which many of a map's items may have in common."""


class Player:
    """Plays steps in order. Call `roll_back` after the last, and `close` when done with it.

    With `redo`, actions are run too, and nothing is guarded or rolled back. `store` holds the
    versions of the steps' files, if that is not the run's own store.
    """

    def __init__(
        self,
        run: Run,
        history: FileHistory,
        variables: ReplayedVariables | None = None,
        *,
        redo: bool = False,
        store: Store | None = None,
        repeats: Repeats | None = None,
    ) -> None:
        self._run, self._root, self._redo = run, run.workspace.root, redo
        self._store = store or run.conversation.store
        self._repeats = Repeats() if repeats is None else repeats
        self._process: tuple[str, ProcessPython] | None = None  # of the present sub-agent
        self._is_foreign = False  # The present step was recorded elsewhere.
        self._has_foreign = False  # Some step so far was recorded elsewhere.
        self.is_unstable = False  # A step gives something else each time.
        self.variables = variables or ReplayedVariables(run.host.python.variables)
        self.staging = Staging(run.workspace, self._store, history, self._approve_write)
        self.findings = Findings()

    def play(self, step: StepRecord, *, is_foreign: bool = False, skip: str = "") -> Played:
        """Play one step, by running it again or else by checking its trace.

        If `skip` gives a reason, a Python step is only checked, even if it could be run.
        `is_foreign` means that the step was recorded on another machine or by another user.
        """
        self._run.check_stop()
        self._is_foreign = is_foreign
        self._has_foreign |= is_foreign
        trace = step.trace
        if not skip and self.variables.lacks_in_process(step):
            skip = "it needs what an action made"
        if step.tool == "python_run" and skip:
            played = self._check(step, skip, is_held=not step.process)
        elif trace.repeatable or (self._redo and step.tool in CODE and trace.action):
            played = self._repeat(step)
        else:
            played = self._check(step, trace.action)
        self.variables.after(step, has_run=played.outcome is not None)
        return played

    def would_differ(self, trace: Trace) -> bool:
        """Whether the files that a trace names have changed, as far as can be told at once."""
        return bool(file_changes(trace, self.staging, self._root))

    def roll_back(self) -> FileReport:
        """Put back every file that the steps changed, and say how the disk differs from them."""
        self._end_process()
        return self.staging.roll_back()

    def close(self) -> None:
        self.staging.guard.close()

    def _repeat(self, step: StepRecord) -> Played:
        """Do the step again, and compare its result."""
        trace, findings = step.trace, self.findings
        findings.add_causes(changes := file_changes(trace, self.staging, self._root))
        if step.tool == "file_read" and not (changes or self._uncompared(trace)):
            findings.checked["repeated"] += 1
            return Played()  # The bytes are the same, whatever a newer converter makes of them.
        if lost := self.variables.still_lost(step):
            return Played(missing=f"the variable {some(lost)} is missing, as an action made it")
        absent = self.variables.absent(step)
        try:
            if not self._redo and (name := self.staging.prepare(trace)):
                return self._check(step, f"the agent has since changed {name}")
            outcome = self._dispatch(step)
        except Unguarded as reason:
            return self._check(step, str(reason))
        findings.checked["repeated"] += 1
        now_works = step.failed and not outcome.failed
        findings.add_causes(
            self.variables.changes_in_repeat(step, outcome.trace, now_works=now_works)
        )
        if absent and outcome.failed and not step.failed:
            return Played(outcome, missing=f"the variable {some(absent)} is missing")
        has_other_files = not self._redo and bool(self.staging.observe(trace, outcome.trace))
        if step.tool == "file_read" and trace.patterns:  # A listing is compared by name.
            found = some(change.text for change in changes)
        else:
            found = difference(step, outcome, self.staging, self._root)
        if findings.causes and not found and step.tool in CODE:
            found = warning_difference(redact(step.result), redact(outcome.text))
        if step.refreshed and not findings.causes and (found or has_other_files):
            self.is_unstable = True
        news = f"{describe(step)} now gives {found}" if found else ""
        if news and self.is_unstable and not (findings.causes or self._redo):
            findings.stale[f"{news}. {UNSEEDED}"] = None
            news = ""
        return Played(outcome, news, has_other_files)

    def _check(self, step: StepRecord, reason: str, *, is_held: bool = False) -> Played:
        """Check a step by its trace, and take its recorded effects as made.

        `reason` says why the step is not run. The variables that it made are restored, and its
        imports may be run. With `is_held`, the kernel still has its results, so variables are
        neither compared nor restored.
        """
        trace, findings = step.trace, self.findings
        changes = file_changes(trace, self.staging, self._root)
        if step.tool == "file_edit" or (trace.action and not step.process):
            edits = (c for c in trace.changes if c.how != "write" and c.before and c.after)
            lost = (c.path for c in edits if self.staging.has_lost(c) and c.path not in trace.reads)
            changes += [Change(f"{name} has been made anew", is_input=True) for name in lost]
        if not is_held:
            changes += self.variables.changes_now(step, findings)
        findings.add_causes(changes)
        unchecked = [*self._why_unchecked(step, reason), *self._uncompared(trace), *trace.gaps]
        # With no changed input, a variable that differs most likely holds a time or a random draw.
        is_volatile = self.is_unstable or all(change.is_variable for change in changes)
        if is_volatile and not findings.causes:
            unchecked, changes = [*unchecked, *(change.text for change in changes)], []
        findings.unchecked |= dict.fromkeys(unchecked)
        if (step.tool in CODE and reason) or trace.changes:
            findings.checked["traced"] += 1
        self.staging.assume(trace)
        if step.tool == "python_run" and not (is_held or step.process):
            if self._is_foreign or not trace.saved:
                self._repeat_imports(step)
            self.variables.restore(trace, self._store, findings, is_trusted=not self._is_foreign)
        return Played(difference=some(change.text for change in changes))

    def _why_unchecked(self, step: StepRecord, reason: str) -> list[str]:
        if step.tool == "python_run" and step.process and reason:
            return [f"a sub-agent's Python was not run again, since {reason}"]
        if step.tool in CODE and reason:
            return [f"{describe(step)} was not run again, since {reason}"]
        if step.tool.startswith("browser_") and not step.failed:
            day = time.strftime("%Y-%m-%d", time.localtime(step.time))
            return [f"{describe(step)} is the copy of {day}"]
        return []

    def _uncompared(self, trace: Trace) -> list[str]:
        names = [name for name, was in trace.reads.items() if self.staging.sees(name, was) is None]
        return [f"{some(names)} could not be compared"] if names else []

    def _repeat_imports(self, step: StepRecord) -> None:
        """Run only the imports of an action whose variables cannot be loaded."""
        statements = tree.body if (tree := parsed(step.argument)) else []
        if imports := [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]:
            code = "\n".join(map(ast.unparse, imports))
            with suppress(Unguarded):
                self._dispatch(StepRecord(tool=step.tool, input={"code": code}))

    def _dispatch(self, step: StepRecord) -> Outcome:
        """Call the step's tool again, or reuse the outcome of a sub-agent's identical call.

        Except with `redo`, a step that was recorded on this machine needs no new approval, since
        its changes to files are rolled back. If an approval is refused, raise `AgentError`.
        """
        run = self._run
        call = Call(id="", name=step.tool, input=step.input)
        repeat = replace(step_for(run, call, run.limits.turn), record=lambda _: None)
        if step.process and step.tool == "python_run":
            repeat.python, repeat.is_alone = self._process_of(step.process), False
        if not self._redo:
            if step.tool == "python_run":
                self.staging.guard.arm()
            repeat.backups, repeat.expected = self.staging.guard.backups, step.trace
            if not self._is_foreign:
                repeat.approvals = Approvals("auto", run.host, set())
            elif step.tool == "python_run":
                title = "Run Python from a recording made elsewhere"
                self._require(Action("python", title, step.argument))
        is_common = step.process and step.tool != "python_run" and not self.staging.is_disturbed
        key = f"{step.tool} {step.input}" if is_common and not self._redo else ""
        outcome = self._repeats.get(key) or dispatch(repeat, Mask(allowed=(step.tool,)))
        if key:
            self._repeats[key] = outcome
        if outcome.declined:
            raise _stopped(outcome.text)
        return outcome

    def _process_of(self, name: str) -> ProcessPython:
        """Return the Python process for this sub-agent, and end that of the previous one.

        A sub-agent's steps are played together, so one process at a time is enough.
        """
        if self._process is None or self._process[0] != name:
            self._end_process()
            run, values = self._run, self.variables.values()
            given = {n: values[n] for n in self.variables.given if n in values}
            self._process = (
                name,
                ProcessPython(given, run.stop, run.workspace.sandbox_command or ()),
            )
        return self._process[1]

    def _end_process(self) -> None:
        if self._process:
            self._process[1].close()
        self._process = None

    def _approve_write(self, path: Path, data: bytes) -> None:
        """Ask before content that was recorded elsewhere goes to a file that may get run."""
        workspace = self._run.workspace
        if (risk := workspace.write_risk(path)) and self._has_foreign:
            title = f"Write {workspace.name(path)} ({risk}), from a recording made elsewhere"
            detail = clip(data.decode(errors="replace"), SAMPLE)
            self._require(Action(f"write {path}", title, detail))

    def _require(self, action: Action) -> None:
        try:
            self._run.approvals.require(action)
        except Denied as refusal:
            raise _stopped(str(refusal)) from None


def _stopped(refusal: str) -> AgentError:
    return AgentError(f"{refusal} The replay stopped. --fresh asks anew.")
