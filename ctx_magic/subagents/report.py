"""What a parent's journal keeps of a sub-agent: enough for statistics, replay and export."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctx_magic.journal.events import Child, End, Event, Observation, Reply, Status, StepRecord
from ctx_magic.journal.steps import steps_in
from ctx_magic.loop.budget import charge
from ctx_magic.loop.result import is_delivery
from ctx_magic.loop.run import Run
from ctx_magic.subagents.relay import RelayedPython
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.text import clip

GIST = 160  # characters of an argument or a result that a replay does not need whole
MAX_RESULT = 20_000  # characters of what code printed


@dataclass(frozen=True)
class SubagentReport:
    """How a sub-agent ended, and the requests that it paid for."""

    child: Child
    requests: tuple[Reply, ...] = ()  # its own, and those of all under it
    needed_user: bool = False  # it stopped for an approval that nobody could give

    @classmethod
    def of(cls, name: str, run: Run, events: list[Event]) -> SubagentReport:
        """Build the report from the events that a sub-agent recorded."""
        end = events[-1]
        assert isinstance(end, End)
        observations = [event for event in events if isinstance(event, Observation)]
        child = Child(
            name=name,
            journal=run.conversation.store.address("journal.jsonl"),
            status=end.status,
            text=end.text,
            value=next(
                (result.details["value"] for result in observations[::-1] if is_delivery(result)),
                None,
            ),
            message=end.message,
            citations=end.citations,
            steps=tuple(_steps(name, run, events)),
            given=() if _has_kernel(run) else tuple(run.host.python.variables()),
        )
        requests = tuple(_bare(event, name) for event in events if isinstance(event, Reply))
        return cls(child, requests)

    @classmethod
    def unrun(cls, name: str, status: Status, message: str) -> SubagentReport:
        """Return the report for a sub-agent that never ran, or from which nothing came back."""
        return cls(Child(name=name, status=status, message=message))

    @property
    def dollars(self) -> float:
        """The dollars that the sub-agent's requests count against the budget."""
        return sum(charge(request.usage, request.dollars) for request in self.requests)

    def replace(self, **changes: object) -> SubagentReport:
        """Return a copy in which these fields of the child differ."""
        return replace(self, child=self.child.model_copy(update=changes))


def _bare(reply: Reply, name: str) -> Reply:
    """Return a reply with its cost but no content, so that it stays out of the parent's context."""
    purpose = "sub-agent" if reply.purpose == "turn" else reply.purpose
    changes = {"purpose": purpose, "agent": reply.agent or name, "content": [], "sizes": {}}
    return reply.model_copy(update=changes)


def _has_kernel(run: Run) -> bool:
    return isinstance(run.host.python, RelayedPython)


def _steps(name: str, run: Run, events: list[Event]) -> Iterator[StepRecord]:
    """Yield the steps of a sub-agent and of those under it, with long texts cut short.

    A result that is cut keeps the hash of its whole text, so that a replay can still compare it.
    """
    for _, step in steps_in(events, run.workspace.root):
        if step.tool == "result_submit":
            continue
        changes: dict[str, object] = {"process": step.process or ("" if _has_kernel(run) else name)}
        is_code = step.tool in ("python_run", "shell_run")
        if len(step.result) > (room := MAX_RESULT if is_code else GIST) and not step.digest:
            changes |= {"result": clip(step.result, room), "digest": digest(step.result.encode())}
        if not (is_code or step.trace.repeatable):
            changes["input"] = {key: clip(str(value), GIST) for key, value in step.input.items()}
        yield step.model_copy(update=changes)
