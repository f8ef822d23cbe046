"""Deciding whether a front end runs our script, and saying once what to install if it does not."""

from __future__ import annotations

import time
from importlib.metadata import version

from ctx_magic.notebook.display_slot import ExecuteRequest

BROWSER_TIMEOUT = 6.0  # seconds in which the script may say hello
VSCODE_TIMEOUT = 20.0  # It starts to load its support for widgets only when it is sent one.
SHORT_TIMEOUT = 0.3  # for a terminal, and for a front end in which it failed to load before

_working: set[str] = set()  # the clients in which the script has run
_advised: set[str] = set()


class ClientLink:
    """Tracks whether the widget's script has loaded in the front end that started a run."""

    def __init__(self, request: ExecuteRequest) -> None:
        self._request = request
        may_load = bool(request.cell) and request.client not in _advised
        loading = VSCODE_TIMEOUT if request.is_vscode else BROWSER_TIMEOUT
        self._deadline = time.monotonic() + (loading if may_load else SHORT_TIMEOUT)
        self._advises = may_load and request.is_jupyterlab

    def confirm(self) -> None:
        """Note that the script runs. Later questions then wait for a page, even if none is open."""
        _working.add(self._request.client)

    @property
    def is_missing(self) -> bool:
        return self._request.client not in _working and time.monotonic() > self._deadline

    def advice(self) -> str:
        """Return advice on what to install if the script failed to load, and otherwise "".

        The failure is remembered, so that later runs in this front end wait less and do not repeat
        it.
        """
        if not self.is_missing:
            return ""
        _advised.add(self._request.client)
        if not self._advises:
            return ""
        return (
            "The buttons did not load, so questions come in an input box. To get them, run "
            f"“pip install anywidget=={version('anywidget')}” in the environment of the Jupyter "
            "server (on a hub, ask its administrator), and restart the server."
        )
