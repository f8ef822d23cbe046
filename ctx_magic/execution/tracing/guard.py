"""What a repeated step may do. It is stopped before anything else, so nothing needs taking back."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctx_magic.execution.tracing.audit import Access
from ctx_magic.execution.tracing.mentions import Mentions


class Forbidden(BaseException):
    """The step was about to act. It is no `Exception`, so that the step's code cannot hide it."""


@dataclass(frozen=True)
class Guard:
    outputs: frozenset[str] = frozenset()  # the cell's own unedited files
    folders: tuple[str, ...] = ()  # those that the step made when it was recorded
    mentions: Mentions | None = None  # what its code names, if that has been worked out

    def allows(self, access: Access, name: str) -> bool:
        """Whether the step may do this to a file that exists."""
        return access != "edit" and name in self.outputs

    @contextmanager
    def sparing_folders(self, root: Path) -> Iterator[None]:
        """Let the step make its folders again, though they exist and may hold others' files."""
        usual, own = os.mkdir, {os.path.abspath(root / name) for name in self.folders}

        def mkdir(path: Any, *more: Any, **named: Any) -> None:
            if os.path.abspath(path) not in own or not os.path.isdir(path):
                usual(path, *more, **named)

        if own:
            os.mkdir = mkdir
        try:
            yield
        finally:
            os.mkdir = usual
