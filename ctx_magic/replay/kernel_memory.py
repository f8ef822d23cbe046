"""What the agent's runs have done to variables and files during this kernel's life.

A cell's run, with any runs that continue it, is known here by the time of its prompt.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctx_magic.execution.tracing.fingerprints import differs, fingerprints, is_sample
from ctx_magic.execution.tracing.names import variables_in
from ctx_magic.execution.tracing.python import SLOW
from ctx_magic.execution.tracing.states import signature
from ctx_magic.journal.events import Prompt, Trace
from ctx_magic.provenance.inputs import inputs_of
from ctx_magic.workspace.files import Signature
from ctx_magic.workspace.text import some


@dataclass
class VariableEdit:
    """A run's change to one variable. A fingerprint of "" means that it did not exist."""

    run: float
    before: str
    after: str
    cell: int  # how many cells the kernel had run


@dataclass
class Leftovers:
    """The variables and files that still hold changes from runs no longer in the conversation."""

    variables: list[str]
    files: list[str]
    runs: set[float]

    def for_model(self) -> str:
        advice = (
            " Unless the user has made them anew since, do not take those variables for the "
            "originals, and do not repeat the change. If you need an original, load it again or "
            "tell the user to run the cell that makes it again."
        )
        return self._news() + (advice if self.variables else "")

    def for_user(self) -> str:
        advice = (
            f" To start from the original, run the cell that makes {some(self.variables, 20)} "
            "again, and then this one."
        )
        return self._news() + (advice if self.variables else "")

    def _news(self) -> str:
        places = (("in this kernel", self.variables), ("on disk", self.files))
        deeds = [f"changed {some(names, 20)} {where}" for where, names in places if names]
        return (
            f"An earlier run, which is no longer in the conversation, {' and '.join(deeds)}. "
            "That has not been undone."
        )


