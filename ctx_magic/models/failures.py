"""The failures that all HTTP endpoints have in common, as errors that the loop can act on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx2

from ctx_magic.errors import AgentError
from ctx_magic.models.base import Transient, Unreachable

MAX_DETAIL = 400  # characters of a server's error message


def connection_failure(error: Exception, endpoint: str) -> AgentError:
    """Return our error for a connection error of an SDK or of its HTTP client."""
    cause = error.__cause__ or error
    if isinstance(cause, AgentError):  # An SDK wraps what our check of redirects raises.
        return cause
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return Unreachable(f"Cannot reach {endpoint} ({cause}). Check the network and base_url.")
    return Transient(f"The connection to {endpoint} broke ({cause}).")


def is_transient(status: int) -> bool:
    """Whether a request that got this status may succeed if it is sent again."""
    return status in (408, 409, 429) or status >= 500


def retry_after(headers: httpx2.Headers) -> float | None:
    """Return the seconds that the server asks us to wait, if it says."""
    with suppress(ValueError):
        return float(headers.get("retry-after", ""))
    return None


@contextmanager
def well_formed(endpoint: str) -> Iterator[None]:
    """Explain a stream that cannot be read. Another try would be paid for, and read no better.

    The SDKs do not validate a stream, so bad JSON or events out of order raise many kinds of error.
    """
    try:
        yield
    except (ValueError, LookupError, RuntimeError, AttributeError, TypeError) as error:
        raise AgentError(
            f"{endpoint} sent a reply that does not follow its API ({error!r:.200}). "
            "Check --provider, and try the endpoint with: ctx-magic doctor --live"
        ) from None
