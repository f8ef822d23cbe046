"""Explain the last error. It sends the traceback, and takes the flags of %%agent."""

from __future__ import annotations

import traceback

from ctx_magic.execution.python.kernel import last_error
from ctx_magic.notebook import flags
from ctx_magic.notebook.session import Session
from ctx_magic.replay.comparison.text_output import essence
from ctx_magic.workspace.text import clip

PROMPT = "Explain my last error, and show the corrected code. Leave my variables as they are."


def run(session: Session, arguments: str) -> None:
    if (error := last_error()) is None:
        print("There is no error to explain: no cell of yours has failed.")
        if not (session.front_end.hints().cell or session.cells.last):
            print("If this cell once opened the conversation, the cells after it are asked anew.")
        return
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if "IPython" not in frame.filename]
    notes = [f"The traceback:\n{clip(''.join(report.format()), 6000)}"]
    lines = [frame.line or "" for frame in report.stack]
    about = "\n".join([*lines, *essence(f"{type(error).__name__}: {error}")])
    session.ask(PROMPT, flags.parse(arguments), notes, about)
