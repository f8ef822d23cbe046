"""Exports in which each line begins with a tag: RIS, MEDLINE, Web of Science and EndNote's own.

A field that repeats becomes a list, and a tag with no known name is kept too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rispy import config  # type: ignore[import-untyped]

from ctx_magic.journal.events import Json

MEDLINE_NAMES = {
    "PMID": "pmid",
    "PMC": "pmcid",
    "TI": "title",
    "BTI": "book_title",
    "AB": "abstract",
    "OAB": "other_abstract",
    "FAU": "authors",
    "AU": "short_authors",
    "CN": "group_authors",
    "AD": "author_address",
    "DP": "date",
    "JT": "journal",
    "VI": "volume",
    "IP": "issue",
    "PG": "pages",
    "LID": "location_ids",
    "AID": "article_ids",
    "PT": "publication_type",
    "MH": "mesh_terms",
    "OT": "keywords",
    "LA": "language",
    "RIN": "retraction_in",
}
ENDNOTE_NAMES = {
    "0": "type_of_reference",
    "T": "title",
    "X": "abstract",
    "A": "authors",
    "D": "year",
    "J": "journal",
    "B": "secondary_title",
    "V": "volume",
    "N": "issue",
    "P": "pages",
    "R": "doi",
    "K": "keywords",
    "M": "accession_number",
    "U": "urls",
}


@dataclass(frozen=True)
class Tagged:
    """One format of tagged lines."""

    line: str  # a pattern for the start of a field, whose group is the tag
    first: str  # the tag that begins a record
    last: str  # the tag that ends one, if the format has it
    names: Mapping[str, str]
    lists: tuple[str, ...] = ()  # the tags in which each further line is another value
    outside: tuple[str, ...] = ()  # the tags that belong to the file and not to a record

    def __call__(self, text: str) -> Iterator[Json]:
        return map(self._named, self._records(text))

    def _records(self, text: str) -> Iterator[dict[str, list[str]]]:
        """Yield the values of each record by their tags."""
        match = re.compile(self.line).match
        record: dict[str, list[str]] = {}
        tag, start = "", 0
        for number, line in enumerate(text.split("\n"), 1):
            found = match(line)
            if not found:
                if record and tag in self.lists:
                    record[tag].append(line.strip())
                elif record and (self.last or line.strip()):
                    record[tag][-1] += f" {line.strip()}"
                continue
            if found[1] in self.outside:
                continue
            tag = found[1]
            if tag == self.first and tag in record and self.last:
                break
            if record and (tag == self.last or (tag == self.first and not self.last)):
                yield record
                record = {}
            if tag != self.last:
                start = start if record else number
                record.setdefault(tag, []).append(line[found.end() :].strip())
        if record and self.last:
            raise ValueError(
                f"the record on line {start:,} does not end with {self.last}, so it may be cut off"
            )
        if record:
            yield record

    def _named(self, tags: dict[str, list[str]]) -> Json:
        record: Json = {}
        for tag, values in tags.items():
            name = self.names.get(tag, "unknown_tag")
            if name == "urls":
                record[name] = [url.strip() for value in values for url in value.split(";")]
            elif name == "unknown_tag":
                record.setdefault(name, {})[tag] = values
            else:
                record[name] = values if len(values) > 1 or tag in self.lists else values[0]
        return record


_RIS = Tagged(
    r"([A-Z][A-Z0-9])(?:[ \xa0]{2}| ?\t)[-–]",
    "TY",
    "ER",
    config.TAG_KEY_MAPPING,
    tuple(config.LIST_TYPE_TAGS),
)
WEB_OF_SCIENCE = Tagged(
    r"([A-Z][A-Z0-9])(?: |$)",
    "PT",
    "ER",
    config.WOK_TAG_KEY_MAPPING,
    tuple(config.WOK_LIST_TYPE_TAGS),
    outside=("FN", "VR", "EF"),
)
MEDLINE = Tagged(r"(?=.{4}[-–])([A-Z]{2,4})[ \xa0]*[-–]", "PMID", "", MEDLINE_NAMES)
ENDNOTE = Tagged(r"%(\S) ", "0", "", ENDNOTE_NAMES)


def ris(text: str) -> Iterator[Json]:
    """Read RIS. Ovid puts fields between a record's end and the blank line that follows it."""
    return _RIS(re.sub(r"(?m)^(ER  -.*\n)((?:(?!TY|ER)[A-Z]\w  -.*\n)+)(?=\n)", r"\2\1", text))
