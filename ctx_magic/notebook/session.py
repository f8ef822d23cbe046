"""One kernel's agent, and the running of a cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ctx_magic.agent.agent import Agent
from ctx_magic.agent.task import Task, adapter
from ctx_magic.errors import AgentError
from ctx_magic.history.cell_answers import Answer, AnswerInHistory, CellRequest
from ctx_magic.history.cells import AgentCells
from ctx_magic.history.hints import Hints
from ctx_magic.journal.events import Child
from ctx_magic.notebook.cell_host import CellHost
from ctx_magic.notebook.flags import MODES, Flags
from ctx_magic.notebook.frontend import FrontEnd
from ctx_magic.settings import AgentSettings
from ctx_magic.subagents.results import Results


@dataclass
class Origin:
    """What a cell asked and how it was last answered, which `%agent continue` needs."""

    flags: Flags
    request: CellRequest
    hints: Hints
    answer: Answer


class Session:
    """The state behind the magics in one kernel."""

    def __init__(self, shell: Any, settings: AgentSettings, front_end: FrontEnd) -> None:
        self.shell, self.settings, self.front_end = shell, settings, front_end
        self.cells = AgentCells(settings, self._new_host)
        self._host: CellHost | None = None  # This drew the last run.
        self.asked: list[AnswerInHistory] = []  # These are this kernel's answers, in order.
        self._origins: dict[tuple[str, str], Origin] = {}  # by an answer's key and cell id

    @property
    def agent(self) -> Agent:
        """The agent, whose conversation between cells ends with the timeline's last cell."""
        return self.cells.agent

    def ask(self, prompt: str, flags: Flags, notes: Sequence[str] = (), error: str = "") -> None:
        """Run or replay a prompt in the current cell. Raise `AgentError` unless it ends done."""
        over = flags.cell.get("map")
        request = CellRequest(
            prompt.strip("\n"),
            self.schema_of(flags),
            flags.settings,
            is_new="new" in flags.cell,
            mode=next((mode for mode in MODES if mode in flags.cell), ""),
            notes=list(notes),
            error=error,
            over=None if over is None else (over, self.shell.user_ns.get(over, over)),
        )
        hints = self.front_end.hints(asks=True)
        answer = self.cells.ask(request, hints)
        if self.cells.last and self.cells.last.prompt.key == answer.key:
            self._origins[answer.key, self.cells.last.cell] = Origin(flags, request, hints, answer)
        self._deliver(answer, flags)

    def go_on(self, given: Flags) -> None:
        """Continue the cell that has just stopped, or else the last cell above."""
        self.cells.turn_to_stopped(self.front_end.hints())
        last = self.cells.last
        origin = self._origins.get((last.prompt.key, last.cell)) if last else None
        flags = Flags((origin.flags.cell if origin else {}) | given.cell, given.settings)
        if last and origin and last.replayed:
            print("The last cell was replayed to its end, so there is nothing to continue.")
            answer = replace(origin.answer, executed=[])
        elif (
            last and origin and (request := origin.request).over
        ):  # a map goes on by being run again
            again = replace(request, settings=request.settings | given.settings, mode="")
            answer = self.cells.ask(again, replace(origin.hints, cell=last.cell))
        else:
            answer = self.cells.go_on(given.settings, self.schema_of(flags), self.front_end.hints())
        if origin:
            origin.answer = answer
        self._deliver(answer, flags)

    def _new_host(self, agent: Agent, task: Task) -> CellHost:
        self._host = CellHost(agent, task)
        return self._host

    def _deliver(self, answer: Answer, flags: Flags) -> None:
        """Remember an answer, show a map's table, and store the result in the `--to` variable.

        Then raise `AgentError` unless the run is done.
        """
        target, count = flags.cell.get("to"), len(self.shell.history_manager.input_hist_raw) - 1
        self.asked.append(AnswerInHistory(count, answer, target, flags.cell.get("schema")))
        value: object = answer.result
        if answer.batch:
            schema = adapter(self.schema_of(flags))
            results = Results(answer.result, answer.batch.labels, schema, answer.batch.items)
            value = results.kept_in(answer.conversation.store.root)
            if self._host and any(isinstance(event, Child) for event in answer.result.events):
                self._host.show_review(results.review())
        if target:
            self.shell.user_ns[target] = value
        if answer.result.status != "done":
            raise AgentError(answer.result.message)

    def schema_of(self, flags: Flags) -> Any:
        """Return the type that `--schema` names, or None."""
        if (source := flags.cell.get("schema")) is None:
            return None
        try:
            return self.shell.ev(source)
        except Exception as error:
            raise AgentError(f"--schema {source}: {error}. Define the type first.") from None
