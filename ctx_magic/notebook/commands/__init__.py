"""The commands of `%agent`. Each is a module here with `run(session, arguments)`.

The first line of a module's docstring is its help. A module is imported only when it is called.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_magic.errors import AgentError
from ctx_magic.settings import suggest

if TYPE_CHECKING:
    from ctx_magic.notebook.session import Session


def _modules() -> dict[str, Path]:
    return {path.stem.rstrip("_"): path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


def find(name: str) -> Callable[[Session, str], object]:
    """Import the command with this name, and return its `run` function."""
    modules = _modules()
    if name not in modules:
        problem = f"%agent has no command {name!r}." if name else "%agent needs a command."
        advice = "To ask a question, start a cell with %%agent and write below that line."
        raise AgentError(f"{problem}{suggest(name, list(modules))}\n{advice}")
    run: Callable[[Session, str], object] = import_module(f"{__name__}.{modules[name].stem}").run
    return run


def documented(introduction: str | None) -> str:
    """Return the introduction, followed by the help of every command."""
    lines = [inspect.cleandoc(introduction or ""), ""]
    for name, path in _modules().items():
        text = ast.get_docstring(ast.parse(path.read_bytes())) or ""
        lines.append(f"%agent {name}\n    {text.splitlines()[0]}")
    return "\n".join(lines)
