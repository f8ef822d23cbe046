"""The tools that read, write and edit the user's files."""

from __future__ import annotations

import difflib
import glob
import io
import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, PositiveInt

from ctx_magic.errors import AgentError
from ctx_magic.evidence.bindings import Span, plain, split
from ctx_magic.evidence.report_files import REPORT_SUFFIXES
from ctx_magic.execution.tracing.mentions import expand, name_of
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.states import state
from ctx_magic.journal.events import FileChange, Json, Trace
from ctx_magic.sources.documents.converter import Converter, encoding_warning, identity_of
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import PLACE, page_mark
from ctx_magic.sources.documents.outline import lines_of, outline, place_at
from ctx_magic.tools import notebook, proposals
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.host import Action
from ctx_magic.workspace.files import write_atomically
from ctx_magic.workspace.similar_names import as_on_disk, suggestion
from ctx_magic.workspace.text import TextChunk, encoding_of, is_unicode, read_page

LARGEST_LOADED = 100_000_000  # bytes in a file that is edited, overwritten or seen as an image
MAX_LISTED = 200
OPENING = 6000  # characters of a long document that follow its outline
MAX_TRACED = 20_000  # entries of a listing
LINE_END = r"(?:\r\n|\r|\n)"


def readable(step: Step, path: str) -> Path:
    """Return the real path, after asking the user if reading it needs approval."""
    real_path = as_on_disk(step.workspace.resolve(path))
    if risk := step.workspace.read_risk(real_path):
        step.approvals.require(Action(f"read {real_path}", f"Read {real_path} ({risk})"))
    if real_path.exists() and not (real_path.is_file() or real_path.is_dir()):
        raise AgentError(f"{path} is a device or a pipe, not a file.")
    return real_path


