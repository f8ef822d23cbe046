"""The command that installs an optional part of ctx-magic."""

from __future__ import annotations

import sys
from importlib import metadata

from packaging.requirements import Requirement


def install_command(extra: str) -> str:
    """Return a command that installs the extra's packages into this very Python.

    It names the packages themselves, since ctx-magic is on no package index.
    """
    try:
        needs = list(map(Requirement, metadata.requires("ctx-magic") or ()))
    except metadata.PackageNotFoundError:  # It is being run from its source folder.
        packages = [f".[{extra}]"]
    else:
        packages = [
            f"{need.name}{need.specifier}"
            for need in needs
            if need.marker and need.marker.evaluate({"extra": extra})
        ]
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return " ".join([python, "-m pip install", *(f'"{package}"' for package in packages)])
