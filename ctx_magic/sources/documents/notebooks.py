"""Jupyter notebooks as text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.html_pages import whole_page
from ctx_magic.workspace.text import without_colours

_OPAQUE = re.compile(r"(<[^\n]*>)?\s*")  # the plain text of an object that has none


def text(source: str) -> str:
    """Return a notebook's cells and outputs as text."""
    cells = []
    for number, cell in enumerate(json.loads(source)["cells"], 1):
        shown = [part.rstrip() for part in _outputs(cell.get("outputs", ()))]
        lines = [f"[cell {number}, {cell['cell_type']}]", "".join(cell["source"])]
        if shown:
            lines += ["[output]", *shown]
        cells.append("\n".join(lines) + "\n")
    return without_colours("\n".join(cells).encode(errors="replace")).decode()


def _outputs(outputs: list[dict[str, Any]]) -> Iterator[str]:
    for output in outputs:
        data = output.get("data", {})
        if output["output_type"] == "error":
            yield f"{output['ename']}: {output['evalue']}"
        elif any(kind.startswith("image/") for kind in data):
            yield "[image]"
        else:
            yield _display(data) if data else "".join(output.get("text", ""))


def _display(data: dict[str, Any]) -> str:
    plain = "".join(data.get("text/markdown") or data.get("text/plain", ""))
    if not _OPAQUE.fullmatch(plain):
        return plain
    with suppress(Unreadable):
        return whole_page("".join(data.get("text/html", "")))
    return "".join(data.get("text/latex", "")) or plain or f"[not text: {', '.join(data)}]"
