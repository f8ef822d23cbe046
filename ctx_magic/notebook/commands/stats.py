"""Show each request's tokens and dollars, and the cause of each cache miss."""

from __future__ import annotations

from IPython.display import display

from ctx_magic.context.statistics import KINDS, totals, turns
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.views.chart import remarks
from ctx_magic.notebook.views.markup import footer, table

COLUMNS = {
    "request": ("#", "d"),
    "prompt": ("prompt", ",d"),
    "read": ("read", ",d"),
    "written": ("written", ",d"),
    "uncached": ("uncached", ",d"),
    "output": ("output", ",d"),
    "hit_rate": ("hit rate", ".0%"),
    "dollars": ("dollars", ".4f"),
    "saved": ("saved", ".4f"),
    "first_token": ("first token, s", ".2f"),
}


def run(session: Session, arguments: str) -> None:
    events = [event for _, event in session.cells.page_events()]
    if not (records := turns(events)):
        print("No request has been made for this notebook's cells.")
        return
    header = [*(title for title, _ in COLUMNS.values()), "notes"]
    rows = [
        [*(_cell(r[key], form) for key, (_, form) in COLUMNS.items()), remarks(r)] for r in records
    ]
    last = next((record for record in reversed(records) if record["size_system"]), records[-1])
    sizes = [f"{kind} {size:,}" for kind in KINDS if (size := last[f"size_{kind}"])]
    lines = [footer(totals(events)), f"Tokens in the last prompt, about: {', '.join(sizes)}"]
    display(table(header, rows, texts=1, above=lines), raw=True)


def _cell(value: object, form: str) -> str:
    return "unknown" if value is None else format(value, form)
