"""Start a llama.cpp server, call it, and explain why it ended."""

from __future__ import annotations

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.models.base import TooLong, Transient
from ctx_magic.models.local import BINDING
from ctx_magic.models.local.prompt import Markup
from ctx_magic.workspace.children import ChildProcess

SUPERVISOR = Path(__file__).with_name("supervisor.py")
LOG_TAIL = 20_000  # bytes
MAX_KNOWN = 2_000  # pieces of prompt whose tokens are remembered
KILLED = (-9, 137)
OUT_OF_MEMORY = re.compile(r"(failed|unable) to allocate|out of memory|bad_alloc|MemoryError", re.I)
USE_LESS = "Close other programs, lower --local-window or --local-slots, or choose a smaller model."


@dataclass(frozen=True)
class Launch:
    """The options with which a server is started."""

    runtime: str
    model: Path
    window: int
    slots: int
    threads: int


class Died(Transient):
    """The server ended in the middle of a request."""


class Process:
    """A running server. It ends when this object is dropped, or when its parent process ends."""

    def __init__(self, launch: Launch, waiting: Callable[[], None]) -> None:
        self.launch, self._owner = launch, os.getpid()
        self._known: dict[tuple[str, bool, bool], list[int]] = {}
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        key = secrets.token_urlsafe(32)
        self.http = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}",
            # The server drops some streams that follow another on the same connection.
            headers={"Authorization": f"Bearer {key}", "Connection": "close"},
            timeout=httpx2.Timeout(None, connect=10),
            trust_env=False,  # a proxy must not see what was meant to stay on this machine
        )
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._child = ChildProcess(
            [sys.executable, "-P", str(SUPERVISOR)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self._log,
        )
        self.end = weakref.finalize(self, _end, self._child, self._owner)
        orders = {
            "program": None if launch.runtime == BINDING else launch.runtime,
            "model": str(launch.model),
            "port": port,
            "key": key,
            "context": launch.window * launch.slots,
            "slots": launch.slots,
            "threads": launch.threads,
        }
        try:
            assert self._child.stdin
            self._child.stdin.write(json.dumps(orders).encode() + b"\n")
            self._await_health(waiting)
        except BaseException:
            self.end()
            raise

    @property
    def is_alive(self) -> bool:
        return self._owner == os.getpid() and self._child.poll() is None

    def call(self, path: str, body: Json | None = None) -> Json:
        with self._response(path, body) as response:
            answer: Json = json.loads(response.read())
            return answer

    def tokens(self, pieces: list[str]) -> list[int]:
        """Return the tokens. Each piece is tokenized alone, so later ones cannot alter it."""
        if len(self._known) > MAX_KNOWN:
            self._known = {}
        known, tokens = self._known, []
        for index, piece in enumerate(pieces):
            key = (piece, isinstance(piece, Markup), index == 0)
            if key not in known:
                body = dict(zip(("content", "parse_special", "add_special"), key, strict=True))
                known[key] = self.call("/tokenize", body)["tokens"]
            tokens += known[key]
        return tokens

    def stream(self, path: str, body: Json) -> Generator[Json]:
        """Yield the events of a completion. Closing the iterator stops the server's work."""
        with self._response(path, body | {"stream": True}) as response:
            for message in httpx2.EventSource(response, None):  # the last echoes the prompt
                event = json.loads(message.data)
                if "error" in event:
                    raise _refusal(event["error"])
                yield event
                if event.get("stop"):
                    return
            raise httpx2.ReadError("the reply ended early")

    @contextmanager
    def _response(self, path: str, body: Json | None) -> Iterator[httpx2.Response]:
        try:
            with self.http.stream("POST" if body else "GET", path, json=body) as response:
                if response.is_error:
                    raise _refusal(json.loads(response.read())["error"])
                yield response
        except httpx2.TransportError as error:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(2)
            if self.is_alive:
                raise Transient(f"The connection to the local model broke ({error}).") from None
            self.end()  # now, while its process id cannot have been reused
            raise Died(f"The local model's server ended mid-turn: {self._cause()}") from None

    def _await_health(self, waiting: Callable[[], None]) -> None:
        while self.is_alive:
            waiting()
            with suppress(httpx2.TransportError):
                if self.http.get("/health", timeout=5).is_success:
                    return
            time.sleep(0.05)
        cause = self._cause()
        if USE_LESS not in cause:
            cause += " If the file is damaged, delete it and fetch it again; if the model is new, "
            cause += "update llama.cpp."
        raise AgentError(f"llama.cpp could not load {self.launch.model}: {cause}")

    def _cause(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_TAIL))
        log = self._log.read().decode(errors="replace")
        if OUT_OF_MEMORY.search(log):
            return f"there is too little memory. {USE_LESS}"
        if self._child.returncode in KILLED:
            return f"it was killed, which usually means too little memory. {USE_LESS}"
        errors = re.findall(r"(?:^[\d.]+ E |^(?=\w*[Ee]rror)|^(?=.*GGML_ASSERT))(.+)", log, re.M)
        return f"{errors[0].strip()[:300] if errors else f'status {self._child.returncode}'}."


def _refusal(error: Json) -> AgentError:
    if error.get("type") == "exceed_context_size_error":
        return TooLong(error["message"])
    return AgentError(f"llama.cpp refused the request: {error['message'][:400]}")


def _end(child: ChildProcess, owner: int) -> None:
    if owner == os.getpid():  # a fork holds a copy of this object, but not the server
        child.end()
