"""The strings that a piece of Python can be seen to make, without running it."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath

from ctx_magic.execution.tracing.names import parsed

JOINING = ("Path", "pathlib.Path", "str", "os.path.join", "os.fspath")
_READS = re.compile(r"read(_\w+)?|scan_\w+|load(txt|_\w+)?|genfromtxt|imread|open_dataset")


class Spelling:
    """Works out the strings that some code builds, without running it.

    Joined paths and f-strings are put together, with `*` for each part that is not known.
    `consumed` collects the variables whose values went into the strings.
    """

    def __init__(self, code: str, values: Mapping[str, object]) -> None:
        self._tree, self._values = parsed(code) or ast.Constant(code), values
        nodes = list(ast.walk(self._tree))
        names = (node for node in nodes if isinstance(node, ast.Name))
        self._bindings = Counter(n.id for n in names if not isinstance(n.ctx, ast.Load))
        self._bindings.update(node.arg for node in nodes if isinstance(node, ast.arg))
        self._assigned = {
            target.id: node.value
            for node in nodes
            if isinstance(node, ast.Assign)
            and isinstance(target := node.targets[0], ast.Name)
            and self._bindings[target.id] == 1
        }
        self.consumed: set[str] = set()

    def strings(self, *, with_sources: bool = True) -> Iterator[str]:
        """Yield the strings. The sources are those that a call like `read_csv` is given first."""
        with suppress(RecursionError):
            yield from self._strings(with_sources)

    def _strings(self, with_sources: bool) -> Iterator[str]:
        waiting: list[ast.AST] = [self._tree]
        aliases = set(self._assigned.values())  # they count where the name is used
        while waiting:
            node, unknown = waiting.pop(), list[ast.AST]()
            text = self._text(node, unknown, frozenset())
            if unknown == [node]:
                source = None if with_sources else _source_in(node)
                waiting += (child for child in ast.iter_child_nodes(node) if child is not source)
            else:
                waiting += unknown
                yield from () if node in aliases else [text]

    def _text(self, node: ast.AST, unknown: list[ast.AST], inside: frozenset[str]) -> str:
        def texts(*parts: ast.AST) -> list[str]:
            return [self._text(part, unknown, inside) for part in parts]

        match node:
            case ast.Constant(str(text)):
                return text
            case ast.JoinedStr(parts):
                return "".join(texts(*parts))
            case ast.FormattedValue(value, -1, None):
                return texts(value)[0]
            case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
                return ("/" if isinstance(operator, ast.Div) else "").join(texts(left, right))
            case ast.Call(function, [_, *_] as parts, []) if _joins_paths(function):
                return "/".join(texts(*parts))
            case ast.Name(name, ast.Load()) if name in self._assigned and name not in inside:
                return self._text(self._assigned[name], [], inside | {name})
            case ast.Name(name, ast.Load()) if not self._bindings[name]:
                held = self._values.get(name)
                if issubclass(type(held), str | PurePath) or (
                    type(held) is int and 0 <= held < 1e18
                ):
                    self.consumed.add(name)
                    return str(held)[:10_000]
        unknown.append(node)
        return "*"


def _source_in(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name), [first, *_]):
            is_read = _READS.fullmatch(name) or (name == "open" and not node.keywords)
            return first if is_read and (name != "open" or len(node.args) == 1) else None
    return None


def _joins_paths(function: ast.expr) -> bool:
    name = ast.unparse(function) if isinstance(function, ast.Name | ast.Attribute) else ""
    return name in JOINING
