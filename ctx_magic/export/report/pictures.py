"""The figures and tables that a run showed or saved, and pictures in a form for any format."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import resvg_py
from PIL import Image

from ctx_magic.evidence.report_files import MAX_FILE, version
from ctx_magic.execution.python.base import FIGURES, SVG
from ctx_magic.execution.python.displays import ACTIVE_HTML
from ctx_magic.export.report.document import Document, for_pandoc, plain, printable
from ctx_magic.export.report.tree import as_section
from ctx_magic.journal.events import Event, Json, Observation
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.sources.documents import office_xml, pandoc
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import Workspace

SUFFIXES = (".svg", ".jpeg", ".jpg", ".png")  # Of a figure's several files, the last is taken.
SVG_PIXELS = 1800  # of the longer side
WIDTH, HEIGHT = 6.0, 4.0  # inches at most
PIXELS_AN_INCH = 110  # at least


def outputs(document: Document, events: list[Event], store: Store) -> Iterator[str]:
    """Yield a block for each figure and table of a run, or a warning in its place."""
    last = {change.path: change.after for change in changes_in(events)}
    for event in events:
        changes = [c for c in changes_in([event]) if c.after and c.path.lower().endswith(SUFFIXES)]
        changes.sort(key=lambda c: [c.path.lower().endswith(end) for end in SUFFIXES], reverse=True)
        files = {PurePosixPath(change.path).with_suffix(""): change for change in changes}
        saved = [change for change in files.values() if last[change.path] == change.after]
        plots, displays = _shown_by(event)
        if isinstance(event, Observation) and event.failed:
            if saved or plots or displays:
                yield document.marks.add(document.leave_out("the output of a step that failed"))
        elif len(plots) > len(files):
            yield from (_picture(document, plot, "") for plot in plots)
            yield from (_display(document, bundle) for bundle in displays)
        else:  # It saved each plot, and a file is usually the finer copy.
            yield from (_picture(document, version(store, c.path, c.after), c.path) for c in saved)
            yield from (_display(document, bundle) for bundle in displays)


def _shown_by(event: Event) -> tuple[list[bytes], list[Json]]:
    if not (isinstance(event, Observation) and event.tool == "python_run"):
        return [], []
    bundles = event.details.get("displays", ())
    plots = [base64.b64decode(image.data) for image in event.images]
    plots += [str(bundle[SVG]).encode() for bundle in bundles if SVG in bundle]
    return plots, [bundle for bundle in bundles if SVG not in bundle]


def _picture(document: Document, data: bytes | None, name: str) -> str:
    if not data:
        return document.marks.add(document.leave_out(f"{name}, which has changed since"))
    document.pictures[digest(data)] = data
    return f"![{plain(name).replace(']', '&#93;')}]({digest(data)})"


def _display(document: Document, bundle: Json) -> str:
    if any(kind.startswith(FIGURES) for kind in bundle):
        return document.marks.add(document.leave_out("an interactive figure (ask for a PNG)"))
    if html := printable(str(bundle.get("text/html", ""))):
        block = document.marks.add(pandoc.read(for_pandoc(html), "html")["blocks"])
        if ACTIVE_HTML.search(html):
            block += "\n\n" + document.marks.add(document.leave_out("an output's active parts"))
        return block
    if latex := str(bundle.get("text/latex", "")).strip(" \n$"):
        return f"$${printable(latex)}$$"
    if markdown := bundle.get("text/markdown"):
        return as_section(printable(str(markdown)), 3)
    return plain(bundle.get("application/json") or bundle.get("text/plain", ""))


def embedded(address: str, document: Document, folder: Path, workspace: Workspace) -> str:
    """Return a picture as a PNG in a data address, or "" if it is elsewhere or cannot be read."""
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        if address.startswith("data:"):
            data = base64.b64decode(address.partition(",")[2])
        elif not (data := document.pictures.get(address, b"")):
            path = workspace.resolve(str(folder / unquote(address)))
            if not (workspace.holds(path) and path.is_file() and path.stat().st_size <= MAX_FILE):
                return ""
            data = path.read_bytes()
        with Image.open(io.BytesIO(_drawn(data) if b"<svg" in data[:2000] else data)) as image:
            density = max(PIXELS_AN_INCH, image.width / WIDTH, image.height / HEIGHT)
            png = io.BytesIO()
            image.convert("RGBA").save(png, "PNG", dpi=(density, density))
        return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return ""


def _drawn(svg: bytes) -> bytes:
    """Return an SVG as a PNG, without the other files that it names."""
    root = office_xml.parse(svg)
    for element in root.iter("{*}image", "{*}feImage"):
        for key, value in element.items():
            if key.endswith("href") and not value.lstrip().startswith("data:image/"):
                del element.attrib[key]
    source = office_xml.serialize(root).decode()
    return resvg_py.svg_to_bytes(source, width=SVG_PIXELS, height=SVG_PIXELS, dpi=96)
