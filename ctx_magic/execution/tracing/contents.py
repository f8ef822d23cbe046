"""Whether two versions of an output file differ only by the stamps that their format adds."""

from __future__ import annotations

import gzip
import re
import zlib
from functools import lru_cache
from hashlib import file_digest
from io import BytesIO
from pathlib import Path, PurePath
from zipfile import BadZipFile, ZipFile

from ctx_magic.execution.tracing.plots import image_digest
from ctx_magic.execution.tracing.states import has_state, signature
from ctx_magic.workspace.files import digest

MAX_UNPACKED = 1 << 26  # A larger member of an archive is compared by its size and CRC.
STAMPED = (".xlsx", ".xlsm", ".ods", ".docx", ".pptx", ".npz", ".gz")
MAX_STAMPED = 5_000_000  # bytes
MAX_NESTING = 2  # A workbook inside a zip file is opened, but no archive inside that.

_PDF_STAMPS = (
    r"/(?:CreationDate|ModDate) ?\([^()]{0,40}\)|/ID ?\[[^\]]{0,200}\]|uuid:[-0-9a-f]{36}"
    r"|<xmp:\w{1,20}Date>[^<]*+|\d{10} \d{5} [nf]|startxref\s++\d++"
)
_GAP = r"(?:[\s,&}\"]|</?t[hd]>){1,80}+"  # between two cells, as text, CSV, LaTeX or HTML
_TABLE_DATES = (
    rf"(?s)(Date:{_GAP})\w{{3}}, \d\d \w{{3}} \d{{4}}(.{{0,400}}?Time:{_GAP})\d\d:\d\d:\d\d",
    rf"(?s)(Dependent Variable:.{{0,400}}?Date:{_GAP})\d{{4}}-\d\d-\d\d( )\d\d:\d\d",
)
_XML_STAMPS = r"<(?:dc:date|dcterms:created|dcterms:modified)\b[^<>]*+>[^<]*+"
_DECLARED_ID = re.compile(r"""(?:\bid=["']|\bvar )([A-Za-z][\w-]*+|[0-9a-f]{8}-[\w-]*+)""")
_RANDOM = re.compile(r"[0-9a-f]{10}|^T_[0-9a-f]{5}")  # The second is pandas' Styler.


def same_content(old: bytes, new: bytes, name: str) -> bool:
    """Return whether the files hold the same. A damaged archive equals only its exact copy."""
    old, new = _with_newlines(old), _with_newlines(new)
    return old == new or content_digest(old, name) == content_digest(new, name)


def differs_in_line_ends(path: Path, recorded: str) -> bool:
    """Whether the file would be in the recorded state, had another system ended its lines."""
    found = signature(path)
    if not found or found[0] > MAX_UNPACKED:
        return False
    try:
        data = _with_newlines(path.read_bytes())
    except OSError:  # On Windows, a database that is open cannot be read.
        return False
    return b"\0" not in data and recorded in map(digest, (data, data.replace(b"\n", b"\r\n")))


def _with_newlines(data: bytes) -> bytes:
    return data if b"\0" in data else data.replace(b"\r\n", b"\n")


def stable_digest(path: Path, state: str) -> str:
    """Return the content's digest, if the file is in this state and of a type that has stamps."""
    found = signature(path) if path.name.lower().endswith(STAMPED) else None
    is_wanted = found and found[0] <= MAX_STAMPED and has_state(path, state)
    return _stable_digest(path, state) if is_wanted else ""


@lru_cache(maxsize=4096)
def _stable_digest(path: Path, state: str) -> str:
    return content_digest(path.read_bytes(), path.name)


def content_digest(data: bytes, name: str) -> str:
    """Return a hash of a file that the dates and random ids of its format do not change."""
    return _digest(data, name, MAX_NESTING)


def without_table_dates(text: str) -> str:
    """Blank the date and time in statsmodels' summaries."""
    if "Date:" in text:
        for pattern in _TABLE_DATES:
            text = re.sub(pattern, r"\1NOW\2NOW", text)
    return text


def _digest(data: bytes, name: str, levels: int) -> str:
    try:
        if data.startswith(b"PK\x03\x04"):
            return _archive_digest(ZipFile(BytesIO(data)), levels - 1) if levels else digest(data)
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(BytesIO(data)) as unpacked:
                return "gzip:" + file_digest(unpacked, "sha256").hexdigest()
    except (BadZipFile, OSError, EOFError, RuntimeError, ValueError, zlib.error):
        return digest(data)
    if data.startswith(b"\x89PNG"):
        return image_digest(data)
    return digest(_without_stamps(data, name).encode())


def _archive_digest(archive: ZipFile, levels: int) -> str:
    members = []
    for name in sorted(archive.namelist()):
        entry = archive.getinfo(name)
        if entry.file_size <= MAX_UNPACKED:
            members.append((name, _digest(archive.read(name), name, levels)))
        else:
            members.append((name, f"{entry.file_size} bytes, CRC {entry.CRC}"))
    return "zip:" + digest(repr(members).encode())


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
    """Replace each random id in HTML or SVG with a serial number, except in visible text."""
    ids = dict.fromkeys(filter(_RANDOM.search, _DECLARED_ID.findall(text)))
    numbers = {name: f"\0{n}" for n, name in enumerate(ids)}
    return re.sub(r"(?<![\w>-])[\w-]{7,}+", lambda word: numbers.get(word[0], word[0]), text)
