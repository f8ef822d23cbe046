"""The one player, for cells, delegates and map items.

An answer depends only on what the model saw. So each step is done again, and its result is
compared. A step that must not or cannot be done again is checked by its trace instead.
"""

from __future__ import annotations

import ast
import pickle
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.base import Python
from ctx_magic.execution.python.process import ProcessPython
from ctx_magic.execution.tracing.backups import Unguarded
from ctx_magic.execution.tracing.fingerprints import differs, fingerprints
from ctx_magic.execution.tracing.names import parsed
from ctx_magic.journal.events import Call, Mask, StepRecord, Trace
from ctx_magic.journal.store import Store
from ctx_magic.loop.run import Run
from ctx_magic.loop.steps import step_for
from ctx_magic.replay.differences import difference
from ctx_magic.replay.file_history import FileHistory
from ctx_magic.replay.staging import FileReport, Staging
from ctx_magic.tools.approvals import Approvals, Denied
from ctx_magic.tools.base import Outcome
from ctx_magic.tools.dispatch import dispatch
from ctx_magic.tools.host import Action
from ctx_magic.workspace.text import SAMPLE, clip, some

CODE = ("python_run", "shell_run")


@dataclass
class Played:
    """What became of one step."""

    outcome: Outcome | None = None  # if it was done again
    difference: str = ""  # how the model would see something else
    has_other_files: bool = False  # it wrote files that came out differently
    missing: str = ""  # why it could not be played for want of a variable


class Repeats(dict[str, Outcome]):
    """The outcomes of searches and commands, which many of a map's items may have in common."""


@dataclass
class Findings:
    causes: dict[str, None] = field(default_factory=dict)  # the inputs that have changed
    stale: dict[str, None] = field(default_factory=dict)  # differences that no request would mend
    unchecked: dict[str, None] = field(default_factory=dict)
    checked: Counter[str] = field(default_factory=Counter)  # "repeated" and "traced" steps


