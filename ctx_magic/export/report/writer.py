"""Putting a report together, and writing it without harm to what is there."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.evidence.tracing import tally
from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.export.report import audit, draft, formats, map_tables, methods, pictures
from ctx_magic.export.report.document import Document, plain
from ctx_magic.export.report.findings import ReportBody
from ctx_magic.export.report.input_files import as_last_run
from ctx_magic.export.report.references import References
from ctx_magic.export.report.tree import Drawing, node, parsed
from ctx_magic.history.cell_answers import Answer
from ctx_magic.journal.events import End, Event, Refresh, is_leaf
from ctx_magic.loop.conversation import Conversation
from ctx_magic.sources.documents import pandoc
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.pandoc import Node
from ctx_magic.subagents.results import Results
from ctx_magic.workspace import secret_check
from ctx_magic.workspace.files import REPORT, digest, write_atomically
from ctx_magic.workspace.paths import STORE, Workspace
from ctx_magic.workspace.text import some

WRITTEN = f"{STORE}/reports.txt"  # the hash of each file, so that an edited one is recognised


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
    maps: Iterable[Results],
    allows_secrets: bool,
) -> str:
    """Write a report of the conversation's answers and its audit, and return a summary.

    If `source` names a file that the agent wrote, the report is made from that file instead.
    `stale` gives what has changed since each answer, and `cells` traces the user's own cells.
    `answers` are those that this kernel has given or replayed, in order.
    `maps` are the results of maps among the user's variables.
    """
    path, recorded = workspace.resolve(name), conversation.branch()
    branch = as_last_run(recorded, answers)
    if path.suffix.lower() not in formats.OPTIONS:
        raise AgentError("%agent report needs a path that ends in .docx, .html, .md or .tex.")
    if not any(isinstance(event, End) and event.status == "done" for event in branch):
        raise AgentError("There is nothing to report: no agent cell has an answer. Run All first.")

    document, beside = Document(plain(title)), path.with_name(f"{path.name}.audit.md")
    findings = ReportBody(document, branch, conversation, workspace)
    history = _with_refreshes(branch, conversation.journal.events)
    folder = workspace.resolve(source).parent if source else workspace.root
    try:
        if source:
            findings.add_draft(workspace.resolve(source), stale)
        else:
            findings.add_answers(stale)
        map_tables.disclose_others(document, maps)
        named = {k: draft.named_files(k, document, folder, branch, workspace) for k in draft.FILES}
        statement = [
            "## Methods: use of a language model" if source else "## Methods",
            *methods.statement(document, history, workspace.root, beside.name),
        ]
        tree = _cited(document, branch, named, folder, workspace)
        tree["blocks"] += parsed(["\n\n".join(statement)])["blocks"]
        files = formats.files(tree, path, named["reference-doc"], document)
    except Unreadable as reason:
        raise AgentError(f"The report {reason}") from None
    record = [
        f"# Audit of {plain(path.name)}",
        f"Made from the journal, with no model. The report's SHA-256 is {digest(files[path])}",
        *audit.sections(document, history, workspace.root, cells),
        *audit.newer_inputs(recorded, branch),
    ]
    files[beside] = "\n\n".join([*record, f"{REPORT.decode()}\n"]).encode()
    links = [part["c"][2][0] for part in pandoc.nodes(tree) if part["t"] == "Link"]
    texts = {
        "the report": "\n".join([pandoc.words(tree), *links]),
        "its audit": "\n".join(record).replace("\\", ""),
    }
    secret_check.refuse(list(texts.items()), allows_lookalikes=allows_secrets)
    _write(files, workspace)
    summary = f"Wrote {workspace.name(path)} and {beside.name}: {_counts(document)}"
    if findings.is_out_of_date:
        summary += " Some of it is marked as out of date. Run All first."
    return summary


def _cited(
    document: Document,
    branch: list[Event],
    named: dict[str, dict[str, bytes]],
    folder: Path,
    workspace: Workspace,
) -> Node:
    """Return the report's tree, with its title, marks, pictures and references."""
    tree = parsed([f"# {document.title}", *document.blocks])
    shown = {key: value for key, value in document.front_matter.items() if key in draft.SHOWN}
    tree["meta"] = {"title": node("MetaInlines", tree["blocks"].pop(0)["c"][2])} | shown
    with Converter(workspace.root) as converter:
        references = References(document, branch, workspace, converter)
        for name, data in named["bibliography"].items():
            references.add_bibliography(name, data)
        picture = partial(pictures.embedded, document=document, folder=folder, workspace=workspace)
        tree = Drawing(document, references.cite, picture).drawn(tree)
    return references.resolved(tree, named["csl"])


def _counts(document: Document) -> str:
    words = f"numbers: {tally(document.numbers)}"
    if citations := document.citations:
        words += f"; {sum(c.verified for c in citations)} of {len(citations)} quotations verified"
    if document.unknown_keys:
        words += f". Not in the bibliography: {some(dict.fromkeys(document.unknown_keys), 12)}"
    if document.left_out:
        words += f". Left out: {some(dict.fromkeys(document.left_out), 12)}"
    return f"{words}."


def _with_refreshes(branch: list[Event], events: list[Event]) -> list[Event]:
    """Return the branch with each refresh that needed no request, which no branch holds."""
    refreshes = [e for e in events if isinstance(e, Refresh) and e.causes and is_leaf(e, events)]
    return [e for event in branch for e in (event, *(r for r in refreshes if r.parent == event.id))]


def _write(files: dict[Path, bytes], workspace: Workspace) -> None:
    """Write the files, unless one would replace anything but a report's that nobody has changed."""
    record = workspace.root / WRITTEN
    hashes = record.read_text("utf-8").split() if record.exists() else []
    for path in files:
        if path.exists() and not (path.is_file() and digest(path.read_bytes()) in hashes):
            raise AgentError(
                f"{workspace.name(path)} exists, and is not as this command left it. "
                "Choose another name, or delete it."
            )
    with record.open("a", encoding="utf-8") as file:
        file.writelines(f"{digest(data)}\n" for data in files.values())
    for path, data in files.items():
        write_atomically(path, data)
