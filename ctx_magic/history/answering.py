"""Answering one cell: by a replay, a refresh or a live run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NoReturn

from ctx_magic.agent.agent import Agent
from ctx_magic.agent.folder_listing import first_lines, folder_listing
from ctx_magic.agent.lifecycle import ENDINGS, Baseline, failure, run_task
from ctx_magic.agent.task import GO_ON, Task
from ctx_magic.errors import AgentError
from ctx_magic.execution.python import current_shell
from ctx_magic.execution.tracing.fingerprints import differs
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.history import surroundings
from ctx_magic.history.conversation_index import writing
from ctx_magic.history.timeline import AnsweredCell
from ctx_magic.journal.events import Child, End, Event, FileChange, Prompt, Trace
from ctx_magic.journal.steps import changes_in, steps_in
from ctx_magic.loop import console
from ctx_magic.loop.console import Console
from ctx_magic.loop.prompts import Described
from ctx_magic.loop.result import Result
from ctx_magic.models.base import NoKey, Profile
from ctx_magic.provenance.history import FileHistory, timed_traces
from ctx_magic.replay import recordings, refresh, verdict
from ctx_magic.replay.cell_replay import CellReplay
from ctx_magic.replay.edits import StepEdit, with_latest_edits
from ctx_magic.replay.kernel_memory import KernelMemory
from ctx_magic.replay.player import Mode
from ctx_magic.replay.recordings import Recording, last_prompt
from ctx_magic.subagents.maps.job import MapJob
from ctx_magic.tools.host import NobodyToAsk
from ctx_magic.workspace.text import some

MAX_TRIED = 20  # No more recordings of one cell than this are tried.
CHOICES = {"refresh": "Refresh", "keep": "Keep the answer", "afresh": "Ask afresh"}
ABOVE = "an answer above it has changed"


class NoModel:
    """Stands in for the model during a replay, which needs no key and imports no SDK."""

    name = endpoint = ""
    profile = Profile(window=1_000_000, max_output=64_000)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A replay has no model, so it has no {name}.")


@dataclass
class CellAnswerer:
    """Answers one cell. The conversation's head must be the event that its prompt follows."""

    agent: Agent
    task: Task
    host: Console
    memory: KernelMemory
    mode: str = ""  # It is "fresh", "keep", "redo" or empty.
    bookmarked: int | None = None  # This is the id of the prompt that the cell had last.
    neighbours: Iterable[str] = ()  # The notebook's other conversations created these files.
    earlier: Sequence[AnsweredCell] = ()  # These cells come before this one.
    edit: StepEdit | None = None  # The user has changed a step of the recorded answer.
    on_opening: Callable[[Prompt], object] = lambda prompt: None  # It runs before any spending.
    # The events whose steps have just run in this kernel.
    executed: list[Event] = field(default_factory=list)
    has_opened: bool = False  # Whether a live run has begun.
    is_answered: bool = False  # Whether the conversation's head is now the end of the answer.

    def __post_init__(self) -> None:
        self._conversation, self._root = self.agent.conversation, self.agent.workspace.root
        self._run = self.agent.run_for(self.task, self.host, NoModel())
        self._baseline = Baseline(self._run)
        prompts = (e for e in self._conversation.branch() if recordings.opens_run(e))
        self._above = {p.time for p in chain(prompts, (cell.prompt for cell in self.earlier))}

    def answer(self) -> Result:
        """Replay the cell if it has a recording, and otherwise ask the model."""
        try:
            outputs_of(self._root).add(changes_in(self._conversation.journal.events))
            is_fresh = self.mode == "fresh" and not self.edit
            replay = None if is_fresh or self.task.continues else self._choose()
            if replay is None:
                return self._live(self.task)
            with closing(replay.player):
                return self._replay(replay)
        except ENDINGS as error:
            self.host.replaying("")
            return failure(error, self.host)

    def _choose(self) -> CellReplay | None:
        """Return the newest recording that fits the data as it is now, or else the newest."""
        journal, head = self._conversation.journal, self._conversation.head
        found = recordings.of_cell(journal, head, self.task.key, self.bookmarked)[:MAX_TRIED]
        usable = self._usable(found)
        if not usable:
            return None
        following = list(recordings.descendants(journal, {recording[-1].id for recording in found}))
        created = tuple(FileChange(path=name, before="", after="?") for name in self.neighbours)
        later = [*timed_traces(following), (0.0, Trace(changes=created))]
        items = self.task.work.batch.fingerprint if isinstance(self.task.work, MapJob) else None

        def replay_of(recording: Recording) -> CellReplay:
            is_map = any(isinstance(e, Child) and e.position is not None for e in recording)
            rivals = timed_traces(e for other in found if other is not recording for e in other)
            history = FileHistory([*timed_traces(recording), *later], rivals, ordered=not is_map)
            namespace = current_shell().user_ns
            return CellReplay(
                self._run, recording, history, self.memory, self._above, namespace, items, self.edit
            )

        if len(usable) == 1:
            return replay_of(usable[0])
        return next((r for r in map(replay_of, usable) if r.fits()), None) or replay_of(usable[0])

    def _usable(self, found: list[Recording]) -> list[Recording]:
        """Return the recordings that hold the user's edits, and the step of a new one."""
        usable, edit = with_latest_edits(found), self.edit
        if edit is None:
            return usable
        if editable := [recording for recording in usable if edit.number_in(recording)]:
            return editable
        self.host.notify(f"Your edit was not run, since its step cannot be replayed:\n{edit.code}")
        self.edit = None
        return usable

    def _replay(self, replay: CellReplay) -> Result:
        """Play a recording, and then show it, refresh it or ask the model anew."""
        children = [event for event in replay.recording if isinstance(event, Child)]
        done = {child.position for child in children if child.status == "done"}
        # An audit may have redone a failed item.
        failures = [child for child in children if child.position not in done]
        if replay.prompt.items and failures and self.mode != "keep":
            if self.memory.holds(replay.prompt.time, {}):
                return self._live(self.task)  # A second run in one kernel retries failed items.
            advice = "Run the cell again to retry them."
            self.host.notify(f"Items that had failed: {len(failures)}. {advice}")
        replay.begin(redo=self.mode == "redo" or bool(replay.edit))
        if replay.edit and replay.altered:
            waits = f"Your edit waits for this cell's next run in this tab:\n{replay.edit.code}\n"
            raise AgentError(verdict.remake(replay, f"{waits}\nIt has not been run."))
        if self.mode == "redo" and replay.altered:
            raise AgentError(verdict.remake(replay, "--redo would apply that change twice."))
        described, choice = Described.now(self._run, self.task.prompt), ""
        try:
            choice = self._play(replay)
        except BaseException:
            self._annotate(replay, replay.recording[-1].id)
            raise
        finally:  # After a choice to ask afresh, what the replay did belongs to no kept run.
            self._remember(replay, time.time() if choice == "afresh" else replay.prompt.time)
        if choice == "afresh":
            self._annotate(replay, replay.recording[-1].id)
            if isinstance(self.task.work, MapJob):
                self.task.work = replace(self.task.work, is_fresh=True)
            return self._live(self.task)
        if choice == "refresh" and replay.differences:
            return self._refresh(replay, described)
        return self._show(replay)

    def _play(self, replay: CellReplay) -> str:
        """Play the steps up to the first difference, and on from there as the user chooses.

        Return "keep", "refresh" or "afresh". Raise `AgentError` if a variable is missing, or if the
        answer is stale and cannot be refreshed.
        """
        if replay.edit:
            return self._play_edit(replay)
        if self.mode == "keep" or recordings.was_killed(replay.recording):
            replay.play(Mode.KEEP)
            return "keep"
        can_ask = self.task.settings.approve == "ask" and console.has_user()
        replay.player.is_careful = can_ask
        replay.play(Mode.REDO if self.mode == "redo" else Mode.REPLAY)
        choice = "refresh" if self.mode == "redo" else "keep"
        if (replay.differences or replay.is_waiting) and not (replay.missing or self.mode):
            choice = self._choice(replay)
            if choice != "afresh":
                replay.play(Mode.REFRESH if choice == "refresh" else Mode.KEEP)
            if choice == "keep":
                return choice
        if replay.missing:
            raise AgentError(verdict.missing(replay))
        if not (replay.differences or self.mode or choice == "afresh"):
            choice = self._choice_for_follow_up(replay, choice, can_ask)
        if choice == "refresh" and replay.differences:
            self._connect(f"{verdict.news(replay)} The recorded answer may be out of date.")
        return choice

    def _play_edit(self, replay: CellReplay) -> str:
        """Play the steps as a refresh does, with the user's code in place of one."""
        self._connect("After an edit, the model revises its answer.")
        replay.play(Mode.REFRESH)
        if replay.missing:
            raise AgentError(verdict.missing(replay))
        if not replay.has_reached_edit:
            self.host.notify("An earlier step differs, so the model is asked to run your code.")
        return "refresh"

    def _choice(self, replay: CellReplay) -> str:
        """Ask what to do about a difference, and connect to the model if it will be needed."""
        news, choices = verdict.news(replay), dict(CHOICES)
        if replay.altered:
            del choices["refresh"]
        choice = "refresh"
        if self.task.settings.approve == "ask":
            try:
                question = verdict.question(replay, self.task.settings.budget)
                choice = self.host.choose(question, choices)
            except NobodyToAsk:
                choice = ""
        if replay.altered and choice not in choices:
            raise AgentError(verdict.remake(replay, news))
        if not choice:
            raise AgentError(
                f"{news} The recorded answer may be out of date, so it is not shown.\n"
                "To refresh it, run the cell again and agree, or use --approve auto. "
                "--keep shows it with a label, and --fresh asks anew."
            )
        if choice == "afresh" or (choice == "refresh" and replay.differences):
            self._connect(f"{news} The recorded answer may be out of date. --keep shows it.")
        return choice

    def _choice_for_follow_up(self, replay: CellReplay, choice: str, can_ask: bool) -> str:
        """Offer a refresh if the same cells above now have other answers. Else return `choice`.

        Unasked, a cell is refreshed only if it seems to rest on those answers.
        """
        moved = surroundings.moved_above(replay, self._conversation)
        if moved is None or replay.prompt.items or not replay.is_done:
            return choice
        if can_ask and choice != "refresh":
            news = f"Since this cell was answered, {ABOVE}. Refresh the answer, in one request?"
            choice = self.host.choose(news, CHOICES) or "keep"
        elif self.task.settings.approve == "auto" and surroundings.rests_on(replay, moved):
            choice = "refresh"
        elif not can_ask:
            return choice
        if choice != "keep":
            try:
                self._connect()
            except NoKey as error:
                self.host.notify(str(error))
                return "keep"
            replay.differences.append(ABOVE)
            replay.findings.causes[ABOVE] = None
        return choice

    def _remember(self, replay: CellReplay, run_time: float) -> None:
        """Record in the kernel's memory what the replay left, as the work of the run `run_time`."""
        if replay.is_held:
            return
        steps = zip(replay.steps, replay.played, strict=False)
        traces = [p.outcome.trace if p.outcome else s.trace for (_, s), p in steps if not s.process]
        fingerprints = self.memory.add(run_time, traces, self.host.python.variables())
        self.memory.add_named(run_time, replay.prompt, self.host.python.variables())
        self.memory.add_files(run_time, (self._root / c.path for c in changes_in(replay.recording)))
        if not replay.findings.causes and not replay.differences:
            recorded = {n: m[1] for _, s in replay.steps for n, m in s.trace.assigned.items()}
            other = {
                n: now for n, now in fingerprints.items() if differs(recorded.get(n) or "?", now)
            }
            self.memory.unexplained |= other

    def _annotate(self, replay: CellReplay, end: int | None) -> None:
        """Record after this `End` what the replay did to the disk, for undo and the next replay."""
        event, journal = refresh.annotation(replay), self._conversation.journal
        if event and isinstance(journal.events[end or 0], End):
            with suppress(OSError), writing(self._conversation, self.host.notify):
                event = self._conversation.journal.append(event, end)
            if event.causes and event.holds:
                self.host.show(event)

    def _show(self, replay: CellReplay) -> Result:
        """Show the recording, and move the conversation to its end.

        A recording from another history is copied here first. If the recorded run had stopped
        early, the model is asked to continue it.
        """
        conversation, recording = self._conversation, replay.recording
        journal = conversation.journal
        here = recordings.anchor(journal, conversation.head)
        is_elsewhere = recordings.anchor(journal, replay.prompt.parent) != here
        if self.task.notebook:
            surroundings.compare_cells(replay, self.task.notebook)
            names = folder_listing(self.agent.workspace)
            surroundings.compare_files(replay, names, replay.files.is_own)
            headers = first_lines(replay.prompt.text, names, self.agent.workspace)
            surroundings.compare_headers(replay, headers)
        surroundings.compare_instructions(replay, self.agent.workspace)
        surroundings.compare_corrections(replay, conversation.branch(), self._root)
        has_other_history = recordings.has_other_history(journal, replay.prompt, conversation.head)
        given = recordings.history_of(journal, replay.prompt) if has_other_history else None
        outcome = verdict.of(replay, given)
        self.host.replaying(outcome.label, outcome.lines, is_stale=bool(outcome.stale))
        shown = verdict.events(replay, self._run)
        if is_elsewhere:
            with writing(conversation, self.host.notify):
                refresh.graft(conversation, recording, journal)
        else:
            conversation.move_to(replay.prompt.parent)
            for event in recording:
                conversation.follow(event)
        for event in shown:
            self.host.show(event)
        is_own = recordings.was_killed(recording) and replay.prompt.id in conversation.own_runs
        if not (replay.is_held or is_own):
            self.executed += shown
        self._annotate(replay, conversation.head)
        if replay.is_done:
            self.is_answered = True
            result = Result.of(recording, self.task.schema, conversation)
            return replace(
                result, cost=0.0, replayed=True, stale=outcome.stale, unchecked=outcome.unchecked
            )
        self.host.replaying("")
        notes = [f"Since then, {change}." for change in outcome.stale]
        for note in ["This cell's run had stopped early. It goes on from there.", *notes]:
            self.host.notify(note)
        self._connect("This cell's run stopped early, and needs a model to go on.")
        return self._live(replace(self.task, prompt=GO_ON, continues=True, notes=notes))

    def _refresh(self, replay: CellReplay, described: Described) -> Result:
        """Have the model revise the recorded answer in the light of the results that changed."""
        if replay.prompt.items:
            self.host.notify(f"{verdict.news(replay)} Only the items that differ are done again.")
            self._annotate(replay, replay.recording[-1].id)
            return self._live(self.task)
        summary = refresh.summary(replay)
        for line in verdict.about_files(replay):
            self.host.notify(line)
        opening = partial(refresh.carry_over, replay=replay, refresh=summary)
        task = replace(self.task, opening=opening, described=described)
        self._above.add(replay.prompt.time)  # Its steps become this run's, and are no leftovers.
        result = self._live(task, replay.prompt.time)
        revised = {c.path for c in changes_in(e for e in result.events if not e.copied)}
        if stale := [name for name in refresh.stale_files(replay) if name not in revised]:
            news = f"{some(stale)} holds values from the old results, and was not revised"
            self.host.notify(f"{news}.")
            return replace(result, stale=[news])
        return result

    def _connect(self, need: str = "") -> None:
        """Connect to the model, unless that is done. `need` tells the user why it is wanted."""
        if isinstance(self._run.model, NoModel):
            try:
                self._run.model = self.agent.connect(self.task, self.host, need)
            except NoKey as error:
                raise NoKey(f"{need}\n{error}".strip()) from None
            self._run.settings = self.task.settings

    def _live(self, task: Task, refreshed: float | None = None) -> Result:
        """Ask the model. `refreshed` is the prompt time of a run whose steps are taken over."""
        conversation, memory = self._conversation, self.memory
        self._connect()
        task.settings, task.on_prompt = self._run.settings, self.on_opening
        with writing(conversation, self.host.notify):
            start, self.has_opened = conversation.head, True
            if task.continues:
                self.on_opening(opened := last_prompt(conversation.branch()))
                self._above.add(opened.time)
            leftovers = memory.leftovers(self._above, self.host.python.variables(), self._root)
            if leftovers.runs:
                self.host.notify(leftovers.for_user())
                task.notes = [*task.notes, leftovers.for_model()]
            try:
                return run_task(self._run, task, self._baseline)
            finally:  # however the run ended, even with a disk too full to say so in the journal
                with suppress(OSError):
                    conversation.recover()
                events = conversation.since(start)
                self.executed += events
                self.is_answered = any(isinstance(event, Prompt) for event in events)
                if self.is_answered:
                    self._remember_run(events, refreshed, leftovers.runs)

    def _remember_run(self, events: list[Event], refreshed: float | None, told: set[float]) -> None:
        """Record in the kernel's memory the variables and files that a live run left.

        `told` holds the discarded runs whose leftovers the model was told about.
        """
        memory, prompt = self.memory, last_prompt(self._conversation.branch())
        run_time = prompt.time
        if refreshed is not None:
            memory.rename(refreshed, run_time)
        steps = steps_in([e for e in events if e.kind == "reply" or not e.copied], self._root)
        traces: list[Trace] = [step.trace for _, step in steps if not step.process]
        memory.add(run_time, traces, self.host.python.variables())
        memory.add_named(run_time, prompt, self.host.python.variables())
        ends = (event for event in events if isinstance(event, End))
        memory.add_files(run_time, (self._root / name for end in ends for name in end.files))
        for other in told:
            memory.told.setdefault(other, set()).add(run_time)
