"""What made a piece of work: the models that replied, and the packages that its code used."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FunctionType, ModuleType

from ctx_magic.journal.events import Event, Reply
from ctx_magic.journal.steps import steps_in

# Libraries that shape results and files, though no cell may import them.
INDIRECT_LIBRARIES = {"numpy", "pandas", "scipy", "matplotlib", "PIL", "pyarrow", "ipykernel"}
_IMPORT = re.compile(r"(?m)(?:^|;)\s*(?:from +([\w.]+) +import|import +([\w., ]+))")


def models(events: Iterable[Event]) -> str:
    """Name each model that replied in these events, in order."""
    names = dict.fromkeys(event.model for event in events if isinstance(event, Reply))
    return " and ".join(names) or "(not recorded)"


def software(events: list[Event], variables: Mapping[str, object], root: Path) -> dict[str, str]:
    """Return the present versions of Python, ctx-magic and the packages that the steps used.

    A step may use a package through one of the user's variables, and never import it.
    """
    versions = {"Python": platform.python_version()} | _versions({"ctx_magic"})
    steps = (step for _, step in steps_in(events, root) if step.tool == "python_run")
    if code := "\n".join(step.argument for step in steps):
        names = variables.keys() & set(re.findall(r"\w+", code))
        versions |= packages(code, {_module_of(variables[name]) for name in names})
    return versions


def packages(code: str, modules: Iterable[str] = ()) -> dict[str, str]:
    """Return the installed version of each package that the code imports or leans on."""
    imported = (name for found in _IMPORT.findall(code) for name in "".join(found).split(","))
    names = {re.split(r"[. ]", name.strip())[0] for name in (*imported, *modules)}
    return _versions(names | INDIRECT_LIBRARIES & sys.modules.keys())


def _module_of(value: object) -> str:
    kind = type(value)  # `isinstance` could run the code of a proxy.
    if kind is ModuleType:
        return str(vars(value).get("__name__", ""))
    return str((value if kind in (type, FunctionType) else kind).__module__)


def _versions(modules: set[str]) -> dict[str, str]:
    versions = {}
    for module in sorted(modules - sys.stdlib_module_names - {"", "__main__"}):
        for name in _distributions(module):
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    return versions


@cache
def _distributions(module: str) -> list[str]:
    """Return the packages that provide a module. Most bear its name, which saves a slow search."""
    try:
        return [metadata.distribution("pillow" if module == "PIL" else module).name]
    except metadata.PackageNotFoundError:
        return metadata.packages_distributions().get(module, [module])
