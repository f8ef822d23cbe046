"""The numbers of an answer lead to where the model saw them."""

import random

import pytest

from ctx_magic.evidence.marking import MARK
from ctx_magic.evidence.shown import Shown
from ctx_magic.evidence.verdicts import Judge
from ctx_magic.notebook.views.numbers import marked_html
from tests.support import samples
from tests.support.endpoint import call, say

MEAN = call("python_run", code="mass = [3750, 3800, 3253]\nprint('mean', sum(mass) / len(mass))")


def python(code):
    return call("python_run", code=code)


def verdicts(result):
    return {number.text: number.source if number.traced else None for number in result.numbers}


def insisting(api, agent, answer, *steps, **options):
    """Give the same answer again if it is sent back."""
    api.play(*steps, say(answer), say(answer))
    result = agent.run("Go.", **options)
    api.queue.clear()
    return result


def test_an_honest_answer_is_traced_and_costs_no_turn(api, agent):
    api.play(MEAN, say("1. In 2009 the 3 birds averaged **3.6 kg** (3,601 g), below your 4,250 g."))
    result = agent.run("Is the mean below 4250 g?")
    assert verdicts(result) == {
        "2009": None,
        "3": None,
        "3.6": None,
        "3,601": "step 1",
        "4,250": None,
    }
    assert result.numbers[3].excerpt == ("mean ", "3601.0", "")
    assert "sum(mass)" in result.numbers[3].code


def test_figures_and_quotations_go_back_together_and_once(api, agent, folder):
    (folder / "a.txt").write_text("Accounts payable 46,092")
    answer = 'Payables were $99.5 billion [source: a.txt "payable 46,092"] [source: a.txt "rose"].'
    result = insisting(api, agent, answer, call("file_read", path="a.txt"))
    assert len(api.requests) == 3 and "\n- 99.5: " in api.seen() and '"rose": these' in api.seen()
    assert (result.status, verdicts(result)) == ("done", {"99.5": None})


def test_a_figure_that_is_sent_back_can_be_computed(api, agent):
    api.play(say("It has 344 rows."), python("print(len(range(8 * 43)))"), say("It has 344 rows."))
    assert verdicts(agent.run("Go.")) == {"344": "step 1"}


@pytest.mark.parametrize(
    "steps",
    [
        [python("print('rows:', 4217)")],
        [python("print(f'{4217.2:.0f}')")],
        [python("a, b = 4_217,555; print(a)")],
        [python("n = 4217"), python("m = n"), python("m")],
        [call("shell_run", command="echo 4217")],
        [call("file_write", path="n.csv", content="4217"), call("file_read", path="n.csv")],
        [call("agent_delegate", task="Count."), say("There are 4217.")],
        [call("plan_update", items=[{"text": "Count 4217 rows"}])],
    ],
)
def test_what_a_model_only_typed_is_untraced(api, agent, steps):
    assert verdicts(insisting(api, agent, "It has 4,217 rows.", *steps)) == {"4,217": None}


def test_a_setting_of_the_method_is_marked_but_costs_no_turn(api, agent):
    api.play(python("draws = list(range(2500))"), say("I took 2,500 resamples."))
    assert "typed it" in agent.run("Go.").numbers[0].problem


def test_a_sub_agents_step_is_a_source(api, agent):
    code = "print('x' * 3000, 7 * 601, 'y' * 3000)"
    api.play(call("agent_delegate", task="Count."), python(code), say("4207"), say("It is 4,207."))
    assert verdicts(agent.run("Go."))["4,207"].startswith("a step of ")


def test_a_value_and_a_report_are_traced(api, agent):
    report = call("file_write", path="r.md", content="The mean is 3,601, of 977 birds.")
    value = call("result_submit", value={"mean": 3601.0, "rows": 1500})
    api.play(MEAN, report, value, value)
    numbers = agent.run("Go.", schema=dict[str, float]).numbers
    assert "- 1500 in rows: " in api.seen() and "- 977 in r.md: " in api.seen()
    expected = [("mean", True), ("rows", False), ("r.md", True), ("r.md", False)]
    assert [(n.key or n.report, n.traced) for n in numbers] == expected


def test_the_users_own_lines_of_an_edited_file_are_left_alone(api, agent, folder):
    (folder / "paper.md").write_text("We had 977 birds.\nMean: TODO\n")
    api.play(MEAN, call("file_edit", path="paper.md", old="TODO", new="3,601"), say("Done."))
    assert verdicts(agent.run("Go.")) == {"3,601": "step 1"}


def test_a_number_that_was_read_names_its_page(api, agent, folder):
    (folder / "a.pdf").write_bytes(samples.pdf("Cover", "Accounts payable 46,092"))
    for step in (call("file_read", path="a.pdf"), call("file_search", pattern="payable")):
        api.play(step, say("Payables were $46,092 million."))
        assert verdicts(agent.run("Go.")) == {"46,092": "a.pdf, page 2"}


def test_a_line_beside_a_hit_is_a_source_and_its_number_is_not(api, agent, folder):
    (folder / "a.txt").write_text("text\n" * 120 + "Payables\n46,092\n")
    search = call("file_search", pattern="Payables")
    result = insisting(api, agent, "They were 46,092, or 122 or 121.", search)
    assert verdicts(result) == {"46,092": "a.txt, line 122", "122": None, "121": None}


