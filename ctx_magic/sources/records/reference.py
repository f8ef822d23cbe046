"""What a record says of its work, under the same names whichever database it came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

# The names that exports give to each part, the likeliest first, without case, spaces or signs.
NAMES = {
    "title": "title primarytitle articletitle documenttitle titleprimary ti t1 booktitle",
    "abstract": "abstract notesabstract abstractnote abstracttext otherabstract ab",
    "authors": "authors author firstauthors authornames authorsprimary au groupauthors "
    "authorshipsauthordisplayname",
    "year": "year publicationyear publishedyear pubyear py date publicationdate",
    "journal": "journal journalname secondarytitle alternatetitle3 sourcetitle journaltitle "
    "publicationname publicationtitle journalbook periodicalfull publication alternatetitle2 "
    "fulltitle booktitle so source",
    "volume": "volume vl",
    "issue": "issue number issuenumber is",
    "pages": "pages startpage beginningpage firstpage pagestart bp sp",
    "last_page": "endpage endingpage lastpage pageend otherpages ep",
    "doi": "doi do di electronicresourcenum articleids locationids l3",
    "pmid": "pmid pubmedid medlinepmid pm",
    "pmcid": "pmcid custom2",
    "id": "accessionnumber accessionnum eid ut id recordid key",
    "kind": "typeofreference reftype itemtype referencetype entrytype",
    "status": "publicationtype documenttype typeofwork worktype dt",
    "retracted": "isretracted retracted retractionin",
    "urls": "urls url link",
    "keywords": "keywords keyword authorkeywords",
}
_PARTS = {part: names.split() for part, names in NAMES.items()}
_DOI = re.compile(r"10\.\d{4,9}/.+")
RETRACTED_TITLE = re.compile(r"\W*(RETRACTED( ARTICLE)?\b|(?i:retracted( article)?:))")
RETRACTED = "Retracted Publication"  # as PubMed and Web of Science put it
RETRACTED_FILE = "RETRACTED"  # begins the name under which such a paper is saved
RIS_KINDS = {"book": "BOOK", "booksection": "CHAP", "incollection": "CHAP", "inproceedings": "CONF"}


@dataclass(frozen=True)
class Reference:
    """The parts by which people know a work. Those that its record lacks are empty."""

    title: str = ""
    abstract: str = ""
    authors: tuple[str, ...] = ()
    year: str = ""
    journal: str = ""
    volume: str = ""
    issue: str = ""
    pages: str = ""
    doi: str = ""  # bare and in lower case
    pmid: str = ""
    pmcid: str = ""
    id: str = ""  # the database's own
    kind: str = "JOUR"  # as RIS names it
    urls: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    is_retracted: bool = False

    def __post_init__(self) -> None:
        """Put a retraction in the title, so that it shows in every table and list of references."""
        if self.is_retracted and not RETRACTED_TITLE.match(self.title):
            object.__setattr__(self, "title", f"RETRACTED: {self.title}")

    @classmethod
    def of(cls, record: Mapping[Any, Any]) -> Reference:
        """Read a record of any export, or a table's row."""
        unknown = record.get("unknown_tag")
        fields = dict(record)
        if isinstance(unknown, dict):
            fields |= {tag: values for tag, values in unknown.items() if tag in ("L3", "PM")}
        by_name = {_bare(str(name)): value for name, value in reversed(fields.items())}

        def every(part: str) -> list[list[str]]:
            texts = (_texts(by_name[name]) for name in _PARTS[part] if name in by_name)
            return [each for each in texts if each]

        def values(part: str) -> list[str]:
            return next(iter(every(part)), [])

        def first(part: str) -> str:
            return next(iter(values(part)), "")

        def found(part: str, pattern: str) -> str:
            match = re.search(pattern, " ".join(text for each in every(part) for text in each))
            return match[0] if match else ""

        dois = (doi_in(text) for each in every("doi") for text in each)
        pages, last_page, kind = first("pages"), first("last_page"), first("kind")
        return cls(
            title=first("title"),
            abstract="\n\n".join(values("abstract")),
            authors=_people(values("authors")),
            year=found("year", r"(?<!\d)(1[5-9]|20)\d\d"),
            journal=first("journal"),
            volume=first("volume"),
            issue=first("issue"),
            pages=f"{pages}-{last_page}" if pages and last_page and "-" not in pages else pages,
            doi=next(filter(None, dois), ""),
            pmid=found("pmid", r"\d+"),
            pmcid=found("pmcid", r"PMC\d+"),
            id=first("id"),
            kind=kind if re.fullmatch("[A-Z]{3,7}", kind) else RIS_KINDS.get(_bare(kind), "JOUR"),
            urls=tuple(values("urls")),
            keywords=tuple(values("keywords")),
            is_retracted=bool(
                first("retracted").lower() not in ("", "false", "no", "0")
                or found("status", r"(?i)\bretracted\b")
                or RETRACTED_TITLE.match(first("title"))
            ),
        )

    @property
    def name(self) -> str:
        """The first author's family name and the year, such as "Neilen 2017"."""
        return f"{family_name(self.authors[0]) if self.authors else ''} {self.year}".strip()

    def __str__(self) -> str:
        """Return the reference on one line, with all that tells it from a similar one."""
        place = " ".join(filter(None, (self.journal, self.volume, self.pages)))
        return " · ".join(filter(None, (self.name, self.title, place, self.doi)))

    def as_ris(self) -> str:
        """Return the record in RIS. Each value is on one line, so none can pass for a tag."""
        first_page, _, last_page = self.pages.partition("-")
        pairs = [
            ("TY", self.kind),
            ("TI", self.title),
            *(("AU", with_comma(author)) for author in self.authors),
            ("PY", self.year),
            ("T2", self.journal),
            ("VL", self.volume),
            ("IS", self.issue),
            ("SP", first_page),
            ("EP", last_page.lstrip("-")),
            ("AB", self.abstract),
            ("DO", self.doi),
            ("AN", self.id),
            ("PM", self.pmid),
            ("C2", self.pmcid),
            ("M3", RETRACTED if self.is_retracted else ""),
            *(("KW", keyword) for keyword in self.keywords),
            *(("UR", url) for url in self.urls),
        ]
        lines = [f"{tag}  - {' '.join(value.split())}" for tag, value in pairs if value.strip()]
        return "\r\n".join([*lines, "ER  - ", "", ""])


