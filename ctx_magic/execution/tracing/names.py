"""The variables that a piece of code needs, binds and changes, read from its syntax."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

EVALUATING = ("query", "eval", "exec", "sql", "execute")
_NAME = r"(?<![\w.])[^\W\d]\w*"


def variables_in(code: str) -> tuple[set[str], set[str]]:
    """Return the names that the code reads before it binds them, and those that it binds."""
    reader = _NameVisitor()
    with suppress(RecursionError):
        if tree := parsed(code):
            reader.visit(tree)
            magics = " ".join(re.findall(r"(?m)^[ \t]*[%!].*", code))
            in_magics = set(re.findall(_NAME, magics))
            return reader.needed | in_magics | (reader.deferred - reader.bound), reader.bound
    return set(re.findall(_NAME, code)), set()


class _NameVisitor(ast.NodeVisitor):
    """Collects the names that code reads and binds, visiting in the order of evaluation."""

    def __init__(self, bound: Iterable[str] = ()) -> None:
        self.bound = set(bound)
        self.needed: set[str] = set()
        self.deferred: set[str] = set()  # read inside a function, whenever that is called

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.bound.add(node.id)
        elif node.id not in self.bound:
            self.needed.add(node.id)

    def visit_alias(self, node: ast.alias) -> None:
        self.bound.add(node.asname or node.name.partition(".")[0])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name) and node.target.id not in self.bound:
            self.needed.add(node.target.id)
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        """Count as read the names in strings like `df.query("a > @limit")` or `sql("from df")`."""
        if getattr(node.func, "attr", getattr(node.func, "id", "")) in EVALUATING:
            texts = (n.value for a in node.args for n in ast.walk(a) if isinstance(n, ast.Constant))
            code = " ".join(text for text in texts if isinstance(text, str))
            is_pandas = isinstance(node.func, ast.Attribute) and "@" in code
            self.needed |= set(re.findall(r"@(\w+)" if is_pandas else _NAME, code)) - self.bound
        self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> None:
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Assign(value=first) | ast.AnnAssign(value=first) | ast.NamedExpr(value=first):
                children.sort(key=lambda child: child is not first)
            case ast.For(iter=first) | ast.AsyncFor(iter=first) | ast.comprehension(iter=first):
                children.sort(key=lambda child: child is not first)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                children.sort(key=lambda child: not isinstance(child, ast.comprehension))
                self.needed |= self._scope(children, self.bound)
                return
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                own = [arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)]
                self.visit(node.args)
                free = self._scope(children, [*self.bound, *own])
                (self.needed if isinstance(node, ast.Lambda) else self.deferred).update(free)
                children = []
            case ast.ClassDef():
                self.needed |= self._scope(children, self.bound)
                children = []
        if isinstance(name := getattr(node, "name", None), str):
            self.bound.add(name)
        for child in children:
            self.visit(child)

    def _scope(self, nodes: list[ast.AST], bound: Iterable[str]) -> set[str]:
        inner = _NameVisitor(bound)
        for node in nodes:
            inner.visit(node)
        self.deferred |= inner.deferred - inner.bound
        return inner.needed


def called_for_effect(code: str) -> set[str]:
    """Return the names in calls whose value is not kept, as in `model.fit(x)` or `shuffle(x)`.

    Such a call may change any of them. Printing changes nothing.
    """
    statements = (node for node in ast.walk(parsed(code) or ast.Pass()) if type(node) is ast.Expr)
    return {
        node.id
        for statement in statements
        if isinstance(call := statement.value, ast.Call)
        if getattr(call.func, "id", "") not in ("print", "display")
        for node in ast.walk(call)
        if isinstance(node, ast.Name)
    }


def methods_called(code: str) -> Iterator[str]:
    """Yield the methods that the code calls with arguments, except in unused functions."""
    statements = tree.body if (tree := parsed(code)) else []
    for statement in statements:
        is_idle = isinstance(statement, ast.FunctionDef) and code.count(statement.name) == 1
        if not is_idle and not isinstance(statement, ast.ClassDef):
            calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
            yield from (getattr(c.func, "attr", "") for c in calls if c.args or c.keywords)


def assigned_into(code: str) -> set[str]:
    """Return the variables that the code changes in place or deletes.

    For example, `df.mass /= 2`, `df["a"] = 1`, `del df` and `df.fillna(0, inplace=True)` all give
    `df`.
    """
    names = set()
    for node in ast.walk(parsed(code) or ast.Pass()):
        root: ast.AST | None = None
        if isinstance(node, ast.AugAssign):
            root = node.target
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            root = node
        elif isinstance(node, ast.Attribute | ast.Subscript):
            root = None if isinstance(node.ctx, ast.Load) else node
        elif isinstance(node, ast.Call) and any(k.arg == "inplace" for k in node.keywords):
            root = node.func
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if isinstance(root, ast.Name):
            names.add(root.id)
    return names


@lru_cache(maxsize=8)
def parsed(code: str) -> ast.Module | None:
    """Return the syntax tree if there is one, with IPython's `%` and `!` lines as strings."""
    as_python = re.sub(r"(?m)^([ \t]*(?:\w+ *= *)?)[%!]+(.*)", lambda m: m[1] + repr(m[2]), code)
    for source in (code, as_python):
        with suppress(SyntaxError, ValueError, RecursionError):
            return ast.parse(source)
    return None
