"""Replay and export of maps, sub-agents and fetched pages."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ctx_magic.export.verify import verify
from tests.support.endpoint import Fault, call, say

AUTO = "%%agent --approve auto"
MAP = f"{AUTO} --map words --schema int --to sizes\nHow long is it?"


def measure(request, blocks):
    item = next(b.text for b in blocks[::-1] if "<item>" in b.text).split("<item>\n")[-1]
    word = item.split("\n</item>")[0].split("\n")[-1]
    return (
        Fault(400, "invalid_request_error", "no")
        if word == "bad"
        else call("result_submit", value=len(word))
    )


@pytest.mark.slow
def test_a_map_replays_and_a_changed_item_alone_is_asked_again(api, shell, folder, monkeypatch):
    api.script = measure
    shell.run_all("words = ['a', 'bb', 'ccc']", MAP)
    with monkeypatch.context() as offline:
        offline.delenv("ANTHROPIC_API_KEY")
        cells = ["words = ['a', 'bb', 'ccc']", MAP, "sizes.to_frame()", "%agent export run.ipynb"]
        assert not shell.restart().run_all(*cells).error
    assert [(r.value, r.replayed) for r in shell["sizes"]] == [(1, True), (2, True), (3, True)]
    assert "outputs of 2 compared" in verify(folder / "run.ipynb", 60)

    ran = shell.run_all("words[1] = 'dddd'", MAP)
    assert "the items have changed. Only the items that differ" in ran.text
    assert ([r.value for r in shell["sizes"]], len(api.requests)) == ([1, 4, 3], 4)


def test_a_map_stays_current_when_a_map_above_it_is_refreshed(api, shell, folder):
    api.script, below = measure, f"{AUTO} --map names --schema int --to lengths\nAnd this?"
    shell.run_all("words, names = ['a'], ['bb']", MAP, below)
    cells = ["words, names = ['a', 'ccc'], ['bb']", MAP, below, "%agent report out.md"]
    for _ in range(2):  # The second time, its recording has been copied after the new answer.
        assert "out of date" not in shell.restart().run_all(*cells).text
        assert "followed other" not in (folder / "out.md").read_text()
    assert len(api.requests) == 3


@pytest.mark.parametrize("command", ["report out.md", "export out.ipynb", "share out"])
def test_a_cell_that_failed_as_out_of_date_stops_no_later_command(api, shell, folder, command):
    api.script, cell = measure, "%%agent --map words --schema int --to sizes\nHow long is it?"
    shell.run_all("words = ['a']", cell)
    shell.restart().run("words = ['bb']")
    assert "out of date" in shell.run(cell).error
    assert not shell.run(cell.replace("long", "big")).error
    assert not shell.run(f"%agent {command}").error
    assert list(folder.glob("out.*"))


def test_a_map_over_files_sees_a_new_file(api, shell, folder):
    api.script, cell = measure, "%%agent --map *.txt --schema int --to sizes\nHow long is it?"
    (folder / "a.txt").write_text("a")
    shell.run(cell)
    assert not shell.restart().run(cell).error
    (folder / "b.txt").write_text("bb")
    assert "the items have changed" in shell.run(cell).error


@pytest.mark.slow
def test_failed_items_replay_after_a_restart_and_are_retried_on_a_second_run(api, shell):
    api.script = measure
    shell.run_all("words = ['a', 'bad']", MAP)
    sent = len(api.requests)
    assert "Items that had failed: 1" in shell.restart().run_all("words = ['a', 'bad']", MAP).text
    assert len(api.requests) == sent
    api.script = lambda *_: call("result_submit", value=3)
    shell.run(MAP)
    assert ([r.value for r in shell["sizes"]], len(api.requests)) == ([1, 3], sent + 1)


@pytest.mark.slow
def test_a_sub_agents_variables_come_back_and_its_reads_count(api, shell, folder):
    (folder / "notes.txt").write_text("one")
    child = [
        call("file_read", path="notes.txt"),
        call("python_run", code="m = n + 1; m"),
        say("Set."),
    ]
    api.play(call("agent_delegate", task="Set m."), *child, say("It is set."))
    cells = ["n = 1", f"{AUTO} --to r\nDelegate."]
    shell.run_all(*cells)
    assert not shell.restart().run_all(*cells, "print(m)", "%agent export run.ipynb").error
    assert (shell["m"], shell["r"].replayed) == (2, True)
    assert "Input files: 1" in verify(folder / "run.ipynb", 60)

    assert "n has changed" in shell.restart().run_all("n = 2", "%%agent\nDelegate.").error
    (folder / "notes.txt").write_text("two")
    api.play(say("Nothing to set."), say("It was not set."))
    assert "Why: notes.txt has changed" in shell.restart().run_all(*cells).text
    assert shell["r"].text == "It was not set."


@pytest.mark.slow
def test_a_fetched_page_is_shared_and_exported_as_recorded_data(api, shell, folder, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "table.txt").write_text("owl 900\n" * 200)
    handler = partial(SimpleHTTPRequestHandler, directory=site)

    def count_lines(request, blocks):
        (page,) = {p.read_text(): p for p in folder.glob("ctx_store/*/results/*.txt")}.values()
        return call("python_run", code=f"n = len(open('{page.relative_to(folder)}').readlines())")

    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/table.txt"
        api.play(call("browser_fetch", url=url), count_lines, say("Counted."))
        assert not shell.run_all(f"{AUTO}\nCount.", "%agent share").error
        server.shutdown()
    shutil.rmtree(folder / "ctx_store")
    assert not shell.restart().run_all(f"{AUTO}\nCount.", "n", "%agent export run.ipynb").error
    assert shell["n"] == 200
    assert "Input files: 0" in verify(folder / "run.ipynb", 60)
