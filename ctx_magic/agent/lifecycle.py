"""One live run, from its `Prompt` to its `End`."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from urllib.parse import urlsplit

from ctx_magic.agent.folder_listing import MAX_NAMED, first_lines, folder_listing, folder_note
from ctx_magic.agent.standing import Standing, last_used, news
from ctx_magic.agent.task import Task
from ctx_magic.context.statistics import run_totals
from ctx_magic.errors import AgentError
from ctx_magic.evidence.coverage import coverage
from ctx_magic.evidence.provenance import software
from ctx_magic.evidence.shown import of_last_run
from ctx_magic.execution.python import variables
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.journal.events import (
    Approval,
    End,
    Event,
    Observation,
    Prompt,
    Refresh,
    Reply,
    Setup,
)
from ctx_magic.journal.steps import changes_in, steps_in
from ctx_magic.loop.checks import checked
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.interrupts import noting_interrupts
from ctx_magic.loop.prompts import check_length, new_prompt
from ctx_magic.loop.result import Result
from ctx_magic.loop.run import Run, ending
from ctx_magic.loop.steps import answer_calls, close_calls
from ctx_magic.models import LOCAL
from ctx_magic.settings import listed
from ctx_magic.sources.apis import apis
from ctx_magic.subagents.maps import results_file
from ctx_magic.subagents.maps.job import MapJob
from ctx_magic.subagents.spawner import SubagentSpawner
from ctx_magic.tools import notebook, proposals
from ctx_magic.tools.host import Action, Host
from ctx_magic.workspace.paths import INSTRUCTION_FILES
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import some

ENDINGS = (AgentError, OSError, KeyboardInterrupt)  # Any other exception is a bug of ours.
KILLED = "The kernel ended during this run."


class Baseline:
    """A snapshot of the variables before a run, from which to work out what the run changed."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._names = variables.snapshot(run.host.python.variables())

    def changes(self, events: list[Event]) -> dict[str, dict[str, str]]:
        """Return the variables and the files that these events changed, as fields of an `End`."""
        steps = [step for _, step in steps_in(events, self._run.workspace.root)]
        assigned = {name for s in steps if not s.process for name in s.trace.assigned}
        changes = [c for e in events if isinstance(e, Refresh) for c in e.changes]
        changes += changes_in(event for event in events if not event.copied)
        first = {change.path: change.before for change in reversed(changes)}
        last = {change.path: change.after for change in changes}
        return {
            "variables": variables.changed(
                self._names, self._run.host.python.variables(), assigned
            ),
            "files": {
                path: "deleted" if not after else "created" if first[path] == "" else "changed"
                for path, after in last.items()
                if after or first[path]
            },
        }


def run_task(run: Run, task: Task, baseline: Baseline | None = None) -> Result:
    """Put the task to the model. Call it inside `Conversation.writing`."""
    check_length(run, task.prompt)
    conversation = run.conversation
    close_open_run(conversation)
    origin = conversation.head
    result = _finish(run, task, baseline or Baseline(run))
    if not (run.turns or task.opening) and result.status in ("failed", "refused"):
        conversation.move_to(origin)  # a wrong model or a refused prompt must not linger
    return result


def failure(error: BaseException, host: Host) -> Result:
    """Show and return the result of a run that could not begin, or could not be journalled."""
    host.show(end := redact(ending(error)))
    return Result.of([end], None)


def _finish(run: Run, task: Task, baseline: Baseline) -> Result:
    """Record the prompt, do the task's work, and record how it ended."""
    conversation = run.conversation
    _approve_new_server(run)
    origin = conversation.head or 0
    standing = None if isinstance(task.work, MapJob) else Standing(run.workspace)
    earlier = last_used(conversation.branch())
    try:
        with noting_interrupts(run):
            run.note_setup()
            run.record(_prompt(run, task, standing))
            if task.opening:
                run.spawner = SubagentSpawner(run)
                task.opening(run)
                answer_calls(run)
            text = task.work(run)
            read = coverage(of_last_run(conversation.branch()), run.workspace)
            end = checked(run, text).model_copy(update={"coverage": read})
    except ENDINGS as error:
        end = ending(error)
    if run.view.prompt and run.view.end is None:  # the disk may be too full for its end
        conversation.own_runs.add(run.view.prompt.id)
    for observation in close_calls(conversation):
        run.host.show(observation)
    if end.status == "interrupted":  # A tool that was just switched off stays off when it goes on.
        run.note_setup()
    events = conversation.since(origin)
    provenance = {
        "approvals": (*_inherited_approvals(conversation, events), *run.approvals.answers),
        "software": software(events, run.host.python.variables(), run.workspace.root),
        "instructions": standing.used(earlier, events) if standing else None,
    }
    run.record(end.model_copy(update=baseline.changes(events) | provenance))
    return Result.of(conversation.since(origin), task.schema, conversation)


