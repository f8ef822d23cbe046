"""One download, within limits of size, time and redirects, with each hop approved."""

from __future__ import annotations

import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import httpx2

from ctx_magic.errors import AgentError
from ctx_magic.sources.web.addresses import Site, is_private, parsing
from ctx_magic.workspace.waiting import wait_for

T = TypeVar("T")

LARGEST = 50_000_000  # bytes, once decompressed
SECONDS = 60  # for all of it, less the time that the user takes to approve
SILENCE = 15  # seconds without a byte
REDIRECTS = 10
ERROR_BYTES = 100_000  # read of an error's body
REFRESH_BYTES = 20_000  # of a page, in which a meta refresh is looked for
REFRESH_SECONDS = 10  # A page that waits longer is meant to be read.
_REFRESH = re.compile(r"\s*(\d{1,9})[\d.]*\s*[;,]\s*(?:url\s*=)?(.+)", re.IGNORECASE)
HEADERS = {"user-agent": "Mozilla/5.0 (compatible; ctx-magic)"}

# Given the grant, the site, whether it is private, and the address. It raises to refuse.
Approve = Callable[[str, Site, bool, str], None]


class Failed(AgentError):
    """A host did not give what was asked for. Unlike the user's no, this leaves others to try."""


@dataclass(frozen=True)
class Download:
    """The response to a request, after all redirects."""

    url: str  # after redirects
    data: bytes
    media_type: str
    charset: str | None
    error: str = ""  # the status in words, if it is no success; the data is then only a start
    status: int = 200
    wait: int = 0  # the seconds after which the host asks to be tried again


def download(
    url: str, approve: Approve, stop: threading.Event, headers: Mapping[str, str] | None = None
) -> Download:
    """Fetch an address. The header `authorization` follows no redirect to another host."""
    hooks = {"response": [_check_redirect]}
    try:
        with httpx2.Client(headers=HEADERS, timeout=SILENCE, event_hooks=hooks) as client:
            return _Fetcher(client, approve, stop).follow(url, headers)
    except TimeoutError:
        raise Failed(f"{url} took over {SECONDS} s, the limit.") from None
    except httpx2.TimeoutException:
        raise Failed(f"{url} was silent for {SILENCE} s, the limit.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Failed(f"{url:.120} could not be fetched: {error}") from None


class _Fetcher:
    """Follows one address through its redirects, and tracks the approvals and the time left."""

    def __init__(self, client: httpx2.Client, approve: Approve, stop: threading.Event) -> None:
        self._client, self._approve, self._stop = client, approve, stop
        self._granted: set[str] = set()
        self._left: float = SECONDS

    def follow(self, url: str, headers: Mapping[str, str] | None) -> Download:
        Site.of(url)
        with parsing(url):
            request = self._client.build_request("GET", url, headers=headers)
        for _ in range(REDIRECTS + 1):
            request.extensions["trace"] = self._admit(request.url)
            result = self._timed(partial(self._send, request))
            if isinstance(result, Download):
                return result
            request = result
        raise Failed(f"{url} redirects over {REDIRECTS} times, the limit.")

    def _admit(self, url: httpx2.URL) -> Callable[[str, dict[str, Any]], None]:
        """Get approval to contact the URL's host, and return a trace hook for the request.

        The hook aborts the request if the connection reaches a private address that was not
        approved.
        """
        site = Site.of(str(url))
        self._require(site, [], url)  # first, since even looking a name up tells others of it
        ips = self._timed(partial(resolve, site))
        self._require(site, ips, url)
        is_direct = False

        def watch(event: str, info: dict[str, Any]) -> None:
            nonlocal is_direct
            if event.endswith("connect_tcp.started"):
                is_direct = info["host"].rstrip(".") == site.host  # else it is the user's proxy
            elif event.endswith("connect_tcp.complete") and is_direct:
                peer = info["return_value"].get_extra_info("server_addr")[0]
                if is_private(peer) and not site.is_private(ips):
                    info["return_value"].close()
                    raise Failed(f"{site.host} now leads to a private address. Nothing was sent.")

        return watch

    def _require(self, site: Site, ips: list[str], url: httpx2.URL) -> None:
        if (grant := site.grant(ips)) not in self._granted:
            self._approve(grant, site, site.is_private(ips), str(url))
            self._granted.add(grant)

    def _timed(self, work: Callable[[], T]) -> T:
        started = time.monotonic()
        result = wait_for(work, self._left, self._stop)
        self._left -= time.monotonic() - started
        return result

    def _send(self, request: httpx2.Request) -> Download | httpx2.Request:
        response = self._client.send(request, stream=True)
        try:
            if response.next_request:
                return response.next_request
            error = "" if response.is_success else _status(response)
            data = _error_body(response) if error else _body(response)
            media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
            if "html" in media_type and not error and (target := _refresh_target(data)):
                url = _target(request.url, target)
                if url.scheme in ("http", "https") and url != request.url.copy_with(fragment=None):
                    return self._client.build_request("GET", url)
            asked = response.headers.get("retry-after", "")
            wait = int(asked[:9]) if asked.isdecimal() else 0
            charset, status = response.charset_encoding, response.status_code
            return Download(str(request.url), data, media_type, charset, error, status, wait)
        finally:
            response.close()


def _target(base: httpx2.URL, reference: str) -> httpx2.URL:
    """Return the address to which a redirect leads."""
    with parsing(reference):
        url = base.join(reference).copy_with(fragment=None)
        return url.copy_with(host=url.host)  # Reading the host checks its IDNA form.


def _check_redirect(response: httpx2.Response) -> None:
    """Refuse a malformed target before the client parses it to build the next request."""
    if response.has_redirect_location:
        Site.of(str(_target(response.url, response.headers["location"])))


def _refresh_target(page: bytes) -> str:
    """Return the address to which a page soon sends a browser by a meta refresh, if it does."""
    if not re.search(rb"(?i)http-equiv\W+refresh", start := page[:REFRESH_BYTES]):
        return ""
    from bs4 import BeautifulSoup

    for tag in BeautifulSoup(start, "lxml").select('meta[http-equiv="refresh" i]'):
        found = _REFRESH.match(str(tag.get("content", "")))
        if found and int(found[1]) <= REFRESH_SECONDS and not tag.find_parent("noscript"):
            return found[2].strip("'\" ")
    return ""


def _status(response: httpx2.Response) -> str:
    wait = response.headers.get("retry-after", "")[:40]
    said = f"{response.url!s:.200} answers {response.status_code} {response.reason_phrase:.60}."
    return f"{said} Retry after: {wait}" if wait else said


def _error_body(response: httpx2.Response) -> bytes:
    data = b""
    with suppress(httpx2.HTTPError):  # a broken body must not hide the status
        for piece in response.iter_bytes():
            if len(data := data + piece[:ERROR_BYTES]) >= ERROR_BYTES:
                break
    return data


def _body(response: httpx2.Response) -> bytes:
    too_large = Failed(f"{response.url} is over {LARGEST // 10**6} MB, the limit.")
    if int(response.headers.get("content-length", 0)) > LARGEST:
        raise too_large
    data = bytearray()
    for piece in response.iter_bytes():
        data += piece
        if len(data) > LARGEST:
            raise too_large
    return bytes(data)


def resolve(site: Site) -> list[str]:
    """Return the host's IP addresses. An unknown host gives none, since a proxy may know it."""
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(site.host, site.port)]
    except OSError:
        return []
