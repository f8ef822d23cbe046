"""Whether two versions of an output file differ only by the stamps that their format adds."""

from __future__ import annotations

import gzip
import re
import zlib
from io import BytesIO
from pathlib import PurePath
from zipfile import BadZipFile, ZipFile

from ctx_magic.execution.tracing.plots import image_digest
from ctx_magic.replay.comparison.timings import without_table_dates

MAX_UNPACKED = 1 << 26  # A larger member of an archive must be equal byte for byte.

_PDF_STAMPS = (
    r"/(?:CreationDate|ModDate) ?\([^()]{0,40}\)|/ID ?\[[^\]]{0,200}\]|uuid:[-0-9a-f]{36}"
    r"|<xmp:\w{1,20}Date>[^<]*+|\d{10} \d{5} [nf]|startxref\s++\d++"
)
_XML_STAMPS = r"<(?:dc:date|dcterms:created|dcterms:modified)\b[^<>]*+>[^<]*+"
_DECLARED_ID = re.compile(r"""(?:\bid=["']|\bvar )([A-Za-z][\w-]*+|[0-9a-f]{8}-[\w-]*+)""")
_RANDOM = re.compile(r"[0-9a-f]{10}|^T_[0-9a-f]{5}")  # The second is pandas' Styler.


def same_content(old: bytes, new: bytes, name: str) -> bool:
    """Return whether the files hold the same. A damaged file equals only its exact copy."""
    try:
        if old != new and old[:4] == new[:4] == b"PK\x03\x04":
            return _same_archive(ZipFile(BytesIO(old)), ZipFile(BytesIO(new)))
        if old != new and old[:2] == new[:2] == b"\x1f\x8b":
            return _same_gzip(old, new)
    except (BadZipFile, OSError, EOFError, RuntimeError, ValueError, zlib.error):
        return False
    return _same_file(old, new, name)


def _same_archive(old: ZipFile, new: ZipFile) -> bool:
    if sorted(old.namelist()) != sorted(new.namelist()):
        return False
    for name in old.namelist():
        was, now = old.getinfo(name), new.getinfo(name)
        if (was.CRC, was.file_size) != (now.CRC, now.file_size):
            is_small = max(was.file_size, now.file_size) <= MAX_UNPACKED
            if not (is_small and _same_file(old.read(name), new.read(name), name)):
                return False
    return True


def _same_gzip(old: bytes, new: bytes) -> bool:
    with gzip.open(BytesIO(old)) as was, gzip.open(BytesIO(new)) as now:
        while (block := was.read(1 << 20)) == now.read(1 << 20):
            if not block:
                return True
    return False


def _same_file(old: bytes, new: bytes, name: str) -> bool:
    if old[:4] == new[:4] == b"\x89PNG":
        return old == new or image_digest(old) == image_digest(new)
    return old == new or _without_stamps(old, name) == _without_stamps(new, name)


def _without_stamps(data: bytes, name: str) -> str:
    text, suffix = data.decode("latin-1"), PurePath(name).suffix.lower()
    if text.startswith("%PDF"):
        return re.sub(_PDF_STAMPS, "", text)
    if suffix in (".svg", ".html", ".htm"):
        text = _with_numbered_ids(re.sub(_XML_STAMPS, "", text))
    elif name == "docProps/core.xml":
        text = re.sub(_XML_STAMPS, "", text)
    return without_table_dates(text)


def _with_numbered_ids(text: str) -> str:
    """Number the random ids in their order, but not where one is an element's visible text."""
    ids = dict.fromkeys(filter(_RANDOM.search, _DECLARED_ID.findall(text)))
    numbers = {name: f"\0{n}" for n, name in enumerate(ids)}
    return re.sub(r"(?<![\w>-])[\w-]{7,}+", lambda word: numbers.get(word[0], word[0]), text)
