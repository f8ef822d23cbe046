"""All that the model was shown and did not write itself: results of steps, and the user's words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Child, End, Event, Json, Note, Observation, Prompt, Trace
from ctx_magic.journal.file import Journal
from ctx_magic.journal.steps import calls_in
from ctx_magic.workspace.paths import STORE

USER, SESSION = "your words", "your session"
CODE_TOOLS = ("python_run", "shell_run")
# What these tools give back is a model's own writing, or a mere receipt.
NOT_EVIDENCE = ("agent_", "plan_", "result_", "context_", "file_write", "file_edit")
PAGING_FACTS = ("lines", "next page", "starts on", "exit code")


@dataclass(frozen=True, eq=False)
class Shown:
    """One text that the model was shown, with the step that gave it, if a step did."""

    name: str  # such as "step 3" or "your words"
    text: str
    tool: str = ""
    input: Json = field(default_factory=dict)
    trace: Trace = field(default_factory=Trace)
    facts: dict[str, str] = field(default_factory=dict)
    saved: tuple[str, ...] = ()  # the store's copies of its result and its arguments
    copy_of: str = ""  # what it is, if the step read one of the store's copies
    is_current: bool = False  # It is a result of the last run, and nothing under it has changed.
    is_cited: bool = False  # It is the passage around a verified quotation.

    @property
    def code(self) -> str:
        return str(self.input.get("code") or self.input.get("command") or "")

    @property
    def is_document(self) -> bool:
        return bool(self.tool) and self.tool not in CODE_TOOLS

    @property
    def is_evidence(self) -> bool:
        """Whether a number may be traced to this text.

        It may not if the text can hold the model's own words, as a plan or the journal does.
        """
        path = str(self.input.get("path", ""))
        is_record = path.startswith(f"{STORE}/") and "/results/" not in path
        return not (is_record or self.tool.startswith(NOT_EVIDENCE))


def of_last_run(branch: list[Event]) -> list[Event]:
    """Return the events from the last run's prompt on, including any runs that it continues."""
    for index in reversed(range(len(branch))):
        if isinstance(event := branch[index], Prompt) and not event.continues:
            return branch[index:]
    return branch


def is_map(events: Iterable[Event]) -> bool:
    """Whether the run is a map, whose answer is the program's summary of its items."""
    return any(isinstance(e, Child) and e.position is not None and not e.call for e in events)


def shown_in(events: list[Event], root: Path, *, names_prompts: bool = False) -> list[Shown]:
    """Return each text that the model was shown in these events, oldest first.

    A step gets a name such as "step 3 of prompt 2". For the last run, "of prompt 2" is left off
    unless `names_prompts` is set.
    """
    calls, found = calls_in(events), list[Shown]()
    this_run = of_last_run(events)[0] if events else None
    prompts, steps, suffix, has_items, first = 0, 0, "", False, 0
    for event in events:
        if isinstance(event, Prompt):
            if not event.continues:
                prompts, steps, has_items, first = prompts + 1, 0, False, len(found)
                suffix = "" if event is this_run and not names_prompts else f" of prompt {prompts}"
            found += [Shown(SESSION, event.briefing), Shown(USER, event.text)]
        elif isinstance(event, Note) and event.topic == "user":
            found.append(Shown(USER, event.text))
        elif isinstance(event, Observation) and event.call in calls:
            steps += 1
            name = USER if event.tool == "user_ask" else f"step {steps}{suffix}"
            step = _of_step(name, event, calls[event.call].input)
            found.append(replace(step, copy_of=origin_of(str(step.input.get("path")), found)))
        elif isinstance(event, Child) and is_map([event]):
            has_items = True
        elif isinstance(event, Child):
            found += _of_subagent(event, root)
        elif isinstance(event, End) and has_items:
            found.append(Shown(f"the map's results{suffix}", event.text))
        elif isinstance(event, End):
            found.append(computed_in(event))
    return [*found[:first], *_with_currency(found[first:])]


def origin_of(path: str, shown: list[Shown]) -> str:
    """Return a name that the user knows for a stored copy of a result, or "" for any other path."""
    copied = (step for step in shown if path in step.saved)
    if not path.startswith(f"{STORE}/") or not (step := next(copied, None)):
        return ""
    source = step.copy_of or step.input.get("path") or step.input.get("url")
    return f"{source} as in {step.name}" if source else f"the result of {step.name}"


def computed_in(end: End) -> Shown:
    """Return the values that an answer's bindings gave, which the model may state again."""
    held = (b for b in end.bindings or () if b.verdict == "computed" and b.value not in b.literals)
    return Shown("an answer", " ; ".join(binding.value for binding in held))


def _with_currency(shown: list[Shown]) -> list[Shown]:
    """Mark each result as current, unless a later step changed a variable or a file behind it."""
    names: set[str] = set()
    paths: set[str] = set()
    marked = []
    for step in reversed(shown):
        trace = step.trace
        is_intact = names.isdisjoint([*trace.variables, *trace.assigned]) and paths.isdisjoint(
            trace.reads
        )
        marked.append(replace(step, is_current=bool(step.tool) and step.name != USER and is_intact))
        names |= {name for name, (was, now) in trace.assigned.items() if was != now}
        paths |= {change.path for change in trace.changes}
    return marked[::-1]


def _of_step(name: str, result: Observation, arguments: Json) -> Shown:
    facts = [f"{key}: {value}" for key, value in result.facts.items() if key not in PAGING_FACTS]
    text = "\n".join([result.text, *facts]) if facts else result.text
    saved = tuple(filter(None, [result.saved, *result.saved_arguments.values()]))
    return Shown(name, text, result.tool, arguments, result.trace, result.facts, saved)


def _of_subagent(child: Child, root: Path) -> Iterator[Shown]:
    """Yield the results of a sub-agent's steps.

    They come in full from its own journal if that is here, or else from the parent's short copies.
    """
    name, path = f"a step of {child.name}", (root / child.journal).resolve()
    steps: tuple[Shown, ...] = ()
    if path.is_relative_to(root / STORE) and path.is_file():
        with suppress(AgentError, OSError):
            steps = _steps_in_journal(name, path)
    yield from steps or (Shown(name, s.result, s.tool, s.input, s.trace) for s in child.steps)


@lru_cache(maxsize=64)
def _steps_in_journal(name: str, path: Path) -> tuple[Shown, ...]:
    journal = Journal(path)
    journal.read()
    events = of_last_run(journal.events)
    calls = calls_in(events)
    results = (e for e in events if isinstance(e, Observation) and e.call in calls)
    return tuple(_of_step(name, result, calls[result.call].input) for result in results)
