"""Maps on executors, among them a real Dask cluster whose workers have folders of their own."""

import multiprocessing
import os
import re
import signal
import tempfile
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from pydantic import AfterValidator, BaseModel

from ctx_magic import Agent
from tests.support.crews import item_of, results_of, submit
from tests.support.endpoint import Endpoint, Reply, call, say
from tests.support.kernel import interrupt, wait_for

WORKER_KEY = "sk-ant-worker-0123456789"


def settling(home, url):
    """Give each worker a folder, a key and an endpoint that the test's own process lacks."""

    class Settle(WorkerPlugin):  # local, so that it is pickled by value
        def setup(self, worker):
            tempfile.tempdir = tempfile.mkdtemp(dir=home)
            os.chdir(tempfile.tempdir)
            os.environ.update(ANTHROPIC_API_KEY=WORKER_KEY, ANTHROPIC_BASE_URL=url)

    return Settle()


@pytest.fixture(scope="module")
def far():
    with Endpoint() as endpoint:
        yield endpoint
    assert endpoint.refusals == []


@pytest.fixture(scope="module")
def cluster(far, tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=3, **options) as workers,
        Client(workers) as client,
    ):
        client.register_plugin(settling(str(tmp_path_factory.mktemp("workers")), far.url))
        yield client


@pytest.fixture(autouse=True)
def new_bills(far):
    far.bills.clear()


def read_and_count(request, blocks):
    if not (results := results_of(blocks)):
        return call("file_read", path=item_of(blocks).split()[2].rstrip(","))
    return submit({"words": len(results[0].split("title")[1].split("end")[0].split())})


@pytest.mark.slow
def test_a_cluster_gives_the_same_table_as_threads(api, far, cluster, folder, monkeypatch):
    class Count(BaseModel):  # as in a notebook, it cannot be imported
        words: int

    for number in range(12):
        (folder / f"{number:02}.txt").write_text("title\n" + "word " * number + "\nend")
    api.script = far.script = read_and_count
    here = Agent(noise=0).map("Count", "*.txt", Count)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    there = Agent(noise=0).map("Count", "*.txt", Count, executor=cluster, fresh=True)
    assert there.to_frame().equals(here.to_frame()) and len(set(here.to_frame().words)) == 12
    assert isinstance(there[0].value, Count)
    assert there.cost == pytest.approx(sum(bill.dollars for bill in far.bills))
    assert all(WORKER_KEY in str(headers) for headers in far.headers)
    assert len(list(folder.glob("ctx_store/*/agents/*/journal.jsonl"))) == 24


def test_stop_reaches_workers_on_a_cluster(far, cluster):
    all_there = threading.Barrier(3, interrupt, timeout=60)

    def script(request, blocks):
        if len(far.bills) == 1:
            return say("First")
        all_there.wait()
        return Reply(say("slow").content * 200, pause=0.05)

    far.script = script
    results = Agent().map("Go", range(10), executor=cluster, concurrency=3)
    assert Counter(result.status for result in results) == {"done": 1, "interrupted": 9}
    assert sum(len(result.turns) for result in results) == len(far.bills) == 4


def test_a_killed_worker_loses_and_doubles_no_item(far, cluster, folder):
    victim, answered = next(iter(cluster.run(os.getpid).values())), Counter()
    under_way = {"10", "11", "12", "13"}  # more than one worker can hold
    all_there = threading.Barrier(4, lambda: os.kill(victim, signal.SIGKILL), timeout=120)

    def script(request, blocks):
        answered[item := item_of(blocks)] += 1
        if item in under_way and answered[item] == 1:
            all_there.wait()
        return say(item)

    far.script = script
    results = Agent().map("Go", range(20), executor=cluster, concurrency=4)
    assert [result.text for result in results] == list(map(str, range(20)))
    wait_for(lambda: not any(cluster.processing().values()))
    again = {item for item, times in answered.items() if times > 1}
    assert again and again <= under_way  # no finished item was paid for twice
    lost = {t["agent"] for result in results for t in result.turns if t["purpose"] == "lost"}
    assert lost >= {f"item {item}" for item in again}
    assert sum(bill.dollars for bill in far.bills) <= results.cost
    assert len(list(folder.glob("ctx_store/*/agents/*/journal.jsonl"))) == 20
    assert len(next(folder.glob("ctx_store/maps/*")).read_text().splitlines()) == 20


