"""The one widget class. It sends named parts to `script/` as they change, and hears actions.

A saved widget shows "model not found" when its notebook is opened again, and one whose front end is
not installed shows a script error. So JupyterLab is never sent a widget's own view. When the script
says hello, the output becomes plain HTML with a `mount` in it, which the script fills for as long
as the kernel lives. Other front ends load a widget only to draw it, so they get its view.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

from anywidget import AnyWidget
from markupsafe import Markup
from traitlets import Unicode

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.notebook.display_slot import DisplaySlot
from ctx_magic.notebook.placeholder import NOTHING
from ctx_magic.notebook.views.escaping import EMPTY, tag

# The widgets that receive messages while a cell runs, by comm id.
HANDLERS: dict[str, Callable[[Json], None]] = {}
LOADING_TIME = 5  # seconds for which a browser may still be loading a widget
_HERE = Path(__file__).parent


def _ignore(_: Json) -> None:
    pass


class LiveWidget(AnyWidget):
    """The one class of all our widgets, which is given two callbacks and is not subclassed.

    It shows what the callback `parts` returns, and passes each user action to the callback `act`.
    """

    _esm = "\n".join(path.read_text("utf-8") for path in sorted(_HERE.glob("script/*.js")))
    _css = (_HERE / "widget.css").read_text("utf-8")
    role = Unicode().tag(sync=True)  # It tells the script what to draw.
    key = Unicode().tag(sync=True)

    def __init__(
        self,
        role: str,
        parts: Callable[[], Json],
        act: Callable[[Json], None],
        on_mount: Callable[[], None] = lambda: None,
    ) -> None:
        key = uuid4().hex
        self.is_heard = False  # a browser runs the script, and its messages arrive
        self.is_mounted = self._is_retired = False
        self._shown_in: tuple[DisplaySlot, Json] | None = None
        self._parts, self._act, self._on_mount = parts, act, on_mount
        self._sent: Json = {}
        self._mistake = ""
        self._sending = threading.RLock()
        if role != "stars":  # a rating needs the journal, so it waits for the running cell
            HANDLERS[key] = lambda data: self._hear(data.get("content", {}))
        with self._sending:  # the hello may come at once
            super().__init__(model_id=key, role=role, key=key)
            self.on_msg(lambda _, action, __: self._hear(action))

    def show_in(self, slot: DisplaySlot, fallback: Json = NOTHING) -> None:
        """Display the widget in the slot. Front ends without widgets show `fallback`."""
        view = {"model_id": self.key, "version_major": 2, "version_minor": 0}
        with self._sending:
            if self.is_mounted:
                self._on_mount()
            elif slot.request.is_jupyterlab and not self.is_heard:
                slot.show(fallback)
            else:
                slot.show(fallback | {"application/vnd.jupyter.widget-view+json": view})
            self._shown_in = (slot, fallback)

    def hiding(self, html: Markup) -> Markup:
        """Wrap HTML so that it is hidden for as long as this widget is live."""
        return tag("div", html, class_=f"ctx-behind-{self.key}")

    def mount(self, fallback: Markup = EMPTY, run: str = "") -> Markup:
        """Return the element in which the script draws this widget, over `fallback`."""
        mount = tag("ctx-magic-mount", tag("div", fallback), data_key=self.key, data_run=run)
        return tag("div", mount)

    def push(self) -> None:
        """Send the browser the parts that have changed since the last push."""
        with self._sending:
            if not self.is_heard or self.comm is None:
                return
            parts = self._parts() | {"mistake": self._mistake}
            changes = {name: part for name, part in parts.items() if self._sent.get(name) != part}
            changes |= dict.fromkeys(self._sent.keys() - parts.keys())
            self._sent = parts
            if changes:
                self.send(changes)

    def retire(self, *, may_be_loading: bool) -> None:
        """Close the widget, or stop using it and close it later.

        anywidget reports an error in the page if a widget is closed while it loads.
        """
        with self._sending:
            if self.is_heard or not may_be_loading:
                self.close()
                return
            self._is_retired = True
        timer = threading.Timer(LOADING_TIME, self.close)
        timer.daemon = True
        timer.start()

    def close(self) -> None:
        with self._sending:
            # The kernel would report a late click on stderr, where the agent's Python collects it.
            HANDLERS[self.key] = _ignore
            if self.comm is not None:
                super().close()
                self.layout.close()

    def _hear(self, action: dict[str, Any]) -> None:
        with self._sending:
            if self._is_retired:
                return
            if action.get("do") == "hello":  # also after the page is reloaded
                self._sent, self.is_heard = {}, True
                if not self.is_mounted:
                    self.is_mounted = action["mounts"]
                    if self._shown_in and (
                        self.is_mounted or self._shown_in[0].request.is_jupyterlab
                    ):
                        self.show_in(*self._shown_in)
        try:
            self._mistake = ""
            self._act(action)
        except AgentError as error:
            self._mistake = str(error)
        self.push()
