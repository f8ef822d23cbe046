"""Reading rows of a column as bytes to hash: its nulls, its values and its texts' lengths.

The bytes depend on the values alone, not on chunks, slices or what lies in memory under a null.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

Chunks = Iterator[tuple[Any, ...]]  # Each tuple holds the buffers to hash for some rows.
NESTED_ROW_BYTES = 1024  # Nested values become Python objects, so few are read at a time.


def numpy(array: Any, start: int, end: int) -> Chunks:
    if array.ndim < 2 or array.flags.c_contiguous:
        yield (array.reshape(-1)[start:end].ravel().view("uint8"),)
    else:
        width = array.size // len(array)
        if width > end - start:
            yield (array.flat[start:end].view("uint8"),)
        else:  # Copying whole rows is many times faster than `flat`.
            rows = array[start // width : -(-end // width)].ravel()
            yield (rows[start % width :][: end - start].view("uint8"),)


def masked(column: Any, start: int, end: int) -> Chunks:
    rows = column[start:end]
    yield rows.isna().ravel(), rows.to_numpy(rows.dtype.numpy_dtype, na_value=0).ravel()


def text_size(column: Any) -> int:
    if column.dtype.storage != "python":
        return arrow_size(column.__arrow_array__())
    lengths = [len(str(text)) for text in column.__array__()[:100]]
    return len(column) * (64 + max(lengths, default=0))


def text(column: Any, start: int, end: int) -> Chunks:
    """Yield a tuple of the null mask, joined bytes and lengths of some rows of pandas' text.

    They are the same whether Python or Arrow stores the column.
    """
    if column.dtype.storage != "python":
        yield from arrow(column.__arrow_array__(), start, end)
        return
    rows = column[start:end]
    texts = [text.encode(errors="surrogatepass") for text in rows.dropna().__array__()]
    yield rows.isna(), b"".join(texts), sys.modules["numpy"].array([*map(len, texts)], "int64")


def arrow_size(column: Any) -> int:
    is_nested = column.type.num_fields > 0
    return max(
        int(column.get_total_buffer_size()), NESTED_ROW_BYTES * len(column) if is_nested else 0
    )


def arrow(column: Any, start: int, end: int) -> Chunks:
    pyarrow = sys.modules["pyarrow"]
    rows = column.slice(start, end - start)
    for chunk in getattr(rows, "chunks", [rows]):
        if pyarrow.types.is_dictionary(chunk.type):
            chunk = chunk.dictionary_decode()
        gaps = bytes(len(chunk))
        if chunk.null_count:
            gaps, chunk = chunk.is_null().to_numpy(zero_copy_only=False), chunk.drop_null()
        if not len(chunk):
            yield (gaps,)
        elif str(chunk.type) in ("string", "large_string", "binary", "large_binary"):
            kind = "int64" if str(chunk.type).startswith("large") else "int32"
            _, offsets, data = chunk.buffers()
            ends = sys.modules["numpy"].frombuffer(offsets, kind, chunk.offset + len(chunk) + 1)
            ends = ends[chunk.offset :]
            yield gaps, memoryview(data)[ends[0] : ends[-1]], ends[1:] - ends[:-1]
        elif pyarrow.types.is_boolean(chunk.type):
            yield gaps, chunk.to_numpy(zero_copy_only=False)
        elif pyarrow.types.is_primitive(chunk.type):
            width = chunk.type.byte_width
            yield gaps, chunk.buffers()[1].slice(chunk.offset * width, len(chunk) * width)
        else:
            yield gaps, _written(chunk.to_pylist())


def polars_size(column: Any) -> int:
    if column.dtype.is_nested() or column.dtype.is_decimal():
        return NESTED_ROW_BYTES * len(column)
    return int(column.head(1000).estimated_size()) * len(column) // max(min(len(column), 1000), 1)


def polars(column: Any, start: int, end: int) -> Chunks:
    rows = column.slice(start, end - start)
    if rows.dtype.is_object():
        raise TypeError("A column of Python objects cannot be read.")
    gaps = rows.is_null().to_numpy() if rows.has_nulls() else bytes(len(rows))
    rows = rows.drop_nulls()
    if rows.dtype.base_type().__name__ in ("String", "Categorical", "Enum"):
        rows = rows.cast(str)
        yield gaps, rows.str.join("").item().encode(), rows.str.len_bytes().to_numpy()
    elif rows.dtype.is_float() or rows.dtype.is_integer() or rows.dtype.is_temporal():
        yield gaps, rows.to_physical().to_numpy()
    elif rows.dtype.to_python() is bool:
        yield gaps, rows.to_numpy()
    else:
        yield gaps, _written(rows.to_list())


def _written(values: list[object]) -> bytes:
    return "".join(f"{value!r}\0" for value in values).encode()
