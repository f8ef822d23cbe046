"""The answer, with its notes, what the run changed, and what it cost."""

from __future__ import annotations

from pathlib import Path

from markupsafe import Markup

from ctx_magic.journal.events import Child, Citation, End, Json
from ctx_magic.loop.console import CAVEAT, note, where
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.escaping import (
    EMPTY,
    as_markdown,
    file_address,
    join,
    markdown_as_html,
    tag,
    unbroken,
)
from ctx_magic.notebook.views.markup import FAILURE, LINE, folded, quiet
from ctx_magic.sources.documents.marks import numbered
from ctx_magic.workspace.text import clip, some

MAX_NOTES = 100
MAX_ITEMS = 8


def answer(state: CellState, end: End, root: Path, stars: Markup = EMPTY) -> Json:
    """Return the output for a finished run. `stars` is the HTML of its rating control."""
    text, citations = numbered(end.text, end.citations), end.citations[:MAX_NOTES]
    if state.items:  # A map's summary ends in JSON, which is shown as a table instead.
        text = text.partition("\n```")[0] + _first_items(state.items)
    lines = [CAVEAT] if citations else []
    if rest := end.citations[MAX_NOTES:]:
        unverified = sum(not citation.verified for citation in rest)
        lines.append(f"The journal has {len(rest)} more notes, of which {unverified} unverified.")
    variables = dict(sorted(end.variables.items(), key=lambda pair: "×" not in pair[1]))
    lines += [  # Tables and arrays are listed first.
        f"{label}: {some((f'{name} ({what})' for name, what in changed.items()), 12)}"
        for label, changed in (("Variables", variables), ("Files", end.files))
        if changed
    ]
    lines.append(state.cost)
    html = markdown_as_html(text)
    html += join(_note(n, citation, root) for n, citation in enumerate(citations, 1))
    html += join(map(quiet, lines)) + stars
    notes = [note(n, citation) for n, citation in enumerate(citations, 1)]
    return {
        "text/html": unbroken(tag("div", html)),
        "text/markdown": "\n\n".join(map(as_markdown, [text, *notes, *lines])),
        "text/plain": "\n".join([text, "", *notes, *lines]),
    }


def _first_items(items: list[Child]) -> str:
    """Return the first results of a map as a Markdown table."""
    rows = []
    for child in sorted(items, key=lambda child: child.position or 0)[:MAX_ITEMS]:
        value = child.text if child.value is None else child.value
        fields = value if isinstance(value, dict) else {"answer": value}
        outcome = fields if child.status == "done" else {"!": child.status}
        rows.append({"": child.label or child.name} | outcome)
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = [names, *([row.get(name, "") for name in names] for row in rows)]
    head, *body = ("|".join(["", *map(_cell, row), ""]) for row in table)
    more = len(items) - len(rows)
    return "\n".join(
        ["\n", head, "|-" * len(names) + "|", *body, f"\nand {more:,} more" if more else ""]
    )


def _cell(value: object) -> str:
    return f" {clip(' '.join(str(value).split()), 120)} ".replace("|", "\\|")


def _note(number: int, citation: Citation, root: Path) -> Markup:
    """Return a citation's footnote, which unfolds to show the quoted passage."""
    verdict = "✓ verified" if citation.verified else tag("b", "✗ unverified", style=FAILURE)
    quote = " ".join(citation.quote.split())
    passage = clip(" ".join(citation.passage.split()), 700)
    before, found, after = passage.partition(quote) if quote else (passage, "", "")
    body = EMPTY
    if quote and not found:
        body += tag("div", f"“{clip(quote, 400)}”")
    if passage:
        style = f"border-left:{LINE};padding-left:8px"
        body += tag("div", before, tag("b", found), after, style=style)
    if citation.problem:
        body += quiet(citation.problem)
    if citation.path:
        body += tag("a", "Open the source", href=file_address(root / citation.path))
    return folded(join([f"[{number}] {where(citation)} · ", verdict]), body)
