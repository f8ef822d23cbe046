"""Checks of the installation, and of what this package assumes of an endpoint."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """The outcome of one check."""

    check: str
    verdict: Literal["ok", "note", "failed"]  # "note" means that it works, but less well.
    detail: str
