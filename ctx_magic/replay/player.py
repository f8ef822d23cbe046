"""Replaying recorded steps, for cells, sub-agents and the items of maps alike.

A reader is run, and its result compared. A writer's inputs are compared first. An action, and any
step that could do harm, is skipped and checked by its trace. Nothing is ever taken back.
"""

from __future__ import annotations

import ast
import re
import time
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import PurePosixPath

from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing import snapshots
from ctx_magic.execution.tracing.guard import Guard
from ctx_magic.execution.tracing.mentions import Mentions, in_python
from ctx_magic.execution.tracing.names import parsed
from ctx_magic.execution.tracing.states import OnDisk
from ctx_magic.journal.events import FileChange, StepRecord, Trace
from ctx_magic.journal.steps import CODE
from ctx_magic.journal.store import Store
from ctx_magic.loop.run import Run
from ctx_magic.provenance.changes import Change, Status
from ctx_magic.provenance.history import FileHistory
from ctx_magic.provenance.kinds import altered_variables, only_changes_files
from ctx_magic.replay.comparison.text_output import warning_difference
from ctx_magic.replay.differences import difference
from ctx_magic.replay.files import ReplayedFiles, beside
from ctx_magic.replay.findings import Findings, describe
from ctx_magic.replay.repeater import Repeater
from ctx_magic.replay.set_aside import SetAside
from ctx_magic.replay.variables import ReplayedVariables
from ctx_magic.tools.base import Outcome
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import some

UNSEEDED = "No input of it has changed, so it may draw random numbers without a seed"


class Mode(Enum):
    """What becomes of a writer whose inputs have changed."""

    REPLAY = auto()  # It waits for the user's choice.
    KEEP = auto()  # It is skipped.
    REFRESH = auto()  # It is run.
    REDO = auto()  # It is run, and so are actions.


@dataclass
class Played:
    """What became of one step."""

    outcome: Outcome | None = None  # It is None if the step was not done again.
    difference: str = ""  # how the model would see something else
    has_other_files: bool = False  # It wrote files that came out differently.
    missing: list[str] = field(default_factory=list)  # the variables that kept it from being played
    is_waiting: bool = False  # Its inputs have changed, so it must be played again in another mode.
    code: str = ""  # what was run in place of the recorded code


