"""Connects to an MCP server for one piece of work, through the official client."""

from __future__ import annotations

import asyncio
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TextIO, TypeVar, cast

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ctx_magic.errors import AgentError
from ctx_magic.sources.mcp.config import ServerConfig
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact, redact_bytes

T = TypeVar("T")

MAX_LOG_BYTES = 10_000_000  # bytes, from its end
LOG_TAIL = 400  # characters of the log in an error


def perform(
    name: str, server: ServerConfig, seconds: float, work: Callable[[Client], Awaitable[T]]
) -> T:
    """Connect, do the work and disconnect. A server that we started is stopped."""

    async def visit(log: IO[Any]) -> T:
        with anyio.fail_after(seconds):
            async with AsyncExitStack() as stack:
                transport = await _transport(server, log, seconds, stack)
                return await work(await stack.enter_async_context(Client(transport)))

    logging.getLogger("mcp").addHandler(logging.NullHandler())  # its errors are also raised
    try:
        with _log(name) as (log, notes):
            return asyncio.run(visit(log))
    except Exception as error:  # the client lets through whatever its transports raise
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, AgentError):
            raise cause from None
        said = f"failed: {str(cause).rstrip('.') or type(cause).__name__}."
        if isinstance(cause, TimeoutError):
            said = f"gave no answer in {seconds:g} s (--timeout)."
        raise AgentError(redact(" ".join([f"The MCP server {name} {said}", *notes]))) from None


async def _transport(
    server: ServerConfig, log: IO[Any], seconds: float, stack: AsyncExitStack
) -> Any:
    if server.transport == "stdio":
        beside_python = shutil.which(server.command, path=Path(sys.executable).parent)
        command = shutil.which(server.command) or beside_python or server.command
        how = StdioServerParameters(
            command=command, args=server.args, env=server.env, cwd=server.cwd
        )
        return stdio_client(how, errlog=cast(TextIO, log))
    if server.transport == "sse":
        return sse_client(server.url, headers=server.headers, sse_read_timeout=seconds)
    http = httpx2.AsyncClient(headers=server.headers, timeout=None)
    return streamable_http_client(server.url, http_client=await stack.enter_async_context(http))


@contextmanager
def _log(name: str) -> Iterator[tuple[IO[Any], list[str]]]:
    """Yield a file for the server's standard error, and a list of notes for an error message.

    The notes are added on exit. The log is saved under a name only after it has been redacted.
    """
    notes: list[str] = []
    with tempfile.TemporaryFile() as log:
        try:
            yield log, notes
        finally:
            log.seek(max(0, log.seek(0, 2) - MAX_LOG_BYTES))
            if data := redact_bytes(log.read()):
                notes.append(f"Its log ends: {data[-LOG_TAIL:].decode(errors='replace').strip()}")
                folder = (
                    Path(STORE, ".mcp")
                    if Path(STORE).is_dir()
                    else Path.home() / ".cache/ctx-magic"
                )
                path = folder / (re.sub(r"[^\w-]", "_", name) + ".log")
                with suppress(OSError):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                    path.write_bytes(data)
                    notes.append(f"(all of it is in {path})")


async def all_pages(lister: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """Return the items from all the pages of a listing."""
    page = await lister()
    items = list(getattr(page, field))
    while page.next_cursor:
        page = await lister(cursor=page.next_cursor)
        items += getattr(page, field)
    return items
