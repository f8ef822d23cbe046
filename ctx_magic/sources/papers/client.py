"""Requests to the services that list papers: approved, spaced out, and tried again if busy."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Mapping
from typing import Any

from ctx_magic.errors import AgentError, Cancelled
from ctx_magic.sources.web.addresses import Site
from ctx_magic.sources.web.download import Approve, Download, Failed, download

GAP = 0.1  # seconds between two requests of this process to one host
WAITS = (1, 2, 4)  # seconds before each further try
LONGEST_WAIT = 60  # seconds. A service that asks for more has used up the day's allowance.
BUSY = (429, 500, 502, 503, 504)

_next_turn: dict[str, float] = {}  # by host
_turns = threading.Lock()


class NotFound(Failed):
    """The service answered that it has no such thing."""


class Client:
    """The requests of one search or fetch. An approval holds for all of them."""

    def __init__(self, approve: Approve, stop: threading.Event) -> None:
        self._approve, self._stop = approve, stop
        self._granted: set[str] = set()

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> Download:
        """Return a successful response, or raise `Failed` with what the service said."""
        try:
            host = Site.of(url).host
        except AgentError as error:  # Services also list FTP addresses and broken ones.
            raise Failed(str(error)) from None
        for wait in (*WAITS, None):
            self._take_turn(host)
            response = download(url, self._approve_once, self._stop, headers)
            if response.status not in BUSY or wait is None or response.wait > LONGEST_WAIT:
                break
            self._sleep(response.wait or wait)
        if response.error:
            is_json = "json" in response.media_type
            said = " ".join(response.data.decode(errors="replace").split()) if is_json else ""
            failure = NotFound if response.status == 404 else Failed
            raise failure(f"{response.error} {said:.300}".strip())
        return response

    def json(self, url: str, headers: Mapping[str, str] | None = None) -> Any:
        try:
            return json.loads(self.get(url, headers).data)
        except ValueError:
            raise Failed(f"{url:.200} gave a page and not its data. Try later.") from None

    def _approve_once(self, grant: str, site: Site, is_private: bool, address: str) -> None:
        if grant not in self._granted:
            self._approve(grant, site, is_private, address)
            self._granted.add(grant)

    def _take_turn(self, host: str) -> None:
        with _turns:
            now = time.monotonic()
            turn = max(now, _next_turn.get(host, now))
            _next_turn[host] = turn + GAP
        self._sleep(turn - now)

    def _sleep(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise Cancelled
