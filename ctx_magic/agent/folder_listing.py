"""What a briefing says of the folder: the names in it, and the headers of the prompt's tables.

Each saves the turn in which the model would have looked.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.workspace.files import is_data
from ctx_magic.workspace.paths import NOT_WALKED, Workspace, is_secret_name
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, encoding_of, some

MAX_NAMED = 15
MAX_NAME = 60  # characters
SAMPLE = 1 << 16  # bytes from which a table's encoding is judged
MAX_TABLES = 3
MAX_HEADER = 600  # characters
HEADER_OF = "The first line of {}: "
CITING = (
    " In a draft, cite [@key] from a `bibliography: FILE` in YAML front matter, and type no list "
    "of references. A RIS record's key is its ID, or else like Gorman_2014, with every "
    "author if two would share that."
)
_START = r"(?<![\w./-])"  # of a path
_TABLE = re.compile(rf"(?i){_START}[\w./-]+\.[ct]sv\b")


def folder_listing(workspace: Workspace) -> list[str]:
    """Return the names at the top of the workspace, in order.

    Hidden files and secrets files are left out, and so are notebooks, which saving changes. A home
    folder is not listed, since reading there needs approval.
    """
    names = []
    with suppress(OSError):
        for entry in [] if workspace.is_broad else list(os.scandir(workspace.root)):
            is_shown = not entry.name.startswith(".") and entry.name not in NOT_WALKED
            if is_shown and is_data(entry.path) and not is_secret_name(entry.name):
                names.append(f"{entry.name}/" if entry.is_dir() else entry.name)
    return sorted(name for name in names if name.isprintable())


def folder_note(names: list[str]) -> str:
    """Return the listing as a sentence, and how to cite if there is a bibliography."""
    shown = (_as_data(clip(name, MAX_NAME)) for name in names)
    can_cite = any(name.lower().endswith((".bib", ".ris", ".csl.json")) for name in names)
    return f"The folder has: {some(shown, MAX_NAMED)}." + CITING * can_cite


def first_lines(prompt: str, names: list[str], workspace: Workspace) -> dict[str, str]:
    """Return a note with the first line of each table that the prompt names, by the table's name.

    `names` is the folder's listing. A file whose reading needs approval is left out.
    """
    # The listing knows names that no pattern could pick out, such as "trial (2).csv".
    tables = (name for name in names if name.lower().endswith((".csv", ".tsv")) and name in prompt)
    listed = [name for name in tables if re.search(rf"{_START}{re.escape(name)}\b", prompt)]
    notes: dict[str, str] = {}
    for name in dict.fromkeys([*listed, *_TABLE.findall(prompt)]):
        with suppress(AgentError, OSError):  # A word of the prompt need not be a valid path.
            path = workspace.resolve(name)
            is_open = len(notes) < MAX_TABLES and path.is_file() and not workspace.read_risk(path)
            if is_open and (line := _first_line(path)):
                notes[name] = _as_data(HEADER_OF.format(name) + line)
    return notes


def _first_line(path: Path) -> str:
    """Return a file's first line in quotes, with its encoding unless that is UTF-8, or else ""."""
    with path.open("rb") as file:
        start = file.read(SAMPLE)
    if not (encoding := encoding_of(start)):
        return ""
    line = redact(re.split(r"[\r\n]", start.decode(encoding, "replace"), maxsplit=1)[0])
    shown = json.dumps(line[:MAX_HEADER], ensure_ascii=False)
    if len(line) > MAX_HEADER:
        shown += " and more"
    return shown if encoding == "utf-8" else f"{shown} (read as {encoding})"


def _as_data(text: str) -> str:
    """Keep text that comes from the folder from closing the harness's tag."""
    return text.replace("<", "\\u003c")
