"""A real IPython shell in this process. It restarts in milliseconds, and a kernel in seconds."""

import atexit
import os
import sys
from dataclasses import dataclass
from unittest import mock

from IPython.core.history import HistoryManager
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from ctx_magic import AgentError
from ctx_magic.notebook.frontend import FrontEnd


@dataclass
class Ran:
    error: str
    text: str  # all that was printed and shown
    questions: list


class Shell:
    def __init__(self):
        self._main, self.shell = sys.modules["__main__"], None

    def restart(self, notebook=None):
        """`notebook` is the name that JupyterLab would give."""
        self.close()
        if notebook:
            os.environ["JPY_SESSION_NAME"] = os.path.abspath(notebook)
        config = Config(HistoryManager={"enabled": False})
        self.shell = InteractiveShell.instance(config=config)
        self.run("%load_ext ctx_magic")
        return self

    def close(self):
        if self.shell:  # Else each of a run's many shells collects all garbage when pytest exits.
            atexit.unregister(self.shell.atexit_operations)
        os.environ.pop("JPY_SESSION_NAME", None)
        InteractiveShell.clear_instance()
        getattr(HistoryManager, "outputs", {}).clear()  # IPython 9 shares them among shells.
        sys.modules["__main__"] = self._main
        vars(sys).pop("last_value", None)

    def run(self, code, cell=None, answers=None, page=None):
        """With no `answers` there is nobody to ask. `page` maps each cell's id to its code."""
        metadata = {"cellId": cell}
        if page:
            cells = [{"id": i, "cell_type": "code", "source": s} for i, s in page.items()]
            metadata["ctx_magic"] = {"cells": cells}
        return self.request(code, metadata, answers)

    def request(self, code, metadata, answers=None):
        """Run a cell as a kernel does when a front end has sent this metadata with it."""
        cell = metadata["cellId"]
        questions = []

        def answer(question):
            questions.append(question)
            return answers.pop(0)

        with (
            capture_output() as shown,
            mock.patch("ctx_magic.loop.console.has_user", lambda: answers is not None),
            mock.patch("builtins.input", answer),
            mock.patch.object(
                FrontEnd, "_request", lambda _, part: {"metadata": metadata}.get(part, {})
            ),
        ):
            error = self.shell.run_cell(code, store_history=True, cell_id=cell).error_in_exec
        if error and code.startswith("%") and not isinstance(error, AgentError):
            raise error
        texts = [text for o in shown.outputs for k, text in o.data.items() if k.startswith("text/")]
        return Ran(str(error or ""), "\n".join([shown.stdout, shown.stderr, *texts]), questions)

    def run_all(self, *cells, ids=False):
        """Stops at the first cell that fails, and returns the last that ran."""
        for number, code in enumerate(cells):
            if (ran := self.run(code, f"cell-{number}" if ids else None)).error:
                break
        return ran

    def delete(self, cell):
        """What JupyterLab reports with the next cell that is run."""
        self.request("pass", {"cellId": "scratch", "deletedCells": [cell]})

    def __getitem__(self, name):
        return self.shell.user_ns[name]
