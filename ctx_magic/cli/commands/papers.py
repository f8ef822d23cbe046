"""Search OpenAlex or Europe PMC for papers, or fetch the open full texts of a list."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ctx_magic.cli.commands._streams import destination
from ctx_magic.errors import AgentError
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.papers import finding
from ctx_magic.sources.papers.client import Client
from ctx_magic.sources.papers.services import EuropePMC, OpenAlex, ServiceName, service_named
from ctx_magic.sources.records.exports import is_table, lists_references, read_export, search_in
from ctx_magic.sources.records.reference import RETRACTED_FILE, Reference, doi_in
from ctx_magic.sources.web.addresses import Site
from ctx_magic.sources.web.download import Failed
from ctx_magic.workspace.files import digest, write_atomically
from ctx_magic.workspace.text import encoding_of

NAME_WORDS = 6  # of its author, year and title, which name a paper's file
FETCHED = re.compile(r"_[0-9a-f]{8}\Z")  # ends that name
Limit = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=finding.MAX_HITS))]


def command(
    query: str = "",
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    service: ServiceName = "openalex",
    limit: Limit = None,
    fetch: Path | None = None,
    redo: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Search OpenAlex or Europe PMC for papers, or fetch the open full texts of a list.

    A saved search holds its query, service, date and count, for your methods.
    OPENALEX_API_KEY is optional, and raises the day's allowance.

    Args:
        query: Words, "phrases", AND, OR, NOT and brackets.
        output: The RIS file for all hits, or the folder for --fetch.
        service: europepmc has PubMed, and fields such as TITLE_ABS:.
        limit: Take only the first hits. Over 10,000 need it.
        fetch: An export, or a text file with a DOI on each line.
        redo: Search or fetch again, though the output is there.
    """
    if bool(query.strip()) == bool(fetch):
        raise AgentError("Give either a query in quotation marks, or --fetch with a file.")
    client = Client(_refuse_private, threading.Event())
    with destination(None) as out:
        if fetch:
            references, folder = _listed_in(fetch), output or Path("papers")
            for line in _fetch_all(client, references, folder, redo):
                print(line, file=out, flush=True)
            if fetch.resolve() != _listing(folder):  # That list is of the missing papers alone.
                for path in _unlisted(folder, references):
                    print(f"Not in {fetch}, but a map of the folder reads it: {path}", file=out)
        elif output:
            print(_save_search(client, service, query, limit, output, redo), file=out)
        else:
            hits = finding.search(client, service_named(service), query, limit or finding.SHOWN)
            print(hits, file=out)


def _save_search(
    client: Client, name: ServiceName, query: str, limit: int | None, output: Path, redo: bool
) -> str:
    service = service_named(name)
    if output.suffix.lower() != ".ris":
        raise AgentError(f"Hits are saved as RIS. Name the file {output.stem}.ris.")
    if output.exists() and not redo:
        old = search_in(output.read_text("utf-8", "replace"))
        is_same = old and (old.service, old.query) == (service.name, " ".join(query.split()))
        if old and is_same and old.taken == min(limit or old.hits, old.hits):
            return f"{old} They are in {output} already. To search again, add --redo."
        news = f"{output} holds another search. {old}" if old else f"{output} exists."
        raise AgentError(f"{news} Give another name, or --redo to replace it.")
    hits = finding.search(client, service, query, limit, _show_progress)
    write_atomically(output.absolute(), hits.as_ris().encode())
    retracted = sum(reference.is_retracted for reference in hits.references)
    warning = f" Retracted, and marked so in the title: {retracted:,}." if retracted else ""
    return f"{hits.search} Wrote {output}.{warning}"