@dataclass
class KernelMemory:
    """Remembers what the agent has done in this kernel, so that no edit is applied twice.

    For each run, it holds the edits to variables and the state in which variables and files were
    left. It also holds how earlier replays came out, and which discarded runs the model has been
    told about.
    """

    cells: Sequence[str] = ()  # the code of every cell that the kernel has run
    lost: dict[str, str] = field(default_factory=dict)  # see `ReplayedVariables.lost`
    # The fingerprints of variables that a replay made differently, for no known cause.
    unexplained: dict[str, str] = field(default_factory=dict)
    unexplained_files: dict[str, str] = field(default_factory=dict)  # the states of such files
    # For each discarded run, the later runs that were told of its leftovers.
    told: dict[float, set[float]] = field(default_factory=dict)
    # The traces of the steps that were last repeated with the same result, by their time.
    confirmed: dict[float, Trace] = field(default_factory=dict)
    # How each run's last replay differed. The kernel then holds other values than were recorded.
    disputed: dict[float, list[str]] = field(default_factory=dict)
    _edits: dict[str, list[VariableEdit]] = field(default_factory=dict)
    _left: dict[float, dict[str, str]] = field(default_factory=dict)
    _files: dict[float, dict[Path, Signature | None]] = field(default_factory=dict)

    def add(self, run: float, traces: list[Trace], values: Mapping[str, object]) -> dict[str, str]:
        """Record the steps' edits to variables, and the state in which the run left them.

        Return the present fingerprints of the variables that the steps assigned. The inputs are
        fingerprinted again too, since a step can change one through another name.
        """
        inputs, cell = inputs_of(traces).variables, len(self.cells)
        before: dict[str, str] = {}
        for trace in reversed(traces):
            before |= {name: marks[0] for name, marks in trace.assigned.items()}
        assigned, before = set(before), before | inputs
        is_slow = sum(trace.seconds for trace in traces) > SLOW  # `holds` will then be relied on.
        left = fingerprints({n: values[n] for n in sorted(before) if n in values}, whole=is_slow)
        for name, was in before.items():
            now = left.get(name, "")
            verdict = differs(was, now) if was and now else was != now
            edits = self._lasting(name, was)
            if name in assigned and name not in inputs:  # made anew, which ends the earlier edits
                self._edits[name] = [
                    VariableEdit(run, edits[0].before if edits else was, now, cell)
                ]
            elif verdict or (verdict is None and name in assigned):
                edits.append(VariableEdit(run, was, now, cell))
        self._left.setdefault(run, {}).update({name: left.get(name, "") for name in before})
        return {name: left[name] for name in assigned & left.keys()}

    def add_named(self, run: float, prompt: Prompt, values: Mapping[str, object]) -> None:
        """Add the variables that the prompt names to those that `holds` checks for this run.

        The answer may depend on them, since the briefing described them to the model.
        """
        names = set(re.findall(r"\w+", prompt.text)) & prompt.variables.keys() & values.keys()
        left = self._left.setdefault(run, {})
        left |= fingerprints({name: values[name] for name in sorted(names - left.keys())})

    def rename(self, run: float, new: float) -> None:
        """Move the edits, variables and files of `run` to `new`, the run that refreshes it."""
        for edit in (edit for edits in self._edits.values() for edit in edits):
            edit.run = new if edit.run == run else edit.run
        self._left[new], self._files[new] = self._left.pop(run, {}), self._files.pop(run, {})

    def add_files(self, run: float, paths: Iterable[Path]) -> None:
        self._files.setdefault(run, {}).update({path: signature(path) for path in paths})

    def altered(self, names: Iterable[str], earlier: set[float], now: dict[str, str]) -> list[str]:
        """Return those of `names` that still hold an edit by a run that is not in `earlier`.

        `now` holds their present fingerprints. Creating a variable does not count as an edit.
        """
        edits = ((n, e) for n in names for e in self._lasting(n, now.get(n, "")))
        return sorted({name for name, e in edits if e.run not in earlier and e.before})

    def is_own(self, name: str, now: str) -> bool:
        """Whether the agent created the variable, and it is as the agent left it."""
        edits = self._lasting(name, now)
        return bool(edits) and not edits[0].before and not differs(edits[-1].after or "?", now)

    def holds(
        self,
        run: float,
        values: Mapping[str, object],
        inputs: Container[str] = (),
        above: Container[float] = (),
    ) -> bool:
        """Whether the variables that the run used and made are still as it left them.

        Later edits by the agent's other runs are allowed for, except where a run `above` has made
        one of its `inputs` differently. A run that this kernel has neither made nor replayed gives
        False.
        """
        return run in self._left and not self.changed_since(run, values, inputs, above)

    def changed_since(
        self,
        run: float,
        values: Mapping[str, object],
        inputs: Container[str] = (),
        above: Container[float] = (),
    ) -> list[str]:
        """Return the variables that the run used or made, and that the user has changed since.

        For its `inputs`, a change by one of the runs `above` counts too.
        """
        left = self._left.get(run, {})
        is_whole = not any(map(is_sample, left.values()))
        now = fingerprints({name: values[name] for name in left if name in values}, whole=is_whole)

        def is_as_left(name: str, mark: str) -> bool:
            for edit in self._edits.get(name, ()):
                is_allowed = edit.run != run and not (name in inputs and edit.run in above)
                if is_allowed and not differs(edit.before or "?", mark or "?"):
                    mark = edit.after
            return (
                not differs(mark, now[name]) if mark and name in now else mark == now.get(name, "")
            )

        return [name for name, mark in left.items() if not is_as_left(name, mark)]

    def leftovers(self, kept: set[float], values: Mapping[str, object], root: Path) -> Leftovers:
        """Return the changes of discarded runs that none of the `kept` runs was told about."""

        def is_news(run: float) -> bool:
            return run not in kept and kept.isdisjoint(self.told.get(run, ()))

        suspects = [n for n, edits in self._edits.items() if any(is_news(e.run) for e in edits)]
        now = fingerprints({name: values[name] for name in suspects if name in values})
        found = Leftovers([], [], set())
        for name in sorted(suspects):
            edits = self._lasting(name, now.get(name, ""))
            runs = {edit.run for edit in edits if is_news(edit.run)}
            if runs and (edits[0].before or edits[0].run in kept):
                found.variables.append(name)
                found.runs |= runs
        for run in filter(is_news, self._files):
            for path in (p for p, left in self._files[run].items() if signature(p) == left):
                found.files.append(
                    path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
                )
                found.runs.add(run)
        found.files = sorted(set(found.files))
        return found

    def _lasting(self, name: str, now: str) -> list[VariableEdit]:
        """Return the edits that are still in effect on the variable, and forget the others.

        An edit ends once the variable is back as it was before, or the user has made it anew. The
        list that is returned is the stored one, so a caller can append to it.
        """
        edits = self._edits.setdefault(name, [])
        for index, edit in enumerate(edits):
            if edit.before == now and not (now and differs(now, now) is None):
                del edits[index:]
                break
        if edits and _is_made_anew(name, self.cells[edits[-1].cell :]):
            edits.clear()
        return edits


def _is_made_anew(name: str, cells: Sequence[str]) -> bool:
    """Whether the user's cells have rebound the name to a value not derived from its old one."""
    tainted = {name}
    for code in (cell for cell in cells if not cell.lstrip().startswith("%%agent")):
        needed, bound = variables_in(code)
        tainted = tainted | bound if needed & tainted else tainted - bound
    return name not in tainted
