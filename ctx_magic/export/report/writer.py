"""Putting a report together, and writing it without harm to what is there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.evidence.tracing import tally
from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.export.report import as_html, as_markdown, as_word, methods
from ctx_magic.export.report.document import Document, plain, printable
from ctx_magic.export.report.findings import ReportBody
from ctx_magic.export.report.input_files import as_last_run
from ctx_magic.history.cell_answers import Answer
from ctx_magic.journal.events import End, Event, Refresh, is_leaf
from ctx_magic.journal.steps import changes_in
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import opens_run
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.workspace import secret_check
from ctx_magic.workspace.files import digest, write_atomically
from ctx_magic.workspace.paths import STORE, Workspace

WRITTEN = f"{STORE}/reports.txt"  # the hash of each report, so that an edited one is recognised
SOURCES = (".md", ".txt", ".qmd", ".rmd")


def write_report(
    name: str,
    conversation: Conversation,
    workspace: Workspace,
    *,
    source: str,
    title: str,
    stale: Mapping[float, list[str]],
    answers: Iterable[Answer],
    cells: Iterable[CellTrace],
    made_safe: Callable[[str], str],
    allows_secrets: bool,
) -> str:
    """Write a report of the conversation's answers, and return a summary for the user.

    If `source` names a file that the agent wrote, the report is made from that file instead.
    `stale` gives what has changed since each answer, and `cells` traces the user's own cells.
    `answers` are those that this kernel has given or replayed, in order.
    """
    renderers: dict[str, Callable[[Document], bytes]] = {
        ".html": as_html.render,
        ".docx": as_word.render,
        ".md": partial(as_markdown.render, made_safe=made_safe),
    }
    path, recorded = workspace.resolve(name), conversation.branch()
    branch = as_last_run(recorded, answers)
    if (render := renderers.get(path.suffix.lower())) is None:
        raise AgentError("%agent report needs a path that ends in .html, .docx or .md.")
    if not any(isinstance(event, End) and event.status == "done" for event in branch):
        raise AgentError("There is nothing to report: no agent cell has an answer. Run All first.")
    _protect(path, workspace)

    document = Document(title)
    edits: list[str] = []
    findings = ReportBody(document, branch, conversation.store, workspace)
    if source:
        text, edits = _source_text(source, branch, workspace)
        findings.add_file(workspace.resolve(source), text)
        findings.note_reviews()
        changes = {change for e in branch if opens_run(e) for change in stale.get(e.time, ())}
        findings.label("report", branch, sorted(changes))
    else:
        document.blocks.append(f"# {plain(title)}")
        findings.add_answers(stale)
    history = _with_refreshes(branch, conversation.journal.events)
    document.closing = [
        *methods.sources(document, branch),
        *methods.numbers(document),
        *methods.statement(document, history, workspace.root, [*edits, *findings.reviews], cells),
        *methods.newer_inputs(recorded, branch),
    ]
    texts = [document.body, document.appendix, *(note.text for note in document.footnotes)]
    whole = printable("\n".join(texts)).replace("\\", "")
    secret_check.refuse([("the report", whole)], allows_lookalikes=allows_secrets)
    write_atomically(path, data := render(document))
    with (workspace.root / WRITTEN).open("a", encoding="utf-8") as file:
        file.write(f"{digest(data)}\n")

    verified = sum(note.citation.verified for note in document.footnotes)
    notes = f"{verified} of {len(document.footnotes)} quotations verified"
    counts = [f"numbers: {tally(document.numbers)}", *([notes] if document.footnotes else [])]
    summary = f"Wrote {workspace.name(path)}: {'; '.join(counts)}."
    if findings.is_out_of_date:
        summary += " Some of it is marked as out of date. Run All first."
    return summary


def _with_refreshes(branch: list[Event], events: list[Event]) -> list[Event]:
    """Return the branch with each refresh that needed no request, which no branch holds."""
    refreshes = [e for e in events if isinstance(e, Refresh) and e.causes and is_leaf(e, events)]
    return [e for event in branch for e in (event, *(r for r in refreshes if r.parent == event.id))]


def _protect(path: Path, workspace: Workspace) -> None:
    """Refuse to replace anything but a report that nobody has changed."""
    record = workspace.root / WRITTEN
    hashes = record.read_text("utf-8").split() if record.exists() else []
    if path.exists() and not (path.is_file() and digest(path.read_bytes()) in hashes):
        raise AgentError(
            f"{workspace.name(path)} exists, and is not a report as this command left it. "
            "Choose another name, or delete it."
        )


def _source_text(source: str, branch: list[Event], workspace: Workspace) -> tuple[str, list[str]]:
    """Return the text of the agent's file, and a sentence if a person has since edited it."""
    path = workspace.resolve(source)
    states = {change.path: change.after for change in changes_in(branch) if change.after}
    known = sorted(name for name in states if name.lower().endswith(SOURCES))
    if (name := workspace.name(path)) not in known or not path.is_file():
        advice = f"It wrote {', '.join(known)}." if known else "It wrote none."
        raise AgentError(f"--from needs a Markdown file that the agent wrote here. {advice}")
    with Converter(workspace.root) as converter, converter.open(path, raw=True) as file:
        text = file.read()
    is_edited = digest(path.read_bytes()) != states[name]
    return text, [f"{name} was edited after the agent wrote it."] if is_edited else []
