"""The inputs of some steps: what they found, as against what they made themselves."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ctx_magic.journal.events import Trace


@dataclass
class Inputs:
    """Each file and variable that the steps used before any of them changed it, as first found."""

    files: dict[str, str] = field(default_factory=dict)  # A missing file has the state "".
    variables: dict[str, str] = field(default_factory=dict)  # name -> fingerprint
    made_files: dict[str, str] = field(default_factory=dict)  # as the steps left them
    made_variables: dict[str, str] = field(default_factory=dict)

    def add(self, trace: Trace) -> None:
        for name, found in files_needed(trace).items():
            if name not in self.made_files:
                self.files.setdefault(name, found)
        for name, found in trace.variables.items():
            if name not in self.made_variables:
                self.variables.setdefault(name, found)
        self.made_files |= {change.path: change.after for change in trace.changes}
        self.made_variables |= {name: after for name, (_, after) in trace.assigned.items()}


def inputs_of(traces: Iterable[Trace]) -> Inputs:
    inputs = Inputs()
    for trace in traces:
        inputs.add(trace)
    return inputs


def files_needed(trace: Trace) -> dict[str, str]:
    """Return the files that one step read, edited or removed, with the states that it found."""
    changed = {
        change.path: change.before
        for change in trace.changes
        if change.before is not None and (change.how == "edit" or not change.after)
    }
    return changed | trace.reads