def _listed_in(path: Path) -> list[Reference]:
    """Return the references of an export or a list of DOIs, with each DOI only once."""
    if lists_references(path) or is_table(path):
        references = [Reference.of(record) for record in read_export(path).records]
    else:
        data = path.read_bytes()
        lines = data.decode(encoding_of(data) or "utf-8", "replace").splitlines()
        references = [Reference(line.strip(), doi=doi_in(line)) for line in lines if line.strip()]
    if not any(each.doi or each.pmid for each in references):
        raise AgentError(f"{path} has no DOI or PMID.")
    return list({each.doi or each.pmid or p: each for p, each in enumerate(references)}.values())


def _fetch_all(
    client: Client, references: list[Reference], folder: Path, redo: bool
) -> Iterator[str]:
    """Save each open paper, and yield a line on each that is missing or retracted."""
    folder.mkdir(parents=True, exist_ok=True)
    missing, added = [], _dois_added_to(folder)
    for done, wanted in enumerate(references):
        _show_progress(done, len(references))
        name, mark = _name(wanted), _mark(wanted)
        earlier = list(folder.glob(f"*_{mark}.*"))
        if earlier and not redo:
            continue
        text = finding.full_text(client, wanted)
        if text.reference.is_retracted:
            yield f"RETRACTED: {name}"
        if not earlier and text.reference.doi in added:
            continue
        if text.file is None:
            if not earlier:
                missing.append(text.reference)
            yield f"Not retrieved: {name}: {text.problem}."
            continue
        if text.unchecked:
            yield f"A retraction of {name} may have been missed. {text.unchecked}"
        words = re.findall(r"\w+", f"{text.reference.name} {text.reference.title}")
        words = [word for word in words if word != RETRACTED_FILE][:NAME_WORDS]
        stem = "_".join([RETRACTED_FILE] * text.reference.is_retracted + words)[:80]
        path = folder.absolute() / f"{stem}_{mark}{text.suffix}"
        write_atomically(path, text.file.data)
        for other in earlier:  # It would be a second item for the same paper.
            if other.name != path.name:
                other.unlink()
    _show_progress(len(references), len(references))
    sought, listing = len(references), _listing(folder)
    held = sought - len(missing)
    yield f"{sought:,} sought, {held:,} in {folder}, {len(missing):,} not retrieved."
    if missing or listing.exists():
        write_atomically(listing, "".join(each.as_ris() for each in missing).encode())
    if missing:
        yield f"Those are listed in {listing.name}, beside the folder."


def _name(wanted: Reference) -> str:
    return f"doi:{wanted.doi}" if wanted.doi else wanted.title or f"PMID {wanted.pmid}"


def _mark(wanted: Reference) -> str:
    """Return the end of the name of the paper's file."""
    return digest((wanted.doi or wanted.pmid or _name(wanted)).encode())[:8]


def _listing(folder: Path) -> Path:
    return Path(f"{folder.resolve()}_not_retrieved.ris")


def _unlisted(folder: Path, references: list[Reference]) -> list[Path]:
    """Return the papers that were fetched for an earlier list, such as those excluded since."""
    ends = {f"_{_mark(each)}" for each in references}
    found = ((path, FETCHED.search(path.stem)) for path in sorted(folder.iterdir()))
    return [path for path, end in found if end and end[0] not in ends]


def _dois_added_to(folder: Path) -> set[str]:
    """Return the DOIs in the metadata of the papers that the user has put into the folder."""
    dois = set()
    with Converter(Path.cwd()) as converter:
        for path in folder.iterdir():
            if path.is_file() and not FETCHED.search(path.stem):
                with suppress(Unreadable, OSError):
                    dois.add(doi_in(converter.paper_details(path).get("DOI", "")))
    return dois - {""}


def _refuse_private(grant: str, site: Site, is_private: bool, address: str) -> None:
    """Allow public hosts, since the user asked for this, and the services that they have set."""
    if is_private and site not in (Site.of(OpenAlex().url), Site.of(EuropePMC().url)):
        raise Failed(f"{address:.200} is a private address, which is not fetched.")


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        line = f"{done:,} of {total:,}" if done < total else ""
        print(f"\r{line:<30}\r", end="", file=sys.stderr)
