"""Write the answers, or --from a file of the agent's, to a PATH in .docx, .html, .md or .tex."""

from __future__ import annotations

from pathlib import Path

from ctx_magic.export.report.writer import write_report
from ctx_magic.notebook.flags import path_and_flags
from ctx_magic.notebook.session import Session
from ctx_magic.subagents.results import Results
from ctx_magic.workspace.secret_check import ALLOW
from ctx_magic.workspace.text import some


def run(session: Session, arguments: str) -> None:
    name, flags = path_and_flags(arguments, {"--from": "FILE", ALLOW: ""})
    print(_write(session, name, flags, session.front_end.hints().notebook))


def _write(session: Session, name: str, flags: dict[str, str], notebook: Path | None) -> str:
    answers = [asked.answer for asked in session.asked]
    stale = {answer.asked_at: list(answer.result.stale) for answer in answers}
    for cell in session.cells.timeline.cells:
        if changed := session.cells.changed_variables(cell, session.shell.user_ns):
            news = f"the variable {some(changed)} has changed since"
            stale.setdefault(cell.prompt.time, []).append(news)
    return write_report(
        name,
        session.agent.conversation,
        session.agent.workspace,
        source=flags.get("--from", ""),
        title=f"Findings of {notebook.name}" if notebook else "Findings",
        stale=stale,
        answers=answers,
        cells=session.front_end.tracer.traces.values(),
        maps=[value for value in session.shell.user_ns.values() if type(value) is Results],
        allows_secrets=ALLOW in flags,
    )
