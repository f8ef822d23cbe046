"""Where the demo notebooks and their recordings are."""

from __future__ import annotations

from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def folder() -> Path:
    """In a wheel they are inside the package, and in a clone beside it."""
    inside = PACKAGE / "demo_notebooks"
    return inside if inside.is_dir() else PACKAGE.parent / "demo_notebooks"
