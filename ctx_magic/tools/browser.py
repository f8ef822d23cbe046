"""The tools that search the web and fetch pages from it."""

from __future__ import annotations

import io
import mimetypes
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from pydantic import PositiveInt

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Trace
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import Identity, Unreadable, identify
from ctx_magic.sources.web import copies
from ctx_magic.sources.web.addresses import Site
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.host import Action
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.waiting import wait_for

if TYPE_CHECKING:
    from ctx_magic.sources.papers.client import Client
    from ctx_magic.sources.papers.services import ServiceName
    from ctx_magic.sources.web.download import Download

MAX_RESULTS = 10
LONGEST_SNIPPET = 400
LONGEST_ERROR = 500  # characters of an error's body
SEARCH_SECONDS = 30
DATA_SUFFIXES = (".csv", ".tsv", ".json", ".xml", ".xls", ".doc", ".ppt", ".png", ".jpg")


@tool()
def browser_search(
    step: Step,
    query: str,
    index: Literal["web", "papers", "europepmc"] = "web",
    limit: PositiveInt = MAX_RESULTS,
) -> Outcome:
    """Search the web, or papers (Boolean; europepmc if biomedical), saving limit hits as RIS."""
    if not query.strip():
        raise AgentError("The query is empty.")
    if index != "web":
        return _search_papers(step, query, "openalex" if index == "papers" else index, limit)
    reply = step.search(query)
    if reply and reply.stop_detail:
        raise AgentError(_failure(reply.stop_detail))
    hits = reply.content if reply else _search_without_key(step, query)
    entries = [
        "\n".join(" ".join(line.split()) for line in lines if line)
        for lines in ((h["title"][:200], h["url"], h["snippet"][:LONGEST_SNIPPET]) for h in hits)
    ]
    return Outcome("\n\n".join(entries[:MAX_RESULTS]) or "No results.")


def _search_papers(step: Step, query: str, service: ServiceName, limit: int) -> Outcome:
    from ctx_magic.sources.papers import finding, services

    hits = finding.search(_client(step), services.service_named(service), query, limit)
    facts = {"saved": step.store.keep(redact(hits.as_ris()), ".ris")} if hits.references else {}
    step.trace = Trace(searches=(hits.search,))
    return Outcome(str(hits), facts=facts)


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
    """Get and save the text of a web page, a document or a doi:…"""
    from ctx_magic.sources.web.download import download

    url = url.strip()
    if url.lower().startswith("doi:"):
        return _fetch_paper(step, url)
    return _kept(step, url, download(url, partial(_approve, step), step.stop))


def _fetch_paper(step: Step, url: str) -> Outcome:
    """Return a paper's open full text, or else its abstract."""
    from ctx_magic.sources.papers.finding import full_text
    from ctx_magic.sources.records.reference import Reference, doi_in
    from ctx_magic.sources.web.download import Download

    if not (doi := doi_in(url)):
        raise AgentError(f"{url:.200} is no DOI. Give one such as doi:10.1000/xyz.")
    paper = full_text(_client(step), Reference(doi=doi))
    reference, file, warnings = paper.reference, paper.file, {}
    if reference.is_retracted:
        warnings["RETRACTED"] = "say so wherever you use this paper"
        step.host.notify(f"doi:{doi} has been retracted.")
    elif paper.unchecked:
        warnings["a retraction may have been missed"] = paper.unchecked
    if file is None:
        if not reference.title:
            raise AgentError(f"doi:{doi} was not retrieved: {paper.problem}.")
        warnings["only the title and abstract"] = paper.problem
        text = f"{reference.title}\n{reference.name}, {reference.journal}\n\n{reference.abstract}\n"
        file = Download(f"doi:{doi}", text.encode(), "text/plain", "utf-8")
    outcome = _kept(step, f"doi:{doi}", file, reference.is_retracted)
    return replace(outcome, facts=warnings | outcome.facts)


def _client(step: Step) -> Client:
    from ctx_magic.sources.papers.client import Client

    return Client(partial(_approve, step), step.stop)


def _approve(step: Step, grant: str, site: Site, is_private: bool, address: str) -> None:
    where = f"{site.host}:{site.port}, a private address" if is_private else site.host
    step.approvals.require(Action(grant, f"Fetch from {where}", address))


def _kept(step: Step, url: str, response: Download, is_retracted: bool = False) -> Outcome:
    """Store a download with its text, and return that."""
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
        step.store,
        url,
        response.url,
        response.data,
        _suffix(response, identity),
        text,
        is_retracted,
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
