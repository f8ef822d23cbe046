"""What `file_read` shows for the paths `notebook:` and `notebook:N`: the cells above."""

from __future__ import annotations

from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.plots import image_digest
from ctx_magic.journal.events import SeenCell, Trace
from ctx_magic.sources.notebook import NotebookCell
from ctx_magic.tools.base import Outcome, Step
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.secret_patterns import redact_typed_passwords
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, without_colours

PREFIX = "notebook:"
NOTE = f'file_read "{PREFIX}" shows the cells above, with outputs and plots.'
MAX_PART = 1500  # characters of one cell's code or output, where all cells are shown
MAX_TEXT = 12_000  # characters of all cells together, or of one that is read by itself


def read(step: Step, path: str) -> Outcome:
    """Show one cell, or else the nearest cells in brief with the nearest cell's plots."""
    if step.notebook is None:
        raise AgentError("Only the agent of an %%agent cell can read the notebook.")
    above, number = step.notebook.above, path.removeprefix(PREFIX).strip()
    if not number:
        return _overview(step, above)
    if not number.isdecimal() or not 1 <= int(number) <= len(above):
        raise AgentError(f"There are {len(above)} cells above. Read {PREFIX} or {PREFIX}NUMBER.")
    cell = above[int(number) - 1]
    step.trace = Trace(cells=(seen(cell, MAX_TEXT, with_pictures=True),))
    return Outcome(_shown(int(number), cell, MAX_TEXT), images=tuple(cell.pictures()))


def seen(cell: NotebookCell, limit: int, *, with_pictures: bool) -> SeenCell:
    """Return what the model is shown of a cell, in the form in which a replay compares it."""
    return SeenCell(
        kind=cell.kind,
        limit=limit,
        source=source_hash(cell),
        output=None if cell.outputs is None else clip(_output(cell), limit),
        pictures=tuple(map(image_digest, cell.pictures())) if with_pictures else None,
    )


def source_hash(cell: NotebookCell) -> str:
    return digest(redact(cell.source.strip()).encode(errors="replace"))[:16]


def _overview(step: Step, above: tuple[NotebookCell, ...]) -> Outcome:
    parts: list[str] = []
    cells: list[SeenCell] = []
    pictures: tuple[bytes, ...] = ()
    facts = {"more of one cell": f"{PREFIX}NUMBER"}
    room = min(step.page, MAX_TEXT)
    for number, cell in reversed(list(enumerate(above, 1))):
        if not cell.source.strip():
            continue
        text = _shown(number, cell, MAX_PART)
        if parts and len(text) > room:
            facts["left out"] = f"cells 1-{number}"
            break
        room -= len(text)
        has_first_pictures = not pictures and bool(pictures := tuple(cell.pictures()))
        if has_first_pictures:
            facts["pictures"] = f"of cell {number}"
        parts.insert(0, text)
        cells.insert(0, seen(cell, MAX_PART, with_pictures=has_first_pictures))
    step.trace = Trace(cells=tuple(cells))
    text = "\n\n".join(parts) or "There are no cells above."
    return Outcome(text, facts=facts, images=pictures, is_page=True)


def _shown(number: int, cell: NotebookCell, limit: int) -> str:
    """Secrets are redacted before the text is cut, since half a key is not recognised."""
    source = clip(redact_typed_passwords(redact(cell.source.strip())), limit)
    output = clip(_output(cell), limit)
    lines = [f"[cell {number}, {cell.kind}]", source]
    if output:
        lines += ["[output]", output]
    elif cell.outputs is None and cell.kind == "code" and not cell.is_agents:
        lines.append("[output not known]")
    return "\n".join(lines)


def _output(cell: NotebookCell) -> str:
    text = without_colours(cell.text().encode(errors="replace")).decode()
    return redact_typed_passwords(redact(text))
