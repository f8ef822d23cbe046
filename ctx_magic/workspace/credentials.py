"""Finding the credentials within reach of a function or a client, without running any of it."""

from __future__ import annotations

import inspect
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial, partialmethod
from itertools import islice
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, cast

from ctx_magic.workspace.secrets import secrets_under

DEPTH = 3  # of dicts and libraries' objects. The user's own code is followed to its end.
MAX_HOLDERS = 1000
MAX_ENTRIES = 200  # of a dict
_WRAPPERS = (partial, partialmethod, MethodType, staticmethod, classmethod, cached_property)
_DESCRIPTIONS = ("__annotations__", "__doc__", "__builtins__")
_VARIABLE = re.compile(r"[A-Z]+(_[A-Z]+)+")  # as in ENV_API_KEY = "SERVICE_API_KEY"

Members = Iterator[tuple[Any, Any]]


def credentials_of(api: object) -> Iterator[str]:
    """Yield the credentials in the object and in what it refers to, nearest first."""
    waiting, seen = deque([(api, DEPTH)]), {id(api): api}
    while waiting:
        holder, depth = waiting.popleft()
        with suppress(Exception):  # a proxy may raise anything when it is looked at
            depth -= _is_from_library(holder)
            for key, value in _members(holder):
                if isinstance(key, str) and key in _DESCRIPTIONS:
                    continue
                yield from _secrets(str(key), value)
                is_open = depth and len(seen) < MAX_HOLDERS and id(value) not in seen
                if is_open and not issubclass(type(value), (str, int, float, list, ModuleType)):
                    seen[id(value)] = value
                    waiting.append((value, depth))


def _secrets(name: str, value: object) -> Iterator[str]:
    """Yield the credentials in one named value.

    Only headers, parameters and lists of keys are looked into, since reading another mapping may
    make it load data.
    """
    pairs: list[tuple[object, object]] = [(name, value)]
    if name.lower().endswith(("headers", "params")) and isinstance(value, Mapping):
        pairs = list(islice(value.items(), MAX_ENTRIES))
    elif name.lower().endswith("api_keys") and isinstance(value, list | tuple | dict):
        pairs = [("api_key", key) for key in (value.values() if isinstance(value, dict) else value)]
    for key, inner in pairs:
        if issubclass(type(inner), (str, tuple)):
            yield from (s for s in secrets_under(str(key), inner) if not _VARIABLE.fullmatch(s))


def _is_from_library(holder: Any) -> bool:
    if isinstance(holder, (*_WRAPPERS, property)) or "__wrapped__" in _attributes(holder):
        return False
    owner = holder if isinstance(holder, type | FunctionType) else type(holder)
    module = str(holder.__name__ if isinstance(holder, ModuleType) else owner.__module__)
    file = _attributes(sys.modules.get(module)).get("__file__")
    return module.partition(".")[0] in sys.stdlib_module_names or "-packages" in str(file)


def _members(holder: Any) -> Members:
    """Yield a name and a value for each thing that the object refers to.

    The object's class is yielded too, under the name "".
    """
    if isinstance(holder, type):
        yield from (pair for base in holder.__mro__[:-1] for pair in list(vars(base).items()))
        return
    yield from list(_attributes(holder).items())
    if isinstance(holder, FunctionType):
        yield from _reachable_from(holder)
    elif isinstance(holder, dict):
        yield from list(islice(dict.items(holder), MAX_ENTRIES))
    elif isinstance(holder, tuple):
        yield from zip(getattr(holder, "_fields", ()), holder, strict=False)
    else:
        yield from _slots(holder)
    if isinstance(holder, partial | partialmethod):
        yield from holder.keywords.items()
        own = [None] if isinstance(holder, partialmethod) else []  # None stands for `self`.
        yield from inspect.signature(holder.func).bind_partial(*own, *holder.args).arguments.items()
    elif type(holder).__module__ != "builtins":
        yield "", type(holder)


def _attributes(holder: object) -> Mapping[str, Any]:
    try:
        return cast(Mapping[str, Any], object.__getattribute__(holder, "__dict__"))
    except AttributeError:
        return {}


def _slots(holder: object) -> Members:
    """Yield the object's slots, which is where a method, property or partial keeps its function."""
    for base in type(holder).__mro__:
        for name, slot in vars(base).items():
            if type(slot) is MemberDescriptorType and name != "__dict__":
                with suppress(AttributeError):  # it is empty
                    yield name, slot.__get__(holder)


def _reachable_from(function: FunctionType) -> Members:
    """Yield the globals, closure variables and defaults that a function uses, with their names."""
    code, space = function.__code__, function.__globals__
    names = _names(code)
    held = [(name, space[name]) for name in names if name in space]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is empty
            held.append((name, cell.cell_contents))
    parameters = code.co_varnames[: code.co_argcount]
    held += zip(parameters[::-1], (function.__defaults__ or ())[::-1], strict=False)
    held += (function.__kwdefaults__ or {}).items()
    yield from held
    for module in (vars(value) for _, value in held if type(value) is ModuleType):
        yield from ((name, module[name]) for name in names if name in module)  # config.API_KEY


@lru_cache(maxsize=4 * MAX_HOLDERS)
def _names(code: CodeType) -> tuple[str, ...]:
    """Return the globals and attributes that the code names, in inner functions too."""
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return tuple(dict.fromkeys((*code.co_names, *inner)))
