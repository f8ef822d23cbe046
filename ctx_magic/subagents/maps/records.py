"""Reads the records of a RIS, BibTeX or CSV export, and finds the duplicates among them."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import dropwhile, zip_longest
from pathlib import Path
from typing import Any, TextIO

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.workspace.text import encoding_in

REFERENCES = (".ris", ".bib")
TABLES = {".csv": ",", ".tsv": "\t"}
DISTINCTIVE = 30  # letters, from which a title alone is taken to identify a work
MAX_FIELD = 10_000_000  # characters
TITLES = ("title", "primary_title", "article title", "document title")
YEARS = ("year", "publication_year", "publication year")
ABSTRACTS = ("abstract", "notes_abstract", "abstract note")


def records_in(path: Path) -> Iterator[Json]:
    """Yield each record of an export, with its fields by name."""
    with path.open("rb") as binary:
        encoding = encoding_in(binary)
    suffix = path.suffix.lower()
    try:
        if encoding is None:
            raise ValueError("it is not text")
        with path.open(encoding=encoding, errors="replace", newline="") as file:
            if suffix in TABLES:
                yield from _rows(file, TABLES[suffix])
            else:
                yield from (_ris if suffix == ".ris" else _bibtex)(file.read())
    except (ValueError, csv.Error) as error:
        raise AgentError(f"{path.name} cannot be read: {error}. Mend or export it again.") from None


def duplicates(records: Sequence[Json]) -> dict[int, int]:
    """Return a dict from the position of each duplicate record to that of its first copy.

    Two records are one work if they have the same DOI. Unless their DOIs differ, so are two with
    the same title and year. A short title, such as "Editorial", also needs the same abstract.
    """
    found: dict[int, int] = {}
    by_doi: dict[str, int] = {}
    by_title: dict[tuple[str, ...], list[int]] = {}
    dois = [_doi(record) for record in records]
    for position, (record, doi) in enumerate(zip(records, dois, strict=True)):
        title, year = _letters(_field(record, TITLES)), _field(record, YEARS)[:4]
        abstract = "" if len(title) >= DISTINCTIVE else _letters(_field(record, ABSTRACTS))
        is_telling = len(title) >= DISTINCTIVE or bool(title and abstract)
        namesakes = by_title.setdefault((title, year, abstract), []) if is_telling else []
        same = (other for other in namesakes if not (doi and dois[other]))
        first = by_doi[doi] if doi in by_doi else next(same, position)
        if first != position:
            found[position] = first
            dois[first] = dois[first] or doi
        namesakes.append(first)
        if doi:
            by_doi.setdefault(doi, first)
    return found


def _rows(file: TextIO, delimiter: str) -> Iterator[Json]:
    """Yield a table's rows by its header, without empty rows and the lines above the header."""
    csv.field_size_limit(max(MAX_FIELD, csv.field_size_limit()))
    if delimiter == ",":  # Spreadsheets also save a CSV file with semicolons or tabs.
        line = next((line for line in file if line.strip() and not line.startswith("# ")), "")
        delimiter = max(",;\t", key=line.count)
        file.seek(0)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    rows = (row for row in reader if any(map(str.strip, row)))
    names = [name.strip() for name in next(dropwhile(_is_preamble, rows), [])]
    if len(set(names)) < len(names):
        raise ValueError(f"two columns of the header on line {reader.line_num} have the same name")
    for row in rows:
        if len(row) > len(names):
            raise ValueError(
                f"line {reader.line_num} has more cells than the header, unless that is a title"
            )
        yield {name: cell for name, cell in zip_longest(names, row) if name or cell}


def _is_preamble(row: list[str]) -> bool:
    """Whether a row above the header is a comment, Excel's `sep=` line, or a sheet's title."""
    return not any(row[1:]) and (len(row) > 2 or row[0].startswith(("# ", "sep=")))


def _ris(text: str) -> list[Json]:
    import rispy  # type: ignore[import-untyped]

    records: list[Json] = rispy.loads(text := re.sub("\r\n?", "\n", text))
    if len(records) != (begun := len(re.findall(r"^TY  -", text, re.MULTILINE))):
        raise ValueError(f"{begun:,} records begin with TY, and {len(records):,} end with ER")
    return records


def _bibtex(text: str) -> Iterator[Json]:
    from bibtexparser.entrypoint import parse_string
    from bibtexparser.model import DuplicateBlockKeyBlock, Entry, ParsingFailedBlock

    for block in parse_string(text).blocks:
        entry: Any = block
        if isinstance(block, DuplicateBlockKeyBlock):  # Merged exports repeat keys.
            entry = next(iter(parse_string(block.raw or "").entries), None)
        elif isinstance(block, ParsingFailedBlock):
            raise ValueError(f"the entry on line {(block.start_line or 0) + 1} is malformed")
        if isinstance(entry, Entry):
            yield {"key": entry.key} | {f.key.lower(): f.value for f in entry.fields}


def _field(record: Json, names: tuple[str, ...]) -> str:
    return next((str(v) for name, v in record.items() if v and name.lower() in names), "")


def _doi(record: Json) -> str:
    found = re.search(r"10\.\d{4,9}/\S+", _field(record, ("doi",)))
    return found[0].lower().replace("\\", "") if found else ""


def _letters(text: str) -> str:
    """Return the letters and digits of a text, without case, accents or TeX's braces."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
