"""What each kind of value consists of, for its fingerprint.

Libraries' types are known by name, so that none of them is imported. Whatever raises an error here
counts as a value that could not be wholly looked into.
"""

from __future__ import annotations

import ast
import copyreg
import dis
import inspect
import linecache
import os
import sys
import textwrap
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from ctx_magic.execution.tracing import columns

PLAIN = {type(None), bool, int, float, complex, str, bytes}
CHUNK_BYTES = 1 << 21
BY_TYPE = {"matplotlib", "seaborn", "ipywidgets", "IPython", "logging"}
# These stand for data that is held elsewhere, or that pickling would copy whole.
UNREADABLE = {
    *("dask", "duckdb", "_duckdb", "pyspark", "ibis", "sqlalchemy", "httpx", "httpx2", "h5py"),
    *("polars.LazyFrame", "pyarrow.Dataset", "torch.Tensor", "xarray.BackendArray"),
}
# Libraries fill these attributes as a value is used, or with facts about the process.
CACHES = {
    *("_cache", "_stop_words_id", "_sklearn_version"),
    *("_has_sorted_indices", "_has_canonical_format"),
}
# The exact type of these follows the system, or whether pyarrow is installed.
PORTABLE_BASES = {"pathlib.PurePath", "pandas.BaseStringArray"}
FIT = ("params", "normalized_cov_params", "cov_params_default", "cov_type", "use_t", "model")


@dataclass
class Items:
    """A sequence of values to hash: a collection, an iterator, or a function of the position."""

    count: int
    source: Callable[[int], object] | Iterable[object]


