"""Choosing which of a run's variables are worth listing under its answer."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from ctx_magic.execution.python.variables import has_shape
from ctx_magic.execution.tracing.names import parsed

_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)


def worth_listing(
    changed: dict[str, str], codes: Iterable[str], before: dict[str, str]
) -> dict[str, str]:
    """Return the changed variables, less those bound only by an import, a `for` or a `with`.

    A name that held a table or a collection `before` the run stays, since the user has lost that.
    """
    incidental: set[str] = set()
    assigned: set[str] = set()
    pending: list[tuple[ast.AST, set[str]]] = [(t, assigned) for t in map(parsed, codes) if t]
    while pending:
        node, names = pending.pop()
        if isinstance(node, ast.alias):
            incidental.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, _OWN_SCOPES):
            target = _loop_or_with_target(node)
            for child in ast.iter_child_nodes(node):
                pending.append((child, incidental if child is target else names))
    return {
        name: description
        for name, description in changed.items()
        if name not in incidental or name in assigned or has_shape(before.get(name, ""))
    }


def _loop_or_with_target(node: ast.AST) -> ast.AST | None:
    if isinstance(node, ast.For | ast.AsyncFor):
        return node.target
    return node.optional_vars if isinstance(node, ast.withitem) else None
