"""The one widget class. It sends named parts to `widget.js` as they change, and hears actions.

A saved widget shows "model not found" when its notebook is opened again. So in JupyterLab, as soon
as the script says hello, the widget's output gives way to plain HTML with a `mount` in it, which
the script fills for as long as the kernel lives. Other front ends keep the widget's own view.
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
_HERE = Path(__file__).parent


def _ignore(_: Json) -> None:
    pass


class BaseWidget(AnyWidget):
    """A widget that shows what `parts` returns, and passes each user action to `act`."""

    _esm = (_HERE / "widget.js").read_text("utf-8")
    _css = (_HERE / "widget.css").read_text("utf-8")
    role = Unicode().tag(sync=True)  # cell, panel, stars or pick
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
        self.is_mounted = self._is_placed = False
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
            else:
                slot.show(fallback | {"application/vnd.jupyter.widget-view+json": view})
            self._is_placed = True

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

    def close(self) -> None:
        with self._sending:
            # The kernel would report a late click on stderr, where the agent's Python collects it.
            HANDLERS[self.key] = _ignore
            if self.comm is not None:
                super().close()
                self.layout.close()

    def _hear(self, action: dict[str, Any]) -> None:
        with self._sending:
            if action.get("do") == "hello":  # also after the page is reloaded
                self._sent, self.is_heard = {}, True
                if action["mounts"] and not self.is_mounted:
                    self.is_mounted = True
                    if self._is_placed:
                        self._on_mount()
        try:
            self._mistake = ""
            self._act(action)
        except AgentError as error:
            self._mistake = str(error)
        self.push()
