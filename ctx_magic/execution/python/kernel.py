"""Runs Python in an IPython shell, with its syntax, its displays and its user's namespace."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.execution.output import Output
from ctx_magic.execution.processes import run_process, shell_words
from ctx_magic.execution.python.base import Execution
from ctx_magic.execution.python.displays import PLOT_DIGEST as PLOT_DIGEST
from ctx_magic.execution.python.displays import DisplayCollector
from ctx_magic.execution.python.namespace import NamespacePython, TooMuchOutput, replaced
from ctx_magic.execution.tracing.plots import figure_digest
from ctx_magic.execution.tracing.threads import users_threads
from ctx_magic.journal.events import Json
from ctx_magic.workspace.secret_patterns import redact_typed_passwords
from ctx_magic.workspace.text import clip

LIBRARIES = (  # those that a model reaches for, at the cost of a turn when one is missing
    *("numpy", "pandas", "polars", "pyarrow", "duckdb", "xarray", "scipy", "statsmodels"),
    *("sklearn", "torch", "sympy", "networkx", "matplotlib", "seaborn", "plotly", "altair"),
)
FIGURE = "matplotlib.figure.Figure"


def last_error() -> BaseException | None:
    """Return the last exception that the user's own cells raised, if there is one."""
    error = getattr(sys, "last_value", None)
    return error if isinstance(error, Exception) and not isinstance(error, AgentError) else None


class KernelPython(NamespacePython):
    """Runs code in the user's IPython shell, and collects what it displays."""

    _collector: DisplayCollector  # of the running step

    def __init__(self, shell: Any) -> None:
        super().__init__(shell.user_ns)
        self._shell = shell

    def variables(self) -> dict[str, object]:
        hidden = self._shell.user_ns_hidden
        return {
            name: value
            for name, value in super().variables().items()
            if name not in hidden or hidden[name] is not value
        }

    def notes(self, recent_cells: int) -> list[str]:
        installed = ", ".join(n for n in LIBRARIES if n in sys.modules or find_spec(n)) or "none"
        notes = [f"Of the usual libraries, Python has: {installed}."]
        if error := last_error():  # only its last line: a traceback would show the user's code
            said = error.msg if isinstance(error, SyntaxError) else _last_line(error)
            notes.append(f"The user's last error: {clip(said, 500)}")
        history = self._shell.history_manager.input_hist_raw[1:-1] if recent_cells else []
        cells = [cell for cell in history if not cell.lstrip().startswith(("%%agent", "%agent"))]
        for cell in map(redact_typed_passwords, cells[-recent_cells:]):
            notes.append(f"A recent cell:\n{clip(cell, 4000)}")
        return notes

    def _source(self, code: str) -> tuple[str, str]:
        return super()._source(self._shell.transform_cell(code))

    def _show(self, value: object, done: Execution, output: Output) -> None:
        formatter = self._shell.display_formatter
        if bundle := formatter.format(value)[0]:  # An object may have displayed itself instead.
            self._collector.add_value(bundle)

    @contextmanager
    def _displays(self, done: Execution, output: Output) -> Iterator[None]:
        shell = self._shell
        collector = self._collector = DisplayCollector(done, output)
        output.preview = collector.preview
        others, usual_publish = users_threads(), shell.display_pub.publish

        def publish(data: Json, *more: object, **named: Any) -> None:
            if threading.current_thread() in others:
                usual_publish(data, *more, **named)
            else:
                display_id = (named.get("transient") or {}).get("display_id")
                collector.add(data, display_id, is_update=named.get("update", False))

        def system(command: str) -> None:
            words = shell_words(shell.var_expand(command, depth=1))
            code = run_process(words, Path.cwd(), float("inf"), output, threading.Event())
            shell.user_ns["_exit_code"] = code
            if output.is_full:
                raise TooMuchOutput

        with ExitStack() as stack:
            bundles = shell.display_formatter.mimebundle_formatter
            bundles.for_type(FIGURE, lambda figure: {PLOT_DIGEST: figure_digest(figure)})
            stack.callback(bundles.pop, FIGURE, None)
            for holder, name, value in (
                (shell.display_pub, "publish", publish),
                (shell.display_pub, "clear_output", collector.clear),
                (shell, "_showtraceback", lambda _, error, __: output.add_line(_last_line(error))),
                (shell, "system", system),  # `!cat` would wait on a terminal
                (shell, "ask_exit", sys.exit),  # `exit()` would end the kernel
            ):
                stack.enter_context(replaced(holder, name, value))
            try:
                yield
            finally:
                if inline := sys.modules.get("matplotlib_inline.backend_inline"):
                    inline.flush_figures()
                collector.finish()


def _last_line(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()
