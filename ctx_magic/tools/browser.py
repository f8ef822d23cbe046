"""The tools that search the web and fetch pages from it."""

from __future__ import annotations

import io
import mimetypes
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import Identity, Unreadable, identify
from ctx_magic.sources.web import copies
from ctx_magic.sources.web.addresses import Site
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.host import Action
from ctx_magic.workspace.waiting import wait_for

if TYPE_CHECKING:
    from ctx_magic.sources.web.download import Download

MAX_RESULTS = 10
LONGEST_SNIPPET = 400
LONGEST_ERROR = 500  # characters of an error's body
SEARCH_SECONDS = 30
DATA_SUFFIXES = (".csv", ".tsv", ".json", ".xml", ".xls", ".doc", ".ppt", ".png", ".jpg")


@tool()
def browser_search(step: Step, query: str) -> Outcome:
    """Search the web."""
    if not query.strip():
        raise AgentError("The query is empty.")
    reply = step.search(query)
    if reply and reply.stop_detail:
        raise AgentError(_failure(reply.stop_detail))
    hits = reply.content if reply else _search_without_key(step, query)
    entries = [
        "\n".join(" ".join(line.split()) for line in lines if line)
        for lines in ((h["title"][:200], h["url"], h["snippet"][:LONGEST_SNIPPET]) for h in hits)
    ]
    return Outcome("\n\n".join(entries[:MAX_RESULTS]) or "No results.")


def _search_without_key(step: Step, query: str) -> list[Json]:
    import ddgs
    from ddgs.exceptions import DDGSException

    step.approvals.require(Action("search engines", "Send a query to public search engines", query))
    try:
        hits = wait_for(
            lambda: ddgs.DDGS().text(query, max_results=MAX_RESULTS), SEARCH_SECONDS, step.stop
        )
    except TimeoutError:
        raise AgentError(_failure(f"no answer in {SEARCH_SECONDS} s")) from None
    except DDGSException as error:  # also its word for no results
        raise AgentError(_failure(f"{error!s:.200}")) from None
    return [{"title": hit["title"], "url": hit["href"], "snippet": hit["body"]} for hit in hits]


def _failure(cause: str) -> str:
    return f"The search failed ({cause}). Reword it, try later, or fetch an address that you know."


@tool()
def browser_fetch(step: Step, url: str) -> Outcome:
    """Get and save the text of a web page or document."""
    from ctx_magic.sources.web.download import download

    def approve(grant: str, site: Site, is_private: bool, address: str) -> None:
        where = f"{site.host}:{site.port}, a private address" if is_private else site.host
        step.approvals.require(Action(grant, f"Fetch from {where}", address))

    url = url.strip()
    response = download(url, approve, step.stop)
    identity = _identity(response)
    text = problem = ""
    try:
        with Converter(step.workspace.root, step.stop) as converter:
            text = converter.text(response.data, identity, response.url)
    except Unreadable as reason:
        problem = str(reason)
    if response.error:
        start = " ".join(text.split())
        start = f"{start[:LONGEST_ERROR]}…" if len(start) > LONGEST_ERROR else start
        raise AgentError(f"{response.error}\n{start}".rstrip())
    record = copies.keep(
        step.store, url, response.url, response.data, _suffix(response, identity), text
    )
    facts = {"whole page" if identity.kind == "html" else "original": record["original"]}
    facts |= {"redirected to": response.url} if response.url != url else {}
    details = {"page": record}
    if identity.kind == "image":
        return Outcome(f"The image {url}:", images=(response.data,), facts=facts, details=details)
    if not text.strip():
        failed = identity.kind != "binary"
        return Outcome(f"{url} {problem or 'is empty.'}", failed, facts, details=details)
    return Outcome(text, facts=facts, details=details)


def _identity(response: Download) -> Identity:
    """Identify a download by its bytes, using the headers only where those leave doubt."""
    identity = identify(
        io.BytesIO(response.data), mimetypes.guess_extension(response.media_type) or ""
    )
    if response.charset and identity.guessed_encoding:
        is_latin = response.charset.lower() in ("iso-8859-1", "latin1")
        declared = "cp1252" if is_latin else response.charset  # as browsers read it
        with suppress(LookupError, UnicodeError):
            response.data.decode(declared)
            identity = replace(identity, encoding=declared)
    return identity


def _suffix(response: Download, identity: Identity) -> str:
    if identity.is_document and identity.kind != "ole":
        return f".{identity.kind}"
    own = PurePosixPath(urlsplit(response.url).path).suffix.lower()
    return own if own in DATA_SUFFIXES else ".original"
