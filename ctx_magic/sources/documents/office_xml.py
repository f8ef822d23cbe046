"""The zip archive of an Office, OpenDocument or EPUB file, and the XML of its parts.

XML names are compared without namespaces, since Word, Excel and PowerPoint use the same ones.
"""

from __future__ import annotations

import io
import zipfile
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ctx_magic.sources.documents.file_types import Unreadable

MAX_UNPACKED = 500_000_000  # bytes


def unpacked(data: bytes) -> dict[str, bytes]:
    """Return the parts of a zipped document. Pictures and other media are left empty."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # `zipfile` never gives more of a member than its header declares.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise Unreadable(f"would unpack to over {MAX_UNPACKED // 10**6} MB, the limit.")
        names = archive.namelist()
        return {name: b"" if "/media/" in name else archive.read(name) for name in names}


def packed(parts: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return out.getvalue()


def parse(part: bytes) -> Any:
    return etree.fromstring(part, etree.XMLParser(recover=True, resolve_entities=False))


def serialize(root: Any) -> bytes:
    return bytes(etree.tostring(root, encoding="utf-8"))


def attribute(element: Any, path: str, key: str) -> str:
    """Return an attribute of the element at a path, or "" if either is missing."""
    found = element.find(path if path == "." else "{*}" + path.replace("/", "/{*}"))
    pairs = found.items() if found is not None else ()
    return next((value for name, value in pairs if name.rpartition("}")[2] == key), "")
