"""What `file_read` shows for the paths `notebook:` and `notebook:N`: the cells above."""

from __future__ import annotations

from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.plots import image_digest
from ctx_magic.journal.events import SeenCell, Trace
from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot
from ctx_magic.tools.base import Outcome, Step
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.secret_patterns import redact_typed_passwords
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, without_colours

PREFIX = "notebook:"
NOTE = (
    f'file_read "{PREFIX}" shows the cells above, with outputs and plots. file_edit on '
    f'"{PREFIX}N" proposes a change to one, and file_write on "{PREFIX}new" a new cell.'
)
TURNED = "Some of your earlier steps are now cells of the user's, who may have changed them."
MAX_PART = 1500  # characters of one cell's code or output, where all cells are shown
MAX_TEXT = 12_000  # characters of all cells together, or of one that is read by itself


def notes(page: NotebookSnapshot) -> list[str]:
    """Return what a briefing says of the notebook."""
    return [NOTE, TURNED] if any(cell.is_answer for cell in page.above) else [NOTE]


def read(step: Step, path: str) -> Outcome:
    """Show one cell, or else the nearest cells in brief with the nearest cell's plots."""
    if path.strip() == PREFIX:
        return _overview(step, page_of(step).above)
    number, cell = numbered_cell(step, path.removeprefix(PREFIX))
    step.trace = Trace(cells=(seen(number, cell, MAX_TEXT, with_pictures=True),))
    return Outcome(_shown(number, cell, MAX_TEXT), images=tuple(cell.pictures()))


def page_of(step: Step) -> NotebookSnapshot:
    if step.notebook is None:
        raise AgentError("Only the agent of an %%agent cell can use the notebook.")
    return step.notebook


def numbered_cell(step: Step, text: str) -> tuple[int, NotebookCell]:
    """Return the number that the text gives, and that cell."""
    above = page_of(step).above
    if not text.strip().isdecimal() or not 1 <= int(text) <= len(above):
        raise AgentError(f"There are {len(above)} cells above. Read {PREFIX} or {PREFIX}NUMBER.")
    return int(text), above[int(text) - 1]


def without_secrets(text: str) -> str:
    return redact_typed_passwords(redact(text))


def seen(number: int, cell: NotebookCell, limit: int, *, with_pictures: bool) -> SeenCell:
    """Return what the model is shown of a cell, in the form in which a replay compares it."""
    return SeenCell(
        number=number,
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
    facts = {"more of one cell": f"{PREFIX}N", "a new cell after it": f"{PREFIX}N+ or N+.md"}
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
        cells.insert(0, seen(number, cell, MAX_PART, with_pictures=has_first_pictures))
    step.trace = Trace(cells=tuple(cells))
    text = "\n\n".join(parts) or "There are no cells above."
    return Outcome(text, facts=facts, images=pictures, is_page=True)


def _shown(number: int, cell: NotebookCell, limit: int) -> str:
    """Secrets are redacted before the text is cut, since half a key is not recognised."""
    source = clip(without_secrets(cell.source.strip()), limit)
    output = clip(_output(cell), limit)
    lines = [f"[cell {number}, {cell.kind}]", source]
    if output:
        lines += ["[output]", output]
    elif cell.outputs is None and cell.kind == "code" and not cell.is_agents:
        lines.append("[output not known]")
    return "\n".join(lines)


def _output(cell: NotebookCell) -> str:
    return without_secrets(without_colours(cell.text().encode(errors="replace")).decode())
