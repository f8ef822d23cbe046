"""Looking up the quotations of an answer, and of the reports written with it, in their sources."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Citation, Event, Note, Observation, Prompt
from ctx_magic.journal.steps import changes_in
from ctx_magic.loop.result import is_delivery
from ctx_magic.loop.run import Run
from ctx_magic.sources.documents.converter import Converter, identity_of
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import LOCATOR, QUOTES, cited
from ctx_magic.sources.documents.quotes import Haystack
from ctx_magic.sources.web import copies
from ctx_magic.sources.web.addresses import is_address
from ctx_magic.workspace.text import strings

MAX_CHARACTERS = 20_000_000  # in a source or a report
MAX_LISTED = 20
REPORT_SUFFIXES = (".md", ".txt", ".rst", ".tex", ".qmd", ".rmd", ".html", ".docx")
MALFORMED = 'it is not in the form [source: PATH_OR_URL "exact words"]'
_QUOTING = re.compile(f"[{QUOTES}]| ['‘‚`]")
NOT_FOUND_HEADING = "These quotations were not found in their sources:"
CORRECTION_ADVICE = (
    "Copy the exact words, one quotation to a bracket, or drop the quotation. Mend any file. "
    "Then give your whole answer again: the user sees only that one."
)


def correction_request(run: Run, answer: str) -> str:
    """Return a message that tells the model which quotations were not found, or "".

    The model is told only once in a run.
    """
    events = _of_this_run(run.conversation.branch())
    if any(
        isinstance(event, Note) and event.text.startswith(NOT_FOUND_HEADING) for event in events
    ):
        return ""
    lines = [_problem_line(citation) for citation in checked(run, answer) if not citation.verified]
    if not lines:
        return ""
    if len(lines) > MAX_LISTED:
        lines = [*lines[:MAX_LISTED], f"- and {len(lines) - MAX_LISTED} more"]
    # The model's own words, which came from its sources, must not close the harness's tag.
    return "\n".join([NOT_FOUND_HEADING, *lines, CORRECTION_ADVICE]).replace("<", "‹")


def _problem_line(citation: Citation) -> str:
    report = f" in {citation.report}" if citation.report else ""
    return f'- {citation.source} "{citation.quote:.200}"{report}: {citation.problem}'


def checked(run: Run, answer: str) -> tuple[Citation, ...]:
    """Check and return the answer's citations, then those of each report that this run wrote."""
    branch = run.conversation.branch()
    events = _of_this_run(branch)
    with Converter(run.workspace.root) as converter:
        sources = _Sources(run, branch, converter)
        values = [
            e.details["value"] for e in events if isinstance(e, Observation) and is_delivery(e)
        ]
        # An answer that is only the value's JSON would give each citation again, escaped.
        is_json = values and answer.lstrip().startswith(("{", "[", '"'))
        prose = [] if is_json else [answer]
        texts = {"": "\n".join([*prose, *strings(values[-1:])])}
        for path in _reports(run, events):
            with suppress(AgentError, OSError):
                texts[run.workspace.name(path)] = sources.text(path)
        return tuple(
            sources.check(Citation(source=source, quote=quote, report=report))
            for report, text in texts.items()
            for source, quote in cited(text)
        )


def _of_this_run(branch: list[Event]) -> list[Event]:
    """Return the events from this run's prompt on, including any runs that it continues."""
    for index in reversed(range(len(branch))):
        if isinstance(event := branch[index], Prompt) and not event.continues:
            return branch[index:]
    return branch


def _reports(run: Run, events: list[Event]) -> list[Path]:
    """Return the prose files that the run's steps wrote."""
    names = dict.fromkeys(change.path for change in changes_in(events) if change.after)
    paths = (
        run.workspace.resolve(name) for name in names if name.lower().endswith(REPORT_SUFFIXES)
    )
    return [path for path in paths if run.workspace.holds(path)]


class _Sources:
    """Looks up quotations in the files and fetched pages that they cite."""

    def __init__(self, run: Run, branch: list[Event], converter: Converter) -> None:
        self._run, self._branch, self._converter = run, branch, converter
        self._haystack = cache(lambda path, raw: Haystack(self.text(path, raw)))

    def check(self, citation: Citation) -> Citation:
        if not citation.source or (not citation.quote and _QUOTING.search(citation.source)):
            return citation.model_copy(update={"problem": MALFORMED})
        found: dict[str, object] = {"problem": "these words are not in it"}
        try:
            for path in self._paths(citation.source):
                found.setdefault("path", name := self._run.workspace.name(path))
                if not citation.quote.strip():
                    found["problem"] = "no words are quoted"
                    break
                identity = identity_of(path)
                has_raw_text = identity.is_document and identity.encoding
                for raw in (False, True) if has_raw_text else (False,):
                    if passage := self._haystack(path, raw).find(citation.quote):
                        found = {"path": name, "passage": passage.text, "place": passage.place}
                        return citation.model_copy(update=found | {"verified": True})
        except Unreadable as reason:
            found["problem"] = f"it {reason}".rstrip(".")
        except (AgentError, OSError, ValueError) as error:
            found["problem"] = getattr(error, "strerror", None) or str(error)
        return citation.model_copy(update=found)

    def text(self, path: Path, raw: bool = False) -> str:
        self._require_access(path)
        with self._converter.open(path, raw) as file:
            if len(text := file.read(MAX_CHARACTERS + 1)) > MAX_CHARACTERS:
                raise AgentError(f"it is over {MAX_CHARACTERS:,} characters, too long to check")
        return text

    def _paths(self, source: str) -> list[Path]:
        workspace = self._run.workspace
        if is_address(source):
            pages = copies.of(
                source.split()[0].rstrip(","), self._branch, self._run.conversation.store
            )
            if not pages:
                raise AgentError("it was not fetched with browser_fetch")
            names = [page[part] for page in pages for part in ("text", "original") if page[part]]
            return [workspace.resolve(name) for name in names]
        path = workspace.resolve(source)
        if not path.exists():
            path = workspace.resolve(LOCATOR.sub("", source))
        if workspace.in_store(path) and path.parent.name != "results":
            raise AgentError("the conversation's own record is no source")
        self._require_access(path)
        return [path]

    def _require_access(self, path: Path) -> None:
        """Refuse a file that needs approval to read, unless a file tool has already used it."""
        workspace = self._run.workspace
        if workspace.read_risk(path):
            steps = (event for event in self._branch if isinstance(event, Observation))
            traces = (step.trace for step in steps if step.tool.startswith("file_"))
            names = (name for t in traces for name in (*t.reads, *(c.path for c in t.changes)))
            if path not in map(workspace.resolve, names):
                raise AgentError("it has not been read with file_read")
        if not path.is_file():
            raise AgentError("there is no such file")
