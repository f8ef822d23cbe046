"""Honest and invented figures, over the ways in which programs and papers print numbers."""

import random
from decimal import Decimal

import pytest

from tests.evidence.test_tracing import insisting
from tests.support.endpoint import call

OLS = """\
Df Model:        4   Prob (F-statistic):   1.39e-58
Intercept    118.7045      1.088    109.125      0.000
age           -0.2798      0.020    -13.652      0.000"""
GERMAN = "Umsatz 1.234.567,89 EUR; Quote 12,5 %; Schulden 2,7 Mrd. €; 48.300 Personen; p 0,047"
SHARES = "share 0.4523, from 0.4101 to 0.4944"

# Each has a source, an answer, and the figures that the answer invents.
CASES = {
    "an interval with no zeros": ("[.21, .45]", "From .21 to 0.45, in 21 birds", ["21"]),
    "Stata's CSV": ('age,.0523,=".312"', "0.0523 and 0.312, not 523 or 312", ["523", "312"]),
    "a point after a bar or colon": ("|.37| Sig.:.200", ".37, .200, 37, 200", ["37", "200"]),
    "a point that ends a word": ("approx.450 or.....318", "450, 318, .45, .318", [".45", ".318"]),
    "SPSS in German": ("R\t,734\t-,218\t1,48", "R = .734, b = −.218, 734 men", ["734"]),
    "three decimals": (OLS, "SE = 1.09 in 1,088 people", ["1,088"]),
    "powers of ten": (
        OLS,
        r"1.39·10⁻⁵⁸, 1.39*10^(-58), 1.39 × 10<sup>-58</sup>, $1.39 \cdot 10^{-58}$, 1.39·10⁻⁵⁷",
        ["1.39·10⁻⁵⁷"],
    ),
    "an exponent": (OLS, "It is 1.4e-58 in 58 birds, p < 10⁻⁵⁰", ["58"]),
    "a bare power": ("10⁶ cells in 10 wells", "1,000,000 cells, not 10⁷", ["10⁷"]),
    "NumPy's floats": ("[152.,  68.] [4.e+06] 37", "152.0, 68.0, 4 million, 37.0", ["37.0"]),
    "a compact array": ('{"n":[212,348]} 1_250_000', "212, 348, 1,250,000, 250", ["250"]),
    "a CSV of two columns": ("site,count\n13,400\n", "400 birds, not 410", ["410"]),
    "a false start": ("1 11", "11 birds, not 12", ["12"]),
    "degrees of freedom": ("F(1,118)=7.42", "F(1, 118) = 7.42 in 1,118 people", ["1,118"]),
    "degrees of freedom, joined": ("on 2 and 29 DF", "F(2,29), not F(2,31)", ["31"]),
    "TeX": (
        r"12{,}480 & 3\,917 & 0{,}583 & \pm0.046 & \textminus0.77",
        r"12,480, 3,917, $\approx0{,}583$, 0.046, −0.77, 480, 917, $\approx9.25$",
        ["480", "917", "9.25"],
    ),
    "a German source": (
        GERMAN,
        "1,234,567.89, 0.125, €2.7 billion, about 48,000, and 47 or 2.7 million",
        ["47", "2.7"],
    ),
    "a German answer": (
        "1234567.891 0.12537 48300 2.3456 0.0471",
        "1.234.567,89 €, 12,54 Prozent, 48.300 Leute, 2,346, 0,047, 1.534.567 €",
        ["1.534.567"],
    ),
    "German thousands alone": ("98765.4", "Rund 99.000, nicht 97.000", ["97.000"]),
    "a German CSV": ("A;109,138;56922,017\nB;7,25;8,5", "109.1 and 922", ["922"]),
    "Swiss, French and Indian groups": (
        "1234567.5\n48300",
        "CHF1'234'567.50, 12,34,568 and 48 300, not 48 900",
        ["48 900"],
    ),
    "a raised point": ("1.3412", "1·34, not 1·43", ["1·43"]),
    "brackets that are no minus": (
        "(0.5882)\nHR (0.58–0.91), t(73), loss (1,234) ( 45.6 )",
        "−1,234; −45.6; −0.588; −0.58; −73",
        ["−0.588", "−0.58", "−73"],
    ),
    "dashes that are no minus": (
        "- 412 birds, aged 18 - 65, 7.7 +/- 2.6, b = – 0.31, c ‐0.37",
        "−0.31; −0.37; −412; −65; −2.6",
        ["−412", "−65", "−2.6"],
    ),
    "plus or minus": ("7.7 and 2.6, or 3.1+/-0.45", "7.7+/-2.6, 7.7 +-2.6, -0.45", ["-0.45"]),
    "a minus before a currency": ("cash 8,412, tax -950", "-$950 and -$8,412", ["-$8,412"]),
    "a minus in code": ("0.087 and -0.41", "`-0.41` and `-0.087`", ["-0.087"]),
    "millions of money": ("2.870301e+07", "€28.7m, but 28.70m long", ["28.70"]),
    "the scale of an interval": (
        SHARES,
        "45.2% (95% CI 41.0–49.4), or between 41.0 and 49.4%.\nIt weighs 41.01 to 49.44 kg.",
        ["41.01", "49.44"],
    ),
    "the scale of a column": (
        SHARES,
        "| Site | Share (%) | Mass |\n|---|---|---|\n| North | 45.2 | 49.4 |",
        ["49.4"],
    ),
    "footnote marks": ("5.1234", "5.12¹, 5.12<sup>3</sup>, 5.12^30^ and 5.21²", ["5.21"]),
    "a quantity after a noun": (
        "12",
        "In group 2, 12 lived. In the other group 523 died, at level 83.6.",
        ["523", "83.6"],
    ),
    "thousands of groups": ("7", "It is 1" + ",000" * 1500, ["1", *["000"] * 1500]),
    "a dash after a number": ("Tax  731- paid", "731, not 732", ["732"]),
}


