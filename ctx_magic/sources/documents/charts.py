"""Rewrites the numbers of a Word or PowerPoint chart as one full table, before anydoc reads them.

A chart stores only the points that it has, each with its position. anydoc lists them in order, so
a gap would move every later value to the wrong category.
"""

from __future__ import annotations

import re
from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ctx_magic.sources.documents.office_xml import attribute, parse, serialize

BLANK = "\u00a0"  # anydoc keeps a point that holds this, and writes it as an empty cell
_DATE_FORMAT = re.compile(r"yy|dd|mmm|[md]/[md]")
_LABELS, _VALUES = ("{*}cat", "{*}xVal"), ("{*}val", "{*}yVal")

Category = tuple[str, int]  # a label, and how often its series has had that label


def with_full_series(part: bytes) -> bytes:
    """Return a chart in which every series has a point for every category."""
    root = parse(part)
    is_1904 = attribute(root, "date1904", "val") in ("1", "true")
    epoch = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30)
    table = {series: _values(series, epoch) for series in root.iter("{*}ser")}
    categories = list(dict.fromkeys(key for values in table.values() for key in values))
    for series, values in table.items():
        for old in list(series.iterchildren(*_LABELS, *_VALUES)):
            series.remove(old)
        _add(series, "cat", [label for label, _ in categories])
        _add(series, "val", [values.get(key, "") for key in categories])
    return serialize(root)


def _values(series: Any, epoch: datetime) -> dict[Category, str]:
    """Return the values of a series by their categories or, in a scatter plot, by their x."""
    values = _points(next(series.iterchildren(*_VALUES), None))
    axis = next(series.iterchildren(*_LABELS), None)
    inner, *groups = map(_points, [*series.iterfind("{*}cat//{*}lvl")] or [axis])
    if axis is not None and _DATE_FORMAT.search(axis.findtext(".//{*}formatCode", "")):
        inner = {n: _date(serial, epoch) for n, serial in inner.items()}
    seen: Counter[str] = Counter()
    result = {}
    for n in sorted(inner.keys() | values.keys()):
        # A group's name stands at its first category.
        names = [g.get(max((k for k in g if k <= n), default=-1), "") for g in reversed(groups)]
        label = " ".join([*names, inner.get(n, "" if inner else str(n + 1))]).strip()
        seen[label] += 1
        result[label, seen[label]] = values.get(n, "")
    return result


def _points(element: Any) -> dict[int, str]:
    points = element.iter("{*}pt") if element is not None else ()
    return {int(point.get("idx", 0)): point.findtext("{*}v", "") for point in points}


def _date(serial: str, epoch: datetime) -> str:
    try:
        moment = epoch + timedelta(seconds=round(float(serial) * 86400))
    except (ValueError, OverflowError):
        return serial
    return str(moment).removesuffix(" 00:00:00")


def _add(series: Any, name: str, texts: list[str]) -> None:
    space = series.tag.removesuffix("ser")
    cache = series
    for tag in (name, "strRef", "strCache"):
        cache = etree.SubElement(cache, space + tag)
    for n, text in enumerate(texts):
        point = etree.SubElement(cache, space + "pt", idx=str(n))
        etree.SubElement(point, space + "v").text = text or BLANK
