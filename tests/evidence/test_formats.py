"""The ways in which programs and papers print numbers."""

import random
import re
from decimal import Decimal

import pytest

from tests.evidence.test_tracing import insisting
from tests.support.endpoint import call


@pytest.fixture
def traced(api, agent, folder):
    """Return the numbers of an answer that was given after reading a source."""

    def traced(source, answer):
        (folder / "a.txt").write_text(source)
        return insisting(api, agent, answer, call("file_read", path="a.txt")).numbers

    return traced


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
    assert not any(number.has_failed for number in restated)
    found = [n.excerpt[1] for n in restated if n.traced]
    assert found == [written for line, written, _ in rows if not re.search("= -|\\(−", line)]
    shifted = traced(source, "\n".join(f"is {value * 10:f} so" for _, _, value in rows))
    assert [n.traced for n in shifted] == [False] * len(rows)
