"""Show the notebook's plan, cache, noise and tools, with controls for the running cell."""

from __future__ import annotations

from IPython.display import display

from ctx_magic.errors import AgentError
from ctx_magic.loop.console import has_user
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.widgets.panel import Panel, overview


def run(session: Session, arguments: str) -> None:
    if arguments:
        raise AgentError("%agent panel takes no arguments.")
    if hasattr(session.shell, "kernel") and has_user():
        Panel(session.shell.kernel, session.cells, session.settings)
    else:
        display(overview(session.cells), raw=True)