class Player:
    """Plays these `steps` in order. Call `close` after the last.

    `store` holds the versions of their files, if that is not the run's own store. `repeats` holds
    the outcomes of searches and commands, which many of a map's items may have in common.
    """

    def __init__(
        self,
        run: Run,
        history: FileHistory,
        steps: list[StepRecord],
        variables: ReplayedVariables | None = None,
        *,
        store: Store | None = None,
        repeats: dict[str, Outcome] | None = None,
        unexplained: dict[str, str] | None = None,
    ) -> None:
        self._run, self._root = run, run.workspace.root
        self._store = store or run.conversation.store
        self._repeats = {} if repeats is None else repeats
        self._unexplained = {} if unexplained is None else unexplained
        self.mode = Mode.REPLAY
        self.is_careful = False  # A step that would alter a variable waits as a writer does.
        self.is_unstable = False  # A step gives something else each time.
        self.vouched: set[float] = set()  # foreign steps whose variables were saved here
        self.renewed: dict[float, Trace] = {}  # the traces that are worth more than the recorded
        self.findings = Findings()
        self.variables = variables or ReplayedVariables(run.host.python.variables)
        self._repeater = Repeater(run, self.variables)
        approve = self._repeater.approve_write
        self.files = ReplayedFiles(
            run.workspace, self._store, history, steps, approve, self._unexplained
        )

    def play(self, step: StepRecord, *, is_foreign: bool = False, skip: str = "") -> Played:
        """Play one step, by running it again or else by checking its trace.

        If `skip` gives a reason, a Python step is only checked, even if it could be run.
        `is_foreign` means that the step was recorded on another machine or by another user.
        """
        self._run.check_stop()
        self._repeater.is_foreign = is_foreign
        self._repeater.has_foreign |= is_foreign
        trace = step.trace
        if not skip and self.variables.lacks_in_process(step):
            skip = "it needs what a skipped step made"
        if step.tool == "python_run" and skip:
            played = self._skip(step, skip, is_held=not step.process)
        elif self.mode is Mode.REDO and step.tool in CODE and (trace.action or trace.effects):
            played = self._redo(step)
        elif trace.repeatable:
            played = self._repeat(step)
        else:
            played = self._skip(step, trace.action)
        if not played.is_waiting:
            self.variables.after(step, played.outcome.trace if played.outcome else None)
        return played

    def play_edited(self, step: StepRecord, cause: str) -> Played:
        """Run code that the user has just written for a step. It differs whatever it gives."""
        self._run.check_stop()
        self.findings.causes[cause] = None
        played = self._redo(step, is_approved=True)
        self.variables.after(step, played.outcome.trace if played.outcome else None)
        return replace(played, difference=played.difference or cause)

    def would_differ(self, trace: Trace) -> bool:
        """Whether the files that a trace names have changed, as far as can be told at once."""
        return any(change.status.is_change for change in self.files.differences(trace))

    def close(self) -> None:
        self._repeater.close()

    def _repeat(self, step: StepRecord) -> Played:
        """Check what must be checked first, and then run the step, skip it or let it wait."""
        trace, is_python = step.trace, step.tool == "python_run"
        doubts = self.files.differences(trace)
        is_unchanged = all(doubt.status in (Status.LATER, Status.EDITED) for doubt in doubts)
        if step.failed:  # A folder that the user has since made is no state of a file.
            is_unchanged &= all(
                self.files.is_own(n) or not (self._root / n).is_dir() for n in trace.reads
            )
        if step.tool == "file_read" and is_unchanged:
            self.findings.checked["repeated"] += 1
            return Played()  # The bytes are the same, whatever a newer converter makes of them.
        if lost := self.variables.still_lost(step):
            return Played(missing=lost)
        named = (
            in_python(step.argument, self.variables.values(), self._root)
            if is_python
            else Mentions()
        )
        named.is_compiled |= any(change.how == "unknown" for change in trace.changes)
        is_writer = bool(trace.changes) or named.could_write
        is_checked_first = is_writer or (self.is_careful and bool(altered_variables(trace)))
        if is_checked_first:
            doubts += self.variables.differences(step, is_skipped=False)
        endangered = self.files.endangered(named) if named.is_compiled else []
        status = Status.UNKNOWN if "unknown" in trace.effects else Status.NEW
        known = {*trace.reads, *(change.path for change in trace.changes)}
        doubts += [Change(name, status) for name in endangered if name not in known]
        changes = self.note_causes(doubts)
        if reason := self._other_inputs(step, doubts):
            return self._skip(step, reason)
        if changes and is_checked_first and self.mode is Mode.REPLAY:
            return Played(is_waiting=True)
        if changes and is_writer and self.mode is Mode.KEEP:
            return self._skip(step, "its inputs have changed")
        is_outdated = bool(changes) or self.mode is Mode.REDO
        taken = [
            c.path
            for c in trace.changes
            if not self.files.is_replaceable(c, is_outdated=is_outdated)
        ]
        if taken and is_outdated and (moved := self._redirected(step, taken)):
            return self._repeat_beside(moved, taken)
        if taken:
            return self._skip(step, f"{some(taken)} has been changed since it wrote it")
        is_fed = any(change.is_variable and change.is_input for change in changes)
        if is_fed and self.mode is Mode.REFRESH and (loaded := self.files.feeds_itself(trace)):
            return self._skip(step, f"its input may have come from {some(loaded)}", doubts)
        unknown = [d for d in doubts if d.status is Status.UNKNOWN and d.is_input]
        if named.is_compiled and doubts and (endangered or (unknown and not trace.changes)):
            risk = f"write over {some(endangered)}" if endangered else "write anywhere"
            return self._skip(step, f"{doubts[0]}, and it could {risk}", doubts)
        guard = Guard(self.files.replaceable, trace.folders, named if not step.process else None)
        return self._run_again(step, guard, doubts)

    def _other_inputs(self, step: StepRecord, doubts: list[Change]) -> str:
        """Return why the step cannot find its inputs as it did, though nobody changed the data."""
        if step.tool not in CODE:
            return ""
        for doubt in doubts:
            if doubt.status in (Status.LATER, Status.EDITED) and step.trace.reads.get(doubt.name):
                return str(doubt)
        can_restore = step.trace.saved and self._is_trusted(step)
        if can_restore and (strays := self.files.own_strays(step, with_folders=False)):
            return f"it would now find the agent's own {some(strays)}"
        return ""

    def _redirected(self, step: StepRecord, names: list[str]) -> StepRecord | None:
        """Return the step with its code changed to write beside these files, if it can be."""
        code, new = step.argument, {name: beside(name) for name in names}
        for name in names:
            old, other = PurePosixPath(name).name, PurePosixPath(new[name]).name
            code, count = re.subn(rf"(?<=['\"/]){re.escape(old)}(?=['\"])", other, code)
            is_free = not (self._root / new[name]).exists() or self.files.outputs.is_own(new[name])
            if not (count and is_free):
                return None
        trace = _renamed(step.trace, new)
        return step.model_copy(update={"input": step.input | {"code": code}, "trace": trace})

    def _repeat_beside(self, step: StepRecord, names: list[str]) -> Played:
        """Play a step that `_redirected` has changed. The model must be told of the new files."""
        played, report = self._repeat(step), self.files.report
        if played.outcome and len(names) == 1 and self.files.is_same_beside(names[0]):
            trace = _renamed(played.outcome.trace, {beside(names[0]): names[0]})
            return replace(played, outcome=replace(played.outcome, trace=trace))
        report.edited |= dict.fromkeys(names)
        if played.outcome:
            report.beside |= {name: beside(name) for name in names}
            played.difference = played.difference or f"{describe(step)} writes to another file"
        return replace(played, code=step.argument)

    def _redo(self, step: StepRecord, *, is_approved: bool = False) -> Played:
        """Run an action again, unless that would apply an edit to its own result."""
        variables = self.variables.differences(step, is_skipped=False)
        has_other_input = any(doubt.status.is_change and doubt.is_input for doubt in variables)
        for change in step.trace.changes:
            is_applied = change.before not in ("", change.after) and not self._is(
                change, change.before
            )
            is_applied &= self.files.status(change.path, change.after) in (
                Status.SAME,
                Status.LATER,
            )
            if is_applied and (change.path in step.trace.reads or has_other_input):
                raise AgentError(
                    f"{change.path} is already changed, so {describe(step)} would be applied "
                    "twice. Restore the file first, or use --fresh to ask anew."
                )
        self.note_causes([*self.files.differences(step.trace), *variables])
        return self._run_again(step, None, [], is_approved)

    def _run_again(
        self, step: StepRecord, guard: Guard | None, doubts: list[Change], is_approved: bool = False
    ) -> Played:
        """Run the step with its outputs set aside, and compare its result."""
        trace, absent = step.trace, self.variables.absent(step)
        aside = SetAside(self._run.conversation.store)
        is_whole = trace.repeatable or all(change.before == "" for change in trace.changes)
        try:
            if trace.changes and is_whole:
                aside.take(self.files.own_outputs(step), trace)
            outcome = self._call(step, guard, is_approved)
        except BaseException:
            aside.put_back(Trace())
            raise
        has_broken = outcome.failed and (outcome.cut_short or not step.failed)
        different = []
        if has_broken and aside.states:
            aside.put_back(outcome.trace)
            outcome = replace(outcome, trace=outcome.trace.replace(changes=()))
        elif outcome.trace.changes or aside.states:
            fresh, on_disk = aside.settle(trace, outcome.trace)
            different = self.files.has_run(trace, fresh, on_disk)
            outcome = replace(outcome, trace=_as_if_first(fresh, trace))
        if has_broken and absent:
            return Played(outcome, missing=absent)
        now_works = step.failed and not outcome.failed
        self.note_causes(self.variables.changes_in_repeat(step, outcome.trace, now_works=now_works))
        found = self._difference(step, outcome, doubts)
        if found and not self.findings.causes and (excuse := self._excuse(step, outcome, doubts)):
            return self._skip(step, excuse)
        return self._compared(
            step, self._with_saved(step, outcome, found, different), found, different
        )

    def _call(self, step: StepRecord, guard: Guard | None, is_approved: bool) -> Outcome:
        is_common = guard and step.process and step.tool != "python_run" and not self.files.written
        if not is_common:
            return self._repeater.call(step, guard, is_approved=is_approved)
        if (key := f"{step.tool} {step.input}") not in self._repeats:
            self._repeats[key] = self._repeater.call(step, guard)
        return self._repeats[key]

    def _difference(self, step: StepRecord, outcome: Outcome, doubts: list[Change]) -> str:
        if (
            step.tool == "file_read" and step.trace.patterns and not step.failed
        ):  # A listing is compared by name.
            return some(str(doubt) for doubt in doubts)
        if step.tool == "result_submit" and not (step.failed or outcome.failed):
            return ""  # The wording of a receipt may change between releases.
        found = difference(step, outcome, self.files, self._root)
        if self.findings.causes and not found and step.tool in CODE:
            return warning_difference(redact(step.result), redact(outcome.text))
        return found

    def _excuse(self, step: StepRecord, outcome: Outcome, doubts: list[Change]) -> str:
        """Return why a different result says nothing of the data, though it has no known cause."""
        if self.mode is Mode.REDO or step.tool not in CODE:
            return ""
        if outcome.trace.once and (step.tool == "shell_run" or "unknown" in step.trace.effects):
            return outcome.trace.action
        if "unconfined" in step.trace.effects and outcome.failed:
            return "it fails when it is confined"
        later = [doubt.name for doubt in doubts if doubt.status is Status.LATER]
        if later := later or self.files.own_strays(step, with_folders=True):
            return f"it would now find the agent's own {some(later)}"
        return ""

    def _with_saved(
        self, step: StepRecord, outcome: Outcome, found: str, different: list[str]
    ) -> Outcome:
        """Save the step's variables again, if the recorded ones will not serve a later replay."""
        trace, recorded = outcome.trace, step.trace
        is_renewed = bool(different or (recorded.saved and not self._is_trusted(step)))
        if step.tool == "shell_run" and trace.repeatable:
            trace = trace.replace(effects=recorded.effects)
        elif is_renewed or found or self.findings.causes or self.mode is Mode.REDO:
            values = {} if step.process else self.variables.values()
            trace = snapshots.with_saved(trace, values, self._run.conversation.store)
        else:
            trace = trace.replace(saved=recorded.saved)
        if is_renewed:
            self.renewed[step.time] = trace
        return replace(outcome, trace=trace)

    def _compared(
        self, step: StepRecord, outcome: Outcome, found: str, different: list[str]
    ) -> Played:
        findings = self.findings
        findings.checked["repeated"] += 1
        is_unexplained = not findings.causes and self.mode is not Mode.REDO
        if is_unexplained:
            self.is_unstable |= step.refreshed and bool(found or different)
            self._unexplained |= {
                c.path: c.after for c in outcome.trace.changes if c.path in different
            }
            replaced = {change.path for change in self.files.changes if change.before}
            if other := [name for name in different if name in replaced]:
                findings.unchecked[f"{some(other)} came out differently for no known cause"] = None
        news = f"{describe(step)} now gives {found}" if found else ""
        if news and self.is_unstable and is_unexplained:
            findings.stale[f"{news}. {UNSEEDED}"] = None
            news = ""
        return Played(outcome, news, bool(different))

    def _skip(
        self,
        step: StepRecord,
        reason: str,
        doubts: list[Change] | None = None,
        *,
        is_held: bool = False,
    ) -> Played:
        """Check a step by its trace, and restore what it made if its inputs are unchanged.

        With `is_held`, the kernel still has its results, so variables are left alone.
        """
        trace, findings = step.trace, self.findings
        if doubts is None:
            doubts = self.files.differences(trace)
            if not is_held:
                doubts += self.variables.differences(step, is_skipped=True)
        if step.tool == "file_edit" or (trace.action and not step.process):
            doubts = [*doubts, *self.files.lost_edits(trace)]
        changes = self.note_causes(doubts)
        if not (changes or self.is_unstable):  # A variable may hold a time, but a file is data.
            changes = [
                doubt for doubt in doubts if doubt.status.is_change and not doubt.is_variable
            ]
        if step.tool == "python_run" and not (is_held or step.process or changes):
            lacking = self._restore(step)
            if lacking and (played := self._run_for_variables(step, list(lacking), doubts)):
                return played
            self.variables.lost |= lacking
            for name, instead in lacking.items():
                # One that exists with another value could mislead the user's own cells.
                notes = findings.stale if instead else findings.unchecked
                what = "lacks this cell's change to it" if instead else "could not be restored"
                notes[f"the variable {name} {what}; --redo makes it again"] = None
        unsure = (d for d in doubts if d not in changes and d.status is not Status.LATER)
        unchecked = [*_why_unchecked(step, reason), *map(str, unsure), *trace.gaps]
        findings.unchecked |= dict.fromkeys(unchecked)
        if (step.tool in CODE and reason) or trace.changes:
            findings.checked["traced"] += 1
        self.files.was_skipped(
            step,
            is_current=not (changes or (findings.causes and self.mode is not Mode.REPLAY)),
            is_foreign=self._repeater.is_foreign,
            redo=self.mode is Mode.REDO,
        )
        return Played(difference=some(map(str, changes)))

    def _restore(self, step: StepRecord) -> dict[str, str]:
        """Restore a skipped step's variables and imports, and return those that are lacking."""
        statements = tree.body if (tree := parsed(step.argument)) else []
        if imports := [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]:
            code = "\n".join(map(ast.unparse, imports))
            self._repeater.call(StepRecord(tool=step.tool, input={"code": code}), Guard())
        is_trusted = self._is_trusted(step)
        return self.variables.restore(step.trace, self._store, self._delete, is_trusted=is_trusted)

    def _delete(self, name: str) -> None:
        """Delete a variable under the guard, since the end of its value may run a finalizer."""
        deletion = StepRecord(tool="python_run", input={"code": f"del globals()[{name!r}]"})
        self._repeater.call(deletion, Guard(), is_approved=True)

    def _run_for_variables(
        self, step: StepRecord, wanted: list[str], doubts: list[Change]
    ) -> Played | None:
        """Run an action whose variables cannot be restored, if it would do nothing twice.

        That holds if it only writes files again as they are. A colleague may also agree to one that
        finds its files missing, or as it first found them.
        """
        trace = step.trace
        if not trace.action or any(d.is_input or not d.is_variable for d in doubts):
            return None
        rewritten = [c for c in trace.changes if c.how == "write" and self._is(c, c.after, "")]
        if not self._is_trusted(step):
            is_safe = all(c in rewritten or self._is(c, c.before, "") for c in trace.changes)
            if is_safe and self._repeater.agrees_to_action(step, wanted):
                return self._run_again(step, None, [], is_approved=True)
        elif only_changes_files(trace) and len(rewritten) == len(trace.changes):
            guard = Guard(frozenset(change.path for change in rewritten), trace.folders)
            return self._run_again(step, guard, [])
        return None

    def note_causes(self, doubts: list[Change]) -> list[Change]:
        """Note the inputs that have changed, and return the changes that follow from any such."""
        changes = [doubt for doubt in doubts if doubt.status.is_change]
        self.findings.causes |= dict.fromkeys(str(change) for change in changes if change.is_input)
        return changes if self.findings.causes else []

    def _is_trusted(self, step: StepRecord) -> bool:
        """Whether the step's saved variables were pickled on this machine."""
        return not self._repeater.is_foreign or step.time in self.vouched

    def _is(self, change: FileChange, *states: str | None) -> bool:
        return any(s is not None and s in OnDisk(self._root / change.path) for s in states)


