"""Run a notebook, whose agent cells replay, and write it as plain code that needs no model."""

from __future__ import annotations

from pathlib import Path


def command(notebook: Path, path: Path, *, minimal: bool = False, timeout: int = 3600) -> None:
    """Run a notebook, whose agent cells replay, and write it as plain code that needs no model.

    Args:
        notebook: A notebook whose agent cells have been answered. It runs with your rights.
        path: Where to write: an .ipynb, a .py, a .qmd, or a .zip with the input files.
        minimal: Keep only the steps that matter.
        timeout: The most seconds that one cell may take.
    """
    from ctx_magic.export.saved_notebook import export_notebook

    print(export_notebook(notebook, path, minimal=minimal, timeout=timeout))
