"""Savings must not take from the model what it needs: documents, notes and its open turn."""

import time
from random import Random

import pytest
import time_machine

from ctx_magic import Agent
from ctx_magic.loop import prompts
from ctx_magic.loop.console import Console
from tests.context.test_context import prints, reductions, works
from tests.support import ledger
from tests.support.endpoint import Fault, Reply, call, say


def papers(folder, count, seed=0):
    random = Random(seed)
    texts = {
        f"paper{n}.txt": f"Paper {n} says so. " + "plain words here\n" * random.randint(400, 1000)
        for n in range(count)
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return texts


def comparing(texts, a_turn, between=0):
    """A model that reads every text, takes some small steps, and needs all texts in sight."""
    unread, small = list(texts), [call("python_run", code=f"{n}") for n in range(between)]

    def script(_, blocks):
        if not unread and small:
            return small.pop()
        seen = "\n".join(block.text for block in blocks)
        wanted = (unread or [name for name, text in texts.items() if text not in seen])[:a_turn]
        del unread[:a_turn]
        reads = [call("file_read", path=name) for name in wanted]
        return sum(reads, Reply([])) if reads else say("Compared.")

    return script


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "a_turn", "between", "bound"), [(18, 6, 0, 1.25), (18, 6, 12, 1.25), (30, 1, 0, 2)]
)
def test_a_comparison_ends_for_little_more_than_with_no_compaction(
    api, folder, count, a_turn, between, bound
):
    texts, costs = papers(folder, count), {}
    for policy in ("full", "priced"):
        api.script = comparing(texts, a_turn, between)
        result = Agent(approve="auto", compaction=policy).run(f"Compare, {policy}.")
        assert result.text == "Compared."
        costs[policy] = result.cost
    assert len(reductions(result)) == (a_turn == 1)
    assert costs["priced"] <= bound * costs["full"]


@pytest.mark.slow
@pytest.mark.parametrize(("looks_back", "is_compacted"), [(1, True), (4, False)])
def test_compaction_backs_off_for_several_looks_back_but_not_for_one(
    api, agent, folder, looks_back, is_compacted
):
    sizes = [3000, *[1000] * 6]
    for n, lines in enumerate(sizes):
        (folder / f"paper{n}.txt").write_text(f"Paper {n}.\n" + "plain words here\n" * lines)
    reads = [call("file_read", path=f"paper{n}.txt") for n in range(len(sizes))]
    small = [call("python_run", code=f"{n}") for n in range(6)]
    works(api, [*reads[:4], *small])
    assert reductions(agent.run("Read."))
    works(api, [*reads[4:], *reads[:looks_back], *small])
    assert bool(reductions(agent.run("Compare."))) == is_compacted


@pytest.mark.slow
def test_notes_are_streamed_and_outlive_compaction_and_the_open_turn_is_unchanged(api, agent):
    class Host(Console):
        streamed = ""

        def stream(self, text):
            self.streamed += text

    works(api, [say(f"Finding {n}.") + prints(11_000, n) for n in range(30)])
    result = agent.perform(agent.task("Go."), host := Host(agent.python, agent.workspace.root))
    index = next(i for i, turn in enumerate(result.turns) if turn["reduction"])
    replies = [m["content"] for m in api.requests[index]["messages"] if m["role"] == "assistant"]
    assert [reply[0]["type"] for reply in replies] == ["text"] * (index - 1) + ["thinking"]
    assert replies[-1] == [e for e in result.events if e.kind == "reply"][index - 1].content
    assert f'noted before those calls: "Finding {index - 1}."' in api.seen(index)
    for n in range(30):
        assert f"Finding {n}." in api.seen()
        assert f"Finding {n}.\n\n" in host.streamed


@pytest.mark.slow
def test_without_the_binding_beta_outdated_thinking_is_removed(api, agent):
    works(api, [say(f"Finding {n}.") + prints(11_000, n) for n in range(30)])
    play, refusal = api.script, Fault(400, "invalid_request_error", "block_binding: unknown field")
    api.script = lambda r, blocks: refusal if "block_binding" in r["thinking"] else play(r, blocks)
    assert reductions(agent.run("Go."))
    assert all(f"Finding {n}." in api.seen() for n in range(30))


def cells(api, pauses, steps=1, size=3000):
    """Run a cell after each pause, in a new conversation, and return the bills."""
    agent, first = Agent(approve="auto", noise=0), len(api.bills)
    with time_machine.travel(time.time()) as clock:
        for number, minutes in enumerate(pauses):
            clock.shift(minutes * 60)
            works(
                api, [*(prints(size, number * steps + n) for n in range(steps)), say("So. " * 200)]
            )
            assert agent.run(f"Cell {number} of {pauses}.").status == "done"
    return api.bills[first:]


@pytest.mark.slow
def test_pauses_between_short_cells_cost_little(api):
    paused = cells(api, [10] * 12)
    api._ledger = ledger.Ledger()
    steady = cells(api, [0] * 12)
    assert not any(bill.written["1h"] for bill in steady)
    assert all(bill.read for bill in paused[3:])
    assert sum(b.dollars for b in paused) <= 1.3 * sum(b.dollars for b in steady)


