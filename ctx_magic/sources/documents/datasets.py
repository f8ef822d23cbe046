"""The columns of a data set that is meant for a program, and how to load it in Python."""

from __future__ import annotations

import io
import re
import struct
from pathlib import Path
from typing import BinaryIO

from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.remarks import remark
from ctx_magic.workspace.text import encoding_of

SPSS_HEADER = 176  # bytes
SPSS_DICTIONARY = 10_000_000  # bytes in which the long names are looked for


def parquet(data: bytes | Path) -> str:
    try:
        import pyarrow.parquet
    except ImportError:
        raise Unreadable("is Parquet. Install pyarrow, and use pandas.read_parquet.") from None
    with _open(data) as file:
        table = pyarrow.parquet.ParquetFile(file)
        columns = [f"{column.name}: {column.type}" for column in table.schema_arrow]
        return _described(f"Parquet, {table.metadata.num_rows:,} rows", "read_parquet", columns)


def stata(data: bytes | Path) -> str:
    try:
        import pandas
    except ImportError:
        raise Unreadable("is a Stata file. Install pandas, and use pandas.read_stata.") from None
    with _open(data) as file, pandas.read_stata(file, iterator=True) as reader:
        columns = [f"{name}: {label}" for name, label in reader.variable_labels().items()]
    return _described("Stata", "read_stata", columns)


def spss(data: bytes | Path) -> str:
    """Return the column names and labels of an SPSS file, which are read without a library."""
    with _open(data) as file:
        order = "<" if file.read(SPSS_HEADER)[64] in (2, 3) else ">"
        labels = {}
        while (record := struct.unpack(f"{order}6i8s", file.read(32).ljust(32)))[0] == 2:
            _, width, has_label, missing_values, _, _, name = record
            size = struct.unpack(f"{order}i", file.read(4))[0] if has_label else 0
            label = file.read(size)
            file.read(-size % 4 + 8 * abs(missing_values))
            if width >= 0:  # the others continue a long string
                labels[name.rstrip()] = label
        file.seek(SPSS_HEADER)
        rest = file.read(SPSS_DICTIONARY)
    long_names: dict[bytes, bytes] = {}
    if (start := rest.find(struct.pack(f"{order}3i", 7, 13, 1))) >= 0:
        (size,) = struct.unpack_from(f"{order}i", rest, start + 12)
        long_names = dict(re.findall(rb"([^\t=]+)=([^\t]+)", rest[start + 16 : start + 16 + size]))
    lines = b"\n".join(long_names.get(name, name) + b": " + label for name, label in labels.items())
    columns = lines.decode(encoding_of(lines) or "utf-8", "replace").splitlines()
    return _described("SPSS", "read_spss (with pyreadstat)", columns)


def _open(data: bytes | Path) -> BinaryIO:
    return io.BytesIO(data) if isinstance(data, bytes) else data.open("rb")


def _described(kind: str, function: str, columns: list[str]) -> str:
    heading = remark(f"{kind}. These are its columns. For the values, use pandas.{function}.")
    return "\n".join([heading, *(column.removesuffix(": ") for column in columns)]) + "\n"
