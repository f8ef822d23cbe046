"""Knows a database's export by its content, and reads its records with all their fields."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Search
from ctx_magic.sources.records import tables, tagged
from ctx_magic.workspace.text import encoding_of, guess_note

KNOWN = "RIS, MEDLINE, Web of Science, BibTeX, EndNote, CSV or Excel"
SEARCH_LINE = "Search: "  # begins the hits that we save, and is followed by JSON
HEAD = 1 << 16  # bytes from which a format is known
LARGEST = 500_000_000  # bytes
TEXT_TABLES = (".csv", ".tsv", ".tab")
WORKBOOKS = (".xlsx", ".xls", ".ods")
# These may quote a reference near their start, and are no exports.
PROSE = (".md", ".rst", ".tex", ".qmd", ".rmd", ".html", ".py", ".r", ".pdf")
EXPORTS = (".ris", ".nbib", ".ciw", ".enw", ".bib")
# An export may begin with blank lines, comments, and a few lines that name its source.
_PREFACE = r"(?:[^\S\n]*(?:%.*)?\n)*+(?:.+\n\s*?){0,5}?"

Reader = Callable[[str], Iterable[Json]]


@dataclass(frozen=True)
class Export:
    """The records of one file."""

    records: list[Json]
    note: str = ""  # what the user should check, in words that follow the file's name
    search: Search | None = None


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (*TEXT_TABLES, *WORKBOOKS)


def lists_references(path: Path) -> bool:
    """Whether the file is an export of references. A table is one if its columns say so."""
    suffix = path.suffix.lower()
    if suffix in EXPORTS or suffix in PROSE:
        return suffix in EXPORTS
    with suppress(ValueError, OSError):
        if suffix in WORKBOOKS:
            return tables.has_references(tables.sheet_rows(path).values())
        with path.open("rb") as file:
            head, _ = _decoded(file.read(HEAD))
        return bool(_reader(head)) or tables.begins_with_references(head)
    return False


def read_export(path: Path) -> Export:
    """Return every record of an export or a table, or raise `AgentError` with the cause."""
    suffix = path.suffix.lower()
    by_suffix: dict[str, Reader] = {".bib": _bibtex, ".ris": tagged.ris}
    try:
        if path.stat().st_size > LARGEST:
            raise ValueError(f"it is over {LARGEST // 10**6} MB, the limit")
        if suffix in WORKBOOKS:
            return Export(list(tables.records_of(tables.sheet_rows(path))))
        text, encoding = _decoded(path.read_bytes())
        reader = _reader(text[:HEAD]) or by_suffix.get(suffix)
        if reader:
            records = list(reader(re.sub("\r\n?", "\n", text)))
        elif suffix in EXPORTS:
            records = []
        else:
            records = list(tables.records_of(tables.text_rows(text)))
        if not records and suffix in EXPORTS and text.strip() and not search_in(text):
            raise ValueError(f"it has no record in {KNOWN}")
    except ValueError as error:
        mend = "Mend or export it again"
        if is_table(path):
            mend = "Mend it, or load it with pandas and map over the frame"
        raise AgentError(f"{path.name} cannot be read: {error}. {mend}.") from None
    return Export(records, guess_note(encoding, text), search_in(text))


def search_in(text: str) -> Search | None:
    """Return the search whose hits these are, if we saved them."""
    with suppress(ValueError):
        if text.startswith(SEARCH_LINE):
            return Search.model_validate_json(text.partition("\n")[0].removeprefix(SEARCH_LINE))
    return None


def _decoded(data: bytes) -> tuple[str, str]:
    """Return the text and its encoding. Exports that were joined have byte order marks inside."""
    encoding = encoding_of(data)
    if encoding is None:
        raise ValueError("it is not text")
    return data.decode(encoding, "replace").replace("\ufeff", ""), encoding


def _reader(head: str) -> Reader | None:
    starts: dict[str, Reader] = {
        r"PMID- *\d": tagged.MEDLINE,
        r"TY  -|(?:[A-Z]\w  -.*\n)+ER  -": tagged.ris,
        r"PT [A-Z]\n[A-Z]\w ": tagged.WEB_OF_SCIENCE,
        r"%0 \w": tagged.ENDNOTE,
        r"[ \t]*@\w+ *\{.*(?:,\s*\w+ *=|=)": _bibtex,
        r"(?:<\?xml.*?>\s*)?<xml>\s*<records>": _endnote_xml,
    }
    head = re.sub("\r\n?", "\n", head)
    for start, reader in starts.items():
        if re.match(f"\\s*(?:{start})", head) or re.match(f"{_PREFACE}(?:{start})", head):
            return reader
    return None


def _bibtex(text: str) -> Iterator[Json]:
    from bibtexparser.entrypoint import parse_string
    from bibtexparser.model import Entry, ParsingFailedBlock

    for block in parse_string(text).blocks:
        entry: Any = block
        if isinstance(block, ParsingFailedBlock):  # Real exports repeat both keys and fields.
            entry = block.ignore_error_block
            if entry is None:
                raise ValueError(f"the entry on line {(block.start_line or 0) + 1:,} is malformed")
        if isinstance(entry, Entry):
            is_raw = entry is not block  # The library has left the braces around its values.
            pairs = ((f.key.lower(), f.value) for f in entry.fields)
            if is_raw:
                pairs = ((name, re.sub(r'(?s)\A[{"](.*)[}"]\Z', r"\1", v)) for name, v in pairs)
            yield {"key": entry.key} | _gathered(pairs)


def _endnote_xml(text: str) -> Iterator[Json]:
    from lxml import etree  # type: ignore[import-untyped]

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, encoding="utf-8")
    try:
        root = etree.fromstring(text.strip().encode(), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"its XML is malformed on line {error.lineno:,}") from None
    etree.strip_tags(root, "style")
    for record in root.iterfind("records/record"):
        pairs = []
        for field in record.iter("*"):
            # Authors and editors differ only by the list in which they stand.
            name = field.getparent().tag if field.tag == "author" else field.tag
            value = field.get("name") if name == "ref-type" else (field.text or "").strip()
            if value:
                pairs.append((name, value))
        yield _gathered(pairs)


def _gathered(pairs: Iterable[tuple[str, Any]]) -> Json:
    """Return the values by name, as a list where a name repeats."""
    fields = defaultdict(list)
    for name, value in pairs:
        fields[name].append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}
