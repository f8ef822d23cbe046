"""Blanking the times that were printed from the clock. A value of unknown origin is left alone."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator

_STAMPS = re.compile(
    r"(?m)^(?:CPU times: (?:user|total).*|Wall time: [\d.]++ ?\w{1,3}(?: \d++s)?$"
    r"|[\d.]++ \w{1,3} (?:±|\+-) [\d.]++ \w{1,3} per loop \(mean.*"
    r"|(?:real|user|sys)\t\d++m[\d.]++s$"
    r"|\[?\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[,.]\d{3}(?=.{0,60}\b(?:DEBUG|INFO|WARNING|ERROR)\b)"
    r"|\[?\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}(?=\]? [-\[A-Za-z]))"
)
_CLOCK = re.compile(
    r"\b(?:time|(?:perf_counter|monotonic|process_time|time)(?:_ns)?|default_timer|now|utcnow)\(\)"
)
_TIME = r"(?<![\d.]) {0,20}+\d[\d:.e-]{0,30}+(?:[ T]\d\d:[\d:.]{1,20}+)?"


def without_timings(text: str, code: str) -> str:
    """Blank logging's stamps, the reports of timers, and the times that the code itself prints."""
    text = _STAMPS.sub("TIME", text)
    if not _CLOCK.search(code):
        return text
    try:
        patterns = list(_patterns(ast.parse(code), code))
    except (SyntaxError, ValueError, RecursionError):
        return text
    for pattern in patterns:
        text = re.sub(pattern, r"\1TIME", text)
    return text


def _patterns(tree: ast.Module, code: str) -> Iterator[str]:
    """Yield a regular expression for each time that the code prints.

    A time must be recognisable by a unique label beside it, or by being the last thing printed.
    """
    names = _time_names(tree)
    for statement in (node for node in ast.walk(tree) if isinstance(node, ast.Expr)):
        pieces = _pieces(statement.value)
        for n in range(1, len(pieces), 2):
            before, after = str(pieces[n - 1]), str(pieces[n + 1])
            if not _is_time(pieces[n], names):
                continue
            start = "^" if n == 1 else ""
            end = "$" if n == len(pieces) - 2 else ""
            labels = [line.strip() for line in f"{before}\n{after}".split("\n")]
            if any(re.search(r"[^\W\d]", label) and _is_unique(label, code) for label in labels):
                yield f"(?m)({start}{re.escape(before)}){_TIME}(?={re.escape(after)}{end})"
            elif len(pieces) == 3 and statement is tree.body[-1]:
                yield rf"(?m)(^{re.escape(before)}){_TIME}(?={re.escape(after)}\n*+\Z)"


def _is_unique(label: str, code: str) -> bool:
    return len(re.findall(rf"(?<!\w){re.escape(label)}(?!\w)", code)) == 1


def _pieces(node: ast.expr) -> list[object]:
    """Split what a statement prints into alternating text and expressions.

    The list begins and ends with text, which may be empty.
    """
    is_print = isinstance(node, ast.Call) and ast.unparse(node.func) == "print"
    pieces: list[object] = [""]
    for n, argument in enumerate(node.args if isinstance(node, ast.Call) and is_print else [node]):
        if n:
            pieces[-1] = f"{pieces[-1]} "
        for part in argument.values if isinstance(argument, ast.JoinedStr) else [argument]:
            if isinstance(part, ast.Constant):
                pieces[-1] = f"{pieces[-1]}{part.value!s}"
            else:
                pieces += [part.value if isinstance(part, ast.FormattedValue) else part, ""]
    return pieces


def _time_names(tree: ast.Module) -> set[str]:
    """Return the names that are bound to times, and never to anything else."""
    nodes = list(ast.walk(tree))
    bindings = Counter(n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store)
    names: set[str] = set()
    for node in sorted((n for n in nodes if isinstance(n, ast.Assign)), key=lambda n: n.lineno):
        if isinstance(target := node.targets[0], ast.Name) and _is_time(node.value, names):
            bindings[target.id] -= 1
            names.add(target.id)
    return {name for name in names if not bindings[name]}


def _is_time(node: object, names: set[str]) -> bool:
    match node:
        case ast.Name(name):
            return name in names
        case ast.BinOp(ast.Call() as left, ast.Sub(), ast.Name()) if "now" not in ast.unparse(left):
            return _is_time(left, names)
        case ast.BinOp(left, _, right):
            is_plain = isinstance(right, ast.Constant) or _is_time(right, names)
            return is_plain and _is_time(left, names)
        case ast.Call(ast.Name("round" | "int" | "str"), [inner, *_]):
            return _is_time(inner, names)
        case ast.Call(ast.Attribute(inner, "total_seconds" | "isoformat" | "strftime")):
            return _is_time(inner, names)
        case ast.Call():
            source = re.sub(r"^(?:time|timeit|(?:\w+\.)?datetime)\.", "", ast.unparse(node))
            return _CLOCK.fullmatch(source) is not None
    return False