@dataclass
class Buffers:
    """Rows of raw memory. `read(start, end)` gives chunks, each a tuple of up to three buffers."""

    rows: int
    size: int
    read: Callable[[int, int], Iterable[tuple[Any, ...]]]

    @property
    def step(self) -> int:
        return max(1, CHUNK_BYTES * self.rows // max(self.size, 8 * self.rows, 1))


@dataclass
class Definition:
    """A module, class or function, whose parts are hashed only where it is first met."""

    value: object
    parts: Iterable[object]


def parts_of(value: Any) -> Iterator[object]:
    """Yield the values, items and buffers that together make up the value."""
    kind: Any = type(value)
    family = _family(kind)
    yield min(family & PORTABLE_BASES, default=kind.__name__)
    if hasattr(kind, "__fingerprint__"):
        yield value.__fingerprint__()
    elif isinstance(value, str):
        yield Buffers(len(value), 0, lambda a, b: [(value[a:b].encode(errors="surrogatepass"),)])
    elif isinstance(value, bytes | bytearray):
        yield Buffers(len(value), 0, lambda a, b: [(value[a:b],)])
    elif isinstance(value, dict | MappingProxyType):
        yield from (Items(len(value), iter(side)) for side in (value.keys(), value.values()))
        yield getattr(value, "__dict__", None) or None
    elif isinstance(value, list | tuple | deque | set | frozenset):
        yield Items(len(value), value)
        yield getattr(value, "_fields", None) or getattr(value, "__dict__", None) or None
    elif isinstance(value, PurePath):
        is_inside = value.is_relative_to(here := Path.cwd())
        yield (value.relative_to(here) if is_inside else value).as_posix()
    elif isinstance(value, ModuleType | FunctionType | type):
        yield Definition(value, _definition(value))
    elif isinstance(value, property | cached_property):
        yield value.fget if isinstance(value, property) else value.func
    elif "functools._lru_cache_wrapper" in family:
        yield value.__wrapped__
    elif family & UNREADABLE:
        raise TypeError(f"A {kind.__name__} cannot be read.")
    elif not family & BY_TYPE:
        yield from _data(value, family)


def _data(value: Any, family: frozenset[str]) -> Iterator[object]:
    """Yield the parts of a table, a column, a fitted model or any other object."""
    if "numpy.ndarray" in family:
        yield from _array(value, family)
    elif "pandas.DataFrame" in family:
        yield from (value.columns, value.index, value.attrs)
        yield Items(value.shape[1], lambda n: value.iloc[:, n].array)
    elif "pandas.Series" in family:
        yield from (value.name, value.index, value.array)
    elif "pandas.RangeIndex" in family:
        yield from (value.name, value.start, value.stop, value.step)
    elif "pandas.MultiIndex" in family:
        yield from (list(value.names), list(value.levels), list(value.codes))
    elif "pandas.Index" in family:
        yield from (value.name, value.array)
    elif "pandas.Categorical" in family:
        yield from (value.ordered, value.categories, value.codes)
    elif "pandas.DatetimeLikeArrayMixin" in family:
        yield from (str(value.dtype), value.asi8)
    elif "pandas.BaseStringArray" in family:
        yield str(value.dtype)
        yield Buffers(len(value), columns.text_size(value), partial(columns.text, value))
    elif "pandas.ArrowExtensionArray" in family:
        yield from (str(value.dtype), value.__arrow_array__())
    elif "pandas.NumpyExtensionArray" in family:
        yield from (str(value.dtype), value.__array__())
    elif "pandas.BaseMaskedArray" in family:
        yield from (str(value.dtype), Buffers(len(value), 0, partial(columns.masked, value)))
    elif "polars.DataFrame" in family:
        yield from (value.columns, Items(value.width, value.to_series))
    elif "polars.Series" in family:
        yield from (value.name, str(value.dtype))
        yield Buffers(len(value), columns.polars_size(value), partial(columns.polars, value))
    elif family & {"pyarrow.Table", "pyarrow.RecordBatch"}:
        yield from (value.column_names, Items(value.num_columns, value.column))
    elif family & {"pyarrow.Array", "pyarrow.ChunkedArray"}:
        yield str(value.type)
        yield Buffers(len(value), columns.arrow_size(value), partial(columns.arrow, value))
    elif family & {"statsmodels.ResultsWrapper", "statsmodels.Results"}:
        # Reading a statistic or a summary adds attributes, all of which follow from these.
        yield [getattr(getattr(value, "_results", value), name, None) for name in FIT]
    elif "statsmodels.Model" in family:
        yield [value.endog, value.exog, value.endog_names, value.exog_names, value._get_init_kwds()]
    else:
        yield from _pickled(value)


def _array(array: Any, family: frozenset[str]) -> Iterator[object]:
    yield repr(array.shape)
    if "numpy.MaskedArray" in family:
        yield from (array.data, array.mask)
    elif names := array.dtype.names:  # The padding between fields holds arbitrary bytes.
        yield {name: array.__array__()[name] for name in names}
    elif array.dtype.hasobject:
        yield Items(array.size, array.__array__() if array.ndim == 1 else array.flat)
    else:
        yield array.dtype.str
        yield Buffers(array.size, array.nbytes, partial(columns.numpy, array.__array__()))


def _pickled(value: object) -> Iterator[object]:
    """Yield what pickle would save, less caches."""
    yield type(value)
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        yield reduced
        return
    state = reduced[2] if len(reduced) > 2 else None
    if isinstance(state, dict):
        state = {
            name: state[name]
            for name in sorted(state, key=str)
            if name not in CACHES
            and not isinstance(getattr(type(value), str(name), None), cached_property)
        }
    yield [reduced[1], state, *(list(items) for items in reduced[3:5] if items is not None)]


def _definition(value: Any) -> Iterator[object]:
    """Yield the parts that identify a module, class or function.

    For a library's, that is its name. For the user's own, it is also the source or the code.
    """
    if isinstance(value, ModuleType):
        yield value.__name__
        if path := _own_source(getattr(value, "__file__", None)):
            yield (source := path.read_text("utf-8", "replace"))
            used = (member for name, member in sorted(vars(value).items()) if name in source)
            yield [module for member in used if (module := _own_module(member))]
        return
    yield from (str(value.__module__).partition(".")[0], value.__qualname__, _own_module(value))
    if isinstance(value, FunctionType):
        if value.__globals__.get("__name__") == "__main__":
            yield from _code(value)
        yield [cell.cell_contents for cell in value.__closure__ or ()]
    elif value.__module__ == "__main__":
        yield value.__bases__
        yield {name: str(hint) for name, hint in inspect.get_annotations(value).items()}
        for name, member in list(vars(value).items()):
            member = getattr(member, "__func__", member)
            is_written = isinstance(member, FunctionType) and member.__module__ == "__main__"
            is_hidden = name.startswith(("__", "_abc_", "model_")) or name.endswith("_")
            if (is_written or not is_hidden) and not inspect.ismemberdescriptor(member):
                yield [name, member]


def _code(function: FunctionType) -> Iterator[object]:
    codes = list(_nested(function.__code__))
    try:
        # Source is the same in every version of Python, but a lambda's is its whole line.
        # `inspect.getsource` is not used, because it searches every loaded module.
        lines = linecache.getlines(codes[0].co_filename)[codes[0].co_firstlineno - 1 :]
        has_source = lines and codes[0].co_name != "<lambda>" and codes[0].co_filename != "<string>"
        source = "".join(inspect.getblock(lines)) if has_source else ""
        source = ast.unparse(ast.parse(textwrap.dedent(source)))
    except SyntaxError:
        source = ""
    yield source or [
        (code.co_code, code.co_names, [k for k in code.co_consts if not inspect.iscode(k)])
        for code in codes
    ]
    steps = (step for code in codes for step in dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    yield [function.__defaults__, function.__kwdefaults__]
    yield {name: function.__globals__.get(name) for name in sorted(names)}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _nested(constant)


def _own_module(value: object) -> object:
    """Return the module that is or defines the value, if it is the user's own."""
    module = sys.modules.get(value.__module__) if isinstance(value, FunctionType | type) else value
    if isinstance(module, ModuleType) and module.__name__ != "__main__":
        return module if _own_source(getattr(module, "__file__", None)) else None
    return None


@lru_cache(maxsize=1024)
def _own_source(file: str | None) -> Path | None:
    if not file or not file.endswith(".py"):
        return None
    path = Path(file).resolve()
    libraries = (Path(os.__file__).resolve().parent, Path(__file__).resolve().parents[2])
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return None if is_installed or any(map(path.is_relative_to, libraries)) else path


@lru_cache(maxsize=1024)
def _family(kind: type) -> frozenset[str]:
    """Return "package.Class" for the type and its bases, and the package that defines it."""
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    family = frozenset([*names, str(kind.__module__).partition(".")[0]])
    return family | {"ipywidgets"} if "ipywidgets.Widget" in family else family
