"""The answer, with its notes, what the run changed, and what it cost."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from ctx_magic.evidence.tracing import Number, evidence_line
from ctx_magic.journal.events import Citation, End, Json
from ctx_magic.loop.console import CAVEAT, guidance, note, where
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.escaping import EMPTY, as_markdown, file_address, join, tag, unbroken
from ctx_magic.notebook.views.markup import FAILURE, LINE, QUIET, folded, quiet
from ctx_magic.notebook.views.numbers import HIGHLIGHT, elsewhere, marked_html
from ctx_magic.sources.documents.marks import numbered
from ctx_magic.sources.documents.quotes import highlighted
from ctx_magic.subagents.maps import results_file
from ctx_magic.workspace.text import clip, counted, some

MAX_NOTES = 100


def answer(
    state: CellState, end: End, root: Path, stars: Markup = EMPTY, numbers: Sequence[Number] = ()
) -> Json:
    """Return the output for a finished run. `stars` is the HTML of its rating control."""
    text = results_file.for_people(end.text) if state.items else end.text
    variables = dict(sorted(end.variables.items(), key=lambda pair: "×" not in pair[1]))
    lines = [  # Tables and arrays are listed first.
        f"{label}: {some((f'{name} ({what})' for name, what in changed.items()), 12)}"
        for label, changed in (("Variables", variables), ("Files", end.files))
        if changed
    ]
    lines += filter(None, [guidance(end), state.cost])
    html = checked_html(text, end, numbers, root) + join(map(quiet, lines)) + stars
    parts = [*checked_lines(end, numbers), *lines]
    text = numbered(text, end.citations)
    return {
        "text/html": unbroken(tag("div", html)),
        "text/markdown": "\n\n".join(map(as_markdown, [text, *parts])),
        "text/plain": "\n".join([text, "", *parts]),
    }


def checked_html(text: str, end: End, numbers: Sequence[Number], root: Path) -> Markup:
    """Render an answer with its marked numbers, its footnotes and a line on its evidence.

    If every quotation is verified, the footnotes fold into one line.
    """
    html = marked_html(text, end.citations, numbers)
    if end.citations:
        shown = enumerate(end.citations[:MAX_NOTES], 1)
        notes = join(_note(n, citation, root) for n, citation in shown)
        notes += join(map(quiet, _below_notes(end)))
        if all(c.verified and not (c.problem or c.is_retracted) for c in end.citations):
            title = f"✓ {counted(len(end.citations), 'quotation')} verified"
            notes = folded(tag("span", title, style=QUIET), notes)
        html += notes
    html += elsewhere(numbers)
    if line := evidence_line(numbers, end.coverage):
        html += quiet(line)
    return html


def checked_lines(end: End, numbers: Sequence[Number]) -> list[str]:
    """Return the verdicts on an answer as lines of plain text."""
    notes = [note(n, citation) for n, citation in enumerate(end.citations[:MAX_NOTES], 1)]
    return list(filter(None, [*notes, *_below_notes(end), evidence_line(numbers, end.coverage)]))


def _below_notes(end: End) -> list[str]:
    lines = [CAVEAT] if end.citations else []
    if rest := end.citations[MAX_NOTES:]:
        unverified = sum(not citation.verified for citation in rest)
        lines.append(f"The journal has {len(rest)} more notes, of which {unverified} unverified.")
    return lines


def _note(number: int, citation: Citation, root: Path) -> Markup:
    """Return a citation's footnote, which unfolds to show the quoted passage."""
    verdict = "✓ verified" if citation.verified else tag("b", "✗ unverified", style=FAILURE)
    if citation.verified and citation.problem:
        verdict += ", page corrected"
    quote = " ".join(citation.quote.split())
    before, found, after = highlighted(citation.passage, quote)
    body = EMPTY
    if quote and not found:
        body += tag("div", f"“{clip(quote, 400)}”")
    if citation.passage:
        words = tag("b", clip(found, 400), style=HIGHLIGHT)
        body += tag(
            "div", clip(before, 700), words, after, style=f"border-left:{LINE};padding-left:8px"
        )
    if citation.problem:
        body += quiet(citation.problem)
    if citation.path:
        body += tag("a", "Open the source", href=source_address(citation, root))
    return folded(join([f"[{number}] {where(citation)} · ", verdict]), body)


def source_address(citation: Citation, root: Path) -> str:
    """Return a link to the quotation's place in its file."""
    return file_address(root / citation.path) + _fragment(citation)


def _fragment(citation: Citation) -> str:
    """Return what makes a viewer go to the page of a PDF, or to the line of a text (RFC 5147)."""
    kind, _, number = citation.place.partition(" ")
    if kind == "page" and citation.path.lower().endswith(".pdf"):
        return f"#page={number}"
    return f"#line={int(number) - 1}" if kind == "line" and number.isdigit() else ""
