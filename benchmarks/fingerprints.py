"""The time and peak memory of a fingerprint, for tables of ten million rows and for small values.

Memory is the most that the process grew during the call, sampled every millisecond.

python -m benchmarks.fingerprints
"""

import threading
import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa

from ctx_magic.tracing.fingerprints import PARTIAL, fingerprint

ROWS = 10_000_000


def tables():
    numbers = np.arange(ROWS)
    text = pa.array(numbers).cast(pa.large_string())
    yield "numbers", pd.DataFrame({"a": numbers, "b": numbers / 3})
    yield "time-zoned", pd.DataFrame({"a": pd.date_range("2020", periods=ROWS, freq="s", tz="CET")})
    yield "categorical", pd.DataFrame({"a": pd.Categorical.from_codes(numbers, pd.Index(numbers))})
    yield "text", pd.DataFrame({"a": text.to_pandas()})
    yield "object", pd.DataFrame({"a": np.array(["a", "b"], object)[numbers % 2]}, dtype=object)
    yield "arrow", pa.table({"a": numbers, "b": text})
    yield "polars numbers", pl.DataFrame({"a": numbers, "b": numbers / 3})
    yield "polars text", pl.DataFrame({"a": text})


def measure(value):
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    start = time.perf_counter()
    mark = fingerprint(value)
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    extent = "outline only" if mark.endswith(PARTIAL) else "whole"
    return f"{seconds:.3f} s  {(max(sizes) - sizes[0]) / 1e6:3.0f} MB  {extent}"


def main():
    for name, table in tables():
        print(f"{name:16}{measure(table)}")
    small = {"number": 1, "dict": {"a": [1, 2]}, "small table": pd.DataFrame({"a": [1], "b": "x"})}
    for name, value in small.items():
        best = min(timeit.repeat(partial(fingerprint, value), number=1, repeat=50))
        print(f"{name:16}{best * 1000:.3f} ms")


if __name__ == "__main__":
    main()
