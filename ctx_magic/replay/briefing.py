"""Comparing what the model was told about the user's variables before its first step."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ctx_magic.execution.python import variables
from ctx_magic.journal.events import End, Event, Prompt, Trace
from ctx_magic.provenance.inputs import inputs_of
from ctx_magic.replay.findings import Findings
from ctx_magic.workspace.secrets import redact


def named_variables(prompt: Prompt, last: Event, traces: list[Trace]) -> list[str]:
    """Return the variables that the prompt or the answer names, less those that the steps make."""
    if prompt.items:  # A map's workers are told of no variables.
        return []
    answer, changed = (last.text, last.variables) if isinstance(last, End) else ("", {})
    words = set(re.findall(r"\w+", f"{prompt.text} {answer}"))
    named = (words & prompt.variables.keys()) | set(variables.quoted(prompt.text))
    made = {name for trace in traces for name in trace.assigned} | changed.keys()
    return sorted(named - (made - inputs_of(traces).variables.keys()))


def changes(
    prompt: Prompt, names: Iterable[str], values: Mapping[str, object], findings: Findings
) -> list[str]:
    """Return a sentence for each of these variables whose description has changed.

    Only tables and collections count, since the briefing gives little but the type of other values.
    A variable that is missing is noted in `findings.unchecked` instead.
    """
    found = []
    for name in names:
        if name in prompt.named:
            was, describe = prompt.named[name], variables.describe_fully
        else:
            was, describe = prompt.variables.get(name, ""), variables.describe
        now = redact(describe(values[name])) if name in values else ""
        if was == now or not any(map(variables.has_shape, (was, now))):
            continue
        if now:
            found.append(f"the variable {name} {'has changed' if was else 'is new'}")
        else:
            findings.unchecked[f"the variable {name} is missing"] = None
    return found
