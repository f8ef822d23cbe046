"""The page as a plain notebook, in which the agent's steps are ordinary cells."""

from __future__ import annotations

import io
import platform
import re
import sysconfig
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import nbformat

from ctx_magic.errors import AgentError
from ctx_magic.evidence import provenance
from ctx_magic.execution.tracing.contents import content_digest
from ctx_magic.execution.tracing.states import signature
from ctx_magic.export import text_formats
from ctx_magic.export.authors import authors
from ctx_magic.export.file_format import FORMAT, NAME, RECORDED, read_export
from ctx_magic.export.inputs import Files
from ctx_magic.export.page import Page, Run
from ctx_magic.export.report.document import plain, table
from ctx_magic.export.transcript import Transcript
from ctx_magic.journal.events import Event, Json, Setup
from ctx_magic.replay.comparison.listings import lists_folder
from ctx_magic.workspace import secret_check
from ctx_magic.workspace.files import BUNDLE, write_atomically
from ctx_magic.workspace.paths import Workspace, walk
from ctx_magic.workspace.secrets import holds_secret
from ctx_magic.workspace.text import SAMPLE, counted, some, strings

MAX_LISTED = 50
MAX_WALKED = 20_000
SHORT_HASH = 12
MAX_BUNDLE = 1_000_000_000  # bytes of inputs
MAX_RECORDED = 5_000_000  # bytes in an output that a bundle holds, so that verify can show a diff


def export(
    name: str, transcript: Transcript, notebook: Path | None, *, allows_secrets: bool
) -> str:
    """Write the page as a notebook, a .zip bundle or a text file, and return a summary."""
    workspace = transcript.workspace
    path = _destination(name, workspace, notebook)
    if not transcript.page.runs:
        raise AgentError(
            "There is nothing to export: no agent cell of this page has run in this kernel. "
            "Run All first."
        )
    files, facts = transcript.files, _facts(transcript)
    book = nbformat.v4.new_notebook(
        cells=[
            nbformat.v4.new_markdown_cell(_preface(facts, transcript)),
            *_folders(transcript),
            *transcript.cells,
        ]
    )
    _note_listed(transcript)
    book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    book.metadata.language_info = {"name": "python"}
    book.metadata[NAME] = facts
    for number, made in enumerate(book.cells):
        made.id = f"cell-{number}"
    is_bundle, is_text = path.suffix == ".zip", path.suffix in text_formats.SUFFIXES
    bundled = _inputs(transcript, is_bundle)
    recorded = _recorded(files) if is_bundle else {}
    if is_text:  # It holds no outputs, so a secret in one is no reason to stop.
        for made in book.cells:
            made.pop("outputs", None)
    secret_check.refuse(_texts(book, bundled | recorded), allows_lookalikes=allows_secrets)
    data = (
        text_formats.as_text(book.cells, path.suffix) if is_text else nbformat.writes(book).encode()
    )
    if is_bundle:
        data = _zipped({f"{path.stem}.ipynb": data} | bundled | recorded)
    write_atomically(path, data)
    lines = [f"Wrote {workspace.name(path)}, with {_summary(transcript)}."]
    if names := list(bundled if is_bundle else files.inputs):
        where = "bundled" if is_bundle else "which must go beside it"
        lines.append(f"Input files, {where}: {some(names, 30)}")
    if files.corpora:
        lines.append(f"Searched as a whole, and not needed to run it: {some(list(files.corpora))}")
    if recorded:
        copies = [name.removeprefix(RECORDED) for name in recorded]
        lines.append(f"Output files, copied to its folder {RECORDED}: {some(copies, 30)}")
    lines += dict.fromkeys(transcript.warnings)
    lines += (advice := list(_unlike_page(transcript.page)))
    if transcript.problems:
        reasons = (f"- {problem}" for problem in dict.fromkeys(transcript.problems))
        lines += [f"It will not {'run as it did' if is_text else 'verify'}, because:", *reasons]
    if advice:
        lines.append("Choose Restart & Run All, and then export again.")
    elif is_text:
        lines.append(text_formats.how_to_run(workspace.name(path), data))
    elif not transcript.problems:
        lines.append(f'Check it with: ctx-magic verify "{workspace.name(path)}"')
    return "\n".join(lines)


