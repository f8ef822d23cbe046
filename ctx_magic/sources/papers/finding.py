"""A search for papers, and the open full text of one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Search
from ctx_magic.sources.papers.client import Client
from ctx_magic.sources.papers.services import EuropePMC, OpenAlex, Paper, Service
from ctx_magic.sources.records.exports import SEARCH_LINE
from ctx_magic.sources.records.reference import Reference
from ctx_magic.sources.web.download import Download, Failed
from ctx_magic.workspace.text import clip, some

MAX_HITS = 100_000  # as many as a map takes
ALL_UP_TO = 10_000  # hits, above which a query is more likely too wide than meant
SHOWN = 10
MAX_PDFS = 4  # addresses that are tried for one paper
_PUBMED_TAG = re.compile(r"\[(mesh|mh|majr|tiab|ti|tw|pt|dp|au|title|all fields)\b[^\]]*\]", re.I)


@dataclass(frozen=True)
class Hits:
    search: Search
    references: list[Reference]

    def as_ris(self) -> str:
        """Return RIS, with the search above the records, where databases put their own names."""
        top = f"{SEARCH_LINE}{self.search.model_dump_json()}\r\n\r\n"
        return top + "".join(reference.as_ris() for reference in self.references)

    def __str__(self) -> str:
        entries = [str(self.search)]
        for each in self.references[:SHOWN]:
            source = (each.name, each.journal, f"doi:{each.doi}" if each.doi else each.id)
            lines = (each.title[:300], ", ".join(filter(None, source)), clip(each.abstract, 400))
            entries.append("\n".join(" ".join(line.split()) for line in lines if line))
        if retracted := [each.doi or each.id for each in self.references if each.is_retracted]:
            entries.append(f"Retracted: {some(retracted)}.")
        return "\n\n".join(entries)


@dataclass(frozen=True)
class FullText:
    """What is known of a paper, with its text if that could be had."""

    reference: Reference
    file: Download | None
    suffix: str = ""
    problem: str = ""  # why there is no file
    unchecked: str = ""  # why a retraction may have been missed


def search(
    client: Client,
    service: Service,
    query: str,
    limit: int | None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Hits:
    """Return the first `limit` hits, or all of them."""
    query = " ".join(query.split())
    if not query:
        raise AgentError("The query is empty.")
    if tag := _PUBMED_TAG.search(query):
        raise AgentError(
            f"{tag[0]} is PubMed's syntax, which {service.name} would take for a word. In Europe "
            'PMC, write TITLE_ABS:zinc AND MESH:"Common Cold".'
        )
    found: dict[str, Reference] = {}
    most, cursor = min(limit or ALL_UP_TO, MAX_HITS), "*"
    while True:
        with _answering(service):
            page = service.page(client, query, cursor, min(service.page_size, most))
        if page.count > most and limit is None:
            raise AgentError(
                f"{service.name} has {page.count:,} hits. Narrow the query, or give a limit."
            )
        before = len(found)
        found |= {paper.reference.id: paper.reference for paper in page.papers}
        wanted = min(most, page.count)
        progress(min(len(found), wanted), wanted)
        if not page.cursor or not before < len(found) < wanted:
            break
        cursor = page.cursor
    references, today = list(found.values())[:most], f"{datetime.now(UTC):%Y-%m-%d}"
    record = Search(
        service=service.name, query=query, date=today, hits=page.count, taken=len(references)
    )
    return Hits(record, references)


def full_text(client: Client, wanted: Reference) -> FullText:
    """Fetch a paper by its DOI or PMID, as JATS if it can be had, and otherwise as a PDF."""
    if not (wanted.doi or wanted.pmid):
        return FullText(wanted, None, problem="it has no DOI or PMID")
    papers: list[Paper] = []
    failures = []
    for service in (EuropePMC(), OpenAlex()):
        try:
            with _answering(service):
                papers += filter(None, [service.look_up(client, wanted)])
        except Failed as error:
            failures.append(str(error))
    known = [paper.reference for paper in papers] or [wanted]
    reference = replace(
        known[0],
        abstract=max((each.abstract for each in known), key=len),
        is_retracted=any(each.is_retracted for each in [wanted, *known]),
    )
    unchecked = " ".join(failures)
    pdfs = list(dict.fromkeys(url for paper in papers for url in paper.pdfs))[:MAX_PDFS]
    options = [(url, ".xml") for paper in papers for url in paper.jats]
    for url, suffix in options + [(url, ".pdf") for url in pdfs]:
        try:
            file = client.get(url)
        except Failed as error:
            failures.append(str(error))
            continue
        # A publisher may send a page to log in, and a scanned article's JATS has no body.
        is_jats = b"<article-meta" in file.data and b"<body" in file.data
        if is_jats if suffix == ".xml" else b"%PDF-" in file.data[:1024]:
            return FullText(reference, file, suffix, unchecked=unchecked)
        failures.append(f"{url} does not give the full text.")
    if failures:
        problem = f"it could not be fetched. {' '.join(failures)}".rstrip(".")
    else:
        problem = "no open copy is known" if papers else "neither OpenAlex nor Europe PMC knows it"
    return FullText(reference, None, problem=problem, unchecked=unchecked)


@contextmanager
def _answering(service: Service) -> Iterator[None]:
    """Explain an answer that lacks the shape which the service documents."""
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise Failed(f"{service.name} gave an unknown answer ({error!r:.80}). Try later.") from None
