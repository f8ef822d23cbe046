"""Playing one cell's recording, and telling how it differs from a fresh run."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ctx_magic.execution.python import variables
from ctx_magic.execution.tracing.fingerprints import differs, fingerprints
from ctx_magic.journal.events import Child, End, Event, Observation, Refresh, StepRecord
from ctx_magic.journal.steps import calls_in, changes_in, steps_in
from ctx_magic.loop.run import Run
from ctx_magic.replay import workers
from ctx_magic.replay.comparison import text_output
from ctx_magic.replay.file_history import FileHistory
from ctx_magic.replay.kernel_memory import KernelMemory, inputs_of
from ctx_magic.replay.player import CODE, Played, Player, describe
from ctx_magic.replay.recordings import Recording, last_prompt, runs, was_killed
from ctx_magic.replay.staging import FileReport
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import some, strings

ItemsHash = Callable[[Callable[[str], str] | None], str]  # as `Batch.fingerprint`
SLOW = 10  # seconds of Python, past which results that the kernel holds are not made again
PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".eps", ".gif", ".html")


@dataclass
class Handover:
    """The event from which a refresh has to go on live, and why."""

    event: Event
    reason: str


class CellReplay:
    """`earlier` are the turns above the cell, and the conversation stands at their end."""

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
        self._earlier, self._values = earlier, run.host.python.variables
        self.recording, self._items = recording, items
        self.prompt = last_prompt(recording[:1])
        self.steps = list(steps_in(recording, run.workspace.root))
        self.played: list[Played] = []  # for the first steps
        self.differences: list[str] = []  # how the model would see something else
        self.moved: set[str] = set()  # the values that old results had and new ones lack
        self.stop: Handover | None = None
        self.missing = ""  # why a step could not be played for want of a variable
        self.altered: list[str] = []  # the inputs that the agent has edited in this kernel
        self.files = FileReport()
        self._calls, self._skip = calls_in(recording), ""
        killed = [part[-1].id for part in runs(recording) if was_killed(part)]
        self._killed = max(killed, default=-1)
        self._refresh = next((e.id for e in recording if isinstance(e, Refresh)), None)
        self._is_slow = workers.is_slow(e for e in recording if isinstance(e, Child))
        self._worker: tuple[int, str] = (-1, "")  # the last sub-agent, and why it is not run
        self._namespace = namespace
        self._originals: dict[str, object] = {}
        self._inputs = inputs_of(step.trace for _, step in self.steps if not step.process)
        values = self._values()
        self._now = fingerprints({name: values[name] for name in self._inputs if name in values})
        unexplained = frozenset(
            n for n, mark in self._now.items() if memory.unexplained.get(n) == mark
        )
        self.player = Player(
            run, history, namespace=namespace, lost=memory.lost, unexplained=unexplained, redo=redo
        )
        self.findings = self.player.findings

    @property
    def is_done(self) -> bool:
        return isinstance(last := self.recording[-1], End) and last.status == "done"

    @property
    def is_held(self) -> bool:
        """Whether its Python is only shown, since the kernel still holds what that made."""
        return bool(self._skip)

    def fits(self) -> bool:
        """Whether the inputs are as they were, as far as can be told without running anything."""
        changed = [n for n, now in self._now.items() if differs(self._inputs[n], now)]
        if (changed or self._briefing()) and not self._memory.holds(
            self.prompt.time, self._values()
        ):
            return False
        return not self._files_differ()

    def begin(self) -> None:
        """Decide whether the Python is run, and compare what the model was told at the start."""
        memory = self._memory
        named = [*self._inputs, *self._named()]
        values = self._values()
        now = self._now | fingerprints({n: values[n] for n in self._named() if n in values})
        self.altered = memory.altered(named, self._earlier, now)
        is_slow = sum(step.trace.seconds for _, step in self.steps if not step.process) > SLOW
        holds = memory.holds(self.prompt.time, values)
        if self.altered:
            self._skip = f"the agent has since changed {some(self.altered)}"
            if not holds:
                self._differ([f"the variable {name} has changed" for name in self.altered])
        elif holds and (is_slow or not self.is_done) and not self._redo and self.fits():
            self._skip = "this kernel still holds its results"
        self._differ(self._briefing())

    def play(self, *, to_end: bool) -> None:
        """Play the steps that are left, or only as many as a refresh could use."""
        host, total = self._run.host, len(self.steps)
        try:
            for event, step in self.steps[len(self.played) :]:
                if not to_end and (self.stop or self.missing or self._stops_before(event, step)):
                    break
                if step.tool in CODE:
                    host.progress("Replaying", len(self.played), total)
                self.played.append(played := self._play(event, step))
                self._take(event, step, played)
        finally:
            self.files = self.player.roll_back()
            host.progress("Replaying", total, total)
        self._sort_outdated()

    def _play(self, event: Event, step: StepRecord) -> Played:
        skip = self._skip
        if isinstance(event, Child) and self._worker[0] != event.id:
            self.player.given, self._originals = event.given, self._copies(event)
            self._worker = event.id, workers.reason_to_skip(event, self.player, self._is_slow)
        if self._skip and step.time and step.time in self._memory.confirmed:
            step = step.model_copy(update={"trace": self._memory.confirmed[step.time]})
        if isinstance(event, Child) and step.process:
            skip = "" if self._redo else skip or self._worker[1]
        if event.id <= self._killed:
            skip = "the kernel ended during that run"
        if self._refresh is not None and event.id > self._refresh:
            step = step.model_copy(update={"refreshed": True})  # the refresh ran it live
        is_foreign = event.id in self._run.conversation.journal.foreign
        return self.player.play(step, is_foreign=is_foreign, skip=skip)

    def _copies(self, child: Child) -> dict[str, object]:
        """Copy the variables that a sub-agent changes in the kernel, in case it is sent again."""
        traces = [step.trace for step in child.steps if not step.process and not self._skip]
        changed = inputs_of(traces).keys() & {name for trace in traces for name in trace.assigned}
        copies = {}
        for name in changed & self._namespace.keys():
            with suppress(Exception):  # an object's own copying may raise anything
                copies[name] = copy.deepcopy(self._namespace[name])
        return copies

    def take_back_delegate(self) -> None:
        """Undo what the sub-agent at which a refresh stops has done to variables."""
        if self.stop and self.stop.event.id == self._worker[0]:
            self._namespace.update(self._originals)

    def _take(self, event: Event, step: StepRecord, played: Played) -> None:
        self.missing = self.missing or played.missing
        outcome = played.outcome
        if outcome and outcome.trace.repeatable and not played.difference:
            self._memory.confirmed[step.time] = outcome.trace
        if played.difference:
            self.differences.append(played.difference)
            if outcome and isinstance(event, Observation):
                self.moved |= text_output.moved_values(step.result, redact(outcome.text))
                self.moved |= {event.saved} if event.saved else set()
        if self.stop or not self.differences:
            return
        if played.difference and isinstance(event, Child):
            self.stop = Handover(event, "a sub-agent would see something else")
        elif played.difference and not outcome:
            self.stop = Handover(event, f"{describe(step)} is not run again by itself")
        elif outcome and outcome.trace.action and not self._redo:
            self.stop = Handover(
                event, f"{describe(step)} is an action now: {outcome.trace.action}"
            )
        elif outcome and outcome.failed and not step.failed:
            following = self.recording[self.recording.index(event) + 1 :]
            self.stop = Handover(following[0], f"{describe(step)} fails") if following else None

    def _stops_before(self, event: Event, step: StepRecord) -> bool:
        if self.differences and (reason := self._obstacle(event, step)):
            self.stop = Handover(event, reason)
        return self.stop is not None

    def _obstacle(self, event: Event, step: StepRecord) -> str:
        """Return why a refresh that has found new results cannot take this step over, or ""."""
        call = self._calls.get(getattr(event, "call", ""))
        if step.trace.action and not self._redo:
            return f"{describe(step)} happens only once: {step.trace.action}"
        if call is None or call.name.startswith(("plan_", "result_", "file_write", "file_edit")):
            return ""
        if call.input.get("mode") == "shared":
            return "a sub-agent saw the old results"
        said = step.argument if call.name in CODE else "\n".join(strings(call.input))
        stored = (value for value in self.moved if value.startswith("ctx_store/") and value in said)
        if value := text_output.repeated_value(said, self.moved) or next(stored, ""):
            return f"{describe(step)} repeats {value}, from a result that has changed"
        above = (
            {(c.path, c.after) for c in changes_in(self._run.conversation.branch())}
            if step.trace.changes
            else set()
        )
        for change in step.trace.changes:
            if (change.path, change.before) in above and not change.path.endswith(PICTURES):
                return f"{describe(step)} writes over {change.path}, which an earlier cell made"
        return ""

    def _sort_outdated(self) -> None:
        """Keep as outdated only the outputs that a refresh should replace."""
        stage, findings = self.player.stage, self.findings
        own = list(changes_in(self.recording))
        for name in [n for n in self.files.outdated if not stage.is_as_recorded(n)]:
            if self.differences:
                continue
            later = [change for change in self._history.of(name) if change not in own]
            if later or (self.player.is_unstable and not findings.causes):
                self.files.outdated.remove(name)
                if not later or any(change.how != "write" for change in later):
                    self.files.left.append(name)
            elif not findings.causes and name.endswith(PICTURES):
                self.files.outdated.remove(name)
                findings.unchecked[f"{name} came out with other bytes, and was left as it is"] = (
                    None
                )

    def _differ(self, causes: list[str]) -> None:
        self.differences += causes
        if causes and self._items:
            self.stop = Handover(self.prompt, causes[0])
        self.findings.causes |= dict.fromkeys(causes)

    def _files_differ(self) -> bool:
        traces = [step.trace for _, step in self.steps]
        written = {change.path for trace in traces for change in trace.changes if not change.before}
        inputs = (
            t.replace(reads={n: s for n, s in t.reads.items() if n not in written}) for t in traces
        )
        return any(map(self.player.would_differ, inputs))

    def _named(self) -> list[str]:
        """Return the variables that the turn's words name, less those that its steps make."""
        last = self.recording[-1]
        words = set(re.findall(r"\w+", f"{self.prompt.text} {getattr(last, 'text', '')}"))
        made = {name for _, step in self.steps for name in step.trace.assigned}
        made |= last.variables.keys() if isinstance(last, End) else set()
        named = (words & self.prompt.variables.keys()) | set(variables.quoted(self.prompt.text))
        return [] if self.prompt.items else sorted(named - (made - self._inputs.keys()))

    def _briefing(self) -> list[str]:
        """Return how the briefing would describe those variables otherwise.

        Only tables and collections count, since the briefing says next to nothing of the rest.
        """
        if self._items:
            marks = (self._items(s) for s in (None, self._history.original))
            return [] if self.prompt.items in marks else ["the items have changed"]
        values, found = self._values(), []
        for name in (name for name in self._named() if name not in self.altered):
            was = self.prompt.named.get(name) or self.prompt.variables.get(name, "")
            describe_ = (
                variables.describe_fully if name in self.prompt.named else variables.describe
            )
            now = redact(describe_(values[name])) if name in values else ""
            if was == now or not any(map(variables.has_shape, (was, now))):
                continue
            if now:
                found.append(f"the variable {name} {'has changed' if was else 'is new'}")
            else:
                self.findings.unchecked[f"the variable {name} is missing"] = None
        return found
