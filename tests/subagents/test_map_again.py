"""Which items a second run of a map does again."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ctx_magic.replay import repeater
from tests.support.crews import item_of, results_of, several
from tests.support.endpoint import Fault, call, say


def put(name, text=""):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def read(path, **more):
    return call("file_read", path=path, **more)


def write(path, content):
    return call("file_write", path=path, content=content)


def python(code):
    return call("python_run", code=code)


@pytest.fixture
def redone(api, agent):
    """Map over `steps`, a dict of each item's calls, and return the items that were paid for."""

    def redone(steps, prompt="Go", **settings):
        def script(request, blocks):
            results = results_of(blocks)
            return say(results[0]) if results else several(steps[item_of(blocks)])

        api.script = script
        results = agent.map(prompt, list(steps), **{"concurrency": 1} | settings)
        assert {result.status for result in results} == {"done"}
        return [item for item, result in zip(steps, results, strict=True) if not result.replayed]

    return redone


def test_a_search_is_redone_only_if_it_would_find_something_else(redone):
    put("notes/a.txt", "owl 900\n-\n-\nwren 9\n")
    steps = {bird: [call("file_search", pattern=bird)] for bird in ("owl", "wren", "hawk")}
    redone(steps)
    put("notes/b.txt", "nothing of note")
    put("study.ipynb", "owl wren hawk")
    assert redone(steps) == []
    put("notes/a.txt", "owl 901\n-\n-\nwren 9\n")
    assert redone(steps) == ["owl"]
    put("notes/b.txt", "hawk 700")
    assert redone(steps) == ["hawk"]
    os.remove("notes/a.txt")
    assert redone(steps) == ["owl", "wren"]


def test_a_listing_or_a_missing_file_is_redone_when_it_differs(redone):
    put("notes/a.txt")
    steps = {
        name: [read(path)]
        for name, path in {"list": "notes", "file": "b.txt", "folder": "c"}.items()
    }
    redone(steps)
    put("notes/.ipynb_checkpoints/a.txt")
    put("other.txt")
    assert redone(steps) == []
    for name, item in {"notes/0.txt": "list", "b.txt": "file", "c/d.txt": "folder"}.items():
        put(name, "new")
        assert redone(steps) == [item]


def test_a_page_of_a_listing_is_checked_though_outputs_shift_it(redone):
    for name in "bcde":
        put(f"notes/{name}.txt")
    steps = {"page": [read("notes", lines=2)], "writer": [write("notes/a.txt", "")]}
    redone(steps)
    assert redone(steps) == []
    os.rename("notes/b.txt", "notes/bb.txt")
    assert redone(steps) == ["page"]
    put("notes/y.txt")
    put("notes/z.txt")  # the page said how many there are
    assert redone(steps) == ["page"]