def test_coverage_says_how_much_was_read(api, agent, folder):
    (folder / "papers").mkdir()
    for number in range(5):
        (folder / "papers" / f"{number}.txt").write_text("one\ntwo\nthree\n")
    reads = call("file_read", path="papers/0.txt") + call("file_read", path="papers/1.txt", lines=1)
    api.play(call("file_search", pattern="two", path="papers"), reads, say("So."))
    assert agent.run("Go.").coverage == "read 2 of 5 files in papers/ (1 in part), searched all"
    for glob in ("[01].txt", "{0,1}.TXT", "./**/[01].*"):
        api.play(call("file_search", pattern="two", path="papers", glob=glob), say("So."))
        assert agent.run("Go.").coverage == "read 0 of 5 files in papers/, searched 2"
    api.play(call("file_read", path="papers/0.txt"), say("So."))
    assert agent.run("Go.").coverage == ""


def test_coverage_admits_a_gap_only_if_the_search_had_one(api, agent, folder):
    for name in ("a.txt", "b.txt"):
        (folder / name).write_text("Not searched: the grey literature.")
    api.play(*[call("file_search", pattern="grey"), say("So.")] * 2)
    assert agent.run("Go.").coverage.endswith("searched all")
    (folder / "c.pdf").write_bytes(b"%PDF-1.4 cut short")
    assert agent.run("Go.").coverage.endswith("searched all but for parts with no readable text")


@pytest.mark.slow
def test_a_cell_shows_the_same_marks_when_replayed_and_new_ones_when_refreshed(api, shell, folder):
    (folder / "n.txt").write_text("4217")
    cell = "%%agent --approve auto --to r\nCount."
    answer = say("It has 4,217 rows, or $99.5 billion.")
    api.play(python("print(open('n.txt').read())"), answer, answer)
    for is_replayed in (False, True):
        shown = shell.restart().run(cell).text
        assert shell["r"].replayed == is_replayed
        assert verdicts(shell["r"]) == {"4,217": "step 1", "99.5": None}
        assert "Numbers: 1 missing (99.5), 1 copied" in shown and "Copied from step 1" in shown
    (folder / "n.txt").write_text("5000")
    api.play(answer, answer)
    assert "Numbers: 2 missing" in shell.restart().run(cell).text


def test_any_text_can_be_traced_and_marked():
    rng = random.Random(0)
    pieces = [*"0159.,-−=≈()/*×+%$`|@ \n", "e9", "000", " of ", " million", "^", "9" * 45, "٣", "²"]
    pieces += [" = ", " / ", " − ", "15", "1.5", " × 10", "[source: ", '"', "]", "**", " total "]
    for _ in range(300):
        text, source = ("".join(rng.choices(pieces, k=40)) for _ in range(2))
        numbers = Judge([Shown("step 1", f"{source} 15 1.5 0")]).in_text(text)
        assert all(text.startswith(number.text, number.start) for number in numbers)
        assert not MARK.search(marked_html(text, (), numbers))


TOTAL = "total = sum(range(100))\n"


@pytest.mark.parametrize(
    ("code", "source"),
    [
        (TOTAL + "print('Total', total, file=open('r.md', 'w'))", "step 1, which wrote r.md"),
        ("open('r.md', 'w').write('Total ' + '4950')", None),
    ],
    ids=["computed", "typed"],
)
def test_what_code_wrote_into_a_report_is_traced_unless_it_was_typed(api, agent, code, source):
    assert verdicts(insisting(api, agent, "Done.", python(code))) == {"4950": source}
    assert len(api.requests) == 2


@pytest.mark.slow
def test_the_items_of_a_map_have_numbers(api, agent, folder):
    (folder / "a.pdf").write_bytes(samples.pdf("Cover", "Accounts payable 46,092"))
    api.script = lambda request, blocks: say("They were $46,092 million, not $99 billion.")
    for is_reused in (False, True):
        [result] = agent.map("Payables?", "*.pdf")
        assert verdicts(result) == {"46,092": "a.pdf, page 2", "99": None}
        assert result.replayed == is_reused
    value = call("result_submit", value={"women": 412, "men": 423}, evidence={})
    api.script = lambda request, blocks: value
    results = agent.map("How many?", ["412 women came."], dict[str, int])
    assert verdicts(results[0]) == {"412": "the item", "423": None}
    results.correct(0, "men", 0)
    assert verdicts(results[0]) == {"412": "the item"}


def test_a_report_that_is_too_long_to_check_does_not_pass_for_checked(api, agent):
    text = "The mean is 4,321.7 g.\n" + "Some words here.\n" * 7000
    api.play(call("file_write", path="r.md", content=text), say("Written."))
    [number] = agent.run("Go.").numbers
    assert (number.text, number.report, number.traced) == ("every number", "r.md", False)


def test_prose_beside_a_value_is_checked_however_it_starts(api, agent):
    reply = say('"Rows" number 4,217.') + call("result_submit", value=True)
    api.play(reply, reply)
    assert verdicts(agent.run("Go.", schema=bool, model="claude-haiku-4-5")).keys() == {"4,217"}


def test_a_script_is_told_of_untraced_numbers(api, agent, capsys):
    insisting(api, agent, "It has 4,217 rows.")
    assert "Numbers: 1 missing (4,217)." in capsys.readouterr().err
