"""A manuscript in text files, with those that it includes, and a diff that proposes changes."""

from __future__ import annotations

import difflib
import os
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ctx_magic.manuscript import latex, markdown
from ctx_magic.manuscript.document import Edit, Remark, Text
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.text import encoding_of

FORMATS = {".tex": latex, ".md": markdown, ".qmd": markdown, ".rmd": markdown}
MAX_BYTES = 2_000_000  # of all its files together


class _File(NamedTuple):
    path: Path
    start: int  # Origins count through all the files, in the order in which they were read.
    text: str
    encoding: str


class TextFiles:
    def __init__(self, path: Path, workspace: Workspace) -> None:
        self._path, self._workspace = path, workspace
        self._format = FORMATS[path.suffix.lower()]
        self._files: list[_File] = []
        self.notices: list[str] = []
        self.blocks = list(self._format.blocks(self._read(path)))

    def line_of(self, text: Text) -> str:
        start, _ = text.extent or (0, 0)
        file = self._file_at(start)
        line = file.text.count("\n", 0, start - file.start) + 1
        return f"{self._workspace.name(file.path)}:{line}"

    def can_make(self, edit: Edit) -> bool:
        """Whether it loses no markup, and moves no column of a table that is laid out by spaces."""
        known = list(filter(None, edit.old.origins))
        if len(known) < len(edit.old.value) or any(a[1] != b[0] for a, b in pairwise(known)):
            return False
        start, end = edit.old.extent or (0, 0)
        file = self._file_at(start)
        is_aligned = self._format is markdown and markdown.is_aligned(file.text, start - file.start)
        return len(edit.new) == end - start or not is_aligned

    def revised(self, remarks: Sequence[Remark]) -> bytes:
        """Return a unified diff, whose paths start from the manuscript's folder."""
        texts = {file: file.text for file in self._files}
        edits = [(e.old.extent, e.new) for r in remarks for e in r.edits if e.old.extent]
        for (start, end), new in sorted(edits, reverse=True):
            file = self._file_at(start)
            before, after = texts[file][: start - file.start], texts[file][end - file.start :]
            texts[file] = before + self._format.spelled(new, before) + after
        return b"".join(self._diff(file, text) for file, text in texts.items())

    def _file_at(self, position: int) -> _File:
        return self._files[bisect_right(self._files, position, key=lambda file: file.start) - 1]

    def _read(self, path: Path) -> Text:
        start = sum(len(file.text) for file in self._files)
        if start + path.stat().st_size > MAX_BYTES:
            raise Unreadable(f"is over {MAX_BYTES // 10**6} MB, the limit. Check it in parts.")
        data = path.read_bytes()
        if not (encoding := encoding_of(data) if data else "utf-8"):
            raise Unreadable(f"is damaged: {path.name} holds no text. Save it again as UTF-8.")
        encoding = encoding.lower().removesuffix("-sig")  # A diff must keep the file's first mark.
        self._files.append(file := _File(path, start, data.decode(encoding, "replace"), encoding))
        lines = Text.at(re.sub(r"\r(?!\n)", "\n", file.text), start)
        text: Text = self._format.without_comments(lines)
        return text.sub(self._format.INCLUDE, self._included)

    def _included(self, found: re.Match[str]) -> Text:
        name = os.path.join(*filter(None, found.groups())).strip()
        if not (self._path.parent / name).is_file():
            name = name.removesuffix(self._path.suffix) + self._path.suffix
        path = Path(os.path.realpath(self._path.parent / name))
        if any(file.path == path for file in self._files):
            return Text.added("")
        if not path.is_file():
            self.notices.append(f"{name} was not read, since it does not exist.")
        elif risk := Workspace(self._home(path)).read_risk(path):
            self.notices.append(f"{name} was not read, since {risk}.")
        else:
            return self._read(path)
        return Text.added("")

    def _home(self, path: Path) -> Path:
        """Return the folder in which an included file may lie: the workspace or the paper's own."""
        return self._path.parent if path.is_relative_to(self._path.parent) else self._workspace.root

    def _diff(self, file: _File, new: str) -> bytes:
        name = Path(os.path.relpath(file.path, self._path.parent)).as_posix()
        versions = [re.findall(r".*\n|.+", text) for text in (file.text, new)]
        lines = difflib.unified_diff(versions[0], versions[1], f"a/{name}\t", f"b/{name}\t")
        ended = (x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
        return "".join(ended).encode(file.encoding, "replace")
