"""A whole check: read the manuscript, bind what is new in it, compare, and propose changes."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ctx_magic.agent.agent import Agent
from ctx_magic.agent.task import Task
from ctx_magic.context.exchange import tokens
from ctx_magic.errors import AgentError
from ctx_magic.execution.python.variables import describe, public
from ctx_magic.journal.events import Trace
from ctx_magic.loop.console import Console
from ctx_magic.loop.result import Result
from ctx_magic.manuscript import asking
from ctx_magic.manuscript.document import Document, Edit, Remark
from ctx_magic.manuscript.masking import Manuscript, Slot, Statement
from ctx_magic.manuscript.stored import Answer, Bindings, file_of
from ctx_magic.manuscript.text_files import FORMATS, TextFiles
from ctx_magic.manuscript.values import Scratch, Seals, Values
from ctx_magic.manuscript.verdicts import Check, CheckedNumber, judged
from ctx_magic.manuscript.word import WordFile
from ctx_magic.settings import listed, resolve
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.tools.approvals import Approvals
from ctx_magic.workspace.files import write_atomically
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.secret_patterns import redact_typed_passwords
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, counted

MAX_NUMBERS = 10_000
MAX_CODE = 60_000  # characters of the analysis that the model is shown
MAX_VARIABLES = 200  # that are described to it
Hosting = Callable[[Agent, Task], AbstractContextManager[Console]]


def check(
    path: str | os.PathLike[str],
    *,
    update: bool = False,
    fresh: bool = False,
    retry: bool = False,
    code: str = "",
    namespace: dict[str, Any] | None = None,
    client: object = None,
    **settings: Any,
) -> Check:
    """Hold a manuscript's numbers against the variables of `namespace`, by default the notebook's.

    `code` is the analysis, which helps the model to bind them. `update` proposes the new values.
    `fresh` binds every number anew, and `retry` those that are unchecked.

        assert not check("paper.docx", namespace=globals()).differences
    """
    agent = Agent(namespace=namespace, client=client, **settings)
    return Checker(agent, os.fspath(path), code).run(update=update, fresh=fresh, retry=retry)


def _console(agent: Agent, _: Task) -> AbstractContextManager[Console]:
    return nullcontext(Console(agent.python, agent.workspace.root))


class Checker:
    """One check, with an agent's variables and model but in a conversation of its own."""

    def __init__(
        self, agent: Agent, name: str, code: str, hosting: Hosting = _console, **settings: Any
    ) -> None:
        self._agent, self._code, self._hosting = agent, code, hosting
        self._settings = resolve(agent.settings, settings, agent.route)
        self._path, root = agent.workspace.resolve(name), agent.workspace.root
        self._document = _opened(self._path, agent.workspace)
        self._manuscript = Manuscript(self._document.blocks)
        name = agent.workspace.name(self._path)
        if not self._document.blocks:
            raise AgentError(" ".join([f"{name} holds no text.", *self._document.notices]))
        if len(self._manuscript.slots) > MAX_NUMBERS:
            raise AgentError(f"{name} has over {MAX_NUMBERS:,} numbers. Check it in parts.")
        approvals = Approvals(self._settings.approve, Console(agent.python, root), set())
        self._values = Values(agent.python.variables(), root, approvals, self._settings.timeout)
        self._bindings = Bindings()
        self._answers: dict[Slot, Answer] = {}

    def run(self, *, update: bool, fresh: bool, retry: bool) -> Check:
        if not fresh:
            self._bindings = Bindings.beside(self._path, self._manuscript)
            self._answers = self._bindings.answers(self._manuscript)
        if self._answers and not file_of(self._path).exists():
            self._keep({})
        asked = [slot for slot in self._manuscript.slots if slot not in self._answers]
        if retry:
            asked = [slot for _, slot, number in self._judged() if number.needs_binding]
        result = self._bind(asked) if asked else Result("done")
        found = self._judged()
        notices = list(self._document.notices)
        if references := self._manuscript.references:
            notices.append(f"It left out {counted(references, 'paragraph')} of references.")
        outcome = Check(
            self._agent.workspace.name(self._path),
            [number for *_, number in found],
            status=result.status,
            message=result.message.replace("%agent continue", "Checking again"),
            cost=result.cost,
            requests=len(result.turns),
            notices=notices,
        )
        remarks = [self._remark(s, n, update) for s, _, n in found if n.kind == "wrong"]
        return self._with_copy(outcome, remarks, update)

    def _judged(self) -> list[tuple[Statement, Slot, CheckedNumber]]:
        found = []
        for statement in self._manuscript.statements:
            for slot in statement.slots:
                answer = self._answers.get(slot)
                code = self._bindings.code_of(answer) if answer else ""
                number = judged(statement, slot, answer, code, self._values)
                line = self._document.line_of(
                    statement.text.cut(slot.figure.start, slot.figure.end)
                )
                place = ", ".join(filter(None, [number.place, line])) or self._path.name
                found.append((statement, slot, replace(number, place=place)))
        return found

    def _keep(self, answers: dict[Slot, Answer]) -> None:
        self._answers |= answers
        if self._answers:
            self._bindings.save(self._path, self._manuscript, self._answers)

    def _bind(self, asked: Sequence[Slot]) -> Result:
        variables = public(self._values.variables)
        names = [n for n, v in variables.items() if not _is_import(v) and not isinstance(v, Check)]
        if not names:
            raise AgentError(
                "There are no variables to check against. Run the analysis first. "
                "In a script, give namespace=globals()."
            )
        prompt = asking.prompt(self._manuscript, asked, names[-MAX_VARIABLES:])
        if tokens(prompt) > (most := self._settings.context_limit // 2):
            raise AgentError(
                f"{self._path.name} is too long: it makes {tokens(prompt):,} tokens, and the most "
                f"is {most:,}. Check it in parts, or raise context_limit."
            )
        scratch = Scratch({n: v for n, v in variables.items() if not isinstance(v, Check)})
        agent = Agent.from_parts(
            self._settings, self._agent.workspace, scratch, self._agent.connection
        )
        is_open = "python_run".startswith(listed(self._settings.tools) or "")
        task = agent.task(prompt, tools="python_" if is_open else "none", plan="none")
        if self._code.strip():
            code = clip(redact_typed_passwords(redact(self._code)), MAX_CODE)
            task.notes.append(
                f"The code that made the variables, which hold its last values:\n{code}"
            )
        task.work = asking.Binder(asked, self._bindings, self._values, self._keep, self._is_peeking)
        approvals = self._values.approvals
        with self._hosting(agent, task) as host:
            result = agent.perform(task, host)
        self._values.approvals = approvals  # The run's host has closed.
        return result

    def _is_peeking(self, trace: Trace) -> bool:
        """Whether a step has read the manuscript, or any file that could be a version of it."""
        return any(
            Path(name).suffix.lower() in (".docx", ".diff", *FORMATS) for name in trace.reads
        )

    def _remark(self, statement: Statement, number: CheckedNumber, update: bool) -> Remark:
        edits = [Edit(statement.text.cut(start, end), new) for start, end, new in number.changes]
        words = f"{number.problem.rstrip('.')}."
        if number.value is not None:
            words += f" The notebook gives {number.value:.6g} for {number.expression}."
        if not (edits and all(map(self._document.can_make, edits))):
            edits, words = [], f"{words} Change it by hand."
        text = statement.text.cut(number.start, number.start + len(number.text))
        return Remark(text, words, edits if update else [])

    def _with_copy(self, outcome: Check, remarks: list[Remark], update: bool) -> Check:
        """Write the Word copy or the diff. One that is out of date goes, unless it was edited."""
        is_word = isinstance(self._document, WordFile)
        seals = Seals(self._agent.workspace.root)
        copy = _free_copy(self._path, ".docx" if is_word else f"{self._path.suffix}.diff", seals)
        data = self._document.revised(remarks) if remarks and (is_word or update) else b""
        if update and (left := sum(not remark.edits for remark in remarks)):
            outcome.notices.append(f"You must change {counted(left, 'number')} by hand.")
        try:
            if not data:
                copy.unlink(missing_ok=True)
                return outcome
            seals.add(data)
            write_atomically(copy, data)
        except OSError as error:
            advice = "If it is open in Word, close it, and check again."
            outcome.notices.append(f"{copy.name} cannot be written: {error.strerror}. {advice}")
            return outcome
        return replace(outcome, copy=copy, diff="" if is_word else data.decode(errors="replace"))


def _opened(path: Path, workspace: Workspace) -> Document:
    name, suffix = workspace.name(path), path.suffix.lower()
    if suffix != ".docx" and suffix not in FORMATS:
        raise AgentError("Name a manuscript that ends in .docx, .tex, .md, .qmd or .Rmd.")
    if not path.is_file():
        raise AgentError(f"There is no file {name} in {workspace.root}.")
    try:
        return WordFile(path) if suffix == ".docx" else TextFiles(path, workspace)
    except Unreadable as reason:
        raise AgentError(f"{name} {reason}") from None
    except OSError as error:
        advice = "If another program has locked it, close it there."
        raise AgentError(f"{name} cannot be read: {error.strerror}. {advice}") from None


def _is_import(value: object) -> bool:
    return describe(value).startswith(("module ", "imported "))


def _free_copy(path: Path, suffix: str, seals: Seals) -> Path:
    """Return the first name for a copy that is unused, or that holds one just as we wrote it."""
    marks = (f".checked-{n}" if n > 1 else ".checked" for n in count(1))
    copies = (path.with_name(f"{path.stem}{mark}{suffix}") for mark in marks)
    return next(copy for copy in copies if not copy.exists() or copy.read_bytes() in seals)
