"""What is asked of OpenAlex and of Europe PMC, and how their answers are read."""

from __future__ import annotations

import html
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Protocol
from urllib.parse import quote, urlencode

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.sources.papers.client import Client, NotFound
from ctx_magic.sources.records.reference import RETRACTED, Reference, doi_in
from ctx_magic.sources.web.download import Failed

ServiceName = Literal["openalex", "europepmc"]
_TAG = re.compile(
    r"</?(h\d|p|br|title|sec|i|b|em|strong|u|su[bp]|sc|scp|italic|bold|span)\b[^<>]*>"
)


@dataclass(frozen=True)
class Paper:
    """A reference, with the addresses of its open full text."""

    reference: Reference
    jats: tuple[str, ...] = ()
    pdfs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Page:
    papers: list[Paper]
    count: int  # of all the hits
    cursor: str | None  # of the next page


class Service(Protocol):
    name: str
    url: str
    page_size: int

    def page(self, client: Client, query: str, cursor: str, size: int) -> Page:
        """Return some hits. The first page has the cursor `*`."""

    def look_up(self, client: Client, wanted: Reference) -> Paper | None:
        """Return the paper with this DOI or, if it has none, this PMID."""


class OpenAlex:
    """All fields. See https://developers.openalex.org."""

    name, page_size = "OpenAlex", 100
    FIELDS = (
        "id,doi,ids,title,type,publication_year,authorships,biblio,abstract_inverted_index,"
        "is_retracted,primary_location,best_oa_location,locations"
    )
    KINDS = {  # noqa: RUF012
        "book": "BOOK",
        "book-chapter": "CHAP",
        "dataset": "DATA",
        "dissertation": "THES",
        "preprint": "UNPB",
        "report": "RPRT",
    }

    def __init__(self) -> None:
        self.url = os.environ.get("CTX_MAGIC_OPENALEX_URL", "https://api.openalex.org").rstrip("/")
        key = os.environ.get("OPENALEX_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise AgentError("OPENALEX_API_KEY holds signs that no key has. Copy it again.")
        self._headers = {"authorization": f"Bearer {key}"} if key else {}

    def page(self, client: Client, query: str, cursor: str, size: int) -> Page:
        # The usual search reduces words to their stems, and so refuses wildcards.
        kind = "search.exact" if re.search(r"\w\*|\w\?\w", query) else "search"
        words = re.sub(r"\?(?!\w)", "", query)
        asked = {kind: words, "per_page": size, "cursor": cursor, "select": self.FIELDS}
        answer = client.json(f"{self.url}/works?{urlencode(asked)}", self._headers)
        papers = [self._paper(work) for work in answer["results"]]
        return Page(papers, answer["meta"]["count"], answer["meta"]["next_cursor"])

    def look_up(self, client: Client, wanted: Reference) -> Paper | None:
        name = f"doi:{quote(wanted.doi, safe='')}" if wanted.doi else f"pmid:{wanted.pmid}"
        with suppress(NotFound):
            url = f"{self.url}/works/{name}?select={self.FIELDS}"
            return self._paper(client.json(url, self._headers))
        return None

    def _paper(self, work: Json) -> Paper:
        index, biblio = work.get("abstract_inverted_index") or {}, work.get("biblio") or {}
        words = sorted((place, word) for word, places in index.items() for place in places)
        ids, source = work.get("ids") or {}, (work.get("primary_location") or {}).get("source")
        people = (each.get("author") or {} for each in work.get("authorships") or ())
        pages = dict.fromkeys(filter(None, (biblio.get("first_page"), biblio.get("last_page"))))
        reference = Reference(
            title=_plain(work.get("title")),
            abstract=_plain(" ".join(word for _, word in words)),
            authors=tuple(
                _family_first(p["display_name"]) for p in people if p.get("display_name")
            ),
            year=str(work.get("publication_year") or ""),
            journal=(source or {}).get("display_name") or "",
            volume=biblio.get("volume") or "",
            issue=biblio.get("issue") or "",
            pages="-".join(pages),
            doi=doi_in(work.get("doi") or ""),
            pmid=(ids.get("pmid") or "").rstrip("/").rpartition("/")[2],
            id=work["id"].rpartition("/")[2],
            kind=self.KINDS.get(work.get("type") or "", "JOUR"),
            is_retracted=bool(work.get("is_retracted")),
        )
        places = filter(None, [work.get("best_oa_location"), *(work.get("locations") or ())])
        pdfs = (place.get("pdf_url") for place in places if place.get("is_oa"))
        return Paper(reference, pdfs=tuple(filter(None, pdfs)))


class EuropePMC:
    """Life sciences, with all of PubMed. See https://europepmc.org/RestfulWebService."""

    name, page_size = "Europe PMC", 200

    def __init__(self) -> None:
        usual = "https://www.ebi.ac.uk/europepmc/webservices/rest"
        self.url = os.environ.get("CTX_MAGIC_EUROPEPMC_URL", usual).rstrip("/")

    def page(self, client: Client, query: str, cursor: str, size: int) -> Page:
        asked = {"query": query, "pageSize": size, "cursorMark": cursor}
        answer = client.json(f"{self.url}/search?resultType=core&format=json&{urlencode(asked)}")
        if "errMsg" in answer:
            raise Failed(f"Europe PMC refuses the query: {answer['errMsg']!s:.300}")
        papers = [self._paper(result) for result in answer["resultList"]["result"]]
        return Page(papers, answer["hitCount"], answer.get("nextCursorMark"))

    def look_up(self, client: Client, wanted: Reference) -> Paper | None:
        doi = wanted.doi.replace('"', r"\"")
        query = f'DOI:"{doi}"' if doi else f"EXT_ID:{wanted.pmid} AND SRC:MED"
        for paper in self.page(client, query, "*", 5).papers:
            if paper.reference.doi == wanted.doi if doi else paper.reference.pmid == wanted.pmid:
                return paper
        return None

    def _paper(self, result: Json) -> Paper:
        def listed(name: str) -> list[Json]:
            return list(result.get(f"{name}List", {}).get(name, ()))

        issue = result.get("journalInfo", {})
        statuses = [*listed("pubType"), *(each.get("type") for each in listed("commentCorrection"))]
        names = (
            ", ".join(filter(None, (p.get("lastName"), p.get("firstName") or p.get("initials"))))
            or p.get("collectiveName", "")
            for p in listed("author")
        )
        reference = Reference(
            title=_plain(result.get("title")),
            abstract=_plain(result.get("abstractText")),
            authors=tuple(filter(None, names)),
            year=result.get("pubYear", ""),
            journal=issue.get("journal", {}).get("title", ""),
            volume=issue.get("volume", ""),
            issue=issue.get("issue", ""),
            pages=result.get("pageInfo", ""),
            doi=doi_in(result.get("doi", "")),
            pmid=result.get("pmid", ""),
            pmcid=result.get("pmcid", ""),
            id=f"{result['source']}:{result['id']}",
            kind="UNPB" if result["source"] == "PPR" else "JOUR",
            is_retracted=RETRACTED in statuses or "Retraction in" in statuses,
        )
        has_jats = reference.pmcid and result.get("isOpenAccess") == "Y"
        pdfs = (
            link["url"]
            for link in listed("fullTextUrl")
            if link.get("documentStyle") == "pdf" and link.get("availabilityCode") in ("OA", "F")
        )
        jats = (f"{self.url}/{quote(reference.pmcid)}/fullTextXML",) if has_jats else ()
        return Paper(reference, jats, tuple(pdfs))


def service_named(name: ServiceName) -> Service:
    return OpenAlex() if name == "openalex" else EuropePMC()


def _family_first(name: str) -> str:
    """Return "Rens van de Schoot" as "van de Schoot, Rens", which reference managers expect."""
    found = re.fullmatch(r"([^,]+?) ((?:[a-z]+ )*[^ ,]+)", name)
    return f"{found[2]}, {found[1]}" if found else name


def _plain(markup: str | None) -> str:
    """Return a title or abstract without its tags. A "<" in "p<0.05" is not one."""

    def replacement(tag: re.Match[str]) -> str:
        if tag[0] == "<sup>":
            return "^"
        if tag[1][0] == "h" or tag[1] in ("p", "br", "title", "sec"):
            return ": " if tag[0].startswith(("</h", "</title")) else " "
        return ""

    return " ".join(_TAG.sub(replacement, html.unescape(markup or "")).split())
