"""Asking the model where each number comes from. It never learns a result or a verdict."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ctx_magic.evidence import expressions
from ctx_magic.evidence.expressions import Refused
from ctx_magic.execution.tracing.names import assigned_into, variables_in
from ctx_magic.journal.events import Event, Note, Reply, Trace
from ctx_magic.journal.steps import traces_in
from ctx_magic.loop.run import Run, Stopped
from ctx_magic.loop.turns import loop
from ctx_magic.manuscript.masking import Manuscript, Slot
from ctx_magic.manuscript.stored import Answer, Bindings
from ctx_magic.manuscript.values import Unapproved, Values
from ctx_magic.workspace.text import counted

ROUNDS = 3
LEFT_OUT = "it was left out of the reply"
MAX_EXPRESSIONS = 3  # for one number, since each is another chance for a wrong one to pass
INSTRUCTIONS = f"""\
Check the manuscript below against this session's variables. Its numbers have ids, as in ⟦7⟧, and \
most are hidden, signs included. Say where each comes from; the harness compares them. Never open \
the manuscript. Reply with only this block, which covers every id:

```bindings
1 = gap["male"]
2 = 100 * (df.sex == "male").mean()
3 = x.std() ;; x.std(ddof=0)
4 about fit.params["dose"] / 1000
5 above 100 * rate
6 none the notebook has no data on costs
7,9-11 given
```

Give the value as it is printed: in its unit, times 100 for per cent, with the sign that the words \
imply ("females are # g lighter" is males less females). Don't round. Use = also after a printed \
< or >. Use about, above or below only where words say so of the value, as "more than" does. Where \
the words truly allow two readings, part them with ;;. "given" is for what is no result of this \
study: labels, years, design choices, levels of significance, others' findings. If you need to see \
a given number, leave out the ids that depend on it, and you will be told it.

An expression has variables, attributes, subscripts, arithmetic, comparisons, & | ~, the functions \
{", ".join(["len", *expressions.FUNCTIONS, *expressions.REDUCTIONS])}, and the methods \
{", ".join(sorted(expressions.METHODS))}. Prefer the notebook's own results. \
For anything else, put a ```python block before the bindings. It needs the user's approval, runs \
apart from the notebook at each check, and must only compute. python_run is only for looking, if \
you must: its variables are lost."""

_CODE = re.compile(r"(?ms)^```py(?:thon)?[ \t]*\n(.*?)^```")
_LINE = re.compile(
    r"(?m)^ *(\d{1,5}(?: *[,-] *\d{1,5})*) *(=|about\b|above\b|below\b|none\b|given\b):? *(.*)"
)


def prompt(manuscript: Manuscript, asked: Sequence[Slot], names: Sequence[str]) -> str:
    """Number the slots, and return the prompt. Variables in backticks get described."""
    for number, slot in enumerate(asked, 1):
        slot.id = number
    variables = ", ".join(f"`{name}`" for name in names)
    text = manuscript.shown(asked).replace("</manuscript", "‹/manuscript")
    return f"{INSTRUCTIONS}\n\nVariables: {variables}\n\n<manuscript>\n{text}\n</manuscript>"


class Binder:
    """The work of a run that binds numbers. `keep` gets the answers of each reply as it comes."""

    def __init__(
        self,
        asked: Sequence[Slot],
        bindings: Bindings,
        values: Values,
        keep: Callable[[dict[Slot, Answer]], None],
        shows_results: Callable[[Trace], bool],
    ) -> None:
        self._open = {slot.id: slot for slot in asked}
        self._bindings, self._values = bindings, values
        self._keep, self._shows_results = keep, shows_results
        self._code = ""  # the model's blocks that a kept answer has used
        self._problems: dict[int, str] = {}
        self._untold: list[Slot] = []  # the hidden numbers that the model has called given

    def __call__(self, run: Run) -> str:
        self._values.approvals, count = run.approvals, len(self._open)
        for rounds_left in reversed(range(ROUNDS)):
            start = run.conversation.head
            loop(run)
            self._problems = {}
            self._take(self._said(run.conversation.since(start)))
            if not self._open:
                break
            if rounds_left:
                run.record(Note(topic="loop", text=self._follow_up()))
        if len(self._open) == count and not self._problems:
            raise Stopped("failed", "The model bound no number. Try a more capable one.")
        reasons = dict.fromkeys(self._open, LEFT_OUT) | self._problems
        self._keep({slot: Answer(reason=reasons[i]) for i, slot in self._open.items()})
        return f"The model was asked about {counted(count, 'number')}."

    def _said(self, events: list[Event]) -> str:
        if any(self._shows_results(trace) for _, trace in traces_in(events)):
            raise Stopped(
                "failed",
                "A step opened what may be the manuscript, so the model was not blind, and its "
                "reply was dropped. Check again, and decline such a step.",
            )
        return "\n".join(event.text for event in events if isinstance(event, Reply))

    def _take(self, reply: str) -> None:
        """Keep each answer that can be worked out, and note why the others cannot."""
        code = "\n".join(filter(None, [self._code, *map(str.rstrip, _CODE.findall(reply))]))
        made = variables_in(code)[1] | assigned_into(code)
        answers: dict[Slot, Answer] = {}
        for ids, verb, rest in _LINE.findall(_CODE.sub("", reply)):
            for slot in filter(None, map(self._open.get, _listed(ids))):
                try:
                    answers[slot] = self._answer(slot, verb, rest.strip(), code, made)
                except Refused as reason:
                    self._problems[slot.id] = f"its expression cannot be worked out: {reason}"
        for slot, answer in answers.items():
            del self._open[slot.id]
            if answer.given and slot.is_masked:
                self._untold.append(slot)
            if answer.code:
                self._code = code
        self._keep(answers)

    def _answer(self, slot: Slot, verb: str, rest: str, code: str, made: set[str]) -> Answer:
        if verb == "given":
            return Answer(given=slot.figure.text)
        if verb == "none":
            return Answer(reason=rest or "the model found no source for it")
        ways = tuple(way.strip() for way in rest.split(";;")[:MAX_EXPRESSIONS])
        names = {name for way in ways for name in expressions.names_in(expressions.parse(way))}
        code = code if names & made or names - self._values.variables.keys() else ""
        with suppress(Unapproved):  # It is kept, so that approving it later needs no request.
            for way in ways:
                self._values.of(way, code)
        key = self._bindings.keep_code(code) if code else ""
        relation = "equal" if verb == "=" else verb
        return Answer.model_validate({"expressions": ways, "relation": relation, "code": key})

    def _follow_up(self) -> str:
        groups: dict[str, list[str]] = {}
        for i in self._open:
            groups.setdefault(self._problems.get(i, LEFT_OUT), []).append(str(i))
        lines = [f"- {', '.join(ids)}: {problem}" for problem, ids in groups.items()]
        if LEFT_OUT in groups:
            lines += (f"⟦{slot.id}⟧ is {slot.figure.text}" for slot in self._untold)
            self._untold = []
        lines.append("Give only these ids now." + " Your code so far stays." * bool(self._code))
        return "\n".join(lines).replace("</", "‹/").replace("<harness", "‹harness")


def _listed(ids: str) -> Iterator[int]:
    """Yield the numbers of a list such as "7,9-11"."""
    for part in ids.split(","):
        ends = part.split("-")
        yield from range(int(ends[0]), int(ends[-1]) + 1)
