"""A bound number is worked out from its expression, and the reader sees only the number."""

import json
import random
from decimal import ROUND_HALF_UP, Decimal

import pytest

from ctx_magic.evidence.bindings import plain, plain_so_far
from tests.evidence.test_tracing import insisting, python
from tests.support.endpoint import call, say

SETUP = python(
    "gap = {'male': 5485 - 4680.4}; share = 146 / 333; r = -59 / 125; p = 1 / 8e4\n"
    "pct = 100 * share"
)


@pytest.mark.parametrize(
    ("written", "shown", "kind"),
    [
        ('{{805 = gap["male"]}} g', "805 g", "computed"),
        ('{{806 = gap["male"]}} g', "805 g", "computed"),
        ('{{815 = gap["male"]}} g', "815 g", "wrong"),
        ('{{80.5 = gap["male"]}}', "80.5", "wrong"),
        ('{{810 = gap["male"] + 3}}', "810", "unchecked"),
        ('{{800 = round(gap["male"], -2)}}', "800", "computed"),
        ("{{43.8% = share}}", "43.8%", "computed"),
        ("{{43.8 = share}}%", "43.8%", "computed"),
        ("{{43.8% = share * 100}}", "43.8%", "computed"),
        ("{{43.8 = pct}}%", "43.8%", "computed"),
        ("{{43.8% = pct}}", "43.8%", "unchecked"),
        ("{{0.438 = share}}%", "0.438%", "unchecked"),
        ("{{0.438% = share}}", "0.438%", "wrong"),
        ("{{43,9 % = share}}", "43,8 %", "computed"),
        ("{{0.47 = r}}", "0.47", "wrong"),
        ("{{−.47 = r}}", "−.47", "computed"),
        ("−{{0.47 = r}}", "−0.47", "computed"),
        ("−{{0.47 = abs(r)}}", "−0.47", "wrong"),
        ("1{{0.47 = abs(r)}}", "10.47", "wrong"),
        ("{{0.47 = abs(r)}}9", "0.479", "wrong"),
        ("p {{<0.001 = p}}", "p <0.001", "computed"),
        ("p < {{0.001 = p}}", "p < 0.001", "computed"),
        ("p {{<0.001 = share}}", "p <0.001", "wrong"),
        ("{{1.3 × 10⁻⁵ = p + 2e-7}}", "1.3 × 10⁻⁵", "computed"),
        ("{{917 = 917}}", "917", "missing"),
        ("{{917 = p * 0 + 917}}", "917", "missing"),
        ("{{4 = 2 + 2}}", "4", "unchecked"),
        ("{{7 = nothing}}", "7", "wrong"),
        ("{{7 = (}}", "7", "wrong"),
    ],
)
def test_a_binding_gets_its_kind(api, agent, written, shown, kind):
    result = insisting(api, agent, f"It is {written}.", SETUP)
    assert (result.text, [n.kind for n in result.numbers]) == (f"It is {shown}.", [kind])
    assert len(api.requests) == 2 + (kind in ("wrong", "missing"))


def test_a_number_has_its_expression_value_and_code(api, agent):
    api.play(SETUP, say('It is {{805 = gap["male"]}}.'))
    [number] = agent.run("Go.").numbers
    assert (number.expression, number.source, number.traced) == ('gap["male"]', "step 1", True)
    assert number.excerpt[1] == "804.6" and "5485 - 4680.4" in number.code


def test_figures_take_the_weakest_kind_among_them(api, agent, folder):
    (folder / "a.txt").write_text("Sales were 66,608.\n" + "So.\n" * 99 + "Costs were 63,106.")
    tag = '[source: a.txt "Sales were 66,608"]'
    answer = f"${{{{66.6 = 66608 / 1000}}}} billion, {{{{3,502 = 66608 - 63106}}}} {tag}."
    api.play(call("file_read", path="a.txt"), say(answer))
    assert [number.kind for number in agent.run("Go.").numbers] == ["quoted", "copied"]


def test_a_variable_that_only_holds_what_was_typed_is_not_computed(api, agent):
    api.play(python("n = 4217"), say("It is {{4,217 = n}}."))
    assert agent.run("Go.").numbers[0].kind == "unchecked"


def test_an_inequality_on_a_name_with_several_values_is_unchecked(api, agent):
    api.play(python("p = 1 / 2"), python("p = 1 / 8e4"), say("p {{<0.001 = p}}."))
    assert agent.run("Go.").numbers[0].kind == "unchecked"


def test_planted_errors_lose_their_mark(api, agent):
    rng = random.Random(0)
    values = [rng.choice([-1, 1]) * rng.lognormvariate(2, 3) + 0.5 for _ in range(200)]
    right = [Decimal(v).quantize(Decimal("0.01"), ROUND_HALF_UP) for v in values]
    planted = [rng.choice([-x, x * 10, x + Decimal("0.1"), rng.choice(right)]) for x in right]
    step = python(
        f"import json; v = json.loads(bytes.fromhex({json.dumps(values).encode().hex()!r}))"
    )
    for written in (right, planted):
        text = "\n".join(f"It is {{{{{x:,} = v[{i}]}}}}." for i, x in enumerate(written))
        numbers = insisting(api, agent, text, step).numbers
        expected = [abs(x - Decimal(v)) < 0.015 for x, v in zip(written, values, strict=True)]
        assert [number.traced for number in numbers] == expected