@pytest.mark.slow
@pytest.mark.parametrize("line", ["12.5,0.331,-7.25,1998\n", "観測点の気温は前年より高かった。\n"])
def test_dense_text_overruns_neither_the_limit_nor_the_budget(api, folder, monkeypatch, line):
    def tokens(text):
        """The documented rates: 2.5 characters a token for prose, and 1.5 for numbers."""
        cjk, digits = sum(c > "\u3000" for c in text), sum(c in "0123456789.,-\n" for c in text)
        return round(1.3 * cjk + digits / 1.5 + (len(text) - cjk - digits) / 2.5)

    monkeypatch.setattr(ledger, "tokens", tokens)
    (folder / "prose.txt").write_text("plain words on a line of text\n" * 400)
    (folder / "dense.txt").write_text(line * 3000, encoding="utf-8")
    dense = sum((call("file_read", path="dense.txt", line=n) for n in (1, 900, 1800)), Reply([]))
    for budget in (0.2, 5):
        works(api, [call("file_read", path="prose.txt")] * 2 + [dense] * 3)
        result = Agent(context_limit=30_000, compaction="full").run("Go.", budget=budget)
        assert result.cost <= budget
    assert result.status == "done"
    assert max(bill.prompt for bill in api.bills) <= 30_000


@pytest.mark.slow
def test_the_prompt_is_kept_under_a_price_step(api, folder):
    (folder / "a.txt").write_text("plain words on a line of text\n" * 12_000)
    works(
        api, [call("file_read", path="a.txt", line=1 + n * 1000, lines=1000) for n in range(12)] * 2
    )
    result = Agent(model="claude-haiku-5-5").run("Go.", max_turns=17)
    assert any("higher price" in turn["miss"] for turn in result.turns)
    assert max(bill.prompt for bill in api.bills) <= 100_000
    assert result.cost == pytest.approx(sum(bill.dollars for bill in api.bills))


def test_a_change_of_effort_is_a_message_that_stays_in_place(api, agent):
    works(api, [])
    agent.run("One.", effort="high")
    turns = [agent.run("More.", effort=effort).turns[0] for effort in ("low", "low", "high")]
    assert [turn["miss"] for turn in turns] == [""] * 3
    assert {request["output_config"]["effort"] for request in api.requests} == {"high"}
    changes = [m["output_config"] for m in api.requests[-1]["messages"] if m["role"] == "system"]
    assert changes == [{"effort": "low"}, {"effort": "high"}]
    agent.run("Last.")
    assert "output_config" not in str(api.requests[-1])


def test_the_users_answer_follows_the_results_as_text(api, agent):
    class Host(Console):
        def ask(self, question):
            return "Use the median."

    api.play(call("user_ask", question="Which?") + prints(10), say("Done."))
    agent.perform(agent.task("Go."), Host(agent.python, agent.workspace.root))
    *results, answer = api.requests[-1]["messages"][-1]["content"]
    assert (answer["type"], answer["text"]) == ("text", "Use the median.")
    assert "median" not in str(results)


def test_the_model_is_told_once_of_powershell(api, agent, monkeypatch):
    works(api, [])
    monkeypatch.setattr(prompts, "SHELL", "bash")
    agent.run("One.")
    assert "PowerShell" not in api.seen()
    monkeypatch.setattr(prompts, "SHELL", "powershell")
    agent.run("Two.")
    agent.run("Three.")
    assert api.seen().count("PowerShell") == 1


def test_the_model_is_told_why_results_are_cut_and_warned_before_they_shrink(api, agent, folder):
    agent.settings.context_limit = 24_000
    reads = [call("file_read", path=name) for name in papers(folder, 13)]
    works(api, [sum(reads[:5], Reply([])), *reads[5:]])
    assert agent.run("Read them all.").status == "done"
    texts = [api.seen(number) for number in range(len(api.requests))]
    assert "results of one turn hold about 30,000 characters" in texts[1]
    warned = next(n for n, text in enumerate(texts) if "context is filling up" in text)
    assert 0 < warned < next(n for n, text in enumerate(texts) if "[moved to " in text)
    assert texts[warned + 1].count("context is filling up") == 1


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-haiku-4-5"])
def test_seldom_used_tools_start_hidden_where_the_api_can_hide_them(api, agent, model):
    agent.settings.context_limit = 8000
    works(api, [prints(600, n) for n in range(40)])
    result = agent.run("Go.", model=model)
    deferred = [tool["name"] for tool in api.requests[0]["tools"] if tool.get("defer_loading")]
    summary = api.requests[[turn["purpose"] for turn in result.turns].index("summary")]
    opened = [
        block["tool"]["name"]
        for message in summary["messages"]
        for block in message["content"]
        if block["type"] == "tool_addition"
    ]
    hides = model == "claude-opus-5-6"
    assert deferred == (["agent_plan", "context_summarize"] if hides else [])
    assert opened == (["context_summarize"] if hides else [])
