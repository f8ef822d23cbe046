"""The page as it stands, with each cell's last run in this kernel."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctx_magic.execution.tracing.cell_files import as_trace
from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.execution.tracing.names import assigned_into, called_for_effect, variables_in
from ctx_magic.history.cell_answers import Answer, AnswerInHistory
from ctx_magic.journal.events import Event, Reply, StepRecord, Trace
from ctx_magic.journal.steps import changes_in, steps_in
from ctx_magic.loop.result import Result
from ctx_magic.provenance.dependencies import Work, needed_by, unexplained
from ctx_magic.replay.findings import describe
from ctx_magic.replay.recordings import opens_run
from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot
from ctx_magic.workspace.text import some

MAX_COMPARED = 20_000  # characters of a cell, since the browser sends only the start of a long one
_KEYS = r"(?:ANTHROPIC_\w+|OPENAI_\w+|CTX_MAGIC_KEY_\w+|GEMINI_API_KEY|OPENROUTER_API_KEY)"
_AGENT_LINES = re.compile(  # lines that an export has no use for
    r"(?m)^([ \t]*)(?:%(?:agent|(?:re)?load_ext +ctx_magic|config +AgentSettings"
    rf"|env +{_KEYS})\b.*"
    rf"""|.*environ\[['"]{_KEYS}['"]\] *=.*[^(\n])$\n?"""
)
# Such code changes state that no trace shows: random numbers, styles, options and search paths.
_HIDDEN_STATE = re.compile(
    r"random|seed|sample|shuffle|rvs|rcParams|style|\.set\w*\(|options|warnings|environ|sys\.path"
    r"|chdir|mkdir|makedirs|register|execute|(?m:^\s*[%!])"
)


@dataclass(frozen=True, eq=False)
class Executed:
    """One run of a cell."""

    count: int
    id: str  # It is empty if the front end gave none.
    source: str
    outputs: list[Any]
    trace: CellTrace
    asked: list[AnswerInHistory]

    @property
    def code(self) -> str:
        """The user's own code, without the lines that are meant for the agent."""
        if self.source.lstrip().startswith("%%agent"):
            return ""
        return _AGENT_LINES.sub(lambda m: f"{m[1]}pass\n" if m[1] else "", self.source).strip()

    @property
    def why_not_run(self) -> str:
        if self.code and self.asked and re.search(r"run_(cell|line)_magic", self.code):
            return "called the agent"
        is_stopped = any(output.get("ename") == "KeyboardInterrupt" for output in self.outputs)
        return "was interrupted" if is_stopped else ""


@dataclass(eq=False)
class Run:
    """What this kernel did for one prompt, with any cells that continued it."""

    answer: Answer  # the latest
    events: list[Event] = field(default_factory=list)
    steps: dict[Work, tuple[Event, StepRecord]] = field(default_factory=dict)


Part = Executed | Run | AnswerInHistory  # a user's cell, an agent's run, or its `--to` result


class Page:
    """The parts of an export in order. A string is one of the page's Markdown cells."""

    def __init__(self, page: NotebookSnapshot, ran: list[Executed], root: Path) -> None:
        self.parts: list[Part | str] = []
        self.not_run: list[NotebookCell] = []  # code above the running cell that has not run
        self._kernel, self._order = _KernelWork(ran, root), list[Work]()
        last_runs = _last_runs(page, ran)
        for index, cell in enumerate(page.cells):
            has_code = cell.kind == "code" and _AGENT_LINES.sub("", cell.source).strip()
            if cell.kind == "markdown":
                self.parts.append(cell.source)
            elif index in last_runs:
                self._add(last_runs[index])
            elif has_code and index < page.index:
                self.not_run.append(cell)
        self.runs = [part for part in self.parts if isinstance(part, Run) and part.events]

    def departures(self) -> list[str]:
        """Describe the first uses of variables that the cells above them do not explain."""
        first: dict[str, Work] = {}
        for work, names in unexplained(self._kernel.order, self._order).items():
            first.setdefault(some(names), work)
        return [f"{self._kernel.titles[work]} used {names}" for names, work in first.items()]

    def inessential(self) -> set[Work]:
        """Return the steps on which no answer, no file and none of the user's cells depends."""
        idle: set[Work] = set()
        for run in self.runs:
            steps = {work: step for work, (_, step) in run.steps.items()}
            idle.update(without_effect(run.answer.result, steps))
        return idle - needed_by(set(self._order) - idle, self._order)

    def _add(self, cell: Executed) -> None:
        for part, works in self._kernel.parts[cell]:
            if not (isinstance(part, Run) and part in self.parts):  # Two cells may share a run.
                self.parts.append(part)
                self._order += works


class _KernelWork:
    """All that the kernel has done, on the page or not, in the form that provenance folds."""

    def __init__(self, ran: list[Executed], root: Path) -> None:
        self.order: list[Work] = []
        self.titles: dict[Work, str] = {}
        self._root, self._traces = root, {cell: as_trace(cell.trace, root) for cell in ran}
        self._runs: dict[float, Run] = {}  # the latest of each, by the time of its prompt
        self._created: dict[str, set[str]] = {}  # Only a cell's first run finds its variables new.
        events = (event for cell in ran for one in cell.asked for event in one.answer.executed)
        self._written = {change.path for change in changes_in(events)}
        self._written |= {c.path for trace in self._traces.values() for c in trace.changes}
        self.parts = {cell: list(self._follow(cell)) for cell in ran}

    def _follow(self, cell: Executed) -> Iterator[tuple[Part, Iterable[Work]]]:
        """Take in what the kernel did for a cell, and yield each part of it with its work."""
        if code := cell.code:
            uses, makes = variables_in(code)
            created = self._created.setdefault(code, set())
            created |= set() if cell.asked else cell.trace.variables
            altered = assigned_into(code) | called_for_effect(code)
            if any(output.output_type == "error" for output in cell.outputs):
                uses, altered = uses | makes, altered | makes  # It may not have got so far.
            files = self._inputs(self._traces[cell])
            work = Work(code, uses, makes | created, altered, files)
            self._add(work, f"your cell [{cell.count}]")
            yield cell, [] if cell.why_not_run else [work]
        for asked in cell.asked:
            run = self._follow_answer(asked.answer)
            yield run, run.steps
            if asked.target:
                uses = variables_in(asked.schema or "")[0]
                work = Work(f"{asked.target} = {asked.answer.asked_at}", uses, {asked.target})
                self._add(work, f"the schema of cell [{cell.count}]")
                yield asked, [work]

    def _follow_answer(self, answer: Answer) -> Run:
        """Return the run that an answer begins, continues, or only shows again."""
        if answer.asked_at not in self._runs or any(map(opens_run, answer.executed)):
            self._runs[answer.asked_at] = Run(answer)
        run = self._runs[answer.asked_at]
        run.answer = answer
        run.events += answer.executed
        if not answer.executed:
            self.order += run.steps
        replies: list[Event] = [
            e for e in answer.conversation.journal.events if isinstance(e, Reply)
        ]
        for event, step in steps_in(replies + answer.executed, self._root):
            work = Work(step.argument)
            if step.tool == "python_run" and not step.process:
                uses, makes = variables_in(step.argument)
                uses, makes = uses | set(step.trace.variables), makes | set(step.trace.assigned)
                work = Work(step.argument, uses, makes, files=self._inputs(step.trace))
            run.steps[work] = event, step
            self._add(work, describe(step))
        return run

    def _add(self, work: Work, title: str) -> None:
        self.order.append(work)
        self.titles[work] = title

    def _inputs(self, trace: Trace) -> set[tuple[str, str]]:
        return {(name, found) for name, found in trace.reads.items() if name not in self._written}


def _last_runs(page: NotebookSnapshot, ran: list[Executed]) -> dict[int, Executed]:
    """Return the last run of each cell as it now reads, by the cell's place on the page."""
    ids = {cell.id for cell in page.cells if cell.id}
    by_source: dict[str, list[Executed]] = {}
    for one in reversed(ran):
        by_source.setdefault(one.source.strip()[:MAX_COMPARED], []).append(one)
    found = {}
    for index, cell in reversed(list(enumerate(page.cells))):
        same = by_source.get(cell.source.strip()[:MAX_COMPARED], [])
        own = [one for one in same if one.id == cell.id or one.id not in ids]
        if own and cell.kind == "code":
            found[index] = own[0]
            same.remove(own[0])
    return found


def without_effect(result: Result, steps: dict[Work, StepRecord]) -> Iterator[Work]:
    """Yield the steps that gave the answer nothing, and that changed nothing but variables."""
    cited = {name for citation in result.citations for name in (citation.path, citation.source)}
    # An answer may rest on words, which are not traced, so the last result always stays.
    results = [s for s in steps.values() if s.result and not s.failed and s.trace.repeatable]
    last = [step for step in results if step.tool != "result_submit"][-1:]
    for work, step in steps.items():
        trace = step.trace
        gave_number = any(
            number.code == step.argument if number.code else number.excerpt[1] in step.result
            for number in result.numbers
            if number.excerpt[1]
        )
        is_source = gave_number or step in last or cited & {*trace.reads, step.argument}
        is_input = step.tool in ("", "user_ask", "result_submit")
        has_effect = trace.changes or trace.plots or trace.action or trace.gaps
        if not (is_source or is_input or has_effect or _HIDDEN_STATE.search(step.argument)):
            yield work
