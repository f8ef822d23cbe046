"""Stand-ins for OpenAlex and Europe PMC on loopback, which serve articles in JATS.

Their shapes follow OpenAlex's documentation of August 2026, and Europe PMC's answers of version 6.9
as pyEuropePMC recorded them. They search only titles and abstracts, and do not rank.

    python -m tests.support.paper_services FOLDER [--port N] [--closed N] [--retracted DOI]

serves the folder's articles until it is interrupted, and prints the variables to set.
"""

import argparse
import json
import re
import threading
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from lxml import etree

WORK_FIELDS = {
    *("id", "doi", "ids", "title", "type", "publication_year", "authorships", "biblio"),
    *("abstract_inverted_index", "is_retracted", "primary_location", "best_oa_location"),
    "locations",
}


@dataclass
class Article:
    number: int
    title: str
    abstract: str = ""
    doi: str = ""
    authors: tuple = (("Ada", "Berg"),)  # given and family names
    year: str = "2020"
    journal: str = "Trials"
    volume: str = ""
    page: str = ""
    jats: bytes = b""
    pdf: bytes = b""
    pdf_url: str = ""  # on another host
    is_retracted: bool = False

    @classmethod
    def of(cls, number, jats):
        front = etree.fromstring(jats, etree.XMLParser(resolve_entities=False)).find(".//front")

        def text(path, top=front):
            return top.xpath(f"normalize-space({path})")

        parts = front.xpath("article-meta/abstract[1]//*[self::p or self::title]")
        names = front.xpath(".//contrib[@contrib-type='author']/name")
        return cls(
            number,
            title=text(".//article-title"),
            abstract=" ".join(text(".", part) for part in parts),
            doi=text(".//article-id[@pub-id-type='doi']").lower(),
            authors=tuple((text("given-names", name), text("surname", name)) for name in names),
            year=text(".//pub-date/year"),
            journal=text(".//journal-title"),
            volume=text("article-meta/volume"),
            page=text("article-meta/fpage | article-meta/elocation-id"),
            jats=jats,
        )

    def fits(self, query):
        """Whether it meets a query of words, phrases, AND, OR, NOT and brackets."""
        words = re.findall(r"\w+", f"{self.title} {self.abstract}".lower())
        ids = {"DOI": self.doi, "EXT_ID": str(self.number), "SRC": "med"}
        tokens = re.findall(r'[()]|(?:\w+:)?"[^"]*"|[^\s()]+', re.sub(r"\w+:(?=\()", "", query))

        def either():
            result = both()
            while tokens[:1] == ["OR"]:
                tokens.pop(0)
                result |= both()
            return result

        def both():
            result = True
            while tokens and tokens[0] not in ("OR", ")"):
                result &= one()
            return result

        def one():
            token = tokens.pop(0)
            if token in ("AND", "NOT"):
                return token == "AND" or not one()
            if token == "(":
                result = either()
                del tokens[:1]
                return result
            field, term = re.fullmatch(r"(?:(\w+):)?(.*)", token).groups()
            if field in ids:
                return ids[field] == term.strip('"').lower()
            phrase = " ".join(re.findall(r"[\w*?]+", term.lower()))
            return fnmatchcase(f" {' '.join(words)} ", f"* {phrase} *")

        return either()

    def in_openalex(self, url):
        index = {}
        for place, word in enumerate(self.abstract.split()):
            index.setdefault(word, []).append(place)
        pdf_url = self.pdf_url or (f"{url}/pdf/{self.number}" if self.pdf else None)
        location = {"is_oa": bool(pdf_url), "pdf_url": pdf_url}
        location["source"] = {"display_name": self.journal}
        return {
            "id": f"https://openalex.org/W{self.number}",
            "doi": f"https://doi.org/{self.doi}" if self.doi else None,
            "ids": {"pmid": f"https://pubmed.ncbi.nlm.nih.gov/{self.number}"},
            "title": self.title,
            "type": "article",
            "publication_year": int(self.year) if self.year else None,
            "authorships": [{"author": {"display_name": " ".join(n)}} for n in self.authors],
            "biblio": {"volume": self.volume or None, "first_page": self.page or None},
            "abstract_inverted_index": index or None,
            "is_retracted": self.is_retracted,
            "primary_location": location,
            "best_oa_location": location if pdf_url else None,
            "locations": [location],
        }

    def in_europe_pmc(self):
        kinds = ["Journal Article"] + ["Retracted Publication"] * self.is_retracted
        result = {
            "id": str(self.number),
            "source": "MED",
            "pmid": str(self.number),
            "pmcid": f"PMC{self.number}" if self.jats else "",
            "doi": self.doi,
            "title": f"{self.title}.",
            "authorList": {"author": [{"firstName": g, "lastName": f} for g, f in self.authors]},
            "journalInfo": {"volume": self.volume, "journal": {"title": self.journal}},
            "pubYear": self.year,
            "pageInfo": self.page,
            "abstractText": self.abstract,
            "pubTypeList": {"pubType": kinds},
            "isOpenAccess": "Y" if self.jats else "N",
        }
        return {name: value for name, value in result.items() if value}


