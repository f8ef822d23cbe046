"""Playing one cell's recording, and telling how it differs from a fresh run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ctx_magic.evidence.computed import still_holds
from ctx_magic.execution.tracing.fingerprints import differs, fingerprints
from ctx_magic.execution.tracing.mentions import SQL_WRITE
from ctx_magic.execution.tracing.python import SLOW
from ctx_magic.execution.tracing.states import OnDisk, state
from ctx_magic.journal.events import Child, Event, Observation, Refresh, StepRecord, Trace
from ctx_magic.journal.steps import CODE, calls_in, changes_in, steps_in
from ctx_magic.loop.run import Run
from ctx_magic.provenance.history import FileHistory, amended, amendments
from ctx_magic.provenance.inputs import inputs_of
from ctx_magic.provenance.kinds import altered_variables
from ctx_magic.replay import bound_numbers, briefing, handover, workers
from ctx_magic.replay.comparison.text_output import moved_values
from ctx_magic.replay.edits import StepEdit
from ctx_magic.replay.handover import Handover
from ctx_magic.replay.kernel_memory import KernelMemory
from ctx_magic.replay.player import Mode, Played, Player
from ctx_magic.replay.recordings import Recording, is_done, last_prompt, runs, was_killed
from ctx_magic.replay.variables import ReplayedVariables
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import some

# Hashes a map's items. It can be given a function that tells each file's earlier state.
ItemsHash = Callable[[Callable[[str], str] | None], str]


class CellReplay:
    """The replay of one recording. Call `begin`, and then `play`.

    `earlier` holds the prompt times of the cells above. The conversation's head must be at the end
    of the last of those cells. `namespace` is the kernel's, and `items` is given only if the cell
    is a map. `edit` is a person's new code for one of the steps.
    """

    def __init__(
        self,
        run: Run,
        recording: Recording,
        history: FileHistory,
        memory: KernelMemory,
        earlier: set[float],
        namespace: dict[str, Any],
        items: ItemsHash | None,
        edit: StepEdit | None = None,
    ) -> None:
        self.edit = None if edit and edit.is_made_in(recording) else edit
        self.has_reached_edit = False
        if self.edit:
            recording = self.edit.applied_to(recording)
        self._run, self._history, self._memory = run, history, memory
        self._earlier, self._items, self._values = earlier, items, run.host.python.variables
        journal = run.conversation.journal
        refreshes = amendments(recording, journal.events)
        self.recording, self.prompt = amended(recording, refreshes), last_prompt(recording[:1])
        self.steps = list(steps_in(self.recording, run.workspace.root))
        self.played: list[Played] = []  # one for each step played so far
        self.differences: list[str] = []  # how the model would see something else
        self.moved: set[str] = set()  # the values that old results had and new ones lack
        self.stop: Handover | None = None
        self.is_waiting = False  # The next step's inputs have changed, and it has not been run.
        self.missing: list[str] = []  # the variables for want of which a step was not played
        self.altered: list[str] = []  # the inputs that the agent has changed in this kernel
        self._why_held = ""  # why the Python steps are shown and not run again
        self._calls = calls_in(recording)
        self._last_kill = max((r[-1].id for r in runs(recording) if was_killed(r)), default=-1)
        self._refresh = next((e.id for e in recording if isinstance(e, Refresh)), None)
        self._workers_are_slow = workers.is_slow(e for e in recording if isinstance(e, Child))
        self._child: Child | None = None  # the sub-agent whose steps were played last
        self._why_child_is_skipped = ""
        self._traces = [step.trace for _, step in self.steps if not step.process]
        self._inputs = inputs_of(self._traces).variables
        self._named = briefing.named_variables(self.prompt, recording[-1], self._traces)
        values = self._values()
        self._now = fingerprints(
            {n: values[n] for n in (*self._inputs, *self._named) if n in values}
        )
        unexplained = {n for n, now in self._now.items() if memory.unexplained.get(n) == now}
        variables = ReplayedVariables(
            self._values, namespace, memory.lost, unexplained, memory.is_own
        )
        steps = [step for _, step in self.steps]
        self.player = Player(run, history, steps, variables, unexplained=memory.unexplained_files)
        made_here = (refresh for refresh in refreshes if refresh.id not in journal.foreign)
        self.player.vouched = {step.time for refresh in made_here for step in refresh.steps}
        self.findings, self.files = self.player.findings, self.player.files

    @property
    def is_done(self) -> bool:
        return is_done(self.recording)

    @property
    def is_held(self) -> bool:
        """Whether the Python steps are shown and not run again.

        That is so if the kernel still has their results, or the agent has since edited their
        inputs.
        """
        return bool(self._why_held)

    def fits(self) -> bool:
        """Whether the inputs are as they were, as far as can be told without running anything."""
        has_changed = any(differs(was, self._now.get(n, was)) for n, was in self._inputs.items())
        if has_changed or self._briefing_changes():
            return self._kernel_holds() and self._files_fit()
        return self._files_fit()

    def begin(self, *, redo: bool) -> None:
        """Decide whether the Python is run, and compare what the model was told at the start."""
        names = [*self._inputs, *self._named]
        self.altered = self._memory.altered(names, self._earlier, self._now)
        is_slow = sum(trace.seconds for trace in self._traces) > SLOW
        is_better_held = is_slow or not self.is_done or self._fills_hidden_database()
        holds = (self.altered or is_better_held) and self._kernel_holds()
        causes = self._briefing_changes()
        disputed = self._memory.disputed.get(self.prompt.time, [])
        if self.altered:
            causes += disputed
            self._why_held = f"the agent has since changed {some(self.altered)}"
            if not holds:
                causes += [f"the variable {name} has changed" for name in self.altered]
        elif holds and not (redo or disputed) and self.fits():
            self._why_held = "this kernel still holds its results"
        self.differences += causes
        self.findings.causes |= dict.fromkeys(causes)
        if causes and self._items:
            self.stop = Handover(self.prompt, causes[0])

    def play(self, mode: Mode) -> None:
        """Play the remaining steps, each at most once, and remember how it went.

        A replay stops at the first difference, and a refresh where the model must take over. Both
        stop at a missing variable.
        """
        host, total = self._run.host, len(self.steps)
        self.player.mode, self.is_waiting = mode, False
        try:
            for event, step in self.steps[len(self.played) :]:
                if self._halts(mode, event, step):
                    break
                if step.tool in CODE:
                    host.progress("Replaying", len(self.played), total)
                played = self._play_step(event, step)
                if played.is_waiting:
                    self.is_waiting = True
                    break
                self.played.append(played)
                self._note(event, step, played)
        finally:
            host.progress("Replaying", total, total)
        if len(self.played) == total and not (self.differences or self.missing or self.is_held):
            self._check_bindings()
        if not self.is_held:
            disputed = [*self.findings.causes] or self.differences
            self._memory.disputed[self.prompt.time] = disputed if self.differences else []

    def _kernel_holds(self) -> bool:
        """Whether the kernel has this run's results, and no cell above has changed its inputs."""
        inputs = {*self._inputs, *self._named}
        return self._memory.holds(self.prompt.time, self._values(), inputs, self._earlier)

    def _check_bindings(self) -> None:
        own = {name for trace in self._traces for name in trace.assigned}
        names = {n for b in bound_numbers.recorded(self.recording) for n in b.variables} - own
        marks = fingerprints({n: value for n, value in self._values().items() if n in names})
        unfit = {*self._memory.altered(names, self._earlier, marks), *self._memory.lost}
        moved, unknown = [], []
        for binding, value in bound_numbers.values_now(self._run, self.recording):
            if value is None or not unfit.isdisjoint(binding.variables):
                unknown.append(binding.text)
            elif not still_holds(binding, value):
                moved.append(bound_numbers.news(binding, value))
        if unknown:
            self.findings.unchecked[f"{some(unknown)} could not be worked out again"] = None
        if moved and self._refresh is not None and not self.findings.causes:
            self.findings.stale[some(moved)] = None  # Another refresh might mend nothing.
        elif moved:
            self.differences.append(some(moved))

    def new_traces(self) -> dict[float, Trace]:
        """Return the trace of each step that was run again, by the time of the recorded step."""
        pairs = zip(self.steps, self.played, strict=False)
        return {step.time: p.outcome.trace for (_, step), p in pairs if p.outcome and step.time}

    def _halts(self, mode: Mode, event: Event, step: StepRecord) -> bool:
        """Whether the play ends before this step. For a refresh, it also sets `stop`."""
        if mode is Mode.KEEP:
            return False
        if self.missing or (self.differences and (self.stop or mode is Mode.REPLAY)):
            return True
        if self.differences:
            call = self._calls.get(event.call) if isinstance(event, Observation | Child) else None
            if reason := handover.reason_before(step, call, self.moved):
                self.stop = Handover(event, reason)
        return self.stop is not None

    def _play_step(self, event: Event, step: StepRecord) -> Played:
        player = self.player
        if isinstance(event, Child) and event is not self._child:
            self._child, player.variables.given = event, set(event.given)
            self._why_child_is_skipped = workers.reason_to_skip(
                event, player, self._workers_are_slow
            )
        if self.edit and isinstance(event, Observation) and event.call == self.edit.call:
            self.has_reached_edit = True
            cause = f"a person edited step {self.edit.number_in(self.recording)}"
            return player.play_edited(step, cause)
        skip = self._why_held
        if self.is_held and step.time and step.time in self._memory.confirmed:
            step = step.model_copy(update={"trace": self._memory.confirmed[step.time]})
        if step.process and player.mode is not Mode.REDO:
            skip = skip or self._why_child_is_skipped
        if event.id <= self._last_kill:
            skip = "the kernel ended during that run"
        if self._refresh is not None and event.id > self._refresh:
            step = step.model_copy(update={"refreshed": True})  # The refresh ran it live.
        may_start_again = isinstance(event, Child) and player.mode in (Mode.REPLAY, Mode.REFRESH)
        if may_start_again and self._child and not skip:
            changes = workers.changes_ahead(self._child, step, player)
            if changes:
                return Played(difference=some(changes))
        is_foreign = event.id in self._run.conversation.journal.foreign
        return player.play(step, is_foreign=is_foreign, skip=skip)

    def _note(self, event: Event, step: StepRecord, played: Played) -> None:
        """Record how a played step came out, and set `stop` if a refresh must hand over there."""
        self.missing = self.missing or played.missing
        outcome = played.outcome
        if played.difference:
            self.differences.append(played.difference)
            if outcome and isinstance(event, Observation):
                self.moved |= moved_values(step.result, redact(outcome.text))
                self.moved |= {event.saved} if event.saved else set()
        elif outcome and outcome.trace.repeatable:
            self._memory.confirmed[step.time] = outcome.trace
        if played.difference and not self.stop:
            self.stop = handover.after(event, step, played, self.recording)

    def has_altered(self, event: Event) -> bool:
        """Whether this event's steps have just changed a variable that they also used."""
        pairs = zip(self.steps, self.played, strict=False)
        traces = [
            p.outcome.trace for (e, s), p in pairs if e is event and p.outcome and not s.process
        ]
        inputs = inputs_of(traces).variables.keys()
        return any(inputs & altered_variables(trace) for trace in traces)

    def _fills_hidden_database(self) -> bool:
        """Whether the steps change tables that no variable or file holds, as `duckdb.sql` can."""
        code = "\n".join(
            s.argument for _, s in self.steps if s.tool == "python_run" and not s.process
        )
        writes = (found[0].lower() for found in SQL_WRITE.finditer(code))
        return "connect(" not in code and any("or replace" not in write for write in writes)

    def _files_fit(self) -> bool:
        """Whether the files that the steps read, less those that they create, are the same."""
        created = {change.path for change in changes_in(self.recording) if not change.before}
        for _, step in self.steps:
            reads = {name: was for name, was in step.trace.reads.items() if name not in created}
            if self.player.would_differ(step.trace.replace(reads=reads)):
                return False
        return True

    def _briefing_changes(self) -> list[str]:
        if self._items:
            hashes = (self._items(original) for original in (None, self._original))
            return [] if self.prompt.items in hashes else ["the items have changed"]
        names = [name for name in self._named if name not in self.altered]
        return briefing.changes(self.prompt, names, self._values(), self.findings)

    def _original(self, name: str) -> str:
        """Return a file's state before the agent's own changes to it."""
        path = self._run.workspace.root / name
        found = self._history.original(name, OnDisk(path))
        return state(path, float("inf")) if found is None else found