def test_only_the_sentence_that_failed_is_written_again(api, agent):
    draft = "Males are heavier. The gap is {{850 = gap['male']}} g. It is 99.5 wide.\n\nSo."
    api.play(SETUP, say(draft), say("S1: The gap is {{805 = gap['male']}} g.\nS2:"))
    result = agent.run("Go.")
    assert (
        "S1: The gap is {{850 = gap['male']}} g.\n- 850: its expression gives 804.6" in api.seen()
    )
    assert result.text == "Males are heavier. The gap is 805 g.\n\nSo."
    assert [number.kind for number in result.numbers] == ["computed"]


def test_an_answer_before_a_last_update_of_the_plan_is_the_answer(api, agent):
    plan = call("plan_update", items=[{"text": "Weigh", "status": "done"}])
    api.play(SETUP, say("The gap is {{805 = gap['male']}} g.") + plan, say("See above."))
    result = agent.run("Go.")
    assert result.text == "The gap is 805 g.\n\nSee above."
    assert [number.kind for number in result.numbers] == ["computed"]


def test_a_draft_is_written_without_its_bindings_and_mended_in_place(api, agent, folder):
    text = "# Mass\n\nThe gap is {{806 = gap['male']}} g, or {{34% = share}} of {{−0.47 = r}}.\n"
    edit = call("file_edit", path="r.md", old="{{34% = share}}", new="fully {{43.8% = share}}")
    api.play(SETUP, call("file_write", path="r.md", content=text), say("Written."), edit, say("OK"))
    result = agent.run("Go.")
    assert (folder / "r.md").read_text() == "# Mass\n\nThe gap is 805 g, or fully 43.8% of −0.47.\n"
    assert (result.text, [n.kind for n in result.numbers]) == ("Written.", ["computed"] * 3)


def test_a_value_holds_no_binding(api, agent):
    api.play(SETUP, call("result_submit", value={"gap": "{{805 = gap['male']}} g"}))
    result = agent.run("Go.", schema=dict[str, str])
    assert (result.value, result.numbers[0].kind) == ({"gap": "805 g"}, "computed")


def test_no_part_of_a_binding_shows_while_it_streams():
    text = 'It is {{−805 = gap["male"]}} g, p {{<0.001 = p}}.'
    for end in range(len(text) + 1):
        assert plain(text).startswith(plain_so_far(text[:end]))


@pytest.mark.slow
def test_a_bound_number_that_no_step_printed_is_refreshed(api, shell, folder):
    (folder / "n.txt").write_text("4217")
    cell = "%%agent --approve auto --to r\nCount."
    draft = call("file_write", path="r.md", content="We had {{4,217 = n}} rows.")
    api.play(python("n = int(open('n.txt').read())"), draft, say("It has {{4,217 = n}} rows."))
    for is_replayed in (False, True):
        shown = shell.restart().run(cell).text
        assert (shell["r"].replayed, shell["r"].stale) == (is_replayed, [])
        assert "Numbers: 2 computed" in shown and "{{" not in shown
    for command in ("export run.ipynb", "report a.md", "report b.md --from r.md"):
        assert not shell.run(f"%agent {command}").error
        assert "{{4" not in (folder / command.split()[1]).read_text("utf-8")
    assert "1 computed" in (folder / "b.md").read_text("utf-8")

    (folder / "n.txt").write_text("5012")
    edit = call("file_edit", path="r.md", old="4,217", new="{{5,012 = n}}")
    api.play(say("It has {{5,012 = n}} rows."), edit, say("OK"))
    shell.restart().run(cell)
    assert "- 4,217 in r.md: its expression gives 5012" in api.seen()
    assert (shell["r"].text, (folder / "r.md").read_text()) == (
        "It has 5,012 rows.",
        "We had 5,012 rows.",
    )


@pytest.mark.parametrize(
    ("value", "words", "derived", "state"),
    [
        (0.58, "r = -0.58", "", "unsupported"),
        (-0.58, "r = -0.58", "", "verified"),
        (473, "a result of (473)", "", "unsupported"),
        (1.2, "mean 5.1 (1.2)", "", "verified"),
        (1234, "ratio was 1.234", "", "unsupported"),
        (40, "Two hundred and forty", "", "unsupported"),
        ("500 mg", "20 mg daily", "", "unsupported"),
        (0.45, "in 45% of them", "", "verified"),
        (40, "19 men and 21 women", "19 + 21", "derived"),
        (40, "19 men and 21 women", "{{40 = 19 + 21}}", "derived"),
        (41, "19 men and 21 women", "19 + 21", "unsupported"),
        (50, "19 men and 21 women", "19 + 31", "unsupported"),
        (40, "19 men and 21 women", "I added them", "unsupported"),
    ],
)
def test_a_field_equals_a_number_of_its_words(api, agent, folder, value, words, derived, state):
    (folder / "a.txt").write_text(f"We saw: {words} here.")
    evidence = {"n": {"quote": words, "derived": derived}}
    api.script = lambda *_: call("result_submit", value={"n": value}, evidence=evidence)
    results = agent.map("How many?", "*.txt", dict[str, float | str])
    assert results.row(0).cells["n"].state == state
