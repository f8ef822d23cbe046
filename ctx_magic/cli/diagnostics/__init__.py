"""Checks of the installation, and of what this package assumes of an endpoint."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "note", "failed"]  # with a note it works, but less well
    detail: str