def _unlike_page(page: Page) -> Iterator[str]:
    """Yield a sentence for each way in which the kernel has not run the page as it stands."""
    if openings := [f"“{_opening(cell.source)}”" for cell in page.not_run]:
        yield f"Left out, since they have not run as they stand: the cells {some(openings)}."
    if departures := page.departures():
        yield (
            "It may not verify. The kernel has run cells that were since deleted or edited, or has "
            f"run them in another order, and then {some(departures, 3)}."
        )


def _opening(source: str) -> str:
    """Return the start of a cell, up to where a secret might begin."""
    return re.split(r"[=:'\"\n]", source.strip())[0][:20].strip()


def _summary(transcript: Transcript) -> str:
    """Return what the export holds, as in "1 prompt, 7 steps and 2 of your cells"."""
    counts = transcript.counts
    parts = [counted(counts[noun], noun) for noun in ("prompt", "step")]
    if counts["user cell"]:
        parts.append(f"{counts['user cell']} of your cells")
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def _inputs(transcript: Transcript, is_bundle: bool) -> dict[str, bytes]:
    """Return the content of each input file that goes in the bundle.

    An input that `verify` would not find is added to the transcript's problems or warnings.
    """
    files, workspace, bundled = transcript.files, transcript.workspace, {}
    sizes = (now[0] for name in files.inputs if (now := signature(workspace.root / name)))
    if is_bundle and sum(sizes) > MAX_BUNDLE:
        raise AgentError("The input files are over 1 GB. Export to .ipynb, and send them apart.")
    for name, found in files.inputs.items():
        is_private = files.is_private(name, found)
        may_go = not is_private and workspace.holds(workspace.resolve(name))
        if is_bundle and may_go and (data := files.content(name, found)) is not None:
            bundled[name] = data
        elif not files.is_on_disk(name, found):
            is_kept = may_go and files.content(name, found) is not None
            mend = (
                "A .zip would hold the earlier version"
                if is_kept
                else "That version cannot be bundled"
            )
            transcript.problems.append(f"the input {name} has changed since it was read. {mend}")
        elif is_bundle:
            why = "may hold secrets" if is_private else "is outside the workspace"
            transcript.warnings.append(f"Left out {name}, which {why}. Verify needs it in place.")
    return bundled


def _outputs(files: Files) -> dict[str, str]:
    """Return the state of each file that the cells make in the workspace, outside the store."""
    paths = {name: files.workspace.resolve(name) for name, made in files.made.items() if made}
    inside = (name for name, path in paths.items() if files.workspace.holds(path))
    return {n: files.made[n] for n in inside if not files.workspace.in_store(paths[n])}


def _recorded(files: Files) -> dict[str, bytes]:
    """Return the copies of output files that a bundle holds, by their names in the archive."""
    shareable = ((n, made) for n, made in _outputs(files).items() if not files.is_private(n, made))
    return {
        RECORDED + name: data
        for name, made in shareable
        if (data := files.content(name, made))
        and len(data) <= MAX_RECORDED
        and not holds_secret(data)
    }


def _folders(transcript: Transcript) -> list[Any]:
    """Return a cell, if one is needed, that creates the output folders that no code creates."""
    code = "\n".join(cell.source for cell in transcript.cells if cell.cell_type == "code")
    making = set(re.findall(r"[\w.-]+", " ".join(re.findall(r".*(?:mkdir|makedirs).*", code))))
    parents = {Path(name).parent for name in _outputs(transcript.files)}
    names = sorted(p.as_posix() for p in parents if p.parts and making.isdisjoint(p.parts))
    source = f"for _folder in {names!r}:\n    __import__('os').makedirs(_folder, exist_ok=True)"
    return [nbformat.v4.new_code_cell(source)] if names else []


def _note_listed(transcript: Transcript) -> None:
    """Note in each cell that lists a folder which of the names that it shows are not inputs.

    `verify` ignores those names, since they need not be in its folder.
    """
    cells = [c for c in transcript.cells if NAME in c.metadata and lists_folder(c.source)]
    found = islice(walk(transcript.workspace.root), MAX_WALKED)
    names = [*map(transcript.workspace.name, found), *transcript.files.made] if cells else []
    parts = {part for name in names for part in name.split("/")}
    parts -= {part for name in transcript.files.inputs for part in name.split("/")}
    for cell in cells:
        shown = "\n".join(strings(cell.outputs))
        cell.metadata[NAME]["unlisted"] = sorted(part for part in parts if part in shown)


