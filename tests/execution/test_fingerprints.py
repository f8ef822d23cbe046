"""Fingerprints of variables, and digests of plots."""

import copy
import dataclasses
import datetime as dt
import importlib
import io
import itertools
import logging
import os
import re
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import rc_context
from matplotlib.figure import Figure

from ctx_magic.execution.tracing import fingerprints as module
from ctx_magic.execution.tracing.fingerprints import PARTIAL, differs, fingerprint, fingerprints
from ctx_magic.execution.tracing.plots import figure_digest

LEAVES = st.none() | st.integers() | st.text(max_size=3) | st.binary(max_size=3) | st.dates()
VALUES = st.recursive(
    LEAVES | st.frozensets(LEAVES, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=1)
    ),
)
quick = settings(derandomize=True, deadline=None, max_examples=60)


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    """A busy machine must not decide a result."""
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: 0))


def changed(old, new):
    return differs(fingerprint(old), fingerprint(new))


@pytest.mark.slow
@quick
@given(VALUES, VALUES)
def test_fingerprints_agree_exactly_when_values_do(one, other):
    assert changed(one, copy.deepcopy(one)) is False
    assert changed(one, other) == (one != other)


@pytest.mark.slow
@quick
@given(
    st.sampled_from(
        [
            (st.integers(0, 2), pa.int64()),
            (st.booleans(), pa.bool_()),
            (st.text("aé", max_size=2), pa.string()),
            (st.dates(), pa.date32()),
            (st.lists(st.integers(0, 1), max_size=2), pa.list_(pa.int64())),
        ]
    ),
    st.data(),
)
def test_columns_count_by_their_values_whatever_their_chunks(kind, data):
    one, other = (data.draw(st.lists(st.none() | kind[0], min_size=2, max_size=3)) for _ in "ab")
    whole = pa.chunked_array([one], kind[1])
    for convert in (lambda column: column, pl.Series, pd.arrays.ArrowExtensionArray):
        for values in (one, other):
            cut = pa.chunked_array([other + values[:1], values[1:]], kind[1]).slice(len(other))
            assert changed(convert(whole), convert(cut)) == (one != values)


@dataclasses.dataclass
class Box:
    content: object


def table(**changes):
    columns = {
        "n": [1, 2],
        "text": ["a", None],
        "when": pd.to_datetime(["2020-01-01", "2021-01-01"], utc=True),
        "kind": pd.Categorical(["x", "y"]),
        "lists": [[1], [2]],
        "gaps": pd.array([1, None], "Int64"),
    }
    return pd.DataFrame(columns | changes)


def test_one_changed_value_anywhere_changes_the_fingerprint():
    long, a, b = np.zeros(1_000_000), dt.date(2020, 1, 1), dt.date(2020, 1, 2)
    dented = np.where(np.arange(len(long)) == 500_001, 1e-9, long)
    values = [
        *(table(), table(n=[1, 3]), table(text=["b", None]), table(lists=[[1], [3]])),
        table(when=pd.to_datetime(["2020-01-01", "2021-01-02"], utc=True)),
        table(when=table().when.dt.tz_convert("Asia/Tokyo")),
        *(table(kind=pd.Categorical(["y", "x"])), table(gaps=pd.array([1, 0], "Int64"))),
        *(table().rename(columns={"n": "m"}), table().set_axis([5, 6])),
        *(table().set_index(["n", "kind"]), table(n=[1, 3]).set_index(["n", "kind"])),
        *(pd.cut(pd.Series([1, 2, 3]), 2), pd.cut(pd.Series([1, 2, 4]), 2)),
        *(long, dented, long.reshape(1000, 1000), dented.reshape(1000, 1000).T),
        *(np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0])),
        *(pd.Categorical(["a", "b"], order, ordered=True) for order in (["a", "b"], ["b", "a"])),
        *(pl.DataFrame({"k": list(k)}, {"k": pl.Categorical}) for k in ("ab", "ba")),
        *(pa.table({"k": pa.array(list(k)).dictionary_encode()}) for k in ("ab", "ba")),
        *([a, b, a], [a, b, b], {"1": "a"}, {1: "a"}, np.float32(1), np.float32(2)),
        *(np.random.default_rng(1), np.random.default_rng(2), Path("a"), Path("b")),
        *(re.compile("a"), re.compile("b"), np.sin, np.cos),
        *(list(range(5000)), [*range(4999), 0], "a" * 99_999, "a" * 777 + "b" + "a" * 99_221),
    ]
    for wrapped in (values, [Box({"key": [value]}) for value in values]):
        marks = [fingerprint(value) for value in wrapped]
        assert all(differs(*pair) for pair in itertools.combinations(marks, 2))
        for mark, twin in zip(marks, copy.deepcopy(wrapped), strict=True):
            assert differs(mark, fingerprint(twin)) is False, twin


