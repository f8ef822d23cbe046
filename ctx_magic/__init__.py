"""A research agent that lives in your notebook's kernel.

In a notebook, `%load_ext ctx_magic` gives `%%agent` and `%agent`. In Python, use `Agent`.
Names are imported on first use, so that loading the extension is instant.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from ctx_magic.agent.agent import Agent as Agent
    from ctx_magic.errors import AgentError as AgentError
    from ctx_magic.export.saved_notebook import export_notebook as export_notebook
    from ctx_magic.loop.result import Result as Result
    from ctx_magic.manuscript.checking import check as check
    from ctx_magic.settings import AgentSettings as AgentSettings
    from ctx_magic.sources.apis import apis as apis

_HOMES = {
    "Agent": "agent.agent",
    "AgentError": "errors",
    "AgentSettings": "settings",
    "Result": "loop.result",
    "apis": "sources.apis",
    "export_notebook": "export.saved_notebook",
    "check": "manuscript.checking",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def load_ipython_extension(shell: InteractiveShell) -> None:
    import_module(f"{__name__}.notebook.magics").install(shell)