class Player:
    """`lost` are the variables that an action made and that could not be restored, with their
    fingerprints. `unexplained` came out differently in an earlier cell for no known cause."""

    def __init__(
        self,
        run: Run,
        history: FileHistory,
        *,
        namespace: dict[str, Any] | None = None,
        lost: dict[str, str] | None = None,
        unexplained: frozenset[str] = frozenset(),
        redo: bool = False,
        store: Store | None = None,
        repeats: Repeats | None = None,
    ) -> None:
        self._run, self._root, self._redo = run, run.workspace.root, redo
        self._namespace = {} if namespace is None else namespace
        self._lost = {} if lost is None else lost
        self._derived = set(unexplained)  # variables that are no inputs, but results of steps
        self._processes: dict[str, Python] = {}
        self._unmade: dict[
            str, set[str]
        ] = {}  # by process: the variables of steps that were not run
        self._open = ExitStack()
        self._repeats = Repeats() if repeats is None else repeats
        self._is_foreign = self._has_foreign = False
        self.is_unstable = False  # a step gives something else each time
        self.given: tuple[str, ...] = ()  # the variables that the next sub-agent's process gets
        store = store or run.conversation.store
        self.stage = Staging(run.workspace, store, history, self._approve_write)
        self.findings = Findings()

    def play(self, step: StepRecord, *, is_foreign: bool = False, skip: str = "") -> Played:
        """`skip` is a reason not to run the step's Python, though it could be run."""
        self._run.check_stop()
        self._is_foreign, trace = is_foreign, step.trace
        self._has_foreign |= is_foreign
        is_redone = self._redo and step.tool in CODE and bool(trace.action)
        unmade = self._unmade.setdefault(step.process, set())
        if step.process and not unmade.isdisjoint(trace.variables):
            skip = skip or "it needs what an action made"
        if step.tool == "python_run" and skip:
            played = self._check(step, skip, has_variables=False)
        elif trace.repeatable or is_redone:
            played = self._repeat(step)
        else:
            played = self._check(step, trace.action)
        if not step.process:
            self._derived |= trace.assigned.keys()
        elif played.outcome:
            unmade -= trace.assigned.keys()
        else:
            unmade |= trace.assigned.keys()
        return played

    def would_differ(self, trace: Trace) -> bool:
        """Whether the files that a trace names have changed, as far as can be told at once."""
        return any(self._file_changes(trace))

    def roll_back(self) -> FileReport:
        self._open.close()
        self._processes.clear()
        return self.stage.roll_back()

    def close(self) -> None:
        self.stage.guard.close()

    def _repeat(self, step: StepRecord) -> Played:
        trace, findings = step.trace, self.findings
        changes = dict(self._file_changes(trace))
        findings.causes |= {what: None for what, is_input in changes.items() if is_input}
        if step.tool == "file_read" and not (changes or self._unknown_files(trace)):
            findings.checked["repeated"] += 1
            return Played()  # the same bytes, whatever a newer converter would make of them
        values = self._run.host.python.variables() if trace.variables and not step.process else {}
        if lost := self._still_lost(step, values):
            return Played(missing=lost)
        if not self._redo and (name := self.stage.prepare(trace)):
            return self._check(step, f"the agent has since changed {name}")
        try:
            outcome = self._dispatch(step)
        except Unguarded as reason:
            return self._check(step, str(reason))
        findings.checked["repeated"] += 1
        for name, was in trace.variables.items():
            is_input = name in self.given if step.process else name not in self._derived
            if is_input and differs(was, outcome.trace.variables.get(name, was)):
                findings.causes[f"the variable {name} has changed"] = None
        for name in outcome.trace.variables.keys() - trace.variables.keys() - self._derived:
            if step.failed and not outcome.failed:
                findings.causes[f"the variable {name} is new"] = None
        absent = [name for name in trace.variables if name not in values and not step.process]
        if outcome.failed and not step.failed and absent:
            return Played(outcome, missing=f"the variable {some(absent)} is missing")
        other_files = [] if self._redo else self.stage.observe(trace, outcome.trace)
        if step.tool == "file_read" and trace.patterns:  # a listing is compared by name
            found = some(changes)
        else:
            found = difference(step, outcome, self.stage, self._root)
        if step.refreshed and not findings.causes and (found or other_files):
            self.is_unstable = True
        if found and self.is_unstable and not (findings.causes or self._redo):
            why = "No input of it has changed, so it may draw random numbers without a seed"
            findings.stale[f"{describe(step)} now gives {found}. {why}"] = None
            found = ""
        return Played(
            outcome, f"{describe(step)} now gives {found}" if found else "", bool(other_files)
        )

    def _check(self, step: StepRecord, reason: str, *, has_variables: bool = True) -> Played:
        """Compare the trace of a step that is not run, and restore the variables that it left."""
        trace, findings = step.trace, self.findings
        changes = dict(self._file_changes(trace))
        if has_variables and not step.process:
            changes |= self._variable_changes(trace)
        elif step.process and (
            given := {n: m for n, m in trace.variables.items() if n in self.given}
        ):
            changes |= self._variable_changes(Trace(variables=given))
        if step.process:
            self.given = tuple(name for name in self.given if name not in trace.assigned)
        findings.causes |= {what: None for what, is_input in changes.items() if is_input}
        unknown = [*self._unknown_files(trace), *trace.gaps]
        if changes and not findings.causes:
            is_of_variables = all(what.startswith("the variable") for what in changes)
            if self.is_unstable or is_of_variables:
                unknown, changes = [*unknown, *changes], {}
        if step.tool in CODE and reason:
            findings.checked["traced"] += 1
            is_worker = step.process and step.tool == "python_run"
            what = "a sub-agent's Python" if is_worker else describe(step)
            unknown.insert(0, f"{what} was not run again, since {reason}")
        elif step.tool.startswith("browser_") and not step.failed:
            unknown.append(f"{describe(step)} is the copy of {_day(step.time)}")
        findings.unchecked |= dict.fromkeys(unknown)
        self.stage.assume(trace)
        if step.tool == "python_run" and has_variables and not step.process:
            self._restore_variables(step)
        return Played(difference=some(changes))

    def _file_changes(self, trace: Trace) -> Iterator[tuple[str, bool]]:
        """Yield each change in words, and whether it is to an input and not to a step's output."""
        stage = self.stage
        for name, recorded in trace.reads.items():
            if stage.sees(name, recorded) is False:
                exists = (self._root / name).exists()
                what = "is missing" if not exists else "has changed" if recorded else "is new"
                if name in stage.written:
                    yield f"{name} now comes out differently", False
                else:
                    yield f"{name} {what}", True
        for pattern, names in trace.patterns.items():
            for name, is_new in stage.strays(pattern, names).items():
                if not stage.is_own(name):
                    yield f"{name} is {'new' if is_new else 'missing'}", True

    def _unknown_files(self, trace: Trace) -> list[str]:
        names = [n for n, recorded in trace.reads.items() if self.stage.sees(n, recorded) is None]
        return [f"{some(names)} has another time, and was too large to hash"] if names else []

    def _variable_changes(self, trace: Trace) -> dict[str, bool]:
        """A variable that is as the step left it, as when it is loaded from its output, is none."""
        values, changes = self._run.host.python.variables() if trace.variables else {}, {}
        now = fingerprints({name: values[name] for name in trace.variables if name in values})
        for name, was in trace.variables.items():
            left = trace.assigned.get(name, (was, was))[1]
            verdicts = {differs(mark, now[name]) for mark in (was, left)} if name in now else {None}
            if verdicts == {True} and name not in self._lost:
                changes[f"the variable {name} has changed"] = name not in self._derived
            elif False not in verdicts:
                self.findings.unchecked[f"the variable {name} could not be compared"] = None
        return changes

    def _restore_variables(self, step: StepRecord) -> None:
        """A pickle can run code, so one from a recording made elsewhere is never loaded."""
        namespace, store, trace = self._namespace, self._run.conversation.store, step.trace
        tree = parsed(step.argument)
        imports = (
            [n for n in tree.body if isinstance(n, ast.Import | ast.ImportFrom)] if tree else []
        )
        if imports and (self._is_foreign or not trace.saved):
            code = "\n".join(map(ast.unparse, imports))
            with suppress(Unguarded):
                self._dispatch(StepRecord(tool=step.tool, input={"code": code}))
        now = fingerprints({n: namespace[n] for n in trace.assigned if n in namespace})
        for name, (_, left) in trace.assigned.items():
            verdict = differs(left, now[name]) if name in now and left else True
            if not left:
                namespace.pop(name, None)
            elif verdict is not False:
                try:
                    if self._is_foreign:
                        raise LookupError
                    namespace[name] = pickle.loads(store.version(trace.saved[name]))
                except Exception:  # it was too large, or its own unpickling has failed
                    if verdict:
                        self._lost[name] = left
                    said = f"the variable {name} could not be restored; --redo makes it again"
                    self.findings.unchecked[said] = None

    def _still_lost(self, step: StepRecord, values: dict[str, object]) -> str:
        wanted = [name for name in step.trace.variables if name in self._lost and not step.process]
        now = fingerprints({name: values[name] for name in wanted if name in values})
        lost = [n for n in wanted if n not in now or differs(step.trace.variables[n], now[n])]
        return f"the variable {some(lost)} is missing, as an action made it" if lost else ""

    def _dispatch(self, step: StepRecord) -> Outcome:
        """What was allowed when it was recorded here is allowed again, under the guard."""
        run = self._run
        call = Call(id="", name=step.tool, input=step.input)
        repeat = replace(step_for(run, call, run.limits.turn), record=lambda _: None)
        if step.process:
            repeat.python, repeat.is_alone = self._process(step.process), False
        if not self._redo:
            repeat.backups, repeat.expected = self.stage.guard.backups, step.trace.changes
        if not (self._is_foreign or self._redo):
            repeat.approvals = Approvals("auto", run.host, set())
        elif step.tool == "python_run" and not self._redo:
            self._require(
                Action("python", "Run Python from a recording made elsewhere", step.argument)
            )
        is_common = step.process and step.tool != "python_run" and not self.stage.is_disturbed
        key = f"{step.tool} {step.input}" if is_common and not self._redo else ""
        outcome = self._repeats.get(key) or dispatch(repeat, Mask(allowed=(step.tool,)))
        if key:
            self._repeats[key] = outcome
        if outcome.declined:
            raise AgentError(f"{outcome.text} The replay stopped. --fresh asks anew.")
        return outcome

    def _process(self, name: str) -> Python:
        """A sub-agent's steps come together, so the process of the one before can end."""
        if name not in self._processes:
            self._open.close()
            run = self._run
            values = run.host.python.variables()
            given = {name: values[name] for name in self.given if name in values}
            python = ProcessPython(given, run.stop, run.workspace.cage or ())
            self._open.callback(python.close)
            self._processes = {name: python}
        return self._processes[name]

    def _approve_write(self, path: Path, data: bytes) -> None:
        workspace = self._run.workspace
        if (risk := workspace.write_risk(path)) and self._has_foreign:
            title = f"Write {workspace.name(path)} ({risk}), from a recording made elsewhere"
            self._require(
                Action(f"write {path}", title, clip(data.decode(errors="replace"), SAMPLE))
            )

    def _require(self, action: Action) -> None:
        try:
            self._run.approvals.require(action)
        except Denied as refusal:
            raise AgentError(f"{refusal} The replay stopped. --fresh asks anew.") from None


def describe(step: StepRecord) -> str:
    """Name a step for the user, as in: the command “wc -l a.csv”."""
    kinds = {"python_run": "the Python step", "shell_run": "the command"}
    lines = [
        line for line in step.argument.splitlines() if not line.startswith(("import ", "from "))
    ]
    words = " ".join(" ".join(lines).split() or step.argument.split())
    return f"{kinds.get(step.tool, step.tool)} “{words[:50]}{'…' if len(words) > 50 else ''}”"


def _day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))