@pytest.fixture
def traced(api, agent, folder):
    """Return the numbers of an answer that was given after reading a source."""

    def traced(source, answer):
        (folder / "a.txt").write_text(source)
        return insisting(api, agent, answer, call("file_read", path="a.txt")).numbers

    return traced


@pytest.mark.parametrize(("source", "answer", "invented"), CASES.values(), ids=CASES)
def test_only_the_invented_figures_are_untraced(traced, source, answer, invented):
    assert [number.text for number in traced(source, answer) if not number.traced] == invented


def spelled(rng, digits):
    """Return one way to write some digits as a number, and the value that it then has."""
    a, b, c = digits[0], digits[1:4], digits[4:]
    point, gap = rng.choice([".", ",", "·", "{,}"]), rng.choice(["'", "\u202f", "\\,", " "])
    return rng.choice(
        [
            (digits, digits),
            (f".{digits}", f"0.{digits}"),
            (f".0{digits}", f"0.0{digits}"),
            (f"0{point}{digits}", f"0.{digits}"),
            (f"{a}{b}{point}{c}", f"{a}{b}.{c}"),
            (f"{a}{gap}{b}{point}{c}", f"{a}{b}.{c}"),
            (f"{a},{b}.{c}", f"{a}{b}.{c}"),
            (f"{a}.{b},{c}", f"{a}{b}.{c}"),
            (f"{a}.{b}{c}e-07", f"{a}.{b}{c}e-7"),
            (f".{digits} × 10⁻³", f"0.{digits}e-3"),
        ]
    )


def test_a_copied_figure_is_traced_and_has_the_value_that_was_written(traced):
    rng = random.Random(0)
    openings = [*"[({|:;=<>~≈±*\"'/&$@\t", "x,", "\u200a", "\u00a0", "= -", "(−", "\\pm"]
    closings = [*"])}|;*\"'/&†a\t", ", ", ". ", ",x", "¹", "[3]", "^{***}"]
    rows = []
    for digits in rng.sample([n for n in range(100_000, 1_000_000) if n % 10], 400):
        written, value = spelled(rng, str(digits))
        closing = rng.choice(closings).replace("¹", "" if "×" in written else "¹")
        rows.append((f"is {rng.choice(openings)}{written}{closing} so", written, Decimal(value)))
    source = "\n".join(line for line, _, _ in rows)

    copied = traced(source, source)
    assert [(n.text.lstrip("-−"), n.traced) for n in copied] == [(w, True) for _, w, _ in rows]
    restated = traced(source, "\n".join(f"is {value:f} so" for _, _, value in rows))
    assert [n.excerpt[1] for n in restated] == [written for _, written, _ in rows]
    shifted = traced(source, "\n".join(f"is {value * 10:f} so" for _, _, value in rows))
    assert [n.traced for n in shifted] == [False] * len(rows)