def is_retracted_file(path: str) -> bool:
    """Whether the file's name says that its paper has been retracted."""
    return PurePath(path).name.startswith(RETRACTED_FILE)


def names_references(columns: Iterable[str]) -> bool:
    """Whether this header has a title, and another column that only references have."""
    names = {_bare(column) for column in columns if len(column) < 40}
    others = [*_PARTS["abstract"], *_PARTS["authors"], "doi", "journal", "shorttitle"]
    return not names.isdisjoint(_PARTS["title"]) and not names.isdisjoint(others)


def are_parts(columns: Iterable[str]) -> bool:
    """Whether each of these columns names a part of a reference."""
    return all(any(_bare(column) in names for names in _PARTS.values()) for column in columns)


def doi_in(text: str) -> str:
    """Return the DOI in a field or an address, or "". Databases put spaces inside long ones."""
    found = _DOI.search(unquote(text))
    if not found:
        return ""
    doi = re.split(r"\s{2}| \[(?:doi|pii)\]|[;,]? +(?:10\.\d{4}|https?:)", found[0])[0]
    return re.sub(r"[\s\\{}]", "", doi).rstrip(".,;").lower()


def family_name(author: str) -> str:
    """Return the family name of "Neilen, A. D.", "Neilen AD" or "Amanda Neilen"."""
    words = author.partition(",")[0].split()
    without_initials = [word for word in words if not re.fullmatch(r"([A-Z]\.?-?){1,3}", word)]
    if "," in author and len(without_initials) in (0, len(words)):
        return " ".join(words)
    if words and words[-1] not in without_initials:
        return " ".join(without_initials or words[:1])
    return words[-1] if words else ""


def with_comma(author: str) -> str:
    """Return "Neilen AD" or "Neilen A.D." as "Neilen, A. D.", and any other name as it is.

    A reader of RIS takes the last word of a name with no comma for the family name.
    """
    family = family_name(author)
    initials = author.removeprefix(f"{family} ")
    is_bare = "," not in author and initials != author and not family.isupper()
    if not (is_bare and re.fullmatch(r"([A-Z]\.?[- ]?){1,4}", initials)):
        return author
    letters = re.findall(r"-?[A-Z]", initials)
    return f"{family}, {' '.join(f'{each}.' for each in letters).replace(' -', '-')}"


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _texts(value: Any) -> list[str]:
    """Return a field's values as text, without those that stand for a gap."""
    if isinstance(value, float) and value.is_integer():  # as pandas holds a column with gaps
        value = int(value)
    texts = (str(each).strip() for each in (value if isinstance(value, list) else [value]))
    return [text for text in texts if text not in ("", "NA", "None", "nan")]


def _people(values: list[str]) -> tuple[str, ...]:
    """Split a field that names all the authors. Commas part them only if there are several."""
    if len(values) != 1:
        return tuple(values)
    people = re.split(r"\s*[;|]\s*|\s+and\s+", values[0])
    if len(people) == 1 and values[0].count(",") > 1:
        people = re.split(r",\s*(?=[^,]*[^\W\d]{2}[^,]* )", values[0])
    return tuple(filter(None, people))