def _destination(name: str, workspace: Workspace, notebook: Path | None) -> Path:
    if not name.endswith((".ipynb", ".zip", *text_formats.SUFFIXES)):
        raise AgentError(
            "An export's path must end in .ipynb, .py or .qmd, or in .zip to bundle its inputs."
        )
    path = workspace.resolve(name)
    if path == notebook or (path.exists() and not _is_export(path)):
        raise AgentError(
            f"{name} exists and is not an unedited export, or is in use. Choose another name."
        )
    return path


def _is_export(path: Path) -> bool:
    if path.suffix in text_formats.SUFFIXES:
        return path.is_file() and text_formats.is_unedited(path.read_bytes())
    try:
        return bool(read_export(path))
    except AgentError:
        return False


def _facts(transcript: Transcript) -> Json:
    """Return the metadata that `verify` reads: versions, and the hashes of inputs and outputs."""
    code = "\n".join(cell.source for cell in transcript.cells if cell.cell_type == "code")
    files, outputs = transcript.files, _outputs(transcript.files)
    return {
        "format": FORMAT,
        "python": platform.python_version(),
        "platform": sysconfig.get_platform(),
        "packages": provenance.packages(code),
        "models": authors(e for run in transcript.page.runs for e in _with_setup(run)),
        "inputs": files.inputs,
        "corpora": files.corpora,
        "outputs": {name: None if ":" in made else made for name, made in outputs.items()},
        "contents": {
            name: content_digest(data, name)
            for name, made in outputs.items()
            if (data := files.content(name, made)) is not None
        },
    }


def _with_setup(run: Run) -> list[Event]:
    """Return a run's events, after the setup that was in force when they began."""
    events = run.events
    before = run.answer.conversation.journal.branch(events[0].parent)
    return [*(event for event in before if isinstance(event, Setup)), *events]


def _preface(facts: Json, transcript: Transcript) -> str:
    versions = [f"Python {facts['python']}", *(f"{n} {v}" for n, v in facts["packages"].items())]
    parts = [
        "# An exported agent run",
        "The user's cells and the agent's steps, in the notebook's order. The model "
        f"{plain(facts['models'])} wrote the answers, and each step not marked as a person's. "
        "Running it calls no model.",
    ]
    if count := transcript.counts["left out"]:
        parts.append(f"Steps left out, since no answer or file depends on them: {count}.")
    parts.append(f"Made with {', '.join(versions)}.")
    inputs = [
        [plain(name), _size(transcript.files, name, found), f"`{found[:SHORT_HASH]}`"]
        for name, found in sorted(facts["inputs"].items())
    ]
    if inputs:
        parts.append(table(["Input file", "Bytes", "SHA-256 begins"], inputs[:MAX_LISTED]))
        more = f"all {len(inputs):,}" if len(inputs) > MAX_LISTED else "each"
        parts.append(f"As an .ipynb, its metadata has the whole hash of {more}.")
    else:
        parts.append("It reads no input file.")
    if corpora := [[plain(n), f"`{plain(found)}`"] for n, found in facts["corpora"].items()]:
        parts.append(table(["Searched as a whole", "One hash for all of it"], corpora))
    return "\n\n".join(parts)


def _size(files: Files, name: str, found: str) -> str:
    is_there = files.is_on_disk(name, found)
    return f"{now[0]:,}" if is_there and (now := signature(files.workspace.root / name)) else ""


def _texts(book: Any, files: dict[str, bytes]) -> Iterator[tuple[str, str]]:
    """Yield a description and the text of each cell and file, for the check for secrets."""
    for cell in book.cells:
        yield f"the cell that begins “{_opening(cell.source)}”", "\n".join(strings(cell))
    for name, data in files.items():
        yield name, data[: 10 * SAMPLE].decode(errors="replace")


def _zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = BUNDLE
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()
