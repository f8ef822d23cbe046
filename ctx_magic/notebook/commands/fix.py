"""Explain the last error, and propose a change to its cell. It takes the flags of %%agent."""

from __future__ import annotations

import traceback

from ctx_magic.execution.python.kernel import last_error
from ctx_magic.notebook import flags
from ctx_magic.notebook.executions import ExecutedCell
from ctx_magic.notebook.session import Session
from ctx_magic.replay.comparison.text_output import essence
from ctx_magic.sources.notebook import NotebookSnapshot
from ctx_magic.tools.notebook import MAX_TEXT, PREFIX, without_secrets
from ctx_magic.workspace.text import clip

# Recordings are found by these words, so the request for a proposal goes in a note.
PROMPT = "Explain my last error, and show the corrected code. Leave my variables as they are."


def run(session: Session, arguments: str) -> None:
    error, executions = last_error(), session.front_end.executions
    failed = executions.that_raised(error) if error else None
    if error is None or (failed and executions.is_mended(failed)):
        print("There is no error to mend: your cells last ran without one.")
        if not (session.front_end.hints().cell or session.cells.last):
            print("If this cell once opened the conversation, the cells after it are asked anew.")
        return
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if "IPython" not in frame.filename]
    notes = [f"The traceback:\n{clip(without_secrets(''.join(report.format())), 6000)}"]
    notes.append(_request(failed, session.front_end.hints().page))
    lines = [frame.line or "" for frame in report.stack]
    about = "\n".join([*lines, *essence(f"{type(error).__name__}: {error}")])
    session.ask(PROMPT, flags.parse(arguments), notes, about)


def _request(failed: ExecutedCell | None, page: NotebookSnapshot) -> str:
    """Return the note that asks for a proposal, with the cell that failed if it stands above."""
    request = "Show the correction by proposing it with file_edit, on the cell that is at fault."
    for number, cell in reversed(list(enumerate(page.above, 1))):
        if failed and failed.is_of(cell):
            source = clip(without_secrets(cell.source), MAX_TEXT)
            return f'{request} The error came from "{PREFIX}{number}", which reads:\n{source}'
    return f"{request} If that is not above, give the code in your answer."