def _renamed(trace: Trace, names: dict[str, str]) -> Trace:
    changes = (c.model_copy(update={"path": names.get(c.path, c.path)}) for c in trace.changes)
    return trace.replace(changes=tuple(changes))


def _as_if_first(fresh: Trace, recorded: Trace) -> Trace:
    """Return the trace without the signs that its outputs were set aside and its folders spared."""
    before = {change.path: change.before for change in recorded.changes}
    changes = (
        c.model_copy(update={"before": before.get(c.path, "")}) if c.before == "" else c
        for c in fresh.changes
    )
    folders = tuple(dict.fromkeys([*recorded.folders, *fresh.folders]))
    return fresh.replace(changes=tuple(changes), folders=folders)


def _why_unchecked(step: StepRecord, reason: str) -> list[str]:
    if step.tool == "python_run" and step.process and reason:
        return [f"a sub-agent's Python was not run again, since {reason}"]
    if step.tool in CODE and reason:
        again = "; --redo fetches anew" if "network" in step.trace.effects else ""
        return [f"{describe(step)} was not run again, since {reason}{again}"]
    if step.tool.startswith("browser_") and not step.failed:
        day = time.strftime("%Y-%m-%d", time.localtime(step.time))
        return [f"{describe(step)} is the copy of {day}"]
    return []