@tool()
def file_read(
    step: Step,
    path: str,
    line: PositiveInt | None = None,
    lines: PositiveInt | None = None,
    column: PositiveInt | None = None,
    pages: Annotated[str, BeforeValidator(str)] | None = None,
    pdf_page: PositiveInt | None = None,
    raw: bool = False,
) -> Outcome:
    """Read a file from a line on, or pages like "3-7". Documents come as text unless raw. Also
    shows an image, a pdf_page or a folder."""
    if path.startswith(notebook.PREFIX):
        return notebook.read(step, path)
    is_opening = not (line or lines or column or pages)
    line, column = line or 1, column or 1
    real_path = readable(step, path)
    name = step.workspace.name(real_path)
    # A link is traced by its own name, since it can be pointed at another file.
    spelled = name_of(str(step.workspace.root / path), step.workspace.root)
    traced = spelled if step.workspace.resolve(spelled) == real_path else name
    step.trace = Trace(repeatable=True, reads={traced: state(real_path)})
    if real_path.is_dir():
        listing = _listing(real_path)
        step.trace = _listing_trace(step, name)
        page = read_page(io.StringIO(listing), line, column, lines or MAX_LISTED, step.page)
        return _paged(page, name, (line, column), {"entries, with bytes": str(listing.count("\n"))})
    if not real_path.exists() and (similar := suggestion(step.workspace, real_path)):
        raise AgentError(f"No such file: {name}. Did you mean {similar}?")
    identity = identity_of(real_path)
    if identity.kind == "image":
        data = _load(real_path)
        return Outcome(f"The image {name}:", images=(data,))
    if identity.kind == "binary":
        return Outcome(
            f"{name} is binary ({real_path.stat().st_size:,} bytes). Open it with Python."
        )
    is_ours = step.workspace.in_store(real_path) and real_path.suffix == ".txt"
    facts = {} if is_ours else _encoding_facts(identity.encoding)
    if facts:
        step.host.notify(encoding_warning({name: real_path}))
    is_converted = identity.is_document and not (is_ours or (raw and identity.encoding))
    try:
        with Converter(step.workspace.root, step.stop) as converter:
            if pdf_page and identity.kind == "pdf":
                return _pdf_page(converter, real_path, pdf_page)
            # What we stored comes back byte for byte, line ends and markup included.
            with (
                real_path.open(encoding="utf-8", errors="replace", newline="\n")
                if is_ours
                else converter.open(real_path, raw)
            ) as file:
                if not (is_converted or pages):
                    page = read_page(file, line, column, lines, step.page)
                    return _paged(page, name, (line, column), facts)
                text = file.read(LARGEST_LOADED)
            heading, size = "", step.page
            if pages:
                line, lines = lines_of(text, pages)
            elif is_opening and len(text) > step.page:
                bookmarks = converter.bookmarks(real_path) if identity.kind == "pdf" else []
                heading = f"{outline(text, bookmarks)[: step.page // 2]}\nIt begins:\n"
                size = min(OPENING, step.page // 3)
    except Unreadable as reason:
        raise AgentError(f"{name} {reason}") from None
    if is_converted and identity.encoding:
        facts = {"converted": "to edit it, read it with raw=true"} | facts
    page = read_page(io.StringIO(text), line, column, lines, size)
    if page.text and not PLACE.match(page.text) and (place := place_at(text, line)):
        facts["starts on"] = place
    is_complete = bool(pages) and page.last - line + 1 == lines
    page = replace(page, text=heading + page.text)
    return _paged(page, name, (line, column), facts, is_complete)


def _encoding_facts(encoding: str | None) -> dict[str, str]:
    return {"guessed encoding": encoding} if encoding and not is_unicode(encoding) else {}


def _paged(
    page: TextChunk,
    name: str,
    start: tuple[int, int],
    facts: dict[str, str],
    is_complete: bool = False,
) -> Outcome:
    if not page.text:
        return Outcome(f"{name} is empty." if start == (1, 1) else f"{name} ends before that.")
    facts["lines"] = f"{start[0]}-{page.last}" + ("" if page.following else ", to the end")
    if page.following and is_complete:
        facts["lines"] += ", all the pages asked for"
    elif page.following:
        next_line, next_column = page.following
        facts["next page"] = f"line={next_line}"
        if next_column > 1:
            facts["next page"] += f", column={next_column}"
    return Outcome(page.text, facts=facts, is_page=True)


def _pdf_page(converter: Converter, real_path: Path, number: int) -> Outcome:
    picture = converter.picture(real_path, number)
    with converter.open(real_path) as file:
        rest = f"\n{file.read()}".partition(f"\n{page_mark(number)}\n")[2]
    text = rest.partition(f"\n{page_mark(number + 1)}\n")[0]
    return Outcome(f"{page_mark(number)}\n{text}", images=(picture,))


def _listing(folder: Path) -> str:
    entries = sorted(os.scandir(folder), key=lambda entry: (not entry.is_dir(), entry.name))
    return "".join(
        f"{entry.name}/\n"
        if entry.is_dir()
        else f"{entry.name}  {entry.stat(follow_symlinks=False).st_size}\n"
        for entry in entries
    )


def _listing_trace(step: Step, folder: str) -> Trace:
    pattern = "*" if folder == "." else f"{glob.escape(folder)}/*"
    names = list(islice(expand(pattern, step.workspace.root), MAX_TRACED + 1))
    if len(names) > MAX_TRACED:
        return Trace(gaps=(f"the listing of {folder}, which has over {MAX_TRACED:,} entries",))
    return Trace(repeatable=True, patterns={pattern: tuple(sorted(names))})


@tool(content=300)
def file_write(step: Step, path: str, content: str) -> Outcome:
    """Create or replace a text file and its folders."""
    if path.startswith(notebook.PREFIX):
        return proposals.write(step, path, content)
    text, spans = _unbound(step, path, content)
    outcome = _replace(step, step.workspace.resolve(path), text.encode(), "utf-8")
    return replace(outcome, details={"spans": spans, "unbound": {"content": text}} if spans else {})


@tool(old=300, new=300)
def file_edit(step: Step, path: str, old: str, new: str) -> Outcome:
    """Replace the only occurrence of old."""
    if path.startswith(notebook.PREFIX):
        return proposals.edit(step, path, old, new)
    data = _load(real_path := readable(step, path))
    text, encoding = _editable(data, path)
    if _is_draft(path) and old not in text:
        old = plain(old)
    pattern = LINE_END.join(map(re.escape, re.split(LINE_END, old)))
    matches = list(re.finditer(pattern, text)) if old else []
    if len(matches) != 1:
        mend = "Add the text around it." if matches else "Read the file, and copy it exactly."
        raise AgentError(f"`old` stands {len(matches)} times in {path}, not once. {mend}")
    line_end = found[0] if (found := re.search(LINE_END, text)) else "\n"
    start, end = matches[0].span()
    new, spans = _unbound(step, path, line_end.join(re.split(LINE_END, new)))
    spans = [Span(start + span.start, start + span.end, span.expression) for span in spans]
    details: Json = {"spans": spans, "unbound": {"old": old, "new": new}}
    try:
        outcome = _replace(
            step, real_path, (text[:start] + new + text[end:]).encode(encoding), encoding
        )
    except UnicodeEncodeError as error:
        lacking = error.object[error.start]
        raise AgentError(f"{path} is in {encoding}, which has no {lacking!r}.") from None
    return replace(outcome, details=details if spans or old != step.call.input["old"] else {})


def _is_draft(path: str) -> bool:
    return path.lower().endswith(REPORT_SUFFIXES)


def _unbound(step: Step, path: str, text: str) -> tuple[str, list[Span]]:
    """Return the text to write, and where its bound numbers are. Only prose has bindings."""
    return (step.as_written(text), split(text)[1]) if _is_draft(path) else (text, [])


def _editable(data: bytes, path: str) -> tuple[str, str]:
    """Return the text, and an encoding that turns it back into exactly these bytes."""
    if not (found := encoding_of(data)):
        raise AgentError(f"{path} is binary. Change it with Python.")
    for encoding in (found, f"{found}-be"):  # plain UTF-16 writes the machine's byte order
        with suppress(UnicodeError, LookupError):
            if (text := data.decode(encoding)).encode(encoding) == data:
                return text, encoding
    raise AgentError(f"{path} is not all valid {found}, so an edit could harm it. Use Python.")


def _replace(step: Step, real_path: Path, data: bytes, encoding: str) -> Outcome:
    """Write the file after any approval that it needs, and store both versions for undo."""
    name, risk = step.workspace.name(real_path), step.workspace.write_risk(real_path)
    before = _load(real_path) if real_path.exists() else None
    outputs, is_whole = outputs_of(step.workspace.root), step.call.name == "file_write"
    is_binary = is_whole and _is_binary(before or b"")
    if before is not None and not real_path.stat().st_mode & 0o222:
        risk = "it is read-only"
    elif is_binary:
        risk = "it is binary"
    elif is_whole and outputs.is_edited(name):
        risk = "you have edited it since the agent wrote it"
    if risk:
        texts = (b"" if is_binary else before or b"", data)
        old, new = (text.decode(encoding, "replace").splitlines() for text in texts)
        diff = "\n".join(difflib.unified_diff(old, new, name, name, lineterm=""))
        step.approvals.require(Action(f"write {real_path}", f"Write {name} ({risk})", diff))
        if before != (_load(real_path) if real_path.exists() else None):
            raise AgentError(f"{name} changed while the user was asked. Read it again.")
    change = FileChange(
        path=name,
        before="" if before is None else step.store.keep_version(before, name),
        after=step.store.keep_version(data, name),
        how="write" if is_whole else "edit",
    )
    step.begin(change)
    outputs.add([change], is_whole=True)
    write_atomically(real_path, data)
    step.trace = Trace(changes=(change,))
    return Outcome(
        f"{'Created' if before is None else 'Changed'} {name}.", facts=_encoding_facts(encoding)
    )


def _is_binary(data: bytes) -> bool:
    has_nulls = b"\0" in data and not data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    return has_nulls or (bool(data) and encoding_of(data) is None)


def _load(real_path: Path) -> bytes:
    if real_path.exists() and not real_path.is_file():
        raise AgentError(f"{real_path.name} is not a file.")
    if real_path.stat().st_size > LARGEST_LOADED:
        raise AgentError(f"{real_path.name} is over {LARGEST_LOADED:,} bytes. Use Python for it.")
    return real_path.read_bytes()
