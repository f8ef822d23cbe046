"""Hold the numbers of a manuscript at PATH against this notebook. --update proposes new ones."""

from __future__ import annotations

from IPython.display import display

from ctx_magic.errors import AgentError
from ctx_magic.journal.steps import steps_in
from ctx_magic.manuscript.checking import Checker
from ctx_magic.notebook import flags
from ctx_magic.notebook.cell_host import CellHost
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.views import manuscript

NO_ANALYSIS = ("%agent", "%%agent", "%%writefile", "%%file", "%%markdown", "%%latex", "%%html")
SWITCHES = ("update", "fresh", "retry")
OTHERS = {"--to": "VAR", "--approve": "MODE", "--budget": "DOLLARS", "--model": "NAME"}


def run(session: Session, arguments: str) -> None:
    name, given = flags.path_and_flags(arguments, {f"--{s}": "" for s in SWITCHES} | OTHERS)
    parsed = flags.parse(" ".join(f'{flag}="{given[flag]}"' for flag in OTHERS if flag in given))
    checker = Checker(session.agent, name, _code(session), CellHost, **parsed.settings)
    outcome = checker.run(**{switch: f"--{switch}" in given for switch in SWITCHES})
    display(manuscript.bundle(outcome), raw=True)
    if "to" in parsed.cell:
        session.shell.user_ns[parsed.cell["to"]] = outcome
    if outcome.status != "done":
        raise AgentError(outcome.message)


def _code(session: Session) -> str:
    """Return the code of the cells above and of the agent's steps. Outputs and prose stay here.

    The steps stand where their cell does, so that the model sees what a variable holds in the end.
    """
    steps = steps_in(session.agent.conversation.branch(), session.agent.workspace.root)
    own = [
        (event.id, f"# The agent ran:\n{step.argument}")
        for event, step in steps
        if step.tool == "python_run" and not step.failed
    ]
    heads = {answered.cell: answered.head for answered in session.cells.timeline.cells}
    parts: list[str] = []
    for cell in session.front_end.hints().page.above:
        while own and own[0][0] <= heads.get(cell.id, -1):
            parts.append(own.pop(0)[1])
        source = cell.source.strip()
        if cell.kind == "code" and not source.startswith(NO_ANALYSIS):
            parts.append(source)
    return "\n\n".join([*parts, *(code for _, code in own)])