@pytest.mark.parametrize("texts", [[], [None], ["é", None, ""], ["a", "bc", None] * 9000])
def test_it_does_not_matter_whether_pyarrow_stores_pandas_text(texts):
    stored = (pd.Series(texts, dtype=pd.StringDtype(kind)) for kind in ("python", "pyarrow"))
    assert changed(*stored) is False


def test_what_cannot_be_looked_into_is_partial():
    numbers = (n for n in range(3))
    connections = (sqlite3.connect(":memory:"), duckdb.connect())
    for value in (*connections, threading.Lock(), numbers, pl.LazyFrame({"a": [1]})):
        assert fingerprint(value).endswith(PARTIAL)
        assert changed([value, 1], [value, 1]) is None
        assert changed([value, 1], [value, 2]) is True
    assert next(numbers) == 0
    assert differs(PARTIAL, fingerprint(1)) is None
    for connection in connections:
        connection.close()


def test_awkward_values_are_whole():
    (cycle := []).append(cycle)
    for value in (cycle, 10**5000, "\ud800" * 999, Figure().subplots(), logging.getLogger(), np):
        assert changed(value, value) is False


def test_a_timeout_never_looks_like_a_change_or_starves_a_small_value(monkeypatch):
    values = {"big": np.arange(3_000_000), "small": [1, 2]}
    whole, doubled = fingerprints(values), fingerprint(values["big"] * 2)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    seen = set()
    for limit in range(0, 130, 2):
        monkeypatch.setattr(module, "TIME_LIMIT", limit)
        found = fingerprints(values)
        assert not any(differs(found[name], whole[name]) for name in values)
        seen.add((differs(found["big"], whole["big"]), differs(found["big"], doubled)))
        if found["big"] == whole["big"]:
            assert found["small"] == whole["small"]
    assert seen == {(None, None), (None, True), (False, True)}


@pytest.mark.slow
def test_a_fingerprint_is_the_same_in_another_process():
    code = """
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.tree import DecisionTreeClassifier
from ctx_magic.execution.tracing import fingerprints
fingerprints.TIME_LIMIT = 60
class Rule:
    __slots__ = ("a",)
    def holds(self, x): return x in {"p", "q", "r"}
words = TfidfVectorizer(stop_words="english", max_features=3).fit(["red fox", "the big red hen"])
tree = DecisionTreeClassifier(random_state=0).fit([[0], [1]], [0, 1])
for value in (set("abcdef"), words, tree, Rule(), pl.Series(["b", "a"], dtype=pl.Categorical)):
    print(fingerprints.fingerprint(value))
"""
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", code], text=True, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other
    assert PARTIAL not in one


@pytest.mark.parametrize("model", [smf.ols, smf.glm, smf.poisson])
def test_reading_a_fitted_model_is_no_change(model):
    data = pd.DataFrame({"x": range(20), "y": [n * n % 7 for n in range(20)]})
    before = fingerprint(fit := model("y ~ x", data).fit())
    fit.summary(), fit.predict(data), getattr(fit, "rsquared", None)
    assert differs(before, fingerprint(fit)) is False
    assert differs(before, fingerprint(model("y ~ x", data[1:]).fit()))


def test_functions_count_by_code_and_globals():
    def defined(code):
        exec(code, names := {"__name__": "__main__"})
        return names["f"]

    code = "rate = 1\nunused = 1\ndef g(): return rate\ndef f(*, k=3): return g() + 2"
    assert changed(defined(code), defined(code.replace("unused = 1", ""))) is False
    for edit in (("rate = 1", "rate = 2"), ("+ 2", "- 2"), ("k=3", "k=4")):
        assert changed(defined(code), defined(code.replace(*edit)))


