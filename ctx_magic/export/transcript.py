"""The cells of an export, and the reasons why they would not run again as they did."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Container
from typing import Any

from nbformat import v4

from ctx_magic.execution.tracing.cell_files import as_trace
from ctx_magic.execution.tracing.commands import reports_on_machine, uses_network
from ctx_magic.execution.tracing.names import variables_in
from ctx_magic.execution.tracing.states import state
from ctx_magic.export import data_code, result_code
from ctx_magic.export.file_format import BASH, NAME
from ctx_magic.export.inputs import WHOLE, Files
from ctx_magic.export.page import Executed, Page, Run
from ctx_magic.export.prose import MAX_OUTPUT, fenced, markdown_for, recorded_step
from ctx_magic.export.report.document import plain
from ctx_magic.journal.events import Child, End, Event, FileChange, Json, Reply, StepRecord, Trace
from ctx_magic.journal.steps import CODE, changes_in
from ctx_magic.provenance.versions import Versions
from ctx_magic.replay.findings import describe
from ctx_magic.replay.recordings import opens_run, runs, was_killed
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, some

MAX_WRITTEN = 20_000_000  # bytes in a file that goes in as recorded data
AFTER_OTHER_CELLS = "it followed other questions or answers than those above it"


class Transcript:
    """The cells of an export, in which each agent cell is replaced by its steps.

    `as_markdown` makes a model's text safe to show. `moved` has the prompt times of the answers
    that were given after other cells. A minimal export has only the steps that matter.
    """

    def __init__(
        self,
        page: Page,
        workspace: Workspace,
        as_markdown: Callable[[str], str],
        moved: Container[float],
        *,
        is_minimal: bool,
    ) -> None:
        self.page, self.workspace, self._as_markdown = page, workspace, as_markdown
        stores = dict.fromkeys(run.answer.conversation.store for run in page.runs)
        changes = changes_in(event for run in page.runs for event in run.events)
        self.files = Files(workspace, list(stores), Versions(changes))
        recorded = (event for run in page.runs for event in run.answer.result.events)
        self._as_recorded = Versions(changes_in(recorded))
        self.cells: list[Any] = []
        self.counts: Counter[str] = Counter()
        self.problems: list[str] = []  # why it will not verify
        self.warnings: list[str] = []
        self._is_minimal, self._moved = is_minimal, moved
        self._left_out = page.inessential() if is_minimal else set()
        self._recorded: dict[str, str] = {}  # variable of a step not run -> its stored version
        users_code = "\n".join(part.source for part in page.parts if isinstance(part, Executed))
        for part in page.parts:
            if isinstance(part, str):
                self._add_markdown(part)
            elif isinstance(part, Executed):
                self._add_user_cell(part)
            elif isinstance(part, Run):
                self._add_run(part)
            else:
                self._add_code(result_code.code_for(part, users_code))
        self.files.add_modules()

    def _add_user_cell(self, cell: Executed) -> None:
        title, code, root = f"your cell [{cell.count}]", cell.code, self.workspace.root
        if why := cell.why_not_run:
            self._add_markdown(f"A cell that {why}, and is not run:\n\n{fenced(code)}")
            return
        self.counts["user cell"] += 1
        if re.search(r"\bAgent\(", code):
            self.problems.append(f"{title} uses Agent, which needs a model")
        trace = as_trace(cell.trace, root, self.files.versions)
        if cell.trace.folder != root and (trace.reads or trace.changes):
            self.warnings.append(
                "A cell of yours changes folder, and the export starts in the workspace."
            )
        self._prepare(title, code, trace)
        self.files.add(trace, cell.trace.read, is_users=True)
        is_compared = not re.search(r"(?m)^\s*(%agent\b|!|%pip|%conda|%%)", cell.source)
        failed = any(output.output_type == "error" for output in cell.outputs)
        facts = {"compared": "cell"} if is_compared else {}
        if any(output.output_type == "display_data" for output in cell.outputs):
            facts["figures"] = "not compared"
        self._add_code(code, cell.outputs, facts, failed=failed)

    def _add_run(self, run: Run) -> None:
        answer, journal = run.answer, run.answer.conversation.journal
        if answer.batch:
            self.files.add_sources(Trace(reads=answer.batch.exports))
        killed = max((part[-1].id for part in runs(run.events) if was_killed(part)), default=-1)
        steps: dict[int, list[StepRecord]] = {}
        for work, (event, step) in run.steps.items():
            if work in self._left_out:
                self.counts["left out"] += event.kind == "observation"
            else:
                steps.setdefault(event.id, []).append(step)
        for event in run.events:
            for step in steps.get(event.id, ()):
                if event.id in journal.foreign:  # a pickle from elsewhere could run any code
                    step = step.model_copy(update={"trace": step.trace.replace(saved={})})
                self._add_step(step, event, has_run=event.id > killed)
            self.counts["prompt"] += opens_run(event)
            text = markdown_for(event, answer.result.numbers, self._as_markdown)
            if text and not (self._is_minimal and isinstance(event, Reply)):
                self._add_markdown(text)
            if isinstance(event, Child | End):
                cited = (self.workspace.resolve(c.path) for c in event.citations if c.path)
                reads = {self.workspace.name(path): state(path, WHOLE) for path in cited}
                self.files.add_sources(Trace(reads=reads))
        moved = [AFTER_OTHER_CELLS] if answer.asked_at in self._moved else []
        if run.events and (stale := some(answer.result.stale or moved)):
            self._add_markdown(f"**This answer may be out of date:** {plain(stale)}.")
            news = f"Answer {self.counts['prompt']} is labelled as out of date: {stale}."
            self.warnings.append(f"{news} It will not verify if a step now gives something else.")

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
        is_runnable = step.tool in CODE and not trace.shell  # An export has no PowerShell cells.
        if not is_runnable or not has_run or trace.once or is_online or is_past:
            is_file_write = step.tool.startswith("file_") and trace.changes
            if is_own and step.tool != "plan_update" and not is_file_write:
                self._add_markdown(recorded_step(step))
            self.files.add_sources(trace)
            for change in trace.changes:
                self._write(change)
            if not step.process:
                self._recorded |= {name: trace.saved.get(name, "") for name in trace.assigned}
            return
        self._prepare(describe(step), code, trace)
        # A trace does not tell a file that was opened from one that was only named. A step that
        # shows nothing may only have named it, and so has one that first ran without it.
        opened = (name for name in trace.reads if not self._as_recorded.is_created(name))
        self.files.add(trace, set(opened) - {c.path for c in trace.changes} if step.result else ())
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
        if step.is_edited:
            self._add_markdown("A person wrote the next step, in place of the model's code.")
        self._add_code(
            BASH.format(code) if is_shell else code,
            outputs,
            facts,
            failed=step.failed and not is_shell,
        )

    def _prepare(self, title: str, code: str, trace: Trace) -> None:
        """Add the cells that supply the recorded files and variables that this code needs.

        Whatever it would still lack is added to `problems`.
        """
        if names := self.files.mismatches(trace):
            self.problems.append(
                f"{title} found {some(names)} otherwise than the cells above leave it"
            )
        if f"{self.workspace.root}{os.sep}" in code:
            self.warnings.append(f"An absolute path in {title} leads verify back to this folder.")
        for name, found in trace.reads.items():  # such as a fetched page
            if found and self.workspace.in_store(self.workspace.root / name):
                self._write(FileChange(path=name, before="", after=found))
        needed, bound = variables_in(code)
        for name in sorted((needed | trace.variables.keys()) & self._recorded.keys()):
            key = self._recorded.pop(name)
            if (data := self._shareable("", key)) is not None:
                self._add_code(data_code.assigning(name, data))
            else:
                self.problems.append(
                    f"{title} needs the variable {name}, from a step that is not run"
                )
        for name in bound | trace.assigned.keys():
            self._recorded.pop(name, None)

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
        files.add(Trace(changes=(FileChange(path=path, before=None, after=change.after),)))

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
