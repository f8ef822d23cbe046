"""Choosing the steps on which a session's answers and files depend."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ctx_magic.evidence.shown import CODE_TOOLS
from ctx_magic.execution.tracing.names import variables_in
from ctx_magic.history.cell_answers import AnswerInHistory
from ctx_magic.journal.events import Event, Reply, StepRecord
from ctx_magic.journal.steps import steps_in

Key = tuple[float, str, str]
# Such code changes state that no trace shows: random numbers, styles, options and search paths.
_HIDDEN_STATE = re.compile(
    r"random|seed|sample|shuffle|rvs|rcParams|style|\.set\w*\(|options|warnings|environ|sys\.path"
    r"|chdir|mkdir|makedirs|register|execute|(?m:^\s*[%!])"
)


def key_of(step: StepRecord) -> Key:
    return step.time, step.tool, step.argument


def essential_steps(
    asked: list[AnswerInHistory], users_code: Mapping[int, str], root: Path
) -> set[Key]:
    """Return the keys of the steps that a minimal export keeps.

    Those are the steps that an answer rests on, those with effects, and those that made the
    variables which kept code needs. `users_code` holds the user's cells by execution count, and all
    of them are kept.
    """
    shown = {number.code for one in asked for number in one.answer.result.numbers}
    kept: set[Key] = set()
    needed: set[str] = set()
    for count in sorted({*users_code, *(one.count for one in asked)}, reverse=True):
        needed |= variables_in(users_code.get(count, ""))[0]
        for one in (one for one in reversed(asked) if one.count == count):
            steps, cited = list(_steps(one, root)), _cited_files(one)
            # An answer may rest on words, which are not traced, so the last result always stays.
            results = [s for s in steps if s.result and not s.failed and s.trace.repeatable]
            last = [s for s in results if s.tool != "result_submit"][-1:]
            for step in reversed(steps):
                is_python = step.tool == "python_run"
                uses, binds = variables_in(step.argument) if is_python else (set(), set())
                is_source = step in last or (
                    step.argument in shown
                    if step.tool in CODE_TOOLS
                    else not cited.isdisjoint([*step.trace.reads, step.argument])
                )
                if is_source or _has_effects(step) or needed & {*binds, *step.trace.assigned}:
                    kept.add(key_of(step))
                    needed |= uses | step.trace.variables.keys()
    return kept


def _steps(one: AnswerInHistory, root: Path) -> Iterator[StepRecord]:
    replies: list[Event] = [
        e for e in one.answer.conversation.journal.events if isinstance(e, Reply)
    ]
    return (step for _, step in steps_in(replies + one.answer.executed, root))


def _cited_files(one: AnswerInHistory) -> set[str]:
    result = one.answer.result
    names = {number.source.rpartition(", ")[0] or number.source for number in result.numbers}
    return names | {name for c in result.citations for name in (c.path, c.source)}


def _has_effects(step: StepRecord) -> bool:
    trace = step.trace
    is_input = step.tool in ("", "user_ask", "result_submit")
    has_state = step.tool in CODE_TOOLS and _HIDDEN_STATE.search(step.argument)
    return bool(trace.changes or trace.plots or trace.action or trace.gaps or is_input or has_state)
