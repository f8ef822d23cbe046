"""Which approval an address needs. Nothing here touches the network."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from ctx_magic.errors import AgentError

PORTS = {"http": 80, "https": 443}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@contextmanager
def parsing(url: str) -> Iterator[None]:
    """Explain the `ValueError` that the URL and IDNA parsers raise for a malformed address."""
    try:
        yield
    except ValueError as error:
        raise AgentError(
            f"{url:.200} is not a valid web address ({error!s:.100}). Check its host and port."
        ) from None


@dataclass(frozen=True)
class Site:
    """The host and port of a web address."""

    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Site:
        with parsing(url):
            parts = urlsplit(url)
            port = parts.port
            (parts.hostname or "").encode("idna")  # as a look-up of the name will do
        if parts.scheme not in PORTS or not parts.hostname:
            raise AgentError(f"{url:.200} is not a web address. Give one with http:// or https://.")
        if parts.username is not None:
            raise AgentError("An address with a user name or password in it is not fetched.")
        return cls(parts.hostname.rstrip("."), port or PORTS[parts.scheme])

    def grant(self, ips: Iterable[str] = ()) -> str:
        """Return the name of the approval that is needed, given the host's IP addresses.

        A private host is approved port by port, since each port there is another service.
        """
        if self.is_private(ips):
            return f"private {self.host} port {self.port}"
        return f"host {self.host}"

    def is_private(self, ips: Iterable[str] = ()) -> bool:
        is_local = f".{self.host}".endswith(".localhost")
        return is_local or any(map(is_private, [self.host, *ips]))


def is_private(ip: str) -> bool:
    """Whether this is an IP address that is not on the public internet. A name is not one."""
    try:
        address = ipaddress.ip_address(ip)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        if address.is_site_local:
            return True
        if address in _NAT64:
            address = ipaddress.IPv4Address(address.packed[-4:])
        else:
            address = address.ipv4_mapped or address.sixtofour or address
    return not address.is_global or address.is_multicast


def is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://", "doi:"))


def page_key(url: str) -> str:
    """Return a key that is the same for different spellings of one page's address."""
    if doi := re.match(r"(?i)(?:doi:|https?://(?:dx\.)?doi\.org/)(.+)", url):
        return f"doi:{unquote(doi[1]).strip().lower()}"
    site, _, rest = url.partition("#")[0].partition("://")[2].partition("/")
    return f"{site.lower()}/{unquote(rest)}".rstrip("/")
