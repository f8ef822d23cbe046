"""Working out the bindings of a run on the session's variables."""

from __future__ import annotations

import ast
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from ctx_magic.evidence import claims, expressions
from ctx_magic.evidence.bindings import split
from ctx_magic.evidence.computed import OutOfReach, Scope, worked_out
from ctx_magic.evidence.report_files import bound_in, reports_in
from ctx_magic.evidence.shown import of_last_run
from ctx_magic.execution.deadline import TimeUp, within
from ctx_magic.execution.python.process import ProcessPython
from ctx_magic.journal.events import Binding, Event, Observation
from ctx_magic.journal.steps import calls_in, traces_in
from ctx_magic.loop.run import Run

SECONDS_EACH = 2
SECONDS_IN_ALL = 20


def scope_of(run: Run, recording: Sequence[Event] = ()) -> Scope:
    """Return the variables that approved steps have made or used, on this machine."""
    python, conversation = run.host.python, run.conversation
    foreign, names, assignments = conversation.journal.foreign, set(python.touched), Counter[str]()
    for event, trace in traces_in([*conversation.branch(), *recording]):
        assignments.update(n for n, (was, now) in trace.assigned.items() if was != now)
        if event.id not in foreign and isinstance(event, Observation):
            names.update(trace.variables, trace.assigned)
    variables = {name: value for name, value in python.variables().items() if name in names}
    deadline = time.monotonic() + SECONDS_IN_ALL

    def evaluate(tree: ast.expr) -> float:
        if isinstance(python, ProcessPython) and expressions.names_in(tree):
            raise OutOfReach("its variables are in a process of their own")
        if (left := deadline - time.monotonic()) <= 0:
            raise OutOfReach(f"the bindings before it took over {SECONDS_IN_ALL} s")
        return evaluated(tree, variables, min(left, SECONDS_EACH))

    return Scope(evaluate, {name for name, count in assignments.items() if count > 1})


def evaluated(tree: ast.expr, variables: dict[str, object], seconds: float = SECONDS_EACH) -> float:
    """Return the value of an expression, or raise `Refused`, as when it takes too long."""
    try:
        return within(seconds, partial(expressions.evaluate, tree, variables))
    except TimeUp:
        raise expressions.Refused("it takes too long; compute it in a step") from None


def as_written(run: Run, text: str) -> str:
    """Return a text as it goes into a file, without its bindings and with their last digits."""
    shown, spans = split(text)
    return worked_out(shown, spans, scope_of(run), may_mend=True)[0] if spans else text


def bound(run: Run, answer: str) -> tuple[str, tuple[Binding, ...]]:
    """Return the answer as a reader sees it, and the bindings of it, its value and its reports."""
    events, store = of_last_run(run.conversation.branch()), run.conversation.store
    text, spans = split(answer)
    results = [event for event in events if isinstance(event, Observation)]
    if not (spans or any({"spans", "has_bindings"} & result.details.keys() for result in results)):
        return text, ()
    scope = scope_of(run)
    text, bindings = worked_out(text, spans, scope, may_mend=True)
    for result in [r for r in results if r.tool == "result_submit" and not r.failed][-1:]:
        for key, leaf in claims.leaves(calls_in(events)[result.call].input.get("value")):
            if isinstance(leaf, str):
                bindings += [b.replace(key=key) for b in worked_out(*split(leaf), scope)[1]]
    for name, report in reports_in(events, store):
        found = worked_out(report, bound_in(name, report, events, store), scope)[1]
        bindings += [binding.replace(report=name) for binding in found]
    return text, tuple(bindings)
