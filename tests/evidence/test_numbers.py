"""Which digits of a text are figures, and when a figure is found in another text."""

import random

import pytest

from ctx_magic.evidence.index import NumberIndex
from ctx_magic.evidence.numbers import figures, is_found, occurrences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Payables were $46.1 billion, up **12%** from 41,200.", ["46.1", "12", "41,200"]),
        ("r = −0.47 (95% CI -0.55 to -0.38), p < 0.001", ["−0.47", "-0.55", "-0.38"]),
        ("p = 3.2e-05, or 3.2 × 10⁻⁵, or .04", ["3.2e-05", "3.2 × 10⁻⁵", ".04"]),
        ("from 10-20 g, or 5%-7%", ["10", "20", "5", "7"]),
        ("1. First\n2) Second\n## 3.1 Third\n- 14 birds", ["14"]),
        ("On 3 March 2021, 2020-01-05 at 14:30, in 1999 and the 1980s", []),
        ("See Table 2, pp. 10-12, PEP 8, the 10-K, COVID-19, H2O and the 3rd of v1.2.3", []),
        ("`df.head(20)` gave `0.5` in out_2.csv, at https://example.org/42", ["0.5"]),
        ("```python\nx = 42\n```\nThere are 2000 rows, n = 1987.", ["2000", "1987"]),
        ('It is 7 [source: a.pdf p. 3 "all 46,092"].', ["7"]),
        (r"$$s^2 = \frac{1}{n-1}$$ with \(k = 2\), for $1 or $2", ["2", "1", "2"]),
        (r"$p = 3.2 \times 10^{-2}$", [r"3.2 \times 10^{-2}"]),
        ("合計は1,234人", ["1,234"]),
    ],
)
def test_figures_are_told_from_labels(text, expected):
    found = figures(text)
    assert [figure.text for figure in found] == expected
    assert [text[figure.start : figure.end] for figure in found] == expected


@pytest.mark.parametrize(
    ("number", "text"),
    [
        ("3,701", "mean 3700.662"),
        ("10.0", "9.96"),
        ("45.7%", "share 0.45678"),
        (0.25, "in 25% of them"),
        ("$46.1 billion", "Accounts payable 46,092"),
        ("$46 billion", "(in millions)\nAccounts payable 46,092"),
        ("1,200,000", "1.2 million"),
        ("about 5,000", "5076.02"),
        ("3.7 kg", "3700.66"),
        ("-473", "Other (473)"),
        (181, "Adelie,39.1,181,375"),
        (1234.5, "1.234,5 or so"),
        (12345, "12 345"),
        (12.5, "12,5 %"),
        (12, "Twelve patients"),
        (0.04, "P=.04"),
        ("4.4 × 10⁻⁷", "4.370681e-07"),
        ("24{,}576", "24,576"),
        (0, "missing 0"),
    ],
)
def test_a_number_is_found_however_it_is_written(number, text):
    assert is_found(number, text)


@pytest.mark.parametrize(
    ("number", "text"),
    [
        ("3,702", "3700.662"),
        ("$99 billion", "Accounts payable 46,092, page 99"),
        ("5 million", "5%"),
        (340, "342"),
        (3, "2.7 and 13 and 0.3"),
        (46, "46,092"),
        (92, "46,092"),
        (-0.47, "0.47"),
        (461, "hash a461"),
        (20, "twenty-one"),
        (float("nan"), "nan"),
    ],
)
def test_another_number_is_not_found(number, text):
    assert not is_found(number, text)


def test_a_rounding_is_found_and_its_neighbours_are_not():
    rng = random.Random(0)
    for _ in range(300):
        value, places = rng.uniform(1, 10) * 10 ** rng.randint(0, 6), rng.randint(1, 3)
        text = f"mean    {value!r}\n"
        assert is_found(f"{value:,.{places}f}", text)
        for step in (-1, 1):
            assert not is_found(f"{value + step * 10**-places:,.{places}f}", text)


def test_the_index_never_rules_out_a_text_that_holds_the_figure():
    rng = random.Random(0)
    numbers = ["5", "15", "500", "0.05", "4.96", "1.500", "1500", "0", "05", "1.5", "500.0", ".5"]
    between = ["  ", "  ", "\n", " ", ", ", ",", ".", " | ", "[", "]", " -", "e-", "- ", "(", "%"]
    between += [" million", " to ", "\nx 10^", " five ", "\n(in thousands)\n", "\u00a0"]
    between += ["{,}", "\\,", "\t,", " ‐"]
    stated = figures("5; 5.0; 5%; -5; $5 million; 1,500; 1.5 kg; about 500; 0; 0.5; 15,500; -1.5")
    held = ruled_out = 0
    for _ in range(1500):
        text = "".join(rng.choice(numbers) + rng.choice(between) for _ in range(3))
        index = NumberIndex(text)
        for figure in stated:
            is_there, may_be_there = any(occurrences(figure, text)), index.may_hold(figure)
            assert may_be_there or not is_there, (figure.text, text)
            held, ruled_out = held + is_there, ruled_out + (not may_be_there)
    assert min(held, ruled_out) > 400