def _inherited_approvals(conversation: Conversation, events: list[Event]) -> tuple[Approval, ...]:
    """Return the approvals of the run from which a refresh copied steps into these events."""
    copied = {event.time for event in events if isinstance(event, Observation) and event.copied}
    if not copied:
        return ()
    journal = conversation.journal
    for end in reversed(journal.events):
        if isinstance(end, End):
            steps = (e for e in of_last_run(journal.branch(end.id)) if isinstance(e, Observation))
            if any(step.time in copied for step in steps):
                return end.approvals or ()
    return ()


def close_open_run(conversation: Conversation) -> None:
    """Write the end that a kill, a full disk or a second interrupt left out."""
    close_calls(conversation)
    if (prompt := conversation.view.prompt) and conversation.view.end is None:
        killed = prompt.id not in conversation.own_runs
        message = KILLED if killed else "The end of this run could not be written."
        conversation.record(End(status="interrupted", message=message, killed=killed))


def _prompt(run: Run, task: Task, standing: Standing | None) -> Prompt:
    """Build the prompt event, with notes on what has changed since the model last replied."""
    session = [
        f"Today is {date.today()}.",
        *run.host.python.notes(task.settings.recent_cells),
        *apis.notes(),
    ]
    names = folder_listing(run.workspace) if _may_look_around(run, task) else None
    if names is not None:
        if task.notebook:
            session += notebook.notes(task.notebook)
        if names:
            session.append(folder_note(names))
    if edited := outputs_of(run.workspace.root).edited():
        session.append(
            f"The user has edited {some(edited, 20)} since you wrote it. Read it before you "
            "change it, and keep their edits."
        )
    is_map = isinstance(task.work, MapJob)
    if not is_map:
        has_python = "python_run".startswith(tuple(listed(run.settings.tools)) or "")
        values = variables.public(run.host.python.variables()) if has_python else {}
        session += results_file.notes(run.conversation.branch(), run.conversation.store, values)
    fates, decided = proposals.news(run.conversation.branch(), task.notebook)
    notes = [*run.view.news(session), *decided, *task.notes]
    if names is not None:
        notes += first_lines(task.prompt, names, run.workspace).values()
    if (end := run.view.end) and end.killed:
        notes.append(f"{KILLED} Its variables are gone, and its files remain.")
    told = ""
    if standing:
        told = news(run.view.standing, standing.text(run.limits.page))
        notes += _notes_on(standing, told, run)
    # A map's schema is for its workers. Asked for here, it would bind the cells that follow.
    asker = replace(run, schema=None) if is_map else run
    prompt = new_prompt(asker, task.prompt, notes, end.variables if end else None, task.described)
    prompt = prompt.model_copy(update={"fates": fates, "standing": told})
    if task.continues:
        earlier = run_totals(run.conversation.branch())
        return prompt.model_copy(update={"continues": True, "earlier": earlier})
    batch = task.work.batch if isinstance(task.work, MapJob) else None
    next_id = len(run.conversation.journal.events)
    files = tuple(names) if names and len(names) <= MAX_NAMED else ()
    fields = {"key": task.key, "is_fix": task.is_fix, "files": files, "id": next_id}
    if batch:
        fields |= {"exports": batch.exports, "searches": batch.searches}
        fields |= {"items": batch.fingerprint()} if task.key else {}
    prompt = prompt.model_copy(update=fields)
    if task.on_prompt:
        task.on_prompt(prompt)
    return prompt


def _notes_on(standing: Standing, told: str, run: Run) -> list[str]:
    """Return the notes on instructions and skills, and tell the user of those that are not used."""
    for problem in standing.problems:
        run.host.notify(problem)
    notes = [told] if told else []
    outdated = standing.changed(last_used(run.conversation.branch()))
    if skills := [path for path in outdated if path not in INSTRUCTION_FILES]:
        notes.append(f"Changed or removed since you read it: {some(skills, 20)}.")
    return notes


def _may_look_around(run: Run, task: Task) -> bool:
    """Whether the task is no map, and `file_read` is open to it."""
    prefixes = tuple(listed(run.settings.tools)) or ""
    is_map = isinstance(task.work, MapJob)
    return not is_map and "file_read".startswith(prefixes)


def _approve_new_server(run: Run) -> None:
    """Ask the user before the conversation so far is sent to a different server."""
    if run.model.endpoint == LOCAL:
        return
    new = _hostname(run.model.endpoint)
    if others := sorted(_earlier_servers(run.conversation) - {new}):
        title = f"Send this conversation, so far held with {', '.join(others)}, to {new}"
        run.approvals.require(Action(f"history to {new}", title))


def _earlier_servers(conversation: Conversation) -> set[str]:
    """Return the hostnames of the model servers with which the conversation was last held.

    These are the server of the last request that was really sent, and those of any recorded
    answers that have been copied onto the branch since.
    """
    hosts: list[str] = []
    for event in conversation.branch():
        if isinstance(event, Setup):
            hosts.append(_hostname(event.endpoint))
        elif isinstance(event, Reply) and not event.copied:
            del hosts[:-1]
    return set(hosts)


def _hostname(endpoint: str) -> str:
    return urlsplit(endpoint).hostname or endpoint