@pytest.mark.slow
def test_a_process_pool_works(api):
    api.script = lambda request, blocks: submit(int(item_of(blocks)) + 1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert [r.value for r in Agent().map("Add", [1, 2], int, executor=pool)] == [2, 3]
    (result,) = Agent().map("Add", [3], int, executor=pool)
    assert result.status == "failed" and "The executor failed" in result.message


def test_the_users_validators_hold_on_an_executor(api):
    def even(number):
        assert number % 2 == 0, "odd"
        return number

    def even_at_home(number, lock=threading.Lock()):  # noqa: B008 - it cannot be pickled
        return even(number)

    api.script = lambda request, blocks: submit(1 + len(results_of(blocks)))
    with ThreadPoolExecutor(1) as pool:
        (retried,) = Agent().map("Go", ["a"], Annotated[int, AfterValidator(even)], pool)
        (failed,) = Agent().map("Go", ["b"], Annotated[int, AfterValidator(even_at_home)], pool)
    assert retried.value == 2 and failed.status == "failed" and "odd" in failed.message


def test_inputs_travel_out_and_files_travel_back(api, folder):
    def script(request, blocks):
        item, results = item_of(blocks), results_of(blocks)
        if results:
            return say(results[0] + results[1])
        reads = call("file_read", path="rubric.md") + call("file_read", path="other.md")
        code = f"open('made-{item}.txt', 'w').write('{item}')"
        return (
            reads
            + call("file_write", path=f"out/{item}.md", content=item)
            + call("python_run", code=code)
        )

    api.script = script
    (folder / "rubric.md").write_text("Be strict")
    (folder / "other.md").write_text("Stays home")
    with ThreadPoolExecutor(2) as pool:
        results = Agent(approve="auto").map("Follow rubric.md.", ["a", "b"], executor=pool)
        assert "Be strict" in results[0].text and "Stays home" not in results[0].text
        assert [(folder / name).read_text() for name in ("out/a.md", "made-b.txt")] == ["a", "b"]
        (refused,) = Agent().map("Follow rubric.md.", ["c"], executor=pool)
    assert refused.status == "failed" and "--approve auto" in refused.message


def test_allowances_keep_an_executor_within_the_budget_and_grow_for_a_costly_item(api):
    def script(request, blocks):
        turns = len(results_of(blocks))
        if turns < 8 and "last turn" not in blocks[-1].text and request["max_tokens"] >= 2200:
            return say(f"{turns} " * 4000) + call("file_search", pattern=f"x{turns}")
        return say("Done" if turns == 8 else "Cut short")

    api.script = script
    with ThreadPoolExecutor(4) as pool:
        results = Agent(budget=2).map("Go", range(20), executor=pool)
    assert {result.status for result in results} == {"done", "budget"}
    assert max(result.cost for result in results if result.status == "done") > 0.25
    assert (
        results.cost == pytest.approx(sum(bill.dollars for bill in api.bills)) and results.cost <= 2
    )


def append_row(request, blocks):
    row = item_of(blocks)
    if results_of(blocks):
        return say("Added")
    code = f"open('own-{row}.txt', 'w').write('x'); print({row!r}, file=open('out.csv', 'a'))"
    return call("python_run", code=code)


def set_aside(result):
    return Path(re.search(r"ctx_store/\S+/", result.message)[0], "out.csv").read_text()


def test_a_file_that_the_worker_never_had_is_not_replaced(api, agent, folder):
    api.script = append_row
    (table := folder / "out.csv").write_text("old\n")
    with ThreadPoolExecutor(1) as pool:
        (result,) = agent.map("Add a row", ["a"], executor=pool)
        assert result.status == "failed" and "no copy of it. Move it away" in result.message
        assert (table.read_text(), set_aside(result)) == ("old\n", "a\n")
        assert not (folder / "own-a.txt").exists()
        table.unlink()
        for fresh in (False, True):  # the same bytes may come again
            assert agent.map("Add a row", ["a"], executor=pool, fresh=fresh)[0].status == "done"
    assert table.read_text() == "a\n"


@pytest.mark.parametrize("rows", ["ab", "aa"])
def test_two_workers_that_change_one_file_lose_no_row(api, agent, folder, rows):
    both_have_copies = threading.Barrier(2, timeout=60)

    def script(request, blocks):
        if item_of(blocks) == "first":  # it runs alone
            return say("No row")
        if not results_of(blocks):
            both_have_copies.wait()
        return append_row(request, blocks)

    (table := folder / "out.csv").write_text("old\n")
    api.script = script
    with ThreadPoolExecutor(2) as pool:
        results = agent.map("Add a row to out.csv", ["first", *rows], executor=pool)
    ((lost, failed),) = [(row, r) for row, r in zip(rows, results[1:], strict=True) if r.message]
    assert "wrote it too. Give each item a file of its own" in failed.message
    assert sorted([*table.read_text().split(), lost]) == [*rows, "old"]
    assert set_aside(failed) == f"old\n{lost}\n"


@pytest.mark.slow
def test_an_edit_made_while_the_worker_is_away_is_kept(api, agent, folder):
    def script(request, blocks):
        table.write_text("edited\n")
        return append_row(request, blocks)

    api.script = script
    (table := folder / "out.csv").write_text("old\n")
    with ThreadPoolExecutor(1) as pool:
        (result,) = agent.map("Add a row to out.csv", ["a"], executor=pool)
    assert result.status == "failed" and "it changed here" in result.message
    assert (table.read_text(), set_aside(result)) == ("edited\n", "old\na\n")
