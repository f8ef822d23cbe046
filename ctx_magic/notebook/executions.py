"""A record of the cells that this kernel has run, with what they printed, showed and raised.

The page cannot tell this: under Run All, every request is sent before the first cell has run.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ctx_magic.sources.notebook import PICTURE_TYPES, NotebookCell, Output

MAX_WITH_PICTURES = 200  # Older executions keep only their text.


@dataclass
class ExecutedCell:
    """One run of a cell."""

    id: str
    source: str
    outputs: list[Output] | None = None  # It is None if they were not recorded.
    began: float = field(default_factory=time.time)
    asked: int = 0  # the number of prompts that it has sent to the agent

    def as_cell(self) -> NotebookCell:
        return NotebookCell(self.id, self.source, outputs=self.outputs and _joined(self.outputs))

    def is_of(self, cell: NotebookCell) -> bool:
        """Whether it is a run of this cell. With no id, only the same code shows that."""
        return self.id == cell.id if self.id else self.source.strip() == cell.source.strip()

    @property
    def error(self) -> Output | None:
        return next((o for o in self.outputs or () if o["output_type"] == "error"), None)


class Executions:
    """Records each run of a cell and its outputs, by its index in IPython's history.

    Create it while a cell is running, since it starts to record that cell at once.
    """

    def __init__(self, shell: Any, cell: str) -> None:
        self._shell, self._listening = shell, ExitStack()
        self._is_displaying = False  # A terminal prints displays, which are not printed text.
        sources = shell.history_manager.input_hist_raw
        self.all = {
            count: ExecutedCell("", sources[count], _from_history(shell.history_manager, count), 0)
            for count in range(1, len(sources))
        }
        self.running = self.all.get(len(sources) - 1) or ExecutedCell("", "")
        self.running.id, self.running.began = cell, time.time()
        self._listen(self.running)

    def begin(self, cell: str, source: str) -> None:
        """Start to record the cell that is about to run."""
        self._listening.close()
        self.running = ExecutedCell(cell, source)
        if not self.running.as_cell().is_agents:
            self._listen(self.running)

    def end(self, error: BaseException | None) -> None:
        """Stop recording, and store the execution with any error that it raised.

        The execution that is now `MAX_WITH_PICTURES` cells old loses its pictures, to save memory.
        """
        self._listening.close()
        if error and self.running.outputs is not None:
            fields = {"ename": type(error).__name__, "evalue": _message(error)}
            self.running.outputs.append({"output_type": "error", **fields})
        count = len(self._shell.history_manager.input_hist_raw) - 1
        self.all.setdefault(count, self.running)
        old = self.all.get(count - MAX_WITH_PICTURES)
        for output in (old and old.outputs) or ():
            for kind in PICTURE_TYPES:
                output.get("data", {}).pop(kind, None)

    def latest(self) -> list[ExecutedCell]:
        """Return the last execution of each cell but the running one, the oldest first."""
        found: dict[str, ExecutedCell] = {}
        for execution in (*self.all.values(), self.running):
            name = execution.id or execution.source
            found.pop(name, None)
            found[name] = execution
        return list(found.values())[:-1]

    def that_raised(self, error: BaseException) -> ExecutedCell | None:
        """Return the last execution that ended in such an error."""
        name = type(error).__name__
        newest = reversed(self.all.values())
        return next((ran for ran in newest if ran.error and ran.error["ename"] == name), None)

    def is_mended(self, failed: ExecutedCell) -> bool:
        """Whether the cell of this execution has since run without an error."""
        return any(failed.is_of(ran.as_cell()) and not ran.error for ran in self.latest())

    def _listen(self, execution: ExecutedCell) -> None:
        outputs = execution.outputs = execution.outputs or []

        def shown(kind: str, data: Output, *_: object, update: bool = False, **__: object) -> None:
            if not update:
                outputs.append(_display(kind, data))

        def printed(name: str, text: str) -> None:
            if not self._is_displaying:
                if not outputs or outputs[-1].get("name") != name:
                    outputs.append({"output_type": "stream", "name": name, "text": []})
                outputs[-1]["text"].append(text)

        def cleared(*_: object, **__: object) -> None:
            outputs[:] = [output for output in outputs if output["output_type"] == "stream"]

        for method in ("write_output_prompt", "finish_displayhook"):
            self._tap(self._shell.displayhook, method, lambda: None)
        self._tap(sys.stdout, "write", partial(printed, "stdout"))
        self._tap(sys.stderr, "write", partial(printed, "stderr"))
        self._tap(self._shell.display_pub, "publish", partial(shown, "display_data"))
        self._tap(self._shell.display_pub, "clear_output", cleared)
        self._tap(self._shell.displayhook, "write_format_data", partial(shown, "execute_result"))

    def _tap(self, holder: Any, name: str, note: Callable[..., None]) -> None:
        """Patch a method of `holder` until the cell ends, so that each call also calls `note`."""
        usual, own = getattr(holder, name), getattr(holder, "__dict__", {})
        had_own = name in own

        def tapped(*arguments: Any, **named: Any) -> Any:
            was_displaying = self._is_displaying
            self._is_displaying |= name != "write"
            try:
                result = usual(*arguments, **named)
            finally:
                self._is_displaying = was_displaying
            note(*arguments, **named)
            return result

        def restore() -> None:
            if own.get(name) is tapped:  # IPython 9 has by now put back its streams itself.
                del own[name]
                own.update({name: usual} if had_own else {})

        own[name] = tapped
        self._listening.callback(restore)


def _display(kind: str, data: Output) -> Output:
    kept = {key: value for key, value in data.items() if key.startswith(("text/", *PICTURE_TYPES))}
    return {"output_type": kind, "data": kept}


def _joined(outputs: list[Output]) -> list[Output]:
    """Return the outputs with each stream's text in one piece."""
    return [o | {"text": "".join(o["text"])} if "text" in o else o for o in outputs]


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # The user's own exception may raise anything here.
        return ""


def _from_history(history: Any, count: int) -> list[Output] | None:
    """Return the outputs of a cell that ran before the extension. Only IPython 9 keeps them."""
    if not hasattr(history, "outputs"):
        return None
    streams = {"out_stream": "stdout", "err_stream": "stderr"}
    outputs = [
        {"output_type": "stream", "name": streams[o.output_type], "text": list(o.bundle["stream"])}
        if o.output_type in streams
        else _display(o.output_type, o.bundle)
        for o in history.outputs.get(count, ())
    ]
    if error := history.exceptions.get(count):
        outputs.append({"output_type": "error", "ename": error["ename"], "evalue": error["evalue"]})
    return outputs
