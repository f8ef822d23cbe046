"""Comparing the variables that replayed steps use, and restoring those of a skipped step."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ctx_magic.execution.tracing.fingerprints import differs, fingerprints, is_sample
from ctx_magic.journal.events import StepRecord, Trace
from ctx_magic.journal.store import Store
from ctx_magic.provenance.changes import Change, Status


@dataclass
class ReplayedVariables:
    """The variables of the kernel, and of sub-agents' processes, while steps are replayed."""

    values: Callable[[], Mapping[str, object]]  # gives the kernel's variables as they are now
    namespace: dict[str, Any] = field(default_factory=dict)  # into which variables are restored
    # The variables that could not be restored, with the fingerprints that they had instead.
    lost: dict[str, str] = field(default_factory=dict)
    # The variables that steps have made. A difference in one is an effect, and not a cause.
    derived: set[str] = field(default_factory=set)
    # Whether earlier runs made a variable, and left it with this fingerprint.
    was_own: Callable[[str, str], bool] = lambda name, mark: False
    own: set[str] = field(default_factory=set)  # those that these steps have made
    given: set[str] = field(default_factory=set)  # copied to the present sub-agent's process
    _unmade: dict[str, set[str]] = field(default_factory=dict)  # by process, for steps not run

    def after(self, step: StepRecord, fresh: Trace | None) -> None:
        """Note which variables the step has made, or would have made if it has no `fresh` trace."""
        made = step.trace.assigned.keys()
        if step.process:
            self.given -= made
            unmade = self._unmade.get(step.process, set())
            self._unmade[step.process] = unmade - made if fresh else unmade | made
            return
        self.derived |= made
        if fresh:
            for name, (was, _) in fresh.assigned.items():
                self.lost.pop(name, None)
                if name not in fresh.variables or self.was_own(name, was):
                    self.own.add(name)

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
        wanted = [name for name in step.trace.variables if name in self.lost and not step.process]
        now = self._now(wanted)
        return [n for n in wanted if n not in now or differs(self.lost[n], now[n]) is False]

    def differences(self, step: StepRecord, *, is_skipped: bool) -> list[Change]:
        """Return each variable of a step that is not surely as it was, before the step runs.

        For a step that `is_skipped`, one that is as the step left it counts as unchanged, since it
        may have been loaded from the step's output.
        """
        trace = step.trace
        used = {n: was for n, was in trace.variables.items() if n in self.given or not step.process}
        now, changes = self._now(used, whole=not all(map(is_sample, used.values()))), []
        for name, was in used.items():
            left = trace.assigned[name][1] if is_skipped and name in trace.assigned else was
            verdicts = {differs(mark, now[name]) for mark in (was, left)} if name in now else {None}
            if False not in verdicts:
                is_changed = verdicts == {True} and name not in self.lost
                changes.append(
                    self._change(step, name, Status.CHANGED if is_changed else Status.UNKNOWN)
                )
        return changes

    def changes_in_repeat(self, step: StepRecord, fresh: Trace, *, now_works: bool) -> list[Change]:
        """Return how the variables that a repeated step used differ from the recorded ones.

        `now_works` says that the step used to fail and now succeeds. A variable that it lacked then
        is reported as new.
        """
        changes = []
        for name, now in fresh.variables.items():
            if name in step.trace.variables and differs(step.trace.variables[name], now):
                changes.append(self._change(step, name, Status.CHANGED))
            elif name not in step.trace.variables and now_works:
                changes.append(self._change(step, name, Status.NEW))
        return changes

    def restore(
        self, trace: Trace, store: Store, delete: Callable[[str], None], *, is_trusted: bool
    ) -> dict[str, str]:
        """Set or delete the agent's variables as a step left them. The user's are never replaced.

        Return those that are not as the step left them, each with its fingerprint or "". A pickle
        can run code, so one from a recording made elsewhere is never loaded.
        """
        now, lacking = self._now(trace.assigned), {}
        for name, (_, left) in trace.assigned.items():
            is_other = (
                differs(left, now[name]) if name in now and left else name in now or bool(left)
            )
            if is_other is False:
                continue
            is_free = name not in now or name in self.own or self.was_own(name, now[name])
            if is_free and not left:
                delete(name)
            elif is_free and is_trusted and self._load(name, trace, store, delete):
                self.own.add(name)
                self.lost.pop(name, None)
            elif is_other:
                lacking[name] = now.get(name, "")
        return lacking

    def _load(self, name: str, trace: Trace, store: Store, delete: Callable[[str], None]) -> bool:
        try:
            value = pickle.loads(store.version(trace.saved[name]))
        except Exception:  # It was too large to save, or its own unpickling has failed.
            return False
        if name in self.namespace:
            delete(name)
        self.namespace[name] = value
        return True

    def _change(self, step: StepRecord, name: str, status: Status) -> Change:
        is_input = name in self.given if step.process else name not in self.derived
        return Change(name, status, is_variable=True, is_input=is_input)

    def _now(self, names: Iterable[str], *, whole: bool = False) -> dict[str, str]:
        values = self.values() if (wanted := list(names)) else {}
        return fingerprints({name: values[name] for name in wanted if name in values}, whole=whole)
