"""Looking up the quotations of an answer and its reports."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.evidence import claims
from ctx_magic.evidence.report_files import REPORT_SUFFIXES, text_of
from ctx_magic.evidence.shown import Shown, of_last_run, origin_of, shown_in
from ctx_magic.evidence.typed import typed_into
from ctx_magic.journal.events import Citation, Event, Observation
from ctx_magic.journal.steps import changes_in
from ctx_magic.loop.run import Run
from ctx_magic.sources.documents.converter import Converter, identity_of
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import (
    QUOTES,
    cited,
    pages_named,
    quoted_before,
    without_locator,
)
from ctx_magic.sources.documents.quotes import Haystack
from ctx_magic.sources.records.reference import is_retracted_file
from ctx_magic.sources.web import copies
from ctx_magic.sources.web.addresses import is_address
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import strings

MAX_CHARACTERS = 20_000_000  # in a source or a report
MALFORMED = 'it is not in the form [source: PATH_OR_URL "exact words"]'
OWN_WORDS = "the agent itself wrote these words into that file"
_QUOTING = re.compile(f"[{QUOTES}]| ['‘‚`]")


def looked_up(run: Run, answer: str) -> tuple[Citation, ...]:
    """Check and return the answer's citations, then those of each report that this run wrote."""
    branch = run.conversation.branch()
    events = of_last_run(branch)
    with Converter(run.workspace.root) as converter:
        sources = _Sources(run, branch, converter)
        values = claims.delivered(events)
        # An answer that is only the value's JSON would give each citation again, escaped.
        prose = [] if claims.is_only_value(answer, values) else [answer]
        texts = {"": "\n".join([*prose, *strings(values)])}
        for path in _reports(run, events):
            with suppress(AgentError, OSError):
                texts[run.workspace.name(path)] = sources.text(path)
        return tuple(c for report, text in texts.items() for c in sources.check_all(text, report))


def _reports(run: Run, events: list[Event]) -> list[Path]:
    """Return the prose files that the run's steps wrote."""
    names = dict.fromkeys(change.path for change in changes_in(events) if change.after)
    paths = (
        run.workspace.resolve(name) for name in names if name.lower().endswith(REPORT_SUFFIXES)
    )
    return [path for path in paths if run.workspace.holds(path)]


def _copies_of(page: dict[str, str]) -> tuple[str, str]:
    """Return a fetched page's two files. A PDF comes before its text, since it opens at a page."""
    text, original = page["text"], page["original"]
    return (original, text) if original.endswith(".pdf") else (text, original)


class _Sources:
    """Looks up quotations in the files and fetched pages that they cite."""

    def __init__(self, run: Run, branch: list[Event], converter: Converter) -> None:
        self._run, self._branch, self._converter = run, branch, converter
        self._haystack = cache(lambda path, raw: Haystack(self.text(path, raw)))

    def check_all(self, text: str, report: str) -> Iterator[Citation]:
        """Check a text's citations. One fails if words that are quoted beside it are not found."""
        beside = quoted_before(text)
        for source, quote in cited(text):
            origin = origin_of(without_locator(source), self._steps) if STORE in source else ""
            citation = self.check(
                Citation(source=source, quote=quote, report=report, origin=origin)
            )
            if citation.verified:
                for words in beside.get((source, quote), ()):
                    if not self.check(Citation(source=source, quote=words)).verified:
                        problem = f"the words quoted before it, “{words:.200}”, are not in it"
                        citation = citation.model_copy(
                            update={"verified": False, "problem": problem}
                        )
            yield citation

    def check(self, citation: Citation) -> Citation:
        if not citation.source or (not citation.quote and _QUOTING.search(citation.source)):
            return citation.model_copy(update={"problem": MALFORMED})
        is_listed = any("retracted" in page for page in self._pages(citation.source))
        if is_listed or is_retracted_file(without_locator(citation.source)):
            citation = citation.model_copy(update={"is_retracted": True})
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
                    pages, shown = pages_named(citation.source), partial(self._shown_of, name)
                    if passage := self._haystack(path, raw).find(citation.quote, pages, shown):
                        if self._is_own_writing(citation.quote, name):
                            return citation.model_copy(update={"path": name, "problem": OWN_WORDS})
                        found = {"path": name, "passage": passage.text, "place": passage.place}
                        if passage.is_elsewhere:
                            found["problem"] = f"it is on {passage.place}, not on page {pages[0]}"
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

    def _shown_of(self, name: str) -> str:
        """Return all that the model was shown by the steps that read this file."""
        return "\n".join(s.text for s in self._steps if name in (*s.trace.reads, *s.saved))

    def _is_own_writing(self, quote: str, name: str) -> bool:
        """Whether the model typed the words into the file, which did not hold them before."""
        if not any(Haystack(text).find(quote) for text in typed_into(name, self._steps)):
            return False
        before = next((c.before for c in changes_in(self._branch) if c.path == name), "")
        return not Haystack(text_of(self._run.conversation.store, name, before or "")).find(quote)

    @cached_property
    def _steps(self) -> list[Shown]:
        return shown_in(self._branch, self._run.workspace.root)

    def _pages(self, source: str) -> list[dict[str, str]]:
        """Return the records of the stored copies of a source, if it is an address."""
        if not is_address(source):
            return []
        return copies.of(source.split()[0].rstrip(","), self._branch, self._run.conversation.store)

    def _paths(self, source: str) -> list[Path]:
        workspace = self._run.workspace
        if is_address(source):
            pages = self._pages(source)
            if not pages:
                raise AgentError("it was not fetched with browser_fetch")
            names = [name for page in pages for name in _copies_of(page) if name]
            return [workspace.resolve(name) for name in names]
        path = workspace.resolve(source)
        if not path.exists():
            path = workspace.resolve(without_locator(source))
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
