"""A person's edit of a finished step, and the recordings in which such edits stand."""

from __future__ import annotations

from dataclasses import dataclass

from ctx_magic.journal.events import Begun, Observation
from ctx_magic.journal.steps import calls_in
from ctx_magic.replay.recordings import Recording, was_killed


@dataclass(frozen=True)
class StepEdit:
    """The Python that is to run in place of a recorded call's."""

    call: str
    code: str

    def number_in(self, recording: Recording) -> int | None:
        """Return the step's number, or None if no such step of Python can be played there."""
        has_begun = any(isinstance(e, Begun) and e.call == self.call for e in recording)
        if not has_begun or was_killed(recording):
            return None
        results = [(e.call, e.tool) for e in recording if isinstance(e, Observation)]
        wanted = (self.call, "python_run")
        return results.index(wanted) + 1 if wanted in results else None

    def is_made_in(self, recording: Recording) -> bool:
        call = calls_in(recording).get(self.call)
        return call is not None and call.input.get("code") == self.code

    def applied_to(self, recording: Recording) -> Recording:
        return [
            event.model_copy(update={"edited": self.code})
            if isinstance(event, Begun) and event.call == self.call
            else event
            for event in recording
        ]


def with_latest_edits(recordings: list[Recording]) -> list[Recording]:
    """Keep the recordings that have the newest one's edits, so that older data undoes none."""

    def edits(recording: Recording) -> set[str | None]:
        return {event.edited for event in recording if isinstance(event, Begun)} - {None}

    latest = edits(max(recordings, key=lambda recording: recording[-1].time, default=[]))
    return [recording for recording in recordings if edits(recording) == latest]
