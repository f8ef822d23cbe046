"""Finds a file's type from its bytes. Its name counts only where the bytes do not settle it."""

from __future__ import annotations

import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, Literal

from ctx_magic.errors import AgentError
from ctx_magic.workspace.text import encoding_in

Kind = Literal["text", "binary", "image", "pdf", "docx", "xlsx", "pptx", "html", "ipynb", "ole"]

HEAD = 1024
OFFICE: dict[str, Kind] = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}  # by top folder
BY_NAME: dict[str, Kind] = {".pdf": "pdf", ".docx": "docx", ".xlsx": "xlsx", ".pptx": "pptx"}
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)
_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)\b", re.I | re.S)
_MARKUP = re.compile(r"\A\s*(<(?!\?xml)|\Z)|<(!doctype\s+html|html|head|body)[\s>]", re.I)
_NOTEBOOK = re.compile(r'\s*\{\s*"cells"\s*:\s*\[\s*\{.*"cell_type"', re.DOTALL)
_SOURCE_SUFFIXES = (".md", ".txt", ".vue", ".php", ".j2", ".jinja", ".erb", ".tpl")


class Unreadable(AgentError):
    """A document gives no text. The message says why, in words that follow the document's name."""


@dataclass(frozen=True)
class Identity:
    """A file's type and encoding."""

    kind: Kind
    encoding: str | None = None  # if the bytes are themselves text

    @property
    def is_document(self) -> bool:
        return self.kind not in ("text", "binary", "image")


def identify(file: BinaryIO, suffix: str) -> Identity:
    suffix, head = suffix.lower(), file.read(HEAD)
    if head.lstrip().startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in head):
        return Identity("pdf")
    if _IMAGE.match(head):
        return Identity("image")
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return Identity("ole")
    if head.startswith(b"PK\x03\x04"):
        return Identity(_office_kind(file) or BY_NAME.get(suffix, "binary"))
    file.seek(0)
    if (encoding := encoding_in(file)) is None:
        return Identity("image" if suffix in IMAGE_SUFFIXES else BY_NAME.get(suffix, "binary"))
    start = head.decode(encoding, "replace")
    is_called_html = suffix in (".html", ".htm", ".xhtml")  # as many servers call all they send
    if (is_called_html and _MARKUP.search(start)) or (
        _HTML.match(start) and suffix not in _SOURCE_SUFFIXES
    ):
        return Identity("html", encoding)
    is_notebook = head and (suffix == ".ipynb" or _NOTEBOOK.match(start))
    return Identity("ipynb" if is_notebook else "text", encoding)


def _office_kind(file: BinaryIO) -> Kind | None:
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
        names = zipfile.ZipFile(file).namelist()
        if "[Content_Types].xml" in names:
            folders = {name.partition("/")[0] for name in names}
            return next((kind for folder, kind in OFFICE.items() if folder in folders), None)
    return None
