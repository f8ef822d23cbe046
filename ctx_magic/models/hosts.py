"""The rules that keep each API key to its own host, whichever SDK sends it.

An SDK's own credentials belong to the SDK's own endpoint: the provider's, or the one that the
SDK's variable for a base URL names. Any other host has a variable of its own, whose name holds the
host's.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

import httpx2

from ctx_magic.errors import AgentError
from ctx_magic.models.base import KEY_PREFIX
from ctx_magic.models.silence import interruptible

KEYLESS = "none"  # The SDKs insist on a key, and servers that need none ignore it.


def key_variable(host: str) -> str:
    """Return the name of the environment variable that holds the key for a host.

    A hyphen becomes two underscores, so that a-b.org and a.b.org do not share a key.
    """
    return KEY_PREFIX + re.sub(r"\W", "_", host.replace("-", "__")).upper()


def check_address(url: httpx2.URL, source: str) -> None:
    """Refuse an address that is not an HTTP(S) URL. `source` names the setting that gave it."""
    if url.scheme not in ("http", "https") or not url.host:
        raise AgentError(
            f"{source} must start with http:// or https://, not {str(url)!r}. Mend it, or unset it."
        )


def origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def public_address(url: httpx2.URL) -> str:
    """Return an address without the parts that may be secret, to be shown and journalled."""
    return str(url.copy_with(userinfo=b"", query=None)).rstrip("/")


def header_names(variable: str) -> list[str]:
    """Return the names of the headers that an SDK would add from this environment variable."""
    lines = os.environ.get(variable, "").splitlines()
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def refuse_other_hosts(response: httpx2.Response) -> None:
    """Stop a redirect to another scheme, host or port, unless it only adds TLS.

    HTTP clients drop `Authorization` on such a redirect. They would still send the conversation,
    and a key in any other header.
    """
    if not response.has_redirect_location:
        return
    here, there = response.url, response.url.join(response.headers["location"])
    if origin(there) not in (origin(here), ("https", here.host, here.port)):
        raise AgentError(
            f"{public_address(here)} redirects to {public_address(there)}, which was sent nothing. "
            "If you trust that server, make it the base_url and give it its own key."
        )


EVENT_HOOKS: dict[str, list[Callable[..., Any]]] = {
    "request": [interruptible],
    "response": [refuse_other_hosts],
}
