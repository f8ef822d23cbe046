"""Writes a value or a table's row as the text that a worker gets, leaving nothing out."""

from __future__ import annotations

import math
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from ctx_magic.errors import AgentError


def records(table: Any) -> list[Any]:
    """Return a DataFrame's rows as dictionaries that begin with their index labels."""
    if not table.columns.is_unique:
        raise AgentError("Two columns have the same name. Rename one.")
    index, labelled_table = table.index, table.copy(deep=False)
    for level, name in enumerate(() if _is_numbering(index) else index.names):
        labels = index.get_level_values(level)
        if name is None:
            name = f"level_{level}" if index.nlevels > 1 else "index"
        if name in table.columns and table[name].tolist() == labels.tolist():
            continue
        while name in labelled_table.columns:
            name = f"{name} (index)"
        labelled_table.insert(labelled_table.shape[1] - table.shape[1], name, labels)
    return list(labelled_table.to_dict("records")) or [{} for _ in index]


def labelled(series: Any) -> list[Any]:
    """Return a Series' values, as rows with their labels unless the index only numbers them."""
    if _is_numbering(series.index):
        return list(series.tolist())
    return records(series.to_frame("value" if series.name is None else str(series.name)))


def text_of(value: Any, position: int) -> str:
    """Return an item as text: a string as it is, and anything else as JSON."""
    try:
        if isinstance(plain := _plain(value), str):
            return plain
        return to_json(plain, fallback=_written, inf_nan_mode="constants").decode()
    except PydanticSerializationError as error:
        raise AgentError(
            f"Item {position} cannot be written as text ({error}). Give text, rows or files."
        ) from None


def _is_numbering(index: Any) -> bool:
    """Whether the index only numbers the rows.

    Workers are not told such numbers, so that sorting or filtering a table changes no item.
    """
    return index.dtype.kind in "iu" and index.name is None


def _plain(value: Any) -> Any:
    """Convert a value to built-in types.

    Tables and arrays come in full, where `str` would cut them short, and missing values become
    None.
    """
    if isinstance(value, BaseModel):
        return _plain(value.model_dump())
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):  # in an order that the next process will repeat
        return _plain(sorted(value, key=str))
    if hasattr(value, "columns") and hasattr(value, "to_csv"):
        return value.to_csv()
    if hasattr(value, "iloc") and not value.index.is_unique:
        return _plain(list(value.items()))
    if type(value).__name__ in ("datetime64", "timedelta64"):
        return str(value)
    if type(value).__name__ == "ndarray" and value.dtype.kind in "mM":
        return _plain(list(value) if value.ndim else value[()])  # `tolist` may give bare numbers
    for method in ("to_dicts", "to_dict", "tolist", "to_list"):
        if callable(getattr(value, method, None)):
            return _plain(getattr(value, method)())
    is_nan = isinstance(value, float) and math.isnan(value)
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value


def _written(value: Any) -> Any:
    if (plain := _plain(value)) is not value:
        return plain
    if " at 0x" in (text := str(value)):
        raise TypeError(f"a {type(value).__name__} has no text of its own")
    return text