def test_a_cells_function_counts_by_its_source_less_comments(shell):
    marks = []
    for body in ("x + 1", "x+1  # more", "x + 2"):
        assert not shell.run(
            f"import functools\n@functools.cache\ndef f(x):\n  return {body}"
        ).error
        marks.append(fingerprint(shell["f"]))
    assert [differs(marks[0], mark) for mark in marks] == [False, False, True]


def test_the_users_modules_count_by_source(tmp_path, monkeypatch):
    (tmp_path / "own_outer.py").write_text("from own_inner import f")
    (tmp_path / "own_inner.py").write_text("def f(): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    before = fingerprint(outer := importlib.import_module("own_outer"))
    (tmp_path / "own_inner.py").write_text("def f(): return 2")
    assert differs(before, fingerprint(outer))


def test_a_value_can_say_what_to_hash():
    class Answer(SimpleNamespace):
        def __fingerprint__(self):
            return self.text

    assert changed(Answer(text="a", cost=1), Answer(text="a", cost=2)) is False
    assert changed(Answer(text="a"), Answer(text="b"))


GRID = np.arange(9.0).reshape(3, 3)
PLOTS = {
    "line": lambda ax, n: ax.plot([1, 2], [1, n]),
    "dates": lambda ax, n: ax.plot(pd.date_range("2020", periods=2, freq=f"{n}s"), [1, 2]),
    "series": lambda ax, n: pd.Series([1, n], pd.date_range("2020", periods=2)).plot(ax=ax),
    "scatter": lambda ax, n: ax.figure.colorbar(ax.scatter([1, 2], [1, 2], c=[1, n])),
    "groups": lambda ax, n: ax.scatter([1, 2], [1, 2], c=["C0", f"C{n}"]),
    "bars": lambda ax, n: ax.bar_label(ax.bar(["a", "b"], [1, n])),
    "categories": lambda ax, n: ax.bar(["a", f"b{n}"], [1, 2]),
    "ticks": lambda ax, n: pd.Series({"a": 1, f"b{n}": 2}).plot.bar(ax=ax),
    "box": lambda ax, n: ax.boxplot([1, n, 5], patch_artist=True),
    "pie": lambda ax, n: ax.pie([1, n], labels=["a", "b"]),
    "band": lambda ax, n: ax.fill_between([1, 2], [1, n]),
    "image": lambda ax, n: ax.figure.colorbar(ax.imshow(GRID**n)),
    "mesh": lambda ax, n: ax.pcolormesh(GRID**n),
    "contour": lambda ax, n: ax.contourf(GRID**n),
    "arrows": lambda ax, n: ax.quiver(GRID, GRID**n),
    "note": lambda ax, n: ax.annotate("a", (n / 9, 0), (0.5, 0.5), arrowprops={}),
    "title": lambda ax, n: ax.figure.suptitle(f"{n}"),
    "label": lambda ax, n: ax.set_ylabel(f"{n}"),
    "legend": lambda ax, n: ax.legend(ax.plot([1]), [f"{n}"]),
    "scale": lambda ax, n: ax.set_yscale("log" if n == 2 else "linear"),
    "3d line": lambda ax, n: ax.plot([1, 2], [1, 2], [1, n]),
    "3d scatter": lambda ax, n: ax.scatter([2, 1, 3], [1, 2, 0], [1, n, 0], c=list("rgb")),
    "3d mapped": lambda ax, n: ax.scatter([2, 1], [1, 2], [1, 2], c=[1, n], s=[5, 9]),
    "3d surface": lambda ax, n: ax.plot_surface(GRID, GRID.T, GRID**n, cmap="viridis"),
    "3d wires": lambda ax, n: ax.plot_wireframe(GRID, GRID.T, GRID**n),
    "3d bars": lambda ax, n: ax.bar3d([0], [0], [0], 1, 1, [n]),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_counts_by_its_data_and_not_by_its_drawing(name):
    def plotted(n, **options):
        figure = Figure(**options)
        PLOTS[name](figure.add_subplot(projection="3d" if "3d" in name else None), n)
        return figure

    with rc_context({"font.family": "serif", "font.size": 14}):
        drawn = plotted(2, dpi=40, figsize=(5, 4), layout="constrained")
        drawn.savefig(io.BytesIO())
    assert figure_digest(plotted(2)) == figure_digest(drawn) != figure_digest(plotted(3))
