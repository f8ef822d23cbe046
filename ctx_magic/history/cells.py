"""A notebook's cells as turns of conversations: where each one goes, and how it is answered."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ctx_magic.agent.agent import Agent
from ctx_magic.agent.task import Task
from ctx_magic.errors import AgentError
from ctx_magic.history.answering import Answering
from ctx_magic.history.conversation_index import ConversationIndex
from ctx_magic.history.hints import Hints
from ctx_magic.history.timeline import AnsweredCell, Position, Timeline
from ctx_magic.journal.events import Event, Prompt
from ctx_magic.loop.console import Console
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.result import Result
from ctx_magic.loop.run import ending
from ctx_magic.models import LOCAL
from ctx_magic.replay.kernel_memory import KernelMemory
from ctx_magic.replay.recordings import last_prompt
from ctx_magic.settings import AgentSettings, Route, resolve, route_of
from ctx_magic.subagents.items import MapItems
from ctx_magic.subagents.map_job import MapJob
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import Workspace

Hosting = Callable[[Agent, Task], AbstractContextManager[Console]]


@dataclass
class CellRequest:
    """What a cell asks."""

    prompt: str
    schema: Any = None
    settings: dict[str, Any] = field(default_factory=dict)  # its flags
    is_new: bool = False
    mode: str = ""  # fresh, keep or redo
    notes: list[str] = field(default_factory=list)
    about: str = ""  # anything more that tells it from a cell with the same words
    over: tuple[str, Any] | None = None  # what --map names, and its value


@dataclass(frozen=True)
class Answer:
    result: Result
    executed: list[Event]  # what was run or repeated in this kernel; nothing if it was only shown
    conversation: Conversation
    key: str  # of the cell's words and settings
    batch: MapItems | None = None  # the items, if it is a map


@dataclass(frozen=True)
class AnswerInHistory:
    """An answer's place in the kernel's history."""

    count: int  # of the cell
    answer: Answer
    target: str | None  # the variable that holds the result
    schema: str | None  # as it was written


class Cells:
    def __init__(self, settings: AgentSettings, hosting: Hosting) -> None:
        self._settings, self._hosting = settings, hosting
        self.line, self._memory = Timeline(), KernelMemory()
        self.notes: list[str] = []  # for the model, with the next prompt that is sent
        self._homes: dict[Path, tuple[Agent, ConversationIndex]] = {}
        self._agent: Agent | None = None
        self._is_answering = False
        self._folder: Path | None = None  # the kernel's, at the last cell

    @property
    def agent(self) -> Agent:
        return self._agent or self._home(self._settings.workspace)[0]

    @property
    def conversations(self) -> ConversationIndex:
        return self._homes[self.agent.workspace.root][1]

    @property
    def last(self) -> AnsweredCell | None:
        return self.line.turns[-1] if self.line.turns else None

    def recall(self, hints: Hints) -> None:
        """After a restart, stand at the notebook's last turn."""
        if not (self.line.turns or self._is_answering):
            self.line.recall(self.conversations, hints)
            self._to_tip()

    def ask(self, question: CellRequest, hints: Hints) -> Answer:
        turns = self.line.turns
        stays = turns[-1].conversation.store.root if turns and not question.is_new else ""
        workspace = question.settings.get("workspace") or self._settings.workspace or stays
        agent, conversations = self._home(workspace)
        self._notice_move(agent.workspace, conversations)
        key = self._key(question, agent.task(question.prompt, question.schema, **question.settings))
        with self._away():
            spot = self.line.place(conversations, key, hints, is_new=question.is_new)
            if spot.conversation.store.root != agent.workspace.root:
                raise AgentError("A conversation has one workspace. Use --new to change it.")
            self._stand(agent, spot)
            task = agent.task(question.prompt, question.schema, **question.settings)
            task.notes += question.notes
            if question.over:
                batch = MapItems.of(question.over[1], agent.workspace)
                task.work = MapJob(task.prompt, batch, None, question.mode == "fresh")
            return self._answer(task, spot, key, hints, question.mode)

    def go_on(self, settings: dict[str, Any], schema: Any, hints: Hints) -> Answer:
        """Continue the last turn, which stopped early."""
        task, tip = self.agent.continuation(schema, **settings), self.line.turns[-1]
        if tip.prompt.items:
            raise AgentError("To go on with a map, run its cell again. Finished items are kept.")
        spot = Position(tip.conversation, len(self.line.turns) - 1, tip)
        with self._away():
            return self._answer(task, spot, tip.prompt.key, replace(hints, cell=tip.cell), "")

    def pass_over(self, prompt: str, hints: Hints) -> None:
        """For a cell that asks nothing now. Later cells were answered after its turn.

        Where cells have ids, they find that turn by themselves.
        """
        if hints.is_batch and not hints.cell and self.line.turns:
            with self._away():
                self.line.pass_over(prompt)

    def rewind(self, count: int, hints: Hints) -> list[Prompt]:
        """Take the last turns off the line, and return their prompts."""
        if count > len(turns := self.line.turns):
            raise AgentError(
                f"There are only {len(turns)} turns to rewind."
                if turns
                else "There is nothing to rewind."
            )
        with self._away():
            dropped, turns[-count:], self.line.has_begun = turns[-count:], [], True
            for conversation in {turn.conversation for turn in dropped}:
                self.line.bookmark(self._home(conversation.store.root)[1], conversation, hints)
        return [turn.prompt for turn in dropped]

    def _notice_move(self, workspace: Workspace, conversations: ConversationIndex) -> None:
        """A conversation keeps its workspace when the user changes folder, as with %cd."""
        root, was, self._folder = workspace.root, self._folder, Path.cwd()
        if was and self._folder not in (was, root):
            there = workspace.name(self._folder)
            news = f"The kernel has moved to {there}, and the agent's paths still start from"
            self.notes.append(f"{news} the workspace.")
            conversations.notices.append(
                f"{news} {root}. --new starts a conversation in the new folder."
            )

    def _answer(self, task: Task, spot: Position, key: str, hints: Hints, mode: str) -> Answer:
        agent, conversations, conversation = self.agent, self.conversations, spot.conversation
        task.notes += self.notes
        task.key, self._memory.cells = key, hints.history
        bookmarked = conversations.marks(conversation.store.name).cells.get(hints.cell, -1)
        with self._hosting(agent, task) as host:
            for notice in dict.fromkeys(conversations.notices):
                host.notify(notice)
            conversations.notices.clear()
            answering = Answering(
                agent,
                task,
                host,
                self._memory,
                mode,
                bookmarked=bookmarked if hints.cell or not hints.is_batch else None,
                neighbours=conversations.created_beside(conversation, hints),
                earlier=self.line.turns[: spot.kept],
                on_opening=lambda prompt: self.line.bookmark(
                    conversations, conversation, hints, prompt
                ),
            )
            result = Result("interrupted")
            try:
                result = answering.answer()
            finally:
                if answering.is_answered:
                    self._settle(spot, task, hints, result.replayed)
                if answering.is_answered or answering.has_opened:
                    self.line.bookmark(conversations, conversation, hints)
        batch = task.work.batch if isinstance(task.work, MapJob) else None
        return Answer(result, answering.executed, conversation, key, batch)

    def _settle(self, spot: Position, task: Task, hints: Hints, replayed: bool) -> None:
        branch = spot.conversation.branch()
        if replayed and _is_local(spot.conversation):
            route = self._recorded_route(spot.conversation)
        else:
            route = route_of(task.settings.as_dict(), self._settings)
        turn = AnsweredCell(spot.conversation, last_prompt(branch), branch[-1].id, hints.cell)
        self.line.settle(
            spot,
            replace(
                turn, execution=hints.execution, route=route, schema=task.schema, replayed=replayed
            ),
        )
        self.notes = self.notes if replayed else []

    def _key(self, question: CellRequest, task: Task) -> str:
        """Of what the notebook says. A widget's changes are not in it, so Run All replays."""
        written, defaults = resolve(self._settings.config, question.settings), AgentSettings()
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
            question.about,
            question.over and question.over[0],
        ]
        return digest(json.dumps(parts, sort_keys=True).encode())[:16]

    def _home(self, workspace: str | Path) -> tuple[Agent, ConversationIndex]:
        if (root := Workspace(workspace).root) not in self._homes:
            # It shares the settings object, so that %config reaches it.
            agent = Agent.from_parts(self._settings, Workspace(root))
            self._homes[root] = agent, ConversationIndex(root)
        return self._homes[root]

    @contextmanager
    def _away(self) -> Iterator[None]:
        """Leave the last turn, and come back to whichever is last by then."""
        if self._is_answering:
            raise AgentError("An agent cell is running. From its code, use Agent().run instead.")
        if self.line.turns and (tip := self.line.turns[-1]).conversation.head is not None:
            tip.head = tip.conversation.head  # a command such as `compact` may have added to it
        self._is_answering = True
        try:
            yield
        except OSError as error:
            raise AgentError(ending(error).message) from None
        finally:
            self._is_answering = False
            self._to_tip()

    def _to_tip(self) -> None:
        if self.line.turns:
            tip = self.line.turns[-1]
            agent = self._home(tip.conversation.store.root)[0]
            self._stand(agent, Position(tip.conversation, len(self.line.turns), tip))
        elif self._agent:
            self._agent.switch_to(self.conversations.new())
            self._agent = None

    def _stand(self, agent: Agent, spot: Position) -> None:
        conversation, previous = spot.conversation, spot.previous
        conversation.move_to(spot.head)
        if previous:
            route = previous.route or self._recorded_route(conversation)
            agent.switch_to(conversation, route, previous.schema)
        else:
            agent.switch_to(conversation)
        self._agent = agent

    def _recorded_route(self, conversation: Conversation) -> Route:
        """A local model stays whatever is configured. A journal from elsewhere sets no route."""
        setup = conversation.view.setup
        if setup is None or setup.id in conversation.journal.foreign:
            return {}
        configured = self._settings if _is_local(conversation) else AgentSettings()
        return route_of(setup.settings, configured)


def _is_local(conversation: Conversation) -> bool:
    """Whether the conversation's last run used a local model, and was recorded on this machine."""
    setup = conversation.view.setup
    return bool(setup and setup.endpoint == LOCAL and setup.id not in conversation.journal.foreign)
