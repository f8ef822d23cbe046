"""Working out a binding's expression. An answer is no approved step, so this runs no code of it.

Only listed functions and methods are called, only on objects of listed libraries, and with no
argument that could make them write. Of any other object, only the stored fields can be read.
"""

from __future__ import annotations

import ast
import math
import operator
import re
import statistics
import warnings
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

MAX_LENGTH = 500  # characters
MAX_ITEMS = 1_000_000  # in a list that is gone through one by one
LIBRARIES = {"numpy", "pandas", "polars", "scipy", "sklearn", "statsmodels", "lifelines"}
PLAIN_TYPES = {
    "builtins": {
        *("bool", "int", "float", "str", "NoneType", "slice"),
        *("list", "tuple", "dict", "set"),
    },
    "collections": {"Counter", "OrderedDict", "defaultdict"},
    "datetime": {"date", "datetime", "timedelta"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
}
METHODS = {
    *("mean", "median", "std", "var", "sem", "sum", "min", "max", "quantile", "skew", "corr"),
    *("count", "size", "len", "nunique", "n_unique", "value_counts", "describe", "groupby"),
    *("abs", "round", "any", "all", "idxmin", "idxmax", "item", "get", "values", "unique"),
    *("isna", "notna", "isnull", "isin", "between", "dropna", "duplicated"),
    *("conf_int", "confidence_interval", "proportion_ci"),
}
KEYWORDS = {
    *("axis", "ddof", "q", "method", "by", "level", "subset", "numeric_only", "normalize"),
    *("dropna", "skipna", "alpha", "confidence_level"),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "expm1", "log", "log2", "log10")},
    **{name: getattr(math, name) for name in ("log1p", "ceil", "floor", "tanh", "hypot")},
    "abs": abs,
    "int": int,
    "float": float,
    "round": lambda number, digits=0: round(float(number), max(-300, int(digits))),
}
REDUCTIONS: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
}
_NUMERIC = re.compile(r"(?i)u?int|float|bool|double")  # the names of dtypes
_MODULES = ("np", "numpy", "math")  # np.sqrt is taken to mean our own sqrt.
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda a, b: (a * 1.0) ** b,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Refused(Exception):
    """An expression cannot be worked out. The message says why."""


