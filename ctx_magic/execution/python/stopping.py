"""Keeping a step's own `except` clauses from swallowing an interrupt or a limit."""

from __future__ import annotations

import ast


def make_stoppable(tree: ast.Module) -> None:
    """Narrow each clause that catches everything, unless it raises the exception again.

    A loop around a bare `except:` would otherwise run on after Stop, and after the time limit.
    """
    for node in ast.walk(tree):
        if isinstance(node, ast.ExceptHandler) and _swallows_everything(node):
            names: list[ast.expr] = [
                ast.Name(name, ast.Load()) for name in ("Exception", "SystemExit", "GeneratorExit")
            ]
            node.type = ast.Tuple(names, ast.Load())
            ast.fix_missing_locations(node)


def _swallows_everything(handler: ast.ExceptHandler) -> bool:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    catches_all = any(kind is None or ast.unparse(kind) == "BaseException" for kind in kinds)
    last = handler.body[-1]
    return catches_all and not (isinstance(last, ast.Raise) and last.exc is None)
