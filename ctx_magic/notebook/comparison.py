"""Show two runs side by side without saying which is which, and store the user's picks."""

from __future__ import annotations

import base64
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path

from markupsafe import Markup

from ctx_magic.errors import AgentError
from ctx_magic.evidence.tracing import Number
from ctx_magic.journal.events import End, Event, Json, Observation
from ctx_magic.journal.steps import changes_in
from ctx_magic.loop.result import Result
from ctx_magic.notebook.ratings import described, find_run
from ctx_magic.notebook.views.answer import checked_html, checked_lines
from ctx_magic.notebook.views.escaping import as_markdown, join, markdown_as_html, tag, unbroken
from ctx_magic.notebook.views.markup import LINE, heading, quiet, verbatim
from ctx_magic.replay.recordings import last_prompt
from ctx_magic.sources.documents.marks import numbered
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import clip

PICKS = f"{STORE}/picks.jsonl"
SIDES = ("left", "right")
CHOICES = (*SIDES, "tie")
IMAGE_SUBTYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".svg": "svg+xml"}
TEXTS = (".md", ".txt")
A_REPORT = "a report"
MAX_FILES = 6
MAX_FILE_SIZE = 3_000_000  # bytes
MAX_TEXT = 20_000


@dataclass(frozen=True)
class ComparedRun:
    """One side of a comparison. `about` holds the details that are hidden until the pick."""

    text: str
    html: Markup
    about: Json

    @classmethod
    def of(cls, name: str, result: Result, root: Path) -> ComparedRun:
        """Collect the answer, plots and reports of the run stored in the variable `name`."""
        found = find_run(result.events[-1].time, root)
        if found is None:
            raise AgentError(f"`{name}` was not run in this folder, or its journal is gone.")
        journal, branch = found
        events = journal.branch(branch[-1].id, last_prompt(branch).id)
        steps = [e for e in events if isinstance(e, Observation) and e.tool == "python_run"]
        plots = [image for step in steps for image in step.images]
        wanted = TEXTS if plots else (*TEXTS, *IMAGE_SUBTYPES)  # a saved plot would be there twice
        files = _files(events, wanted, root, journal.path.parent)
        end, numbers = _blind(result)
        text = "\n\n".join([numbered(end.text, end.citations), *checked_lines(end, numbers)])
        parts = [
            checked_html(end.text, end, numbers, root),
            *(_picture(plot.media_type, plot.data) for plot in plots[-MAX_FILES:]),
            *(_file(suffix, data) for suffix, data in files),
        ]
        return cls(text, join(parts), {"name": name, **described(branch)})


def _blind(result: Result) -> tuple[End, list[Number]]:
    """Return the answer and its verdicts, without the file names and code that could reveal it."""
    unnamed = {"report": A_REPORT}
    citations = tuple(c.model_copy(update=unnamed) if c.report else c for c in result.citations)
    end = End(status="done", text=result.text, citations=citations, coverage=result.coverage)
    return end, [replace(n, code="", report=A_REPORT if n.report else "") for n in result.numbers]


def side_by_side(entries: list[ComparedRun]) -> Json:
    style = f"flex:1 1 280px;min-width:0;border:{LINE};border-radius:6px;padding:8px 12px"
    titled = list(zip(map(str.title, SIDES), entries, strict=True))
    html = join(tag("div", heading(side), e.html, style=style) for side, e in titled)
    return {
        "text/html": unbroken(tag("div", html, style="display:flex;gap:12px;margin-bottom:8px")),
        "text/markdown": "\n\n".join(f"**{side}**\n\n{as_markdown(e.text)}" for side, e in titled),
        "text/plain": "\n\n".join(f"{side}:\n{entry.text}" for side, entry in titled),
    }


def keep(root: Path, entries: list[ComparedRun], choice: str) -> Json:
    """Append the user's pick to the file of picks, and return its record."""
    record = {"time": time.time(), "pick": choice}
    record |= {side: entry.about for side, entry in zip(SIDES, entries, strict=True)}
    with (root / PICKS).open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")
    return record


def picked_before(root: Path, entries: list[ComparedRun]) -> Json | None:
    """Return the pick that was made between these two runs, if there is one."""
    times = {entry.about["time"] for entry in entries}
    return next((r for r in picks(root) if {r[side].get("time") for side in SIDES} == times), None)


def picks(root: Path) -> list[Json]:
    """Return the picks made in this workspace, oldest first."""
    if not (path := root / PICKS).exists():
        return []
    try:
        return list(map(json.loads, path.read_bytes().splitlines()))
    except ValueError:
        raise AgentError(f"{path} is damaged. Mend or delete the line that is not JSON.") from None


def _files(
    events: list[Event], suffixes: tuple[str, ...], root: Path, store: Path
) -> list[tuple[str, bytes | None]]:
    """Return the suffix and content of each report or picture, as this run left it.

    The other run may have written to the same names, so contents are checked by hash.
    """
    hashes = {change.path: change.after for change in changes_in(events)}
    found = []
    for name, wanted in hashes.items():
        if wanted and (suffix := Path(name).suffix.lower()) in suffixes:
            paths = [p for p in (store / "versions" / wanted, root / name) if p.is_file()]
            copies = (p.read_bytes() for p in paths if p.stat().st_size <= MAX_FILE_SIZE)
            found.append((suffix, next((data for data in copies if digest(data) == wanted), None)))
    return found[-MAX_FILES:]


def _file(suffix: str, data: bytes | None) -> Markup:
    """Show a file without its name, which could reveal the run that made it."""
    if data is None:
        body = quiet(f"A {suffix} file, which has changed since or is too large to show.")
    elif suffix in IMAGE_SUBTYPES:
        body = _picture(f"image/{IMAGE_SUBTYPES[suffix]}", base64.b64encode(data).decode())
    else:
        text = clip(data.decode(errors="replace"), MAX_TEXT)
        body = markdown_as_html(text) if suffix == ".md" else verbatim(text)
    return tag("div", body, style=f"border-top:{LINE};margin-top:8px;padding-top:8px")


def _picture(media_type: str, data: str) -> Markup:
    image = Markup('<img alt="A plot" src="data:{};base64,{}" style="{}">')
    return image.format(media_type, data, "max-width:100%;background:white")