def parse(expression: str) -> ast.expr:
    if len(expression) > MAX_LENGTH:
        raise Refused(f"it is over {MAX_LENGTH} characters long")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(expression.replace("−", "-").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Refused("it is no Python expression") from None


def names_in(tree: ast.expr) -> list[str]:
    """Return the variables that an expression reads."""
    called = {id(n.func) for n in ast.walk(tree) if isinstance(n, ast.Call)}
    names = (n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in called)
    return [name for name in dict.fromkeys(names) if name not in _MODULES]


def literals_in(node: ast.expr) -> Iterator[float]:
    """Yield the numbers that go into the result, and not those that only select from the data."""
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            yield value
        case ast.UnaryOp(operand=operand):
            yield from literals_in(operand)
        case ast.BinOp(left=left, right=right):
            yield from (*literals_in(left), *literals_in(right))
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            yield from (value for part in parts for value in literals_in(part))
        case ast.Call(func=function, args=parts) if _function_name(function):
            parts = parts[:1] if _function_name(function) == "round" else parts
            yield from (value for part in parts for value in literals_in(part))
        case ast.Subscript(value=inner) | ast.Attribute(value=inner) | ast.Call(func=inner):
            yield from literals_in(inner)


def evaluate(tree: ast.expr, variables: Mapping[str, object]) -> float:
    """Return the one number that the expression gives, or raise `Refused`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            number = float(_number(_value(tree, variables)))
    except Refused:
        raise
    except Exception as error:  # A library may raise anything.
        raise Refused(f"it raises {type(error).__name__}: {error!s:.100}") from None
    if not math.isfinite(number):
        raise Refused(f"it gives {number}")
    return number


def _value(node: ast.expr | None, variables: Mapping[str, object]) -> Any:
    def listed(part: ast.expr | None) -> Any:
        return _listed(_value(part, variables))

    match node:
        case None:
            return None
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            if name not in variables:
                raise Refused(f"no step has made or used a variable {name}")
            return variables[name]
        case ast.List(elts=parts):
            return list(map(listed, parts))
        case ast.Tuple(elts=parts):
            return tuple(map(listed, parts))
        case ast.Slice(lower=lower, upper=upper, step=step):
            return slice(listed(lower), listed(upper), listed(step))
        case ast.Attribute(value=owner, attr=name):
            return _attribute(_value(owner, variables), name)
        case ast.Subscript(value=owner, slice=key):
            return _item(listed(owner), listed(key))
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _operate(op, listed(operand))
        case (
            ast.BinOp(left=left, op=op, right=right)
            | ast.Compare(left=left, ops=[op], comparators=[right])
        ) if type(op) in _OPERATORS:
            return _operate(op, listed(left), listed(right))
        case ast.Call(func=function, args=parts, keywords=[]) if name := _function_name(function):
            return _call(name, list(map(listed, parts)))
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=parts, keywords=keywords):
            options = {str(keyword.arg): listed(keyword.value) for keyword in keywords}
            return _call_method(listed(owner), name, list(map(listed, parts)), options)
    raise Refused(f"{ast.unparse(node):.60} is not allowed here; compute it in a step")


def _library(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def _listed(value: Any) -> Any:
    """Return the value, if using it can run no code but Python's own and the libraries'."""
    kind, library = type(value), _library(value)
    is_plain = kind.__name__ in PLAIN_TYPES.get(library, ())
    # A function could be called by the method that it is passed to. pandas' .loc is callable too.
    is_library_data = library in LIBRARIES and (not callable(value) or "Indexer" in kind.__name__)
    if is_plain or is_library_data:
        return value
    if issubclass(kind, tuple):
        return tuple.__getitem__(value, slice(None))
    raise Refused(f"a {kind.__name__} cannot be used here; compute it in a step")


def _attribute(owner: Any, name: str) -> Any:
    if name.startswith("_") or name in ("T", "style", "plot"):
        raise Refused(f".{name} is not allowed here")
    kind = type(owner)
    if issubclass(kind, tuple) and name in vars(kind).get("_fields", ()):
        return tuple.__getitem__(owner, vars(kind)["_fields"].index(name))
    if _library(owner) in (*LIBRARIES, "datetime"):
        return getattr(owner, name)
    fields = {} if _library(owner) == "builtins" else object.__getattribute__(owner, "__dict__")
    if name not in fields:
        raise Refused(f"a {kind.__name__} has no stored field {name}")
    return fields[name]


def _item(owner: Any, key: Any) -> Any:
    if type(owner).__name__ == "defaultdict":  # Looking up a missing key would add it.
        owner = dict(owner)
    for part in key if type(key) is tuple else [key]:
        if _shape(part) and "bool" not in str(getattr(part, "dtype", "")).lower():
            raise Refused("an array can select only by true and false")
    return owner[key]


def _operate(op: ast.AST, *operands: Any) -> Any:
    """Apply an operator, unless its result could be far larger than its operands."""
    arrays = [operand for operand in operands if _shape(operand)]
    if len(arrays) == 2:
        a, b = arrays
        is_aligned = _library(a) != "pandas" or _library(b) != "pandas" or a.index.equals(b.index)
        if _shape(a) != _shape(b) or not (is_aligned or a.index.is_unique):
            raise Refused("its arrays do not match; compute it in a step")
    if isinstance(op, ast.cmpop):
        return _OPERATORS[type(op)](*operands)
    if not all(_NUMERIC.match(str(getattr(array, "dtype", ""))) for array in arrays):
        raise Refused("it calculates with an array that does not hold numbers")
    return _OPERATORS[type(op)](*(x if _shape(x) else _number(x) for x in operands))


def _function_name(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in _MODULES:
            return name
    return ""


def _call(name: str, arguments: list[Any]) -> Any:
    if name == "len":
        return len(*arguments)
    if name in FUNCTIONS:
        return FUNCTIONS[name](*map(_number, arguments))
    if name not in REDUCTIONS:
        raise Refused(f"{name}() is not allowed here; compute it in a step")
    items = arguments[0] if len(arguments) == 1 else arguments
    if len(items) > MAX_ITEMS:
        raise Refused(f"{name}() takes at most {MAX_ITEMS:,} items")
    return REDUCTIONS[name](list(map(_number, items)))


def _call_method(owner: Any, name: str, arguments: list[Any], options: dict[str, Any]) -> Any:
    # A later argument may be NumPy's `out`, or pandas' `inplace`.
    most = 2 if name in ("get", "between") else 1
    if name not in METHODS or len(arguments) > most or options.keys() - KEYWORDS:
        raise Refused(f".{name}() is not allowed in this form; compute it in a step")
    result = getattr(owner, name)(*arguments, **options)
    return list(result) if name == "values" else result


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ())) if _library(value) in LIBRARIES else ()


def _number(value: Any) -> Any:
    """Return a number of any library, or the only one in an array, as Python's own."""
    value = _listed(value)
    if _library(value) in LIBRARIES and hasattr(value, "shape") and math.prod(value.shape) == 1:
        value = (value.to_numpy() if hasattr(value, "to_numpy") else value).item()
    if not isinstance(value, Real | Decimal):
        raise Refused(f"it gives a {type(value).__name__}, and not one number")
    return value if isinstance(value, int) else float(value)
