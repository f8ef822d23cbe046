"""Finds a file's type from its bytes. Its name counts only where the bytes do not settle it."""

from __future__ import annotations

import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from ctx_magic.errors import AgentError
from ctx_magic.workspace.text import encoding_in, is_unicode

# For each kind of document, the function that gives its text. A kind is also the usual suffix.
PARSERS = {
    "pdf": "pdf.reader.text",
    "docx": "office.word",
    "pptx": "office.powerpoint",
    "odp": "office.open_slides",
    "odt": "office.zipped",
    "epub": "office.zipped",
    "rtf": "office.rich_text",
    "ole": "office.old_office",
    "xlsx": "workbooks.zipped",
    "ods": "workbooks.zipped",
    "html": "html_pages.whole_page",
    "nxml": "jats.text",
    "ipynb": "notebooks.text",
    "eml": "containers.mail",
    "gz": "containers.compressed",
    "zip": "containers.archive",
    "parquet": "datasets.parquet",
    "dta": "datasets.stata",
    "sav": "datasets.spss",
    "sas7bdat": "datasets.sas",
}
# Only the names of their files or columns are read.
LISTED = ("zip", "parquet", "dta", "sav", "sas7bdat")
HEAD = 1024
XML_HEAD = 4096  # An article's first tag may declare many namespaces.
OFFICE = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}  # by top folder
MEDIA_TYPES = {b"text": "odt", b"spreadsheet": "ods", b"presentation": "odp", b"epub": "epub"}
BY_NAME = {f".{kind}": kind for kind in ("pdf", "docx", "xlsx", "pptx", "odt", "ods", "odp", "dta")}
SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "ole",
    b"{\\rtf": "rtf",
    b"\x1f\x8b\x08": "gz",
    b"PAR1\x15": "parquet",
    b"<stata_dta>": "dta",
    b"$FL2@(#)": "sav",
    b"$FL3@(#)": "sav",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
}
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)
_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)\b", re.I | re.S)
_MARKUP = re.compile(r"\A\s*(<(?!\?xml)|\Z)|<(!doctype\s+html|html|head|body)[\s>]", re.I)
_JATS = re.compile(
    r"\s*(<[?!][^>]*>\s*)*(<pmc-articleset>\s*)?<article\b.*<(front|processing-meta)\b", re.S
)
_NOTEBOOK = re.compile(r'\s*\{\s*"cells"\s*:\s*\[\s*\{.*"cell_type"', re.DOTALL)
_RESAVED = re.compile(r"utf-(16|32|8-sig)", re.I)  # as a text editor saves a message
_SOURCE_SUFFIXES = (".md", ".txt", ".vue", ".php", ".j2", ".jinja", ".erb", ".tpl")


class Unreadable(AgentError):
    """A document gives no text. The message says why, in words that follow the document's name."""


@dataclass(frozen=True)
class Identity:
    """A file's type and encoding."""

    kind: str  # "text", "binary", "image" or a key of `PARSERS`
    encoding: str | None = None  # if the bytes are themselves text

    @property
    def is_document(self) -> bool:
        return self.kind in PARSERS

    @property
    def guessed_encoding(self) -> str:
        """The encoding if it is a guess, and otherwise "". Unicode is known from the bytes."""
        return self.encoding if self.encoding and not is_unicode(self.encoding) else ""


def identify(file: BinaryIO, suffix: str) -> Identity:
    suffix, head = suffix.lower(), file.read(HEAD)
    if head.lstrip().startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in head):
        return Identity("pdf")
    if _IMAGE.match(head):
        return Identity("image")
    for signature, kind in SIGNATURES.items():
        if head.startswith(signature):
            return Identity(kind)
    if head.startswith(b"PK\x03\x04"):
        return Identity(_zipped_kind(file) or BY_NAME.get(suffix, "zip"))
    file.seek(0)
    encoding = encoding_in(file)
    if suffix == ".eml" and head:  # Its parts name their own encodings.
        return Identity("eml", encoding if encoding and _RESAVED.match(encoding) else None)
    if encoding is None:
        return Identity("image" if suffix in IMAGE_SUFFIXES else BY_NAME.get(suffix, "binary"))
    start = head.decode(encoding, "replace")
    file.seek(0)
    if _JATS.match(file.read(XML_HEAD).decode(encoding, "replace")):
        return Identity("nxml", encoding)
    is_called_html = suffix in (".html", ".htm", ".xhtml")  # as many servers call all they send
    if (is_called_html and _MARKUP.search(start)) or (
        _HTML.match(start) and suffix not in _SOURCE_SUFFIXES
    ):
        return Identity("html", encoding)
    is_notebook = head and (suffix == ".ipynb" or _NOTEBOOK.match(start))
    return Identity("ipynb" if is_notebook else "text", encoding)


def _zipped_kind(file: BinaryIO) -> str | None:
    with suppress(zipfile.BadZipFile, ValueError, RuntimeError, EOFError, zlib.error):
        names = (archive := zipfile.ZipFile(file)).namelist()
        if "[Content_Types].xml" in names or "_rels/.rels" in names:
            folders = {name.partition("/")[0] for name in names}
            return next((kind for folder, kind in OFFICE.items() if folder in folders), None)
        if "mimetype" in names:
            media_type = archive.open("mimetype").read(HEAD)
            return next((kind for word, kind in MEDIA_TYPES.items() if word in media_type), None)
    return None
