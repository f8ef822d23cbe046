"""Describing the user's variables by type and shape, never by value."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ctx_magic.execution.tracing.ownership import source_of
from ctx_magic.workspace.text import clip

MAX_COLUMNS = 80
MAX_NAME = 500  # characters in the name of a column or key
SIZED = (list, tuple, set, frozenset, dict, str, bytes)
ARRAY_LIBRARIES = ("pandas", "numpy", "polars", "pyarrow", "torch", "scipy", "geopandas", "jaxlib")


def quoted(prompt: str) -> list[str]:
    """Return the names that begin a span in backticks."""
    return re.findall(r"`(\w+)[^`\n]*`", prompt)


def public(values: Mapping[str, object]) -> dict[str, object]:
    """Return the variables without a leading underscore, which editors use for their helpers."""
    return {name: value for name, value in values.items() if not name.startswith("_")}


def named_in(prompt: str, values: Mapping[str, object]) -> dict[str, object]:
    """Return the variables that the prompt names in backticks."""
    return {name: values[name] for name in quoted(prompt) if name in values}


def describe(value: Any) -> str:
    """Return a value's type and size, or the name of a library's class or function."""
    name = _name_in_library(value)
    return f"imported {name}" if name else _type_and_size(value)


def _name_in_library(value: Any) -> str:
    """Return the name under which a library offers this class or function, or ""."""
    kind = type(value)
    is_code = issubclass(kind, type | FunctionType | BuiltinFunctionType)
    with suppress(Exception):
        if is_code or (callable(value) and _is_array(kind)):  # NumPy's functions have other types.
            name, module = str(value.__name__), value.__module__
            is_users = module == "__main__" or source_of(value)
            if not is_users and vars(sys.modules[module]).get(name) is value:
                return name
    return ""


def _type_and_size(value: Any) -> str:
    """Return a value's type and size.

    Only known types are inspected, since `.shape` may do work on a lazy or remote object.
    """
    kind = type(value)
    if issubclass(kind, ModuleType):
        return f"module {value.__name__}"
    if issubclass(kind, type):
        return "class"
    with suppress(Exception):
        if issubclass(kind, SIZED):
            return f"{kind.__name__} of {len(value):,}"
        if _is_array(kind) and (shape := tuple(value.shape)):
            return f"{kind.__name__} {'×'.join(map(str, shape))}"
    return kind.__name__


def describe_fully(value: Any) -> str:
    """Describe a value with its columns, keys or parameters too."""
    kind, more = type(value), ""
    with suppress(Exception):
        if _is_array(kind) and hasattr(kind, "columns") and hasattr(kind, "dtypes"):
            pairs = zip(value.columns, value.dtypes, strict=True)
            more = "; columns: " + _some(f"{name} ({dtype})" for name, dtype in pairs)
        elif _is_array(kind):
            more = f"; {value.dtype}"
        elif issubclass(kind, dict):
            more = "; keys: " + _some(map(str, value))
        elif issubclass(kind, list | tuple | set) and value:
            # A replay compares this text, so new wording would make recordings look out of date.
            more = "; items: " + _some(dict.fromkeys(map(_type_and_size, islice(value, 3))))
        elif inspect.isfunction(value):
            more = f"({', '.join(inspect.signature(value).parameters)})"
    return _type_and_size(value) + more


def has_shape(description: str) -> bool:
    """Whether a text from `describe` is that of a table, an array or a collection."""
    return bool(re.match(r"(?!str |bytes |module )\w+ (of )?\d", description))


def _is_array(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] in ARRAY_LIBRARIES for base in kind.__mro__)


def _some(items: Iterable[str]) -> str:
    first = [clip(item, MAX_NAME) for item in islice(items, MAX_COLUMNS + 1)]
    if len(first) > MAX_COLUMNS:
        first[-1] = "…"
    return ", ".join(first)


def snapshot(variables: Mapping[str, object]) -> dict[str, tuple[int, str]]:
    """Return each public variable's identity and description, for `changed` to compare."""
    return {name: (id(value), describe(value)) for name, value in public(variables).items()}


def changed(
    before: dict[str, tuple[int, str]], variables: Mapping[str, object], touched: Container[str]
) -> dict[str, str]:
    """Describe the variables that were rebound, reshaped, deleted or `touched`.

    Modules are left out.
    """
    return {
        name: state[1]
        for name, state in snapshot(variables).items()
        if (before.get(name) != state or name in touched) and not state[1].startswith("module ")
    } | {name: "deleted" for name in before if name not in variables}