WRITERS = {
    "python": lambda item: python(f"open('out/' + '{item}' + '.txt', 'w').write('x')"),
    "renamed": lambda item: python(
        f"import os; open('draft', 'w').close(); os.rename('draft', 'out/' + '{item}' + '.txt')"
    ),
    "library in C": lambda item: python(
        f"import sqlite3; sqlite3.connect('out/{item}.txt').execute('create table t (x)')"
    ),
    "shell": lambda item: call("shell_run", command=f"echo x > out/{item}.txt"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_gone_comes_back_for_free_or_its_item_alone_is_redone(redone, kind):
    os.mkdir("out")
    steps = {item: [read("out"), WRITERS[kind](item)] for item in "ab"}
    redone(steps)
    assert redone(steps) == []
    os.remove("out/a.txt")
    assert redone(steps) == [] and os.path.exists("out/a.txt")
    os.remove("out/a.txt")
    for versions in Path("ctx_store").glob("*/versions"):
        shutil.rmtree(versions)
    assert "b" not in redone(steps)
    assert os.path.exists("out/a.txt")


def test_the_maps_own_outputs_are_no_change_until_the_user_edits_one(redone):
    put("notes.txt", "owl 900\n")
    seeing = [call("file_search", pattern="owl"), read("."), read("out"), read("out/b.md")]
    steps = {item: [*seeing, write(f"out/{item}.md", "owl\n" * 60)] for item in "ab"}
    redone(steps)
    assert redone(steps) == []  # though the search now has too many matches to show
    put("notes.txt", "owl 901\n")
    assert "a" in redone(steps)
    put("out/b.md", "my own words")
    assert redone(steps) == ["a", "b"]


@pytest.mark.parametrize("old", [None, "old\n"])
def test_a_file_that_the_prompt_names_and_the_workers_add_to(redone, old):
    if old:
        put("out.csv", old)
    steps = {item: [python(f"print('{item}', file=open('out.csv', 'a'))")] for item in "ab"}
    assert redone(steps, "Add to out.csv") == ["a", "b"]
    assert redone(steps, "Add to out.csv") == []
    put("out.csv", old) if old else os.remove("out.csv")
    assert redone(steps, "Add to out.csv") == (["a", "b"] if old else [])
    assert Path("out.csv").read_text() == f"{old or ''}a\nb\n"


def test_a_file_that_the_prompt_names_counts_when_the_user_changes_it(redone):
    steps = {"a": [read("other.md")]}
    for text, expected in [("one", ["a"]), ("two", ["a"]), ("one", [])]:
        put("rubric.md", text)
        assert redone(steps, "Follow rubric.md") == expected


def test_an_item_that_its_worker_edits_is_not_a_new_item(api, agent):
    edit = call("file_edit", path="a.txt", old="teh", new="the")
    api.script = lambda request, blocks: say("Fixed") if results_of(blocks) else edit
    for _ in range(2):
        put("a.txt", "teh owl")
        assert [agent.map("Fix", "*.txt")[0].replayed for _ in range(2)] == [False, True]
        assert Path("a.txt").read_text() == "the owl"


def test_an_edit_still_counts_after_a_run_that_did_not_get_to_the_item(api, agent, redone):
    put("log.txt", "one")
    steps = {"reader": [read("log.txt")], "writer": [write("log.txt", "three")]}
    redone({"reader": steps["reader"]})
    put("log.txt", "two")

    def script(request, blocks):
        if item_of(blocks) == "reader":
            return Fault(400, "invalid_request_error")
        return say("Done") if results_of(blocks) else several(steps["writer"])

    api.script = script
    agent.map("Go", list(steps))
    assert redone(steps) == ["reader"]


def test_an_executors_workers_saw_another_folder(redone):
    put("notes.txt", "owl")
    steps = {
        "a": [read("."), call("file_search", pattern="owl"), python("open('a.md', 'w').close()")]
    }
    with ThreadPoolExecutor(1) as pool:
        assert [redone(steps, executor=pool) for _ in range(2)] == [["a"], []]
        os.remove("a.md")
        assert redone(steps, executor=pool) == [] and os.path.exists("a.md")


def test_a_look_that_all_items_share_is_made_again_once(redone, monkeypatch):
    steps = {str(n): [read("."), call("file_search", pattern="owl")] for n in range(5)}
    redone(steps)
    calls, dispatch = [], repeater.dispatch
    monkeypatch.setattr(repeater, "dispatch", lambda *given: calls.append(1) or dispatch(*given))
    assert redone(steps) == [] and len(calls) == 1


@pytest.mark.parametrize(
    ("step", "news"),
    [
        (read("notes/b.txt"), "owl 900"),
        (call("file_search", pattern="owl"), "owl 900"),
        (read("notes"), "b.txt"),
        (read("."), "notes/"),
    ],
)
@pytest.mark.parametrize("has_memo", [True, False])
def test_a_map_cell_sees_the_change_too(api, shell, step, news, has_memo):
    api.script = lambda _, blocks: say(results_of(blocks)[0]) if results_of(blocks) else step
    cells = ["birds = ['x']", "%%agent --approve auto --map birds --to found\nLook."]
    shell.run_all(*cells)
    put("notes/b.txt", "owl 900")
    if not has_memo:
        shutil.rmtree("ctx_store/maps")
    shell.restart().run_all(*cells)
    assert news in shell["found"][0].text


def test_a_map_cell_says_what_it_checked_and_what_a_refresh_would_send(api, shell):
    api.script = lambda *_: say("Yes.")
    cell = "%%agent --map words\nIs it a word?"
    assert "Checked: its items." in shell.run_all("words = ['a']", cell, cell).text
    shell.run("words = ['a', 'b', 'c']")
    [question] = shell.run(cell, answers=["r"]).questions
    assert "Each item that is new or changed goes to the model" in question
    assert "one request" not in question and len(api.requests) == 3
