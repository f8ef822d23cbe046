"""What made a piece of work: the models that replied, and the packages that its code used."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from importlib import metadata

from ctx_magic.journal.events import Event, Reply

# Libraries that shape results and files, though no cell may import them.
INDIRECT_LIBRARIES = {"numpy", "pandas", "scipy", "matplotlib", "PIL", "pyarrow", "ipykernel"}


def models(events: Iterable[Event]) -> str:
    """Name each model that replied in these events, in order."""
    names = dict.fromkeys(event.model for event in events if isinstance(event, Reply))
    return " and ".join(names) or "(not recorded)"


def packages(code: str) -> dict[str, str]:
    """Return the installed version of each package that the code imports or leans on."""
    modules = set(re.findall(r"(?m)^\s*(?:from|import) +(\w+)", code))
    modules |= INDIRECT_LIBRARIES & sys.modules.keys()
    owners = metadata.packages_distributions()
    names = (name for module in sorted(modules) for name in owners.get(module, ()))
    return {name: metadata.version(name) for name in names}
