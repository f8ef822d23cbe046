"""The evaluator gives what Python gives, runs no other code, and changes nothing."""

import math
import pickle
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from ctx_magic import Agent
from ctx_magic.evidence.expressions import KEYWORDS, METHODS, Refused, evaluate, parse
from tests.evidence.test_tracing import insisting, python

CALLED = []


@dataclass
class Trap:
    stored: float = 2.5

    def spring(self, *_):
        CALLED.append(1)
        return 1

    __add__ = __radd__ = __getitem__ = __float__ = __len__ = __call__ = mean = spring
    lazy = property(spring)


@pytest.fixture
def variables():
    df = pd.DataFrame({"g": list("aabb"), "x": [1.0, 2.0, np.nan, 7.0], "y": [3, 1, 4, 1]})
    return {"df": df, "a": np.arange(6.0), "d": defaultdict(int, k=3), "xs": [1, 2, 6], "t": Trap()}


@pytest.mark.parametrize(
    "expression",
    [
        "df.groupby('g').x.mean()['a']",
        "df.loc[(df.g == 'a') & (df.y > 1), 'x'].sum() / len(df)",
        "df['g'].value_counts(normalize=True).iloc[0]",
        "df.x.isna().sum() + df.shape[1]",
        "df.x.corr(df.y) ** 2",
        "(df.x - df.y).abs().max()",
        "np.sqrt(a[1:].std(ddof=1)) + math.log(2)",
        "sum(xs) / max(xs) - d['k'] + t.stored",
    ],
)
def test_it_gives_what_python_gives(variables, expression):
    expected = eval(expression, {"np": np, "math": math}, variables)
    assert evaluate(parse(expression), variables) == pytest.approx(expected)


def test_it_reads_fitted_models():
    stats, api = pytest.importorskip("scipy.stats"), pytest.importorskip("statsmodels.formula.api")
    data = pd.DataFrame({"x": [1, 2, 3, 5], "y": [2, 4, 5, 9]})
    values = {"fit": api.ols("y ~ x", data).fit(), "test": stats.ttest_ind(data.x, data.y)}
    for expression in (
        *("fit.conf_int().loc['x', 0]", "fit.pvalues['x']", "fit.rsquared", "test.pvalue"),
        *("test[0]", "test.df", "test.confidence_interval().low"),
    ):
        assert evaluate(parse(expression), values) == pytest.approx(eval(expression, {}, values))


@pytest.mark.parametrize(
    "expression",
    [
        *("df.to_csv('x.csv')", "df.agg('to_csv', 0, 'x.csv')", "df.dropna(inplace=True)"),
        *("a.round(0, a)", "a.sum(out=a)", "xs.pop()", "d['new']", "df.groupby(t).size()"),
        *("t.lazy", "t + 1", "t[0]", "len(t)", "float(t)", "t.mean()", "t()", "sum([t])"),
        *("df.__class__", "open('x.csv', 'w')", "(lambda: 1)()", "[1 for _ in xs][0]", "(n := 1)"),
        *("9 ** 9 ** 9", "len('a' * 10 ** 10)", "len(xs * 10 ** 10)", "(a[:, None] * a).sum()"),
        *("(df.g * 10 ** 9).size", "df.T.corr().size", "1" + " + 1" * 200, "(" * 300 + "1"),
    ],
)
def test_it_refuses_all_else(variables, expression, folder):
    with pytest.raises(Refused):
        evaluate(parse(expression), variables)
    assert not CALLED and not list(folder.iterdir()) and "new" not in variables["d"]


def test_no_expression_changes_anything(variables, folder):
    rng, before, worked = random.Random(0), pickle.dumps(state(variables)), 0
    names = [*sorted(METHODS) * 6, *dir(variables["df"]), *dir(variables["a"]), *dir([]), "lazy"]
    keywords = [*sorted(KEYWORDS), "inplace", "out", "path_or_buf"]

    def expression(depth):
        if not depth:
            return rng.choice([*variables, "df.x", "0", "1", "-1", "True", "'x'", "'to_csv'"])
        a, b, name = expression(depth - 1), expression(rng.randrange(depth)), rng.choice(names)
        return rng.choice(
            [
                *(f"({a}).{name}", f"({a}).{name}()", f"({a}).{name}({b})", f"({a})[{b}]"),
                *(f"({a}).{name}({b}, {b})", f"({a}).{name}({rng.choice(keywords)}={b})"),
                *(f"{a} {rng.choice(['+', '*', '**', '>', '&'])} {b}", f"len([{a}, {b}])"),
            ]
        )

    for _ in range(6000):
        try:
            worked += math.isfinite(evaluate(parse(expression(rng.randint(1, 3))), variables))
        except Refused:
            continue
    assert worked > 200 and pickle.dumps(state(variables)) == before
    assert not CALLED and not list(folder.iterdir())


def state(variables):
    return variables["df"].to_csv(), repr([variables[name] for name in ("a", "d", "xs", "t")])


def test_a_variable_that_no_step_touched_cannot_be_read(api, folder):
    agent = Agent(approve="auto", namespace={"salary": 81234, "rows": 12})
    result = insisting(api, agent, "{{1 = salary}} and {{12 = rows}}", python("rows"))
    assert [number.kind for number in result.numbers] == ["wrong", "computed"]
    assert "gives 81234" not in api.seen()
