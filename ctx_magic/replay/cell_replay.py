"""Playing one cell's recording, and telling how it differs from a fresh run."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ctx_magic.execution.tracing.fingerprints import differs, fingerprints
from ctx_magic.execution.tracing.mentions import SQL_WRITE
from ctx_magic.journal.events import Child, End, Event, Observation, Refresh, StepRecord, Trace
from ctx_magic.journal.steps import calls_in, changes_in, steps_in
from ctx_magic.loop.run import Run
from ctx_magic.replay import briefing, handover, workers
from ctx_magic.replay.comparison.text_output import moved_values
from ctx_magic.replay.file_history import FileHistory
from ctx_magic.replay.findings import describe
from ctx_magic.replay.handover import PICTURES, Handover
from ctx_magic.replay.kernel_memory import KernelMemory, inputs_of
from ctx_magic.replay.player import CODE, Played, Player
from ctx_magic.replay.recordings import Recording, last_prompt, runs, was_killed
from ctx_magic.replay.staging import FileReport
from ctx_magic.replay.variables import ReplayedVariables
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import some

# Hashes a map's items. It can be given a function that tells each file's earlier state.
ItemsHash = Callable[[Callable[[str], str] | None], str]
# Python that took more seconds than this is not run again if the kernel still has its results.
SLOW = 10


class CellReplay:
    """The replay of one recording. Call `begin`, and then `play`.

    `earlier` holds the prompt times of the cells above. The conversation's head must be at the end
    of the last of those cells. `namespace` is the kernel's, and `items` is given only if the cell
    is a map.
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
        *,
        redo: bool = False,
    ) -> None:
        self._run, self._history, self._memory, self._redo = run, history, memory, redo
        self._earlier, self._items, self._values = earlier, items, run.host.python.variables
        self.recording, self.prompt = recording, last_prompt(recording[:1])
        self.steps = list(steps_in(recording, run.workspace.root))
        self.played: list[Played] = []  # one for each step played so far
        self.differences: list[str] = []  # how the model would see something else
        self.moved: set[str] = set()  # the values that old results had and new ones lack
        self.stop: Handover | None = None
        self.missing = ""  # says which missing variable kept a step from being played
        self.altered: list[str] = []  # the inputs that the agent has changed in this kernel
        self.files = FileReport()
        self._calls = calls_in(recording)
        self._why_held = ""  # why the Python steps are shown and not run again
        self._last_kill = max((r[-1].id for r in runs(recording) if was_killed(r)), default=-1)
        self._refresh = next((e.id for e in recording if isinstance(e, Refresh)), None)
        self._workers_are_slow = workers.is_slow(e for e in recording if isinstance(e, Child))
        self._child: Child | None = None  # the sub-agent whose steps were played last
        self._why_child_is_skipped = ""
        self._before_child: dict[str, object] = {}  # copies of the variables that it changes
        self._originals: dict[str, object] = {}  # copies of the inputs that the steps change
        self._traces = [step.trace for _, step in self.steps if not step.process]
        self._inputs = inputs_of(self._traces)
        self._named = briefing.named_variables(self.prompt, recording[-1], self._traces)
        values = self._values()
        self._now = fingerprints(
            {n: values[n] for n in (*self._inputs, *self._named) if n in values}
        )
        unexplained = {n for n, now in self._now.items() if memory.unexplained.get(n) == now}
        variables = ReplayedVariables(self._values, namespace, memory.lost, unexplained)
        self.player = Player(run, history, variables, redo=redo)
        self.findings = self.player.findings

    @property
    def is_done(self) -> bool:
        return isinstance(last := self.recording[-1], End) and last.status == "done"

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
            return self._memory.holds(self.prompt.time, self._values()) and self._files_fit()
        return self._files_fit()

    def begin(self) -> None:
        """Decide whether the Python is run, and compare what the model was told at the start."""
        names = [*self._inputs, *self._named]
        self.altered = self._memory.altered(names, self._earlier, self._now)
        holds = self._memory.holds(self.prompt.time, self._values())
        is_slow = sum(trace.seconds for trace in self._traces) > SLOW
        is_better_held = is_slow or not self.is_done or self._fills_hidden_database()
        causes = self._briefing_changes()
        disputed = self._memory.disputed.get(self.prompt.time, [])
        if self.altered:
            causes += disputed
            self._why_held = f"the agent has since changed {some(self.altered)}"
            if not holds:
                causes += [f"the variable {name} has changed" for name in self.altered]
        elif holds and is_better_held and not (self._redo or disputed) and self.fits():
            self._why_held = "this kernel still holds its results"
        elif not self.fits():
            self._originals = self._copies(self._traces)
        self.differences += causes
        self.findings.causes |= dict.fromkeys(causes)
        if causes and self._items:
            self.stop = Handover(self.prompt, causes[0])

    def play(self, *, to_end: bool) -> None:
        """Play the remaining steps, roll back their changes to files, and remember how it went.

        Unless `to_end` is set, stop at a missing variable, or where a refresh would have to hand
        over to the model.
        """
        host, total = self._run.host, len(self.steps)
        try:
            for event, step in self.steps[len(self.played) :]:
                if not to_end and (self.stop or self.missing or self._stops_before(event, step)):
                    break
                if step.tool in CODE:
                    host.progress("Replaying", len(self.played), total)
                self.played.append(played := self._play_step(event, step))
                self._note(event, step, played)
        finally:
            self.files = self.player.roll_back()
            host.progress("Replaying", total, total)
        if not self.differences:
            self._spare_outputs()
        if not self.is_held:
            disputed = [*self.findings.causes] or self.differences
            self._memory.disputed[self.prompt.time] = disputed if self.differences else []

    def inputs_hash(self) -> str:
        """Return a hash of the input files and variables of the steps that were done again."""
        traces = [played.outcome.trace for played in self.played if played.outcome]
        made = self.player.staging.written
        reads = {n: was for trace in traces for n, was in trace.reads.items() if n not in made}
        return digest(json.dumps([reads, self._now], sort_keys=True).encode())[:16]

    def take_back_inputs(self) -> None:
        """Restore the input variables that the steps changed, from the copies that `begin` made.

        It makes copies only if the inputs already differed from the recorded ones.
        """
        self.player.variables.namespace.update(self._originals)

    def take_back_delegate(self) -> None:
        """If the refresh stops at a sub-agent, restore the input variables that it changed."""
        if self.stop and self.stop.event is self._child:
            self.player.variables.namespace.update(self._before_child)

    def _play_step(self, event: Event, step: StepRecord) -> Played:
        if isinstance(event, Child) and event is not self._child:
            self._enter(event)
        skip = self._why_held
        if self.is_held and step.time and step.time in self._memory.confirmed:
            step = step.model_copy(update={"trace": self._memory.confirmed[step.time]})
        if step.process and not self._redo:
            skip = skip or self._why_child_is_skipped
        if event.id <= self._last_kill:
            skip = "the kernel ended during that run"
        if self._refresh is not None and event.id > self._refresh:
            step = step.model_copy(update={"refreshed": True})  # The refresh ran it live.
        is_foreign = event.id in self._run.conversation.journal.foreign
        return self.player.play(step, is_foreign=is_foreign, skip=skip)

    def _enter(self, child: Child) -> None:
        """Prepare to play a sub-agent's steps, and decide whether its Python is skipped.

        The input variables that it changes are copied, since a refresh may start it again.
        """
        self._child = child
        self.player.variables.given = set(child.given)
        self._why_child_is_skipped = workers.reason_to_skip(
            child, self.player, self._workers_are_slow
        )
        traces = [step.trace for step in child.steps if not (step.process or self.is_held)]
        self._before_child = self._copies(traces)

    def _copies(self, traces: list[Trace]) -> dict[str, object]:
        """Return copies of the variables that these steps both use and change."""
        changed = inputs_of(traces).keys() & {name for trace in traces for name in trace.assigned}
        namespace, copies = self.player.variables.namespace, {}
        for name in changed & namespace.keys():
            with suppress(Exception):  # An object's own copying may raise anything.
                copies[name] = copy.deepcopy(namespace[name])
        return copies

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
        if self.stop or not self.differences:
            return
        if reason := handover.reason_after(event, step, played, redo=self._redo):
            self.stop = Handover(event, reason)
        elif outcome and outcome.failed and not step.failed and event is not self.recording[-1]:
            following = self.recording[self.recording.index(event) + 1]
            self.stop = Handover(following, f"{describe(step)} fails")

    def _stops_before(self, event: Event, step: StepRecord) -> bool:
        """Whether a refresh must hand over to the model before this step. It also sets `stop`."""
        if not self.differences:
            return False
        if step.trace.action:
            reason = f"{describe(step)} happens only once: {step.trace.action}"
        else:
            call = self._calls.get(event.call) if isinstance(event, Observation | Child) else None
            above = changes_in(self._run.conversation.branch() if step.trace.changes else ())
            reason = handover.reason_before(step, call, self.moved, above)
        self.stop = Handover(event, reason) if reason else None
        return bool(reason)

    def _spare_outputs(self) -> None:
        """Remove from `files.outdated` the outputs that a refresh should not replace.

        Those are files that a later cell wrote again, and files that seem to differ on every run.
        The second kind is reported as unchecked.
        """
        own, last = list(changes_in(self.recording)), self.recording[-1].id
        following = self._run.conversation.journal.events[last:] if self.files.outdated else []
        refreshes = [e for e in following if isinstance(e, Refresh) and e.parent == last]
        is_refreshed = bool(refreshes) and refreshes[-1].inputs == self.inputs_hash()
        is_unstable = is_refreshed or self.player.is_unstable
        has_cause = bool(self.findings.causes) and not is_refreshed
        for name in list(self.files.outdated):
            later = [change for change in self._history.of(name) if change not in own]
            is_unexplained = not (has_cause or self.player.staging.is_as_recorded(name))
            if later and all(change.how == "write" for change in later):
                self.files.outdated.remove(name)
            elif is_unexplained and (is_unstable or name.endswith(PICTURES)):
                self.files.outdated.remove(name)
                note = f"{name} came out differently for no known cause, and was left as it is"
                self.findings.unchecked[note] = None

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
            hashes = (self._items(original) for original in (None, self._history.original))
            return [] if self.prompt.items in hashes else ["the items have changed"]
        names = [name for name in self._named if name not in self.altered]
        return briefing.changes(self.prompt, names, self._values(), self.findings)
