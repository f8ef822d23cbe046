"""Runs pandoc, which sees only the bytes that it is handed: no other file, and no network.

Pandoc's own sandbox keeps a document from including a file or fetching an address. It runs in an
empty folder, so that the user's templates and defaults for pandoc play no part either. The sandbox
does not cover `--citeproc`, whose caller must see to it that no address is named.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from ctx_magic.sources.documents.file_types import Unreadable

SECONDS = 60
GIGABYTES = 2
OUT_OF_MEMORY = 251  # the exit status of Haskell's runtime

Node = dict[str, Any]  # of pandoc's tree: its type is under "t", and its content under "c"


@dataclass(frozen=True)
class Output:
    data: bytes
    warnings: list[dict[str, Any]]  # each with a "type", such as "CouldNotLoadIncludeFile"


def run(data: bytes, *options: str, given: Mapping[str, bytes] | None = None) -> Output:
    """Convert `data`, in which text is UTF-8. `given` has the files that the options name.

    A failure raises `Unreadable`, whose message follows the name of the document.
    """
    program = files("pypandoc") / "files" / ("pandoc.exe" if sys.platform == "win32" else "pandoc")
    limits = ["+RTS", f"-M{GIGABYTES}g", "-RTS", "--sandbox", "--data-dir=."]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (given or {}).items():
            Path(folder, name).write_bytes(content)
        command = [str(program), *limits, "--quiet", "--log=log", "--eol=lf", "-o", "-", *options]
        try:
            done = subprocess.run(
                command, input=data, capture_output=True, cwd=folder, timeout=SECONDS
            )
        except subprocess.TimeoutExpired:
            raise Unreadable(f"took pandoc over {SECONDS} s, the limit. Split it.") from None
        except OSError as error:
            raise Unreadable(
                f"needs pandoc, which did not start ({error.strerror}). "
                "Run `pip install --force-reinstall pypandoc-binary`."
            ) from None
        if done.returncode == OUT_OF_MEMORY:
            raise Unreadable(f"needs over {GIGABYTES} GB of memory, the limit. Split it.")
        if done.returncode:
            reason = " ".join(done.stderr.decode(errors="replace").split())
            raise Unreadable(f"was refused by pandoc ({reason[:300]}).")
        log = json.loads(Path(folder, "log").read_bytes())
    return Output(done.stdout, [entry for entry in log if entry["verbosity"] == "WARNING"])


def read(data: bytes, reader: str, *options: str, given: Mapping[str, bytes] | None = None) -> Node:
    """Return a document as pandoc's tree, with "meta" and "blocks". `reader` names its format."""
    tree: Node = json.loads(run(data, f"--from={reader}", "--to=json", *options, given=given).data)
    return tree


def nodes(tree: object) -> Iterator[Node]:
    """Yield each node of a tree, or of any part of one, in the order of the document."""
    if isinstance(tree, dict):
        if isinstance(tree.get("t"), str):
            yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for part in tree:
            yield from nodes(part)


def rewritten(tree: Any, change: Callable[[Node], list[Node]]) -> Any:
    """Return a copy in which `change` has replaced each node of a list, the innermost first."""
    if isinstance(tree, dict):
        return {key: rewritten(part, change) for key, part in tree.items()}
    if not isinstance(tree, list):
        return tree
    parts = (rewritten(part, change) for part in tree)
    return [new for part in parts for new in (change(part) if isinstance(part, dict) else [part])]


def words(tree: object) -> str:
    """Return the text of a tree on one line, with no formatting."""
    pieces = []
    for node in nodes(tree):
        if node["t"] in ("Str", "MetaString"):
            pieces.append(node["c"])
        elif node["t"] in ("Code", "CodeBlock", "Math", "RawInline"):
            pieces.append(node["c"][1])
        elif node["t"] in ("Space", "SoftBreak", "LineBreak", "Para", "Plain", "Header"):
            pieces.append(" ")
    return "".join(pieces).strip()
