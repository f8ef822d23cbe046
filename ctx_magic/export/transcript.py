"""The cells of an export, and the reasons why they would not run again as they did."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nbformat import v4

from ctx_magic.evidence.tracing import Number
from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.execution.tracing.commands import reports_on_machine, uses_network
from ctx_magic.execution.tracing.names import variables_in
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.states import state
from ctx_magic.export import data_code, result_code
from ctx_magic.export.essential import Key, essential_steps, key_of
from ctx_magic.export.file_format import BASH, NAME
from ctx_magic.export.inputs import WHOLE, Files
from ctx_magic.export.prose import MAX_OUTPUT, fenced, markdown_for, recorded_step
from ctx_magic.history.cell_answers import AnswerInHistory
from ctx_magic.journal.events import (
    Child,
    End,
    Event,
    FileChange,
    Json,
    Prompt,
    Reply,
    StepRecord,
    Trace,
)
from ctx_magic.journal.steps import changes_in, steps_in
from ctx_magic.replay.findings import describe
from ctx_magic.replay.player import CODE
from ctx_magic.replay.recordings import runs, was_killed
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, some

MAX_WRITTEN = 20_000_000  # bytes in a file that goes in as recorded data
_KEYS = r"(?:ANTHROPIC_\w+|OPENAI_\w+|CTX_MAGIC_KEY_\w+|GEMINI_API_KEY|OPENROUTER_API_KEY)"
_AGENT_LINES = re.compile(  # lines that an export has no use for
    r"(?m)^([ \t]*)(?:%(?:agent|(?:re)?load_ext +ctx_magic|config +AgentSettings"
    rf"|env +{_KEYS})\b.*"
    rf"""|.*environ\[['"]{_KEYS}['"]\] *=.*[^(\n])$\n?"""
)


@dataclass(frozen=True)
class Executed:
    """One cell that the kernel ran."""

    count: int
    source: str
    outputs: list[Any]
    trace: CellTrace
    id: str  # It is empty if the front end gave none.


class Transcript:
    """Builds the cells of an export. `as_markdown` makes a model's text safe to show."""

    def __init__(
        self, workspace: Workspace, as_markdown: Callable[[str], str], asked: list[AnswerInHistory]
    ) -> None:
        self.workspace, self._as_markdown, self.asked = workspace, as_markdown, asked
        self.files = Files(workspace, list({a.answer.conversation.store: 0 for a in asked}))
        self.cells: list[Any] = []
        self.counts: Counter[str] = Counter()
        self.problems: list[str] = []  # why it will not verify
        self.warnings: list[str] = []
        changes = changes_in(event for one in asked for event in one.answer.executed)
        self._first = {change.path: change for change in reversed(list(changes))}
        self._essential: set[Key] | None = None  # the only steps to keep, if some are left out
        self._bound: set[str] = set()  # the variables that the cells so far make
        self._recorded: dict[str, str] = {}  # variable of a step not run -> its stored version

    def add_all(self, cells: list[Executed], *, is_minimal: bool = False) -> None:
        """Add the cells that the kernel ran, with each agent cell replaced by its steps.

        A minimal export has only the steps on which the answers and the files depend.
        """
        if is_minimal:
            code = {c.count: c.source for c in cells if not c.source.lstrip().startswith("%%agent")}
            self._essential = essential_steps(self.asked, code, self.workspace.root)
        for cell in cells:
            asked = [one for one in self.asked if one.count == cell.count]
            if asked and re.search(r"run_(cell|line)_magic", cell.source):
                self._add_markdown(f"A cell that called the agent:\n\n{fenced(cell.source)}")
            elif any(output.get("ename") == "KeyboardInterrupt" for output in cell.outputs):
                self._add_markdown(
                    f"A cell that was interrupted, and is not run:\n\n{fenced(cell.source)}"
                )
            elif not cell.source.lstrip().startswith("%%agent"):
                self._add_user_cell(cell)
            for one in asked:
                self._add_answer(one)
                if one.target:
                    self._add_code(result_code.code_for(one, "\n".join(c.source for c in cells)))
                    self._bound.add(one.target)
        self.files.add_modules(self._first)

    def _add_user_cell(self, cell: Executed) -> None:
        self._bound |= cell.trace.variables
        source = _AGENT_LINES.sub(
            lambda line: f"{line[1]}pass\n" if line[1] else "", cell.source
        ).strip()
        if not source:
            return
        self.counts["user cell"] += 1
        title = f"your cell {cell.count}"
        if re.search(r"\bAgent\(", source):
            self.problems.append(f"{title} uses Agent, which needs a model")
        trace, surely_read = self.files.trace_of(cell.trace, source, self._first)
        has_moved = cell.trace.folder != self.workspace.root and (trace.reads or trace.changes)
        if has_moved or re.search(r"(?m)^\s*%cd\b|\bchdir\(", source):
            self.warnings.append(
                "A cell of yours changes folder, and the export starts in the workspace."
            )
        self._prepare(title, source, trace, surely_read)
        self.files.write(trace, is_users=True)
        is_compared = not re.search(r"(?m)^\s*(%agent\b|!|%pip|%conda|%%)", cell.source)
        failed = any(output.output_type == "error" for output in cell.outputs)
        facts = {"compared": "cell"} if is_compared else {}
        if any(output.output_type == "display_data" for output in cell.outputs):
            facts["figures"] = "not compared"
        self._add_code(source, cell.outputs, facts, failed=failed)

    def _add_answer(self, asked: AnswerInHistory) -> None:
        events, journal = asked.answer.executed, asked.answer.conversation.journal
        if batch := asked.answer.batch:
            self._note_reads(Trace(reads=batch.exports))
        if events and (stale := asked.answer.changes):
            news = f"The answer of cell {asked.count} may be out of date: {some(stale)}."
            self.warnings.append(f"{news} It will not verify if a step now gives something else.")
        killed = max((part[-1].id for part in runs(events) if was_killed(part)), default=-1)
        replies: list[Event] = [e for e in journal.events if isinstance(e, Reply)]
        steps: dict[int, list[StepRecord]] = {}
        for event, step in steps_in(replies + events, self.workspace.root):
            steps.setdefault(event.id, []).append(step)
        for event in events:
            for step in steps.get(event.id, ()):
                if self._essential is not None and key_of(step) not in self._essential:
                    self.counts["left out"] += event.kind == "observation"
                    continue
                if event.id in journal.foreign:  # a pickle from elsewhere could run any code
                    step = step.model_copy(update={"trace": step.trace.replace(saved={})})
                self._add_step(step, event, has_run=event.id > killed)
            self._add_prose(event, asked.answer.result.numbers)

    def _add_prose(self, event: Event, numbers: list[Number]) -> None:
        """Add a prompt, reply or answer as Markdown, and note the files that it cites."""
        if isinstance(event, Prompt) and not event.continues:
            self.counts["prompt"] += 1
        is_left_out = isinstance(event, Reply) and self._essential is not None
        if not is_left_out and (text := markdown_for(event, numbers, self._as_markdown)):
            self._add_markdown(text)
        if isinstance(event, Child | End):
            cited = (self.workspace.resolve(c.path) for c in event.citations if c.path)
            self._note_reads(Trace(reads={self.workspace.name(p): state(p, WHOLE) for p in cited}))

    def _add_step(self, step: StepRecord, event: Event, *, has_run: bool) -> None:
        """Add a step as a code cell if it can run again.

        Otherwise describe it in Markdown, and add cells that write its recorded files. An action is
        not run if its files are no longer as it found them.
        """
        trace, code, is_own = step.trace, step.argument, event.kind == "observation"
        if is_own:
            self.counts["step"] += 1
        is_online = step.tool == "shell_run" and not trace.repeatable and uses_network(code)
        has_run = has_run and bool(trace.repeatable or trace.action) and not step.process
        is_past = bool(trace.action) and bool(self.files.mismatches(trace))
        if step.tool not in CODE or not has_run or trace.once or is_online or is_past:
            is_file_write = step.tool.startswith("file_") and trace.changes
            if is_own and step.tool != "plan_update" and not is_file_write:
                self._add_markdown(recorded_step(step))
            self._note_reads(trace)
            for change in trace.changes:
                self._write(change)
            if not step.process:
                self._recorded |= {name: trace.saved.get(name, "") for name in trace.assigned}
            return
        changed = {change.path for change in trace.changes}
        mentioned = {name for name in trace.reads if os.path.basename(name) in step.result}
        self._prepare(describe(step), code, trace, mentioned - changed)
        self.files.write(trace)
        outputs = (
            [v4.new_output("stream", text=clip(step.result, MAX_OUTPUT))] if step.result else []
        )
        for image in getattr(event, "images", ()):
            outputs.append(
                v4.new_output(
                    "display_data", {image.media_type: image.data, "text/plain": "A plot"}
                )
            )
        facts: Json = {"plots": list(trace.plots)} if trace.plots else {}
        is_shell = step.tool == "shell_run"
        may_vary = is_shell and reports_on_machine(code)
        if len(step.result) <= MAX_OUTPUT and not step.digest and not may_vary:
            facts["compared"] = "step"
        self._add_code(
            BASH.format(code) if is_shell else code,
            outputs,
            facts,
            failed=step.failed and not is_shell,
        )

    def _prepare(self, title: str, code: str, trace: Trace, surely_read: set[str]) -> None:
        """Add the cells that supply the recorded files and variables that this code needs.

        Its input files are recorded too, and whatever it would still lack is added to `problems`.
        """
        if names := self.files.mismatches(trace):
            self.problems.append(
                f"{title} found {some(names)} otherwise than the cells above leave it"
            )
        if f"{self.workspace.root}{os.sep}" in code:
            self.warnings.append(f"An absolute path in {title} leads verify back to this folder.")
        self.files.read(trace, code, surely_read)
        for name, found in trace.reads.items():  # such as a fetched page
            if found and self.workspace.in_store(self.workspace.root / name):
                self._write(FileChange(path=name, before="", after=found))
        needed, bound = variables_in(code)
        for name in sorted((needed | trace.variables.keys()) & self._recorded.keys()):
            key = self._recorded.pop(name)
            if (data := self._shareable("", key)) is not None:
                self._add_code(data_code.assigning(name, data))
                self._bound.add(name)
            else:
                self.problems.append(
                    f"{title} needs the variable {name}, from a step that is not run"
                )
        if lacking := sorted(trace.variables.keys() - self._bound):
            self.problems.append(
                f"{title} needs the variable {some(lacking)}, which no exported cell makes"
            )
        self._bound |= bound | trace.assigned.keys()
        for name in bound | trace.assigned.keys():
            self._recorded.pop(name, None)

    def _note_reads(self, trace: Trace) -> None:
        """Count the files read by a step that is not run as inputs, unless they are old outputs."""
        outputs, changed = outputs_of(self.workspace.root), {c.path for c in trace.changes}
        reads = {
            n: s for n, s in trace.reads.items() if n not in changed and not outputs.is_own(n, s)
        }
        self.files.read(Trace(reads=reads, corpus=trace.corpus))

    def _write(self, change: FileChange) -> None:
        """Add a cell that writes the file's recorded content, or deletes the file.

        If the content is private, lost or too large, a later read makes the file an input.
        """
        path, files = change.path, self.files
        is_there = files.made.get(path, files.inputs.get(path, "")) == change.after
        is_inside = self.workspace.holds(self.workspace.resolve(path))
        if (is_there and path not in files.inputs) or not is_inside:
            return
        if not change.after:
            self._add_code(data_code.deleting(path))
        elif (data := self._shareable(path, change.after)) is None:
            files.made.pop(path, None)
            return
        else:
            if not any(cell.source == data_code.WRITER for cell in self.cells):
                self._add_code(data_code.WRITER)
            self._add_code(data_code.writing(path, data))
        files.write(Trace(changes=(change,)))

    def _shareable(self, name: str, key: str) -> bytes | None:
        """Return a stored version's bytes, or None if it is private, lost or too large."""
        if not key or self.files.is_private(name, key):
            return None
        data = self.files.content(name, key)
        return data if data is not None and len(data) <= MAX_WRITTEN else None

    def _add_markdown(self, markdown: str) -> None:
        self.cells.append(v4.new_markdown_cell(redact(markdown)))

    def _add_code(
        self,
        source: str,
        outputs: list[Any] | None = None,
        facts: Json | None = None,
        *,
        failed: bool = False,
    ) -> None:
        """Add a code cell. `facts` go in its metadata, and tell `verify` what to compare."""
        metadata: Json = {NAME: facts} if facts else {}
        if failed:
            metadata["tags"] = ["raises-exception"]
        self.cells.append(v4.new_code_cell(source, outputs=outputs or [], metadata=metadata))
