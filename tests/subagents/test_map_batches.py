"""Maps whose requests go in batches."""

import os
import signal

import pytest

from ctx_magic import Agent
from ctx_magic.loop.console import Console
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.subagents.maps.job import MapJob
from tests.conftest import KEY
from tests.support.batches import BatchEndpoint
from tests.support.crews import item_of, results_of, submit
from tests.support.endpoint import Fault, Reply, call
from tests.support.kernel import interrupt
from tests.support.stub import Stub

pytestmark = pytest.mark.slow
WORDS = ["a", "bb", "ccc"]


def count(request, blocks):
    """The item bb takes a second round, after a step that must happen once."""
    if (item := item_of(blocks)) == "bb" and not results_of(blocks):
        return call("file_edit", path="log.txt", old="end", new="once end")
    return submit(len(item))


@pytest.fixture
def api(folder, monkeypatch):
    (folder / "log.txt").write_text("end")
    with BatchEndpoint(count) as endpoint:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield endpoint
    assert endpoint.refusals == []


def batch_map(items=WORDS, **settings):
    return Agent(approve="auto").map("Count", items, int, **{"batch": True} | settings)


def sizes(api):
    return [len(requests) for requests in api.batches.values()]


def test_a_gateways_key_does_not_follow_the_address_of_the_results(api):
    with Stub() as other:
        api.results_host = other.url
        assert [result.value for result in batch_map(["a"])] == [1]
    assert other.seen == []


def test_each_tool_round_is_a_batch_at_half_the_price(api, folder, monkeypatch):
    monkeypatch.setattr("ctx_magic.models.batches.MAX_REQUESTS", 2)
    results = batch_map()
    assert [result.value for result in results] == [1, 2, 3] and sizes(api) == [2, 1, 1]
    assert results.cost == pytest.approx(sum(bill.dollars for bill in api.bills) / 2)
    assert (folder / "log.txt").read_text() == "once end"
    assert not list(folder.glob("ctx_store/maps/*.batches.json"))
    assert all(result.replayed for result in batch_map(batch=False))


def test_expired_and_overloaded_requests_go_again_and_others_fail(api):
    fates = {"late": ["expired"], "never": ["expired"] * 9, "dropped": ["canceled"] * 9}
    faults = {
        "busy": [Fault(529, "overloaded_error")],
        "bad": [Fault(400, "invalid_request_error")],
    }
    faults["cut"] = [Reply([], "max_tokens")]

    def fate(request):
        return next(
            (f.pop() for item, f in fates.items() if f and f"\\n{item}\\n" in str(request)), ""
        )

    api.fate = fate
    api.script = lambda request, blocks: (faults.get(item_of(blocks)) or [submit(1)]).pop()
    results = batch_map(["late", "busy", "cut", "never", "dropped", "bad"])
    assert [result.value for result in results] == [1, 1, 1, None, None, None]
    reasons = zip(["expired", "canceled", "planted"], results[3:], strict=True)
    assert all(reason in result.message for reason, result in reasons)
    assert sizes(api) == [6, 4, 1]
    assert max(request["max_tokens"] for request in api.requests) == 8000


def test_the_budget_binds_even_if_every_reply_is_as_long_as_allowed(api):
    api.script = lambda request, blocks: Reply([{"type": "text", "text": "word " * 3000}])
    results = Agent().map("Talk", list("abcdefgh"), batch=True, budget=0.2)
    assert 0.1 < api.dollars <= 0.2
    assert {result.status for result in results} == {"done", "budget"}


def test_an_endpoint_without_batches_is_refused_before_anything_is_paid(api):
    api.has_batches = False
    assert "Drop --batch" in batch_map()[0].message and not api.bills
    assert batch_map(["a"], batch=False)[0].value == 1


def test_stop_cancels_the_batch_and_keeps_what_it_had_done(api):
    agent = Agent()
    task = agent.task("Count", int, batch=True)
    task.work = MapJob("Count", MapItems.of(["a", "ccc"], agent.workspace))
    api.is_held, api.on_stage = True, lambda stage: stage == "polled" and task.stop.set()
    assert agent.perform(task, Console(agent.python, agent.workspace.root)).status == "interrupted"
    assert len(api.bills) == 1
    api.is_held, api.on_stage = False, lambda stage: None
    assert [result.value for result in batch_map(["a", "ccc"])] == [1, 3]
    assert (sizes(api), len(api.bills)) == ([2, 1], 2)


def test_after_an_interrupt_any_run_collects_the_batch(api):
    def when_polled(stage):
        if stage == "polled":
            api.on_stage = lambda stage: None
            interrupt()

    api.is_held, api.on_stage = True, when_polled
    assert batch_map()[0].status == "interrupted" and not api.ended
    api.is_held = False
    assert [result.value for result in batch_map(batch=False)] == [1, 2, 3]
    assert sizes(api) == [3, 1]


def test_a_kernel_killed_at_each_stage_loses_nothing_and_pays_once(api, new_kernel, folder):
    stages = ["arriving", "created", "polled", "results", "arriving", "results"]
    cell = "%%agent --map words --schema int --batch --approve auto --to out\nCount"
    kernel = None

    def kill(stage):
        if stages and stage == stages[0]:
            stages.pop(0)
            os.kill(kernel.manager.provisioner.pid, signal.SIGKILL)
            raise ConnectionError

    api.on_stage = kill
    while stages:
        kernel = new_kernel()
        kernel.run(f"words = {WORDS}")
        kernel.start(cell)
        kernel.manager.provisioner.process.wait(120)
    kernel = new_kernel()
    kernel.run(f"words = {WORDS}")
    assert kernel.run(cell).status == "ok"
    assert kernel.value("[result.value for result in out]") == "[1, 2, 3]"
    assert (sizes(api), len(api.bills)) == ([3, 1], 4)
    assert (folder / "log.txt").read_text() == "once end"
