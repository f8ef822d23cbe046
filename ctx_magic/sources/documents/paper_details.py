"""What a paper's own metadata says about which paper it is, in the fields of CSL JSON."""

from __future__ import annotations

import json
import re
from typing import Any

import pypdfium2

from ctx_magic.sources.documents.office_xml import parse
from ctx_magic.sources.records.reference import doi_in

JATS = {
    "title": "article-meta/title-group/article-title",
    "container-title": "journal-meta//journal-title",
    "DOI": "article-meta/article-id[@pub-id-type='doi']",
    "volume": "article-meta/volume",
    "issue": "article-meta/issue",
}
# Publishers describe a PDF in the terms of Dublin Core and PRISM.
XMP = {
    "title": ".//{*}title//{*}li",
    "container-title": ".//{*}publicationName",
    "DOI": ".//{*}doi",
    "volume": ".//{*}volume",
    "issue": ".//{*}number",
}


def of_pdf(data: bytes) -> str:
    """Return a PDF's details, with the label of each page under "labels".

    Only a publisher's metadata names authors. Any other may name whoever saved the file.
    """
    pdf = pypdfium2.PdfDocument(data)
    info = pdf.get_metadata_dict()
    doi = doi_in(pdf.get_metadata_value("doi")) or doi_in(info["Subject"])
    details: dict[str, Any] = {"title": info["Title"], "DOI": doi}
    details["labels"] = [pdf.get_page_label(index) for index in range(len(pdf))]
    for packet in re.findall(rb"(?s)<x:xmpmeta\b.{0,200000}?</x:xmpmeta>", data):
        root = parse(packet)
        if _text(root, XMP["container-title"]):
            names = [
                _text(name, ".").rpartition(" ") for name in root.iterfind(".//{*}creator//{*}li")
            ]
            authors = [{"given": given, "family": family} for given, _, family in names]
            date = _text(root, ".//{*}coverDate") or _text(root, ".//{*}publicationDate")
            pages = _text(root, ".//{*}startingPage"), _text(root, ".//{*}endingPage")
            details |= _article(root, XMP, authors, date, pages)
    return json.dumps(details)


def of_jats(data: bytes) -> str:
    if (front := parse(data).find(".//front")) is None:
        return "{}"
    authors = [
        {"family": _text(each, ".//surname"), "given": _text(each, ".//given-names")}
        if each.find("collab") is None
        else {"literal": (each.findtext("collab") or "").strip()}
        for each in front.iterfind("article-meta/contrib-group/contrib[@contrib-type='author']")
    ]
    first = _text(front, "article-meta/fpage") or _text(front, "article-meta/elocation-id")
    pages = first, _text(front, "article-meta/lpage")
    return json.dumps(_article(front, JATS, authors, _text(front, ".//pub-date/year"), pages))


def _article(
    root: Any,
    paths: dict[str, str],
    authors: list[dict[str, str]],
    date: str,
    pages: tuple[str, str],
) -> dict[str, Any]:
    details: dict[str, Any] = {name: _text(root, path) for name, path in paths.items()}
    details |= {"type": "article-journal", "author": authors, "page": "-".join(filter(None, pages))}
    if year := re.search(r"\d{4}", date):
        details["issued"] = {"date-parts": [[int(year[0])]]}
    return {name: value for name, value in details.items() if value}


def _text(root: Any, path: str) -> str:
    found = root.find(path)
    return "" if found is None else " ".join("".join(found.itertext()).split())