class PaperServices(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, articles, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url, self.articles = f"http://127.0.0.1:{self.server_port}", articles
        self.environment = {
            "CTX_MAGIC_OPENALEX_URL": f"{self.url}/openalex",
            "CTX_MAGIC_EUROPEPMC_URL": f"{self.url}/europepmc",
        }
        self.visits = []  # each with its path and its header `authorization`
        self.faults = []  # the next answers, each with its status, body and headers

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, asked):
        if path == "/openalex/works":
            return self._openalex_search(asked)
        if path == "/europepmc/search":
            return 200, self._europe_pmc_search(asked)
        for each in self.articles:
            if path in (f"/openalex/works/doi:{each.doi}", f"/openalex/works/pmid:{each.number}"):
                return 200, each.in_openalex(self.url)
            if path == f"/europepmc/PMC{each.number}/fullTextXML" and each.jats:
                return 200, each.jats
            if path == f"/pdf/{each.number}":
                return 200, each.pdf
        return 404, b""

    def _openalex_search(self, asked):
        size = int(asked.get("per_page", 25))
        is_known = WORK_FIELDS.issuperset(asked.get("select", "id").split(","))
        if not (1 <= size <= 100 and is_known) or re.search(r"[*?]", asked.get("search", "")):
            return 400, {"error": "Invalid query parameters error.", "message": "Not allowed."}
        query = asked.get("search") or asked["search.exact"]
        page, count, cursor = self._page(query, asked["cursor"], size)
        meta = {"count": count, "per_page": size, "next_cursor": cursor if page else None}
        return 200, {"meta": meta, "results": [each.in_openalex(self.url) for each in page]}

    def _europe_pmc_search(self, asked):
        """Its errors come with the status 200, and its last page repeats the cursor."""
        size, query = int(asked.get("pageSize", 25)), asked.get("query", "")
        if not (1 <= size <= 1000 and 0 < len(query) < 1500):
            return {"errCode": 404, "errMsg": "Give a query of less than 1500 characters."}
        assert (asked["format"], asked["resultType"]) == ("json", "core")
        page, count, cursor = self._page(query, asked["cursorMark"], size)
        results = {"result": [each.in_europe_pmc() for each in page]}
        return {
            "version": "6.9",
            "hitCount": count,
            "nextCursorMark": cursor,
            "resultList": results,
        }

    def _page(self, query, cursor, size):
        hits = [each for each in self.articles if each.fits(query)]
        start = 0 if cursor == "*" else int(cursor.removeprefix("A+").removesuffix("=="))
        page = hits[start : start + size]
        return page, len(hits), f"A+{start + len(page)}=="


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parts, headers = urlsplit(self.path), {}
        self.server.visits.append((parts.path, self.headers["authorization"]))
        if self.server.faults:
            status, body, headers = self.server.faults.pop(0)
        else:
            status, body = self.server.answer(unquote(parts.path), dict(parse_qsl(parts.query)))
        if isinstance(body, dict):
            body, headers = (
                json.dumps(body).encode(),
                {"content-type": "application/json"} | headers,
            )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def main():
    parser = argparse.ArgumentParser(description="Serve a folder of JATS articles.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--closed", type=int, help="every Nth article has no open full text")
    parser.add_argument("--retracted", action="append", default=[], metavar="DOI")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.*xml"))
    articles = [Article.of(number, path.read_bytes()) for number, path in enumerate(paths, 1)]
    for each in articles:
        each.is_retracted = each.doi in map(str.lower, options.retracted)
        if options.closed and each.number % options.closed == 0:
            each.jats = b""
    services = PaperServices(articles, options.port)
    for name, value in services.environment.items():
        print(f"export {name}={value}", flush=True)
    services.serve_forever()


if __name__ == "__main__":
    main()
