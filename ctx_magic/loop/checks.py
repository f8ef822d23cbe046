"""Checking an answer, and asking the model once to mend only the sentences that failed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ctx_magic.evidence.bindings import BINDING
from ctx_magic.evidence.sentences import Sentences
from ctx_magic.evidence.shown import of_last_run
from ctx_magic.evidence.tracing import Number
from ctx_magic.journal.events import Citation, End, Note
from ctx_magic.loop.binding import bound
from ctx_magic.loop.check_cache import LastCheck
from ctx_magic.loop.citations import looked_up
from ctx_magic.loop.result import numbers_of
from ctx_magic.loop.run import Run
from ctx_magic.sources.documents.marks import CITATION, cited

MAX_LISTED = 30
HEADING = "These checks failed."
ADVICE = "Bind, compute or drop each figure. Copy exact words, one quotation to a bracket."
MEND_SENTENCES = (
    "Then reply with only the corrected sentences, one to a line, as in `S1: …`. A bare `S1:` "
    "drops one. The rest of your answer stands."
)
MEND_FILES = "Mend each file with file_edit."
MEND_VALUE = "Then call result_submit again."
NO_SENTENCES = "Then reply OK. Your answer stands."
_LAST_CHECK = LastCheck[End]()


def checked(run: Run, answer: str) -> End:
    """Return the end of a run with this answer, whose bindings and quotations are checked."""

    def check() -> End:
        text, bindings = bound(run, answer)
        return End(status="done", text=text, bindings=bindings, citations=looked_up(run, text))

    return _LAST_CHECK.outcome(run.conversation, (run.conversation.head, answer), check)


def correction_request(run: Run, answer: str) -> Note | None:
    """Return a note that sends the answer back, if a check fails and none has been sent yet.

    A sub-agent's figures are left for its parent's answer.
    """
    events = of_last_run(run.conversation.branch())
    if any(isinstance(event, Note) and event.draft is not None for event in events):
        return None
    end = checked(run, answer).model_copy(update={"parent": run.conversation.head})
    # The cell shows the right page, but a file would keep the wrong one.
    misses = [c for c in end.citations if not c.verified or (c.problem and c.report)]
    is_subagent = "/agents/" in run.conversation.store.name
    numbers = [] if is_subagent else numbers_of(run.conversation, end)
    failures = [
        *(pair for citation in misses for pair in _of_citation(citation, answer)),
        *map(partial(_of_number, answer), (n for n in numbers if n.has_failed and not n.is_minor)),
    ]
    if not failures:
        return None
    sentences = Sentences(answer)
    groups: dict[tuple[int, int] | None, dict[str, None]] = {}
    for position, line in failures:
        span = None if position is None or run.schema else sentences.at(position)
        groups.setdefault(span, {})[line] = None
    others = list(groups.pop(None, ()))
    failed = sorted(filter(None, groups))[:MAX_LISTED]
    lines = [HEADING]
    for number, span in enumerate(failed, 1):
        lines += [f"S{number}: {answer[slice(*span)]}", *groups[span]]
    lines += others[:MAX_LISTED]
    if len(others) > MAX_LISTED:
        lines.append(f"- and {len(others) - MAX_LISTED} more")
    has_files = any(each.report for each in misses) or any(
        n.report and n.has_failed for n in numbers
    )
    closing = MEND_VALUE if run.schema else MEND_SENTENCES if failed else NO_SENTENCES
    lines.append(" ".join([ADVICE, *[MEND_FILES] * has_files, closing]))
    # The model's own words, which came from its sources, must not close the harness's tag.
    text = "\n".join(lines).replace("</", "‹/").replace("<harness", "‹harness")
    return Note(topic="loop", text=text, draft=answer, failed=tuple(failed))


def _of_citation(citation: Citation, answer: str) -> Iterator[tuple[int | None, str]]:
    """Yield each place of a failed citation in the answer, or None, with a line that says why."""
    report = f" in {citation.report}" if citation.report else ""
    line = f'- {citation.source} "{citation.quote:.200}"{report}: {citation.problem}'
    tags = () if citation.report else CITATION.finditer(answer)
    places = [tag.start() for tag in tags if cited(tag[0]) == [(citation.source, citation.quote)]]
    yield from ((place, line) for place in places)
    if not places:
        yield None, line


def _of_number(answer: str, number: Number) -> tuple[int | None, str]:
    """Return the place of a failed number in the answer, or None, with a line that says why."""
    if where := number.report or number.key:
        return None, f"- {number.text} in {where}: {number.problem}"
    position = number.start
    for found in BINDING.finditer(answer):  # The number's place is in the text without them.
        if found.start() + len(found["shown"]) <= position:
            position += len(found[0]) - len(found["shown"])
    return position, f"- {number.text}: {number.problem}"
