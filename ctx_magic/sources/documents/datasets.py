"""The columns of a data set that is meant for a program, and how to load it in Python."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.remarks import remark
from ctx_magic.workspace.text import encoding_of, some

SPSS_HEADER = 176  # bytes
SPSS_DICTIONARY = 10_000_000  # bytes in which the long names are looked for
SPSS_VARIABLE, SPSS_CODES = 2, 3  # kinds of record
MAX_CODES = 30  # that are shown of one column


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
    with _open(data) as file, _pandas("Stata").read_stata(file, iterator=True) as reader:
        columns = [f"{name}: {label}" for name, label in reader.variable_labels().items()]
        codes = [f"Codes of {name}: {_codes(each)}" for name, each in reader.value_labels().items()]
    return _described("Stata", "read_stata", columns + codes)


def sas(data: bytes | Path) -> str:
    with (
        _open(data) as file,
        _pandas("SAS").read_sas(file, format="sas7bdat", iterator=True) as reader,
    ):
        columns = [f"{column.name}: {column.label}" for column in reader.columns]
        return _described(f"SAS, {reader.row_count:,} rows", "read_sas", columns)


def spss(data: bytes | Path) -> str:
    """Return an SPSS file's columns with their labels and codes, which need no library."""
    with _open(data) as file:
        order = "<" if file.read(SPSS_HEADER)[64] in (2, 3) else ">"
        rest = file.read(SPSS_DICTIONARY)
    records = io.BytesIO(rest)

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(order + layout, records.read(struct.calcsize(order + layout)))

    # Latin-1 keeps each byte as it is, until the encoding is found from all the text at the end.
    def text(size: int) -> str:
        return records.read(size).decode("latin-1")

    variables, labels = [], {}
    while (kind := take("i")[0]) == SPSS_VARIABLE:
        width, has_label, missing_values, _, _ = take("5i")
        name = text(8).rstrip(" ")
        label = text(take("i")[0] if has_label else 0)
        records.read(-len(label) % 4 + 8 * abs(missing_values))
        variables.append((name, width))
        if width >= 0:  # the others continue a long string
            labels[name] = label
    while kind == SPSS_CODES:
        codes = {}
        for _ in range(take("i")[0]):
            value, size = take("8sB")
            codes[value] = text(size)
            records.read(-(size + 1) % 8)
        for number in take(f"{take('2i')[1]}i"):  # of the variables that have these codes
            name, width = variables[number - 1]
            values = (
                each.decode("latin-1").rstrip(" ") if width else struct.unpack(f"{order}d", each)[0]
                for each in codes
            )
            listed = _codes(dict(zip(values, codes.values(), strict=True)))
            labels[name] = f"{labels[name]} ({listed})".lstrip()
        (kind,) = take("i")
    long_names: dict[str, str] = {}
    if (start := rest.find(struct.pack(f"{order}3i", 7, 13, 1))) >= 0:
        records.seek(start + 12)
        long_names = dict(re.findall(r"([^\t=]+)=([^\t]+)", text(take("i")[0])))
    lines = "\n".join(f"{long_names.get(name, name)}: {label}" for name, label in labels.items())
    as_stored = lines.encode("latin-1")
    columns = as_stored.decode(encoding_of(as_stored) or "utf-8", "replace").splitlines()
    return _described("SPSS", "read_spss (with pyreadstat)", columns)


def _pandas(program: str) -> Any:
    try:
        import pandas
    except ImportError:
        advice = f"Install pandas, and use pandas.read_{program.lower()}."
        raise Unreadable(f"is a {program} file. {advice}") from None
    return pandas


def _codes(labels: Mapping[Any, str]) -> str:
    """Return what a column's values stand for, such as "1 = Yes, 2 = No"."""
    shown = (value if isinstance(value, str) else f"{value:.15g}" for value in labels)
    return some(map(" = ".join, zip(shown, labels.values(), strict=True)), MAX_CODES)


def _open(data: bytes | Path) -> BinaryIO:
    return io.BytesIO(data) if isinstance(data, bytes) else data.open("rb")


def _described(kind: str, function: str, columns: list[str]) -> str:
    heading = remark(f"{kind}. These are its columns. For the values, use pandas.{function}.")
    return "\n".join([heading, *(column.removesuffix(": ") for column in columns)]) + "\n"
