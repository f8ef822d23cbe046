"""Comparing the variables that replayed steps use, and restoring those that an action made."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ctx_magic.execution.tracing.fingerprints import differs, fingerprints
from ctx_magic.journal.events import StepRecord, Trace
from ctx_magic.journal.store import Store
from ctx_magic.replay.findings import Change, Findings


@dataclass
class ReplayedVariables:
    """The variables of the kernel, and of sub-agents' processes, while steps are replayed."""

    values: Callable[[], Mapping[str, object]]  # gives the kernel's variables as they are now
    namespace: dict[str, Any] = field(default_factory=dict)  # into which variables are restored
    # The variables that an action made and that could not be restored, with their fingerprints.
    lost: dict[str, str] = field(default_factory=dict)
    # The variables that steps have made. A difference in one is an effect, and not a cause.
    derived: set[str] = field(default_factory=set)
    given: set[str] = field(default_factory=set)  # copied to the present sub-agent's process
    _unmade: dict[str, set[str]] = field(default_factory=dict)  # by process, for steps not run

    def after(self, step: StepRecord, *, has_run: bool) -> None:
        """Note which variables the step has made, or would have made."""
        made = step.trace.assigned.keys()
        if not step.process:
            self.derived |= made
            return
        self.given -= made
        unmade = self._unmade.setdefault(step.process, set())
        if has_run:
            unmade -= made
        else:
            unmade |= made

    def lacks_in_process(self, step: StepRecord) -> bool:
        """Whether a sub-agent's step needs a variable of an earlier step that was not run."""
        return not self._unmade.get(step.process, set()).isdisjoint(step.trace.variables)

    def absent(self, step: StepRecord) -> list[str]:
        """Return the variables that a step in the kernel used, and that do not exist now."""
        if step.process or not step.trace.variables:
            return []
        return sorted(step.trace.variables.keys() - self.values().keys())

    def still_lost(self, step: StepRecord) -> list[str]:
        """Return the lost variables that the step needs, unless the user has made them again."""
        used = {} if step.process else step.trace.variables
        now = self._now(wanted := [name for name in used if name in self.lost])
        return [name for name in wanted if name not in now or differs(used[name], now[name])]

    def changes_in_repeat(self, step: StepRecord, fresh: Trace, *, now_works: bool) -> list[Change]:
        """Return how the variables that a repeated step used differ from the recorded ones.

        `now_works` says that the step used to fail and now succeeds. A variable that it lacked then
        is reported as new.
        """
        changes = []
        for name, now in fresh.variables.items():
            if name in step.trace.variables and differs(step.trace.variables[name], now):
                changes.append(self._change(step, name, "has changed"))
            elif name not in step.trace.variables and now_works:
                changes.append(self._change(step, name, "is new"))
        return changes

    def changes_now(self, step: StepRecord, findings: Findings) -> list[Change]:
        """Return which of a step's variables have changed, without running the step.

        A variable that is as the step left it counts as unchanged, since it may have been loaded
        from the step's output. One that cannot be compared is noted in `findings`.
        """
        trace = step.trace
        used = {n: was for n, was in trace.variables.items() if n in self.given or not step.process}
        now, changes = self._now(used), []
        for name, was in used.items():
            left = trace.assigned.get(name, (was, was))[1]
            verdicts = {differs(mark, now[name]) for mark in (was, left)} if name in now else {None}
            if verdicts == {True} and name not in self.lost:
                changes.append(self._change(step, name, "has changed"))
            elif False not in verdicts:
                findings.unchecked[f"the variable {name} could not be compared"] = None
        return changes

    def restore(self, trace: Trace, store: Store, findings: Findings, *, is_trusted: bool) -> None:
        """Set or delete the kernel's variables as an action left them, and note failures.

        A pickle can run code, so one from a recording made elsewhere is never loaded.
        """
        now = self._now(trace.assigned)
        for name, (_, left) in trace.assigned.items():
            if not left:
                self.namespace.pop(name, None)
                continue
            is_other = differs(left, now[name]) if name in now else True
            if is_other is False or (is_trusted and self._load(name, trace, store)):
                continue
            if is_other:
                self.lost[name] = left
            # One that exists with another value could mislead the user's own cells.
            notes = findings.stale if is_other and name in now else findings.unchecked
            notes[f"the variable {name} could not be restored; --redo makes it again"] = None

    def _load(self, name: str, trace: Trace, store: Store) -> bool:
        try:
            self.namespace[name] = pickle.loads(store.version(trace.saved[name]))
        except Exception:  # It was too large to save, or its own unpickling has failed.
            return False
        return True

    def _change(self, step: StepRecord, name: str, what: str) -> Change:
        is_input = name in self.given if step.process else name not in self.derived
        return Change(f"the variable {name} {what}", is_input, is_variable=True)

    def _now(self, names: Iterable[str]) -> dict[str, str]:
        values = self.values() if (wanted := list(names)) else {}
        return fingerprints({name: values[name] for name in wanted if name in values})
