"""Placing each `%%agent` cell in a conversation, and having it answered there."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctx_magic.agent.agent import Agent
from ctx_magic.agent.task import Task
from ctx_magic.errors import AgentError
from ctx_magic.history.answering import CellAnswerer
from ctx_magic.history.cell_answers import Answer, CellRequest
from ctx_magic.history.conversation_index import ConversationIndex
from ctx_magic.history.hints import Hints
from ctx_magic.history.page_order import PageOrder
from ctx_magic.history.timeline import AnsweredCell, Position, Timeline, as_first_run
from ctx_magic.journal.events import Event, Prompt
from ctx_magic.journal.steps import changes_in, traces_in
from ctx_magic.loop.console import Console
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.result import Result
from ctx_magic.loop.run import ending
from ctx_magic.models import LOCAL
from ctx_magic.provenance.inputs import inputs_of
from ctx_magic.replay.edits import StepEdit
from ctx_magic.replay.kernel_memory import KernelMemory
from ctx_magic.replay.recordings import is_done, last_prompt
from ctx_magic.settings import AgentSettings, Route, resolve, route_of
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.subagents.maps.job import MapJob
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import Workspace

Hosting = Callable[[Agent, Task], AbstractContextManager[Console]]


class AgentCells:
    """The agent cells of one kernel, with an agent for each workspace that they use."""

    def __init__(self, settings: AgentSettings, hosting: Hosting) -> None:
        self._settings, self._hosting = settings, hosting
        self.timeline, self._memory = Timeline(), KernelMemory()
        self.notes: list[str] = []  # The model gets these with the next prompt that is sent.
        self._by_root: dict[Path, tuple[Agent, ConversationIndex]] = {}
        self._agent: Agent | None = None
        self._is_answering = False
        self._folder: Path | None = None  # This was the kernel's folder at the last cell.

    @property
    def agent(self) -> Agent:
        return self._agent or self._agent_and_index(self._settings.workspace)[0]

    @property
    def conversations(self) -> ConversationIndex:
        return self._by_root[self.agent.workspace.root][1]

    @property
    def last(self) -> AnsweredCell | None:
        return self.timeline.cells[-1] if self.timeline.cells else None

    def changed_variables(self, cell: AnsweredCell, values: Mapping[str, object]) -> list[str]:
        """Return the inputs of a cell's answer that the user or a cell above has since changed."""
        traces = [trace for _, trace in traces_in(cell.events())]
        used = inputs_of(traces).variables.keys() | cell.prompt.named.keys()
        before = cell.conversation.journal.branch(cell.prompt.parent)
        above = {event.time for event in before if isinstance(event, Prompt)}
        changed = self._memory.changed_since(cell.prompt.time, values, used, above)
        return [name for name in changed if name in used and name in values]

    def page_events(self) -> list[tuple[Conversation, Event]]:
        """Return the events behind the page's answers, and those of a cell that is running."""
        here = self.agent.conversation
        found = [
            *as_first_run(self.timeline.page, self.conversations.opened),
            *((here, event) for event in here.branch() if not event.copied),
        ]
        return list({(source, event.id): (source, event) for source, event in found}.values())

    def follow_page(self, hints: Hints) -> None:
        """Make the timeline all the page's answered cells, and save their bookmarks."""
        with self._leaving_last_cell():
            page = PageOrder(self.timeline, self.conversations, hints)
            page.line_up(page.whole)
            for conversation in {answered.conversation for answered in self.timeline.cells}:
                self._bookmark(conversation, hints)

    def look_from(self, hints: Hints) -> None:
        """Make the timeline the answered cells above a command, or all if there are none above."""
        if not self._is_answering:
            with self._leaving_last_cell():
                page = PageOrder(self.timeline, self.conversations, hints)
                page.line_up(page.above or page.whole)

    def turn_to_stopped(self, hints: Hints) -> None:
        """End the timeline at the page's newest answer, if that stopped early."""
        page = self.timeline.page
        newest = max(page, key=lambda a: a.conversation.journal.events[a.head].time, default=None)
        if newest and not is_done(newest.events()):
            with self._leaving_last_cell():
                order = PageOrder(self.timeline, self.conversations, hints)
                order.line_up(order.whole[: page.index(newest) + 1])

    def ask(self, request: CellRequest, hints: Hints) -> Answer:
        """Find the cell's position in the timeline, and answer it there."""
        cells = self.timeline.cells
        stays = cells[-1].conversation.store.root if cells and not request.is_new else ""
        workspace = request.settings.get("workspace") or self._settings.workspace or stays
        agent, conversations = self._agent_and_index(workspace)
        self._notice_move(agent.workspace, conversations)
        key = self._key(request, agent.task(request.prompt, request.schema, **request.settings))
        with self._leaving_last_cell():
            page = PageOrder(self.timeline, conversations, hints, key, is_new=request.is_new)
            position, hints = page.locate(), replace(hints, cell=page.hints.cell)
            if position.conversation.store.root != agent.workspace.root:
                raise AgentError("A conversation has one workspace. Use --new to change it.")
            self._move_agent(agent, position)
            # The task is built again, since the route at this position affects its settings.
            task = agent.task(request.prompt, request.schema, **request.settings)
            task.notes += request.notes
            task.is_fix = bool(request.error)
            if request.over:
                batch = MapItems.of(request.over[1], agent.workspace)
                task.work = MapJob(task.prompt, batch, None, request.mode == "fresh")
            return self._answer(task, position, key, hints, request.mode)

    def go_on(self, settings: dict[str, Any], schema: Any, hints: Hints) -> Answer:
        """Continue the last cell's run, which stopped early."""
        task, last = self.agent.continuation(schema, **settings), self.timeline.cells[-1]
        if last.prompt.items:
            raise AgentError("To go on with a map, run its cell again. Finished items are kept.")
        position = Position(last.conversation, last)
        with self._leaving_last_cell():
            return self._answer(task, position, last.prompt.key, replace(hints, cell=last.cell), "")

    def rewind(self, count: int, hints: Hints) -> list[Prompt]:
        """Take the last `count` cells off the timeline, and return their prompts."""
        if count > len(cells := self.timeline.cells):
            raise AgentError(
                f"There are only {len(cells)} agent cells to rewind."
                if cells
                else "There is nothing to rewind."
            )
        with self._leaving_last_cell():
            dropped = cells[-count:]
            del cells[-count:]
            for answered in dropped:
                self.timeline.order.remove(answered.cell)
                self._bookmark(answered.conversation, hints, rewound=answered.prompt)
        return [answered.prompt for answered in dropped]

    def note_turned_into_code(self, answered: AnsweredCell) -> None:
        """Note this for a front end such as nbclient, which shows no page with its answer on it."""
        conversations = self._agent_and_index(answered.conversation.store.root)[1]
        marks = conversations.marks(answered.conversation.store.name)
        marks.turned.add(answered.prompt.time)
        conversations.save(answered.conversation, marks)

    def _notice_move(self, workspace: Workspace, conversations: ConversationIndex) -> None:
        """If the kernel has changed folder, as with %cd, say that the workspace has not moved."""
        root, previous_folder = workspace.root, self._folder
        self._folder = Path.cwd()
        if previous_folder and self._folder not in (previous_folder, root):
            there = workspace.name(self._folder)
            news = f"The kernel has moved to {there}, and the agent's paths still start from"
            self.notes.append(f"{news} the workspace.")
            conversations.notices.append(
                f"{news} {root}. --new starts a conversation in the new folder."
            )

    def _answer(self, task: Task, position: Position, key: str, hints: Hints, mode: str) -> Answer:
        agent, conversations, conversation = self.agent, self.conversations, position.conversation
        earlier = [answered for answered in self.timeline.cells if answered.cell != hints.cell]
        task.notes += self.notes
        task.key, task.notebook, self._memory.cells = key, hints.page, hints.history
        agent.workspace.open_notebooks = hints.open_notebooks
        with self._hosting(agent, task) as host:
            for notice in dict.fromkeys(conversations.notices):
                host.notify(notice)
            conversations.notices.clear()
            answerer = CellAnswerer(
                agent,
                task,
                host,
                self._memory,
                mode,
                bookmarked=position.bookmarked,
                neighbours=conversations.created_beside(conversation, hints),
                earlier=earlier,
                edit=StepEdit(*hints.edit) if hints.edit else None,
                on_opening=lambda prompt: self._bookmark(conversation, hints, opened=prompt),
            )
            result = Result("interrupted")
            try:
                result = answerer.answer()
            finally:
                if answerer.is_answered:
                    answered = self._answered(conversation, task, hints, result.replayed)
                    self.timeline.cells = [*earlier, answered]
                    self.timeline.latest[hints.cell] = answered
                    self.notes = self.notes if result.replayed else []
                if answerer.is_answered or answerer.has_opened:
                    self._bookmark(conversation, hints)
        batch = task.work.batch if isinstance(task.work, MapJob) else None
        return Answer(result, answerer.executed, conversation, key, batch)

    def _answered(
        self, conversation: Conversation, task: Task, hints: Hints, replayed: bool
    ) -> AnsweredCell:
        if replayed and _is_local(conversation):
            route = self._recorded_route(conversation)
        else:
            route = route_of(task.settings.as_dict(), self._settings)
        branch, source = conversation.branch(), "".join(hints.history[-1:])
        where = conversation, last_prompt(branch), branch[-1].id, hints.cell
        return AnsweredCell(*where, hints.execution, source, route, task.schema, replayed)

    def _bookmark(
        self,
        conversation: Conversation,
        hints: Hints,
        opened: Prompt | None = None,
        rewound: Prompt | None = None,
    ) -> None:
        """Save which cell has which prompt in this conversation, and where a new cell goes on.

        `opened` is the prompt of a run that is just starting. It is saved so that the run can be
        found again if the kernel is killed.
        """
        conversations = self._agent_and_index(conversation.store.root)[1]
        marks, journal = conversations.marks(conversation.store.name), conversation.journal
        cells = [cell for cell in self.timeline.cells if cell.conversation is conversation]
        for answered in cells:
            marks.bind(answered.cell, answered.prompt.id)
            marks.rewound.discard(answered.prompt.time)
        head = cells[-1].head if cells else 0
        is_on_way = marks.tip < len(journal.events) and journal.events[head] in journal.branch(
            marks.tip, head - 1
        )
        if rewound or not is_on_way:  # Running an earlier cell again leaves the tip where it is.
            marks.tip = head
        if rewound:
            marks.rewound.add(rewound.time)
        if opened:
            marks.bind(hints.cell, opened.id)
            marks.tip, marks.keys = opened.id, marks.keys | {opened.key}
        marks.created |= {c.path for c in changes_in(journal.events) if c.before == ""}
        marks.notebook = conversations.name_of(hints.notebook) or marks.notebook
        marks.opening, marks.used = hints.opening, time.time()
        conversations.save(conversation, marks)

    def _key(self, request: CellRequest, task: Task) -> str:
        """Return the hash by which a cell's recordings are found.

        It covers only what is written in the notebook or its configuration. Changes made with a
        widget are left out, so that Run All still replays.
        """
        written, defaults = resolve(self._settings.config, request.settings), AgentSettings()
        chosen = {
            name: getattr(written, name)
            for name in AgentSettings.tagged("shapes_answer")
            if getattr(written, name) != getattr(defaults, name)
        }
        schema = task.schema.json_schema() if task.schema else None
        parts = [
            task.prompt.strip(),
            schema,
            chosen,
            request.error,
            request.over and request.over[0],
        ]
        return digest(json.dumps(parts, sort_keys=True).encode())[:16]

    def _agent_and_index(self, workspace: str | Path) -> tuple[Agent, ConversationIndex]:
        if (root := Workspace(workspace).root) not in self._by_root:
            # It shares the settings object, so that %config reaches it.
            agent = Agent.from_parts(self._settings, Workspace(root))
            self._by_root[root] = agent, ConversationIndex(root)
        return self._by_root[root]

    @contextmanager
    def _leaving_last_cell(self) -> Iterator[None]:
        """Let the block move the agent, and afterwards return it to the timeline's last cell.

        Raise `AgentError` if an agent cell is already running, or if the block raises `OSError`.
        """
        if self._is_answering:
            raise AgentError("An agent cell is running. From its code, use Agent().run instead.")
        if self.timeline.cells and (last := self.timeline.cells[-1]).conversation.head is not None:
            last.head = last.conversation.head  # A command such as `compact` may have moved it.
        self._is_answering = True
        try:
            yield
        except OSError as error:
            raise AgentError(ending(error).message) from None
        finally:
            self._is_answering = False
            self._return_to_last_cell()

    def _return_to_last_cell(self) -> None:
        if self.timeline.cells:
            last = self.timeline.cells[-1]
            agent = self._agent_and_index(last.conversation.store.root)[0]
            self._move_agent(agent, Position(last.conversation, last))
        elif self._agent:
            self._agent.switch_to(self.conversations.new())
            self._agent = None

    def _move_agent(self, agent: Agent, position: Position) -> None:
        conversation, previous = position.conversation, position.previous
        if previous:
            conversation.move_to(previous.head)
            route = previous.route or self._recorded_route(conversation)
            agent.switch_to(conversation, route, previous.schema)
        else:
            conversation.move_to(0 if conversation.journal.events else None)
            agent.switch_to(conversation)
        self._agent = agent

    def _recorded_route(self, conversation: Conversation) -> Route:
        """Return the last run's settings that stay with the conversation, such as its model.

        A local model is kept whatever is configured now. Any other model is kept only while the
        settings are at their defaults. A journal from another machine sets no route.
        """
        setup = conversation.view.setup
        if setup is None or setup.id in conversation.journal.foreign:
            return {}
        configured = self._settings if _is_local(conversation) else AgentSettings()
        return route_of(setup.settings, configured)


def _is_local(conversation: Conversation) -> bool:
    """Whether the conversation's last run used a local model, and was recorded on this machine."""
    setup = conversation.view.setup
    return bool(setup and setup.endpoint == LOCAL and setup.id not in conversation.journal.foreign)
