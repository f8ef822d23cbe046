"""Where the demo notebooks and their recordings are."""

from __future__ import annotations

from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def folder() -> Path:
    """Return the demos' folder, which is inside the package in a wheel and beside it in a clone."""
    inside = PACKAGE / "demo_notebooks"
    return inside if inside.is_dir() else PACKAGE.parent / "demo_notebooks"
