"""Run an export in a clean folder, and compare its outputs and files with the recorded ones."""

from __future__ import annotations

from pathlib import Path


def command(notebook: Path, *, timeout: int = 3600) -> None:
    """Run an export in a clean folder, and compare its outputs and files with the recorded ones.

    It runs the notebook's code, with your rights. It shows the first difference as a diff, and
    then exits with 1.

    Args:
        notebook: What `%agent export` wrote: an .ipynb with its input files beside it, or a .zip.
        timeout: The most seconds that one cell may take.
    """
    from ctx_magic.export.verify import verify

    print(verify(notebook, timeout))
