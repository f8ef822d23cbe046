"""A map's rows as pandas frames: their values, and their agreement with other labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.subagents.maps.agreement import compare
from ctx_magic.subagents.maps.rows import Row

Labels = dict[str, dict[Any, Any]]  # by field, and then by the item's label


def values(rows: Sequence[Row], index: Any) -> Any:
    """Return a frame with a column for each field, then each row's status, message and flags."""
    pandas = _pandas()
    records = [{name: cell.value for name, cell in row.cells.items()} for row in rows]
    frame = pandas.DataFrame(records, index=index)
    for name in frame.select_dtypes("float"):  # a gap or a float turns integers into floats
        column = [record.get(name) for record in records]
        if exact := _exact_type(column):
            frame[name] = pandas.Series(column, index=frame.index, dtype=exact)
    columns: dict[str, Any] = {
        "status": [row.status for row in rows],
        "message": [row.message for row in rows],
        "unsupported": [row.fields("unsupported") for row in rows],
    }
    occasional = {
        "derived": [row.fields("derived") for row in rows],
        "not_reported": [row.fields("not reported") for row in rows],
        "absent": [row.fields("absent") for row in rows],
        "disputed": [row.disputed for row in rows],
        "corrected": [row.corrected for row in rows],
        "recheck": [row.fields("recheck") for row in rows],
    }
    columns |= {name: column for name, column in occasional.items() if any(column)}
    if any(row.duplicate_of is not None for row in rows):
        columns["duplicate_of"] = pandas.array([row.duplicate_of for row in rows], dtype="Int64")
    for name, column in columns.items():  # the schema's own fields keep their names
        frame[f"run_{name}" if name in frame else name] = column
    return frame


def duplicates(rows: Sequence[Row]) -> Any:
    """Return a frame with a row for each duplicate, beside the record that stands for it."""
    pairs = {}
    for row in rows:
        if row.duplicate_of is not None:
            references = (str(each.item.reference) for each in (row, rows[row.duplicate_of]))
            pairs[row.label] = (row.duplicate_of, row.duplicate_reason, *references)
    columns = ["duplicate_of", "reason", "record", "other"]
    return _pandas().DataFrame.from_dict(pairs, orient="index", columns=columns)


def own_values(rows: Sequence[Row]) -> Labels:
    """Return the model's values, without corrections and without the items that failed."""
    _require_unique([row.label for row in rows])
    labels: Labels = {}
    for row in rows:
        if row.status == "done":
            for name, cell in row.cells.items():
                labels.setdefault(name, {})[row.label] = cell.model_value
    return labels


def agreement(rows: Sequence[Row], fields: list[str], other: Any) -> Any:
    """Return a frame that says, for each field, how well the rows agree with `other`.

    Only the fields and items that both sides have are compared, and corrections are ignored.
    """
    ours, theirs = own_values(rows), _labels(other, fields)
    if not (common := [name for name in ours if name in theirs]):
        raise AgentError(
            f"No field is on both sides. This map has {', '.join(fields)}, and the other side "
            f"{', '.join(map(str, theirs)) or 'none'}. Rename its columns to match."
        )
    table = {}
    for name in common:
        both = [label for label in ours[name] if label in theirs[name]]
        sides = ([side[name][label] for label in both] for side in (ours, theirs))
        table[name] = compare(both, *sides)
    if not any(row["n"] for row in table.values()):
        raise AgentError("No item is on both sides. Give the labels the index of to_frame().")
    return _pandas().DataFrame.from_dict(table, orient="index").rename_axis("field")


def _labels(other: Any, fields: list[str]) -> Labels:
    """Return a DataFrame, Series or dict of labels as a dict by field and then by item.

    A table's missing values are dropped, since they stand for items that nobody labelled.
    """
    if isinstance(other, Mapping) and all(isinstance(v, dict) for v in other.values()):
        return dict(other)
    if not hasattr(other, "iloc"):
        raise AgentError("Compare with another map's results, or a pandas DataFrame or Series.")
    _require_unique(list(other.index))
    if other.ndim == 1:
        other = other.to_frame(fields[0] if len(fields) == 1 else other.name)
    return {name: column.dropna().to_dict() for name, column in other.items()}


def _require_unique(labels: list[Any]) -> None:
    if len(set(labels)) < len(labels):
        raise AgentError("Rows are paired by their labels, and some repeat. Use a unique index.")


def _exact_type(column: list[Any]) -> str | None:
    """Return a column type that keeps these integers exact, or None if floats will do."""
    whole = [abs(value) for value in column if isinstance(value, int)]
    if whole and len(whole) + column.count(None) == len(column):
        return "Int64" if max(whole) < 2**63 else "object"
    return "object" if max(whole, default=0) > 2**53 else None


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise AgentError("A frame needs pandas: pip install pandas") from None
    return pandas
