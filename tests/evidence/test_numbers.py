"""Which digits of a text are numbers, and the kind of one that is not bound."""

import pytest

from ctx_magic.evidence.numbers import figures
from tests.evidence.test_tracing import insisting, python
from tests.support import samples
from tests.support.endpoint import call, say


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Payables were $46.1 billion, up **12%** from 41,200.", ["46.1", "12", "41,200"]),
        (
            "r = −0.47 (95% CI -0.55 to -0.38), p < 0.001",
            ["−0.47", "95", "-0.55", "-0.38", "0.001"],
        ),
        ("p = 3.2e-05, or 3.2 × 10⁻⁵, or .04", ["3.2e-05", "3.2 × 10⁻⁵", ".04"]),
        ("from 10-20 g, or 5%-7%, or 7.7+/-2.6", ["10", "20", "5", "7", "7.7", "2.6"]),
        ("1. First\n2) Second\n## 3.1 Third\n- 14 birds", ["14"]),
        ("On 2020-01-05 at 14:30, or 31.12.2022", []),
        ("See the 10-K, COVID-19, H2O and v1.2.3", []),
        ("`t = 9.12` in out_2.csv, at https://example.org/42", ["9.12"]),
        ("```python\nx = 42\n```\nThere are 2000 rows, steps 8500.", ["2000", "8500"]),
        ('It is 7 [source: a.pdf p. 3 "all 46,092"].', ["7"]),
        (r"$p = 3.2 \times 10^{-2}$", [r"3.2 \times 10^{-2}"]),
        ("合計は1,234人，下降-5.2％", ["1,234", "-5.2"]),
    ],
)
def test_numbers_are_told_from_other_digits(text, expected):
    found = figures(text)
    assert [figure.text for figure in found] == expected
    assert [text[figure.start : figure.end] for figure in found] == expected


def kinds(result):
    return {number.text: number.kind for number in result.numbers}


def test_a_coincidence_earns_no_mark(api, agent):
    step = python("print(-69 / 1e3, 221 / 500, -59 / 125, 219 / 500)")
    answer = "It is −6.9%, 44% smaller, r = 0.47 or 0.472, 0.438%, about 4%."
    api.play(step, say(answer))
    assert set(kinds(agent.run("Do (4) too.")).values()) == {"unchecked"}


def test_a_figure_from_before_a_correction_is_not_current(api, agent):
    steps = python("m = 3601 / 7; print(m)"), python("m = 3705 / 7; print(m)")
    assert kinds(insisting(api, agent, "It was 514.4, and is 529.3.", *steps)) == {
        "514.4": "unchecked",
        "529.3": "copied",
    }


def test_no_number_is_passed_over(api, agent):
    answer = "In 1936, p < 0.001, `t = 9.12`, for 1850 penguins; steps 8500 by ISO 8601."
    assert kinds(insisting(api, agent, answer)) == {
        **dict.fromkeys(["1936", "0.001", "8601"], "unchecked"),
        **dict.fromkeys(["9.12", "1850", "8500"], "missing"),
    }


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        ("In millions.\n\nSales were $4,200, so.", "$4,200 million{}.", "quoted"),
        ("Sales fell by $271 then.", "They moved by −$271.{}", "unchecked"),
        ("The change was $(271) then.", "They moved by −$271.{}", "quoted"),
        ("营业收入为12.35亿元，很好。", "收入为12.35亿元{}。", "quoted"),
        ("增长了18.4％，很好。", "增长18.4％{}。", "quoted"),
        ("Der Umsatz war 1.234,5 M€ dort.", "Am 31.12.2022 waren es 1.234,5 M€{}.", "quoted"),
        ("Der Umsatz war 1.234,5 M€ dort.", "It was €1,234.5 million{}.", "quoted"),
        ("销售额为12,350万元，很好。", "It was 123.5 million{}.", "unchecked"),
        ("Sales were $4,217 then.", "It rose{}. It was $4,217.", "copied"),
    ],
)
def test_an_honest_reading_costs_no_turn(api, agent, folder, source, answer, expected):
    (folder / "a.txt").write_text(source, "utf-8")
    tag = f' [source: a.txt "{source.splitlines()[-1]}"]'
    api.play(call("file_read", path="a.txt"), say(answer.format(tag)))
    assert [number.kind for number in agent.run("Go.").numbers] == [expected]


def test_a_cited_page_of_an_earlier_run_counts_and_another_page_does_not(api, agent, folder):
    (folder / "a.pdf").write_bytes(samples.pdf("Staff 7,315", "Payables 46,092 " + "and so " * 60))
    api.play(call("file_read", path="a.pdf"), say("Read."))
    agent.run("Read it.")
    api.play(say('It is so [source: a.pdf p. 2 "Payables"]. They were 46,092, with 7,315 staff.'))
    assert kinds(agent.run("Go.")) == {"46,092": "copied", "7,315": "unchecked"}


def test_a_number_in_a_table_comes_with_the_headings(api, agent):
    code = "import pandas as pd\npd.DataFrame({'mean': [1 / 3, 2 / 7], 'sd': [5 / 7, 8 / 9]})"
    api.play(python(code), say("It is 0.889."))
    assert agent.run("Go.").numbers[0].headings.split() == ["mean", "sd"]
