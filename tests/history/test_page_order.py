"""A cell's history is the agent cells above it on the page."""

import json
import random

import nbformat
import pytest

from tests.history.test_branches import history
from tests.support.endpoint import call, say


@pytest.fixture(autouse=True)
def echo(api):
    """The model numbers its answers."""
    api.script = lambda *_: say(f"Answer {len(api.requests)}.")


class Book:
    """A notebook whose order reaches the kernel from the extension, or else from its file."""

    def __init__(self, shell, way, name="a.ipynb"):
        self.shell, self.way, self.name, self.cells, self.deleted = shell, way, name, [], []
        self.restart()

    def restart(self):
        self.shell.restart(self.name)
        self.addresses = {}

    def insert(self, index, cell, words=None, flags=""):
        self.cells.insert(index, (cell, f"%%agent --to r {flags}\n{words or cell}"))

    def remove(self, cell):
        self.deleted.append(cell)
        self.cells.remove(found := (cell, dict(self.cells)[cell]))
        return found

    def save(self):
        cells = [nbformat.v4.new_code_cell(source, id=cell) for cell, source in self.cells]
        with open(self.name, "w") as file:
            json.dump({"cells": cells}, file)

    def run(self, cell):
        metadata, self.deleted = {"cellId": cell, "deletedCells": self.deleted}, []
        if self.way == "extension":
            cells = [{"id": id_, "source": source} for id_, source in self.cells]
            metadata["ctx_magic"] = {"cells": cells}
        else:
            self.save()
        if self.way == "no ids":
            metadata = {"cellId": None}
        if self.way == "vscode":
            number = self.addresses.setdefault(cell, len(self.addresses))
            metadata = {"cellId": f"vscode-notebook-cell:/{self.name}#W{number}s"}
        self.ran = self.shell.request(dict(self.cells)[cell], metadata)
        assert not self.ran.error, self.ran.error
        return self.shell.shell.user_ns.get("r")

    def add(self, *cells):
        for cell in cells:
            self.insert(len(self.cells), cell)
            self.run(cell)


@pytest.fixture(params=["extension", "file", "vscode", "no ids"])
def book(request, shell):
    return Book(shell, request.param)


def test_an_inserted_cell_gets_the_cells_above_and_those_below_keep_their_answers(api, book):
    book.add(*"ABC")
    book.insert(1, "X")
    book.run("X")
    assert history(api) == ["A", "X"]
    book.add("D")
    assert history(api) == ["A", "X", "B", "C", "D"]
    result = book.run("C")
    assert (result.text, len(api.requests)) == ("Answer 3.", 5)
    assert "it was asked after “A”, “B” as answered then" in result.stale[0]
    book.insert(0, "Top")
    book.run("Top")
    assert history(api) == ["Top"]
    assert "it was asked with none above it" in book.run("A").stale[0]


@pytest.mark.parametrize("new_id", ["B", "pasted"])
def test_a_cell_that_is_cut_and_pasted_back_changes_nothing(api, book, new_id):
    book.add(*"ABC")
    book.cells.insert(1, (new_id, book.remove("B")[1]))
    assert book.run("C").stale == []
    assert book.run(new_id).stale == []
    book.add("D")
    assert (history(api), len(api.requests)) == (["A", "B", "C", "D"], 4)


def test_new_and_rewind_still_hold(api, book):
    book.add("A")
    book.insert(1, "N", flags="--new")
    book.run("N")
    book.add(*"BC")
    assert "Rewound: C" in book.shell.run("%agent rewind").text
    book.restart()
    book.add("D")
    assert history(api) == ["N", "B", "D"]
    book.cells.insert(1, book.remove("B"))
    assert book.run("B").text == "Answer 3."
    book.insert(2, "X")
    book.run("X")
    assert history(api) == ["A", "B", "X"]


def test_a_cell_goes_after_one_that_was_stopped_in_a_step(api, shell):
    book = Book(shell, "extension")
    book.add("A")
    book.insert(0, "S", flags="--approve auto --max-turns 1")
    script, api.script = api.script, lambda *_: call("python_run", code="1")
    assert shell.run(book.cells[0][1], "S", page=dict(book.cells)).error
    api.script = script
    book.add("B")
    blocks = [block for message in api.requests[-1]["messages"] for block in message["content"]]
    assert [b["text"] for b in blocks if len(b.get("text", "")) == 1] == ["S", "A", "B"]


def test_continue_goes_on_with_a_cell_that_stopped_above_others(api, book):
    book.add(*"AC")
    book.insert(1, "B", flags="--approve auto --max-turns 1")
    script, api.script = api.script, lambda *_: call("python_run", code="1")
    with pytest.raises(AssertionError, match="turn"):
        book.run("B")
    api.script = script
    book.cells += [("stats", "%agent stats"), ("on", "%agent continue")]
    book.run("stats")
    assert book.run("on").text == f"Answer {len(api.requests)}."
    assert history(api)[:2] == ["A", "B"]
    assert "C" not in history(api)
    book.add("D")
    assert history(api)[-2:] == ["C", "D"]


@pytest.mark.parametrize("prefix", ["", "vscode-notebook-cell:/a.ipynb#"])
@pytest.mark.parametrize("seed", range(3))
def test_with_no_page_cells_keep_the_order_in_which_they_first_ran(api, shell, seed, prefix):
    chance, shown = random.Random(seed), {}
    shell.restart("unsaved.ipynb")
    for step in range(15):
        cell = f"{prefix}c{chance.randrange(5)}"
        is_edited = cell not in shown or chance.random() < 0.5
        words, before = f"Step {step}" if is_edited else shown[cell], len(api.requests)
        assert not shell.run(f"%%agent\n{words}", cell).error
        shown[cell] = words
        assert len(api.requests) == before + is_edited
        if is_edited:
            assert history(api) == list(shown.values())[: list(shown).index(cell) + 1]


def test_share_takes_the_whole_page(api, shell, folder):
    book = Book(shell, "extension")
    book.add(*"AB")
    book.insert(1, "X")
    book.run("X")
    book.cells.append(("share", "%agent share"))
    book.run("share")
    [branch] = json.loads((folder / "a.ctx.json").read_text())["conversations"]
    assert [e["text"] for e in branch["events"] if e["kind"] == "prompt"] == ["A", "X", "B"]


def test_a_duplicate_goes_its_own_way(api, shell):
    book = Book(shell, "file")
    book.add("A")
    copy = Book(shell, "extension", "copy.ipynb")
    copy.cells = list(book.cells)
    copy.save()
    copy.add("B")
    assert history(api) == ["A", "B"]
    book.restart()
    book.insert(1, "B", "Other")
    book.add("C")
    assert history(api) == ["A", "C"]


def test_vs_codes_counters_are_dealt_anew_and_the_notebook_replays(api, shell):
    def run(words, number):
        shell.run(f"%%agent --to r\n{words}", f"vscode-notebook-cell:/a.ipynb#W{number}s")
        return shell["r"]

    shell.restart("a.ipynb")
    for number, words in enumerate("ABC"):
        run(words, number)
    shell.restart("a.ipynb")
    assert [run(*cell).stale for cell in zip("ABC", (2, 0, 1), strict=True)] == [[]] * 3
    shell.restart("a.ipynb")
    assert [run(*cell).text for cell in zip("CA", (0, 1), strict=True)] == [
        "Answer 3.",
        "Answer 1.",
    ]
    assert len(api.requests) == 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_each_request_holds_the_cells_above_whatever_was_done_to_the_page(api, book, seed):
    """The oracle is what the user sees: each cell's words, and the answer under them."""
    chance, shown = random.Random(seed), {}

    def run(cell):
        words, before = dict(book.cells)[cell].partition("\n")[2], len(api.requests)
        text = book.run(cell).text
        if shown.get(cell, [""])[0] == words:
            assert len(api.requests) == before
        else:
            order = list(dict(book.cells))
            above = [part for other in order[: order.index(cell)] for part in shown[other]]
            blocks = [b for m in api.requests[-1]["messages"] for b in m["content"]]
            texts = [b["text"] for b in blocks if b["type"] == "text"]
            assert [t for t in texts if not t.startswith("<harness>")] == [*above, words]
        assert shown.get(cell, [""])[0] != words or shown[cell][1] == text
        shown[cell] = [words, text]

    for step in range(30):
        actions = ["insert", "insert", "move", "edit", "delete", "restart", "run"]
        action = chance.choice(actions) if book.cells else "insert"
        cell = chance.choice(book.cells)[0] if book.cells else None
        if action == "insert":
            book.insert(chance.randint(0, len(book.cells)), cell := f"cell-{step}")
        elif action == "edit":
            index = list(dict(book.cells)).index(cell)
            book.cells[index] = cell, f"%%agent --to r\nedit {step}"
        elif action == "restart":
            book.restart()
        elif action in ("move", "delete"):
            removed = book.remove(cell)
            if action == "move":
                book.cells.insert(chance.randint(0, len(book.cells)), removed)
        if action in ("insert", "edit", "run"):
            run(cell)


def test_an_answer_from_another_host_is_not_sent_along_without_approval(api, shell, monkeypatch):
    monkeypatch.setenv("CTX_MAGIC_KEY_LOCALHOST", "another-key")
    page = {"a": "%%agent\nA"}
    shell.run(page["a"], "a", page=page)
    elsewhere = api.url.replace("127.0.0.1", "localhost")
    page = {"x": f"%%agent --base-url {elsewhere}\nPrivate", **page}
    assert not shell.run(page["x"], "x", page=page).error
    page["b"] = "%%agent\nB"
    assert "held with localhost, to 127.0.0.1" in shell.run(page["b"], "b", page=page).error
    assert len(api.requests) == 2
    assert not shell.run(page["b"], "b", answers=["y"], page=page).error
    page["c"] = "%%agent\nC"
    assert not shell.run(page["c"], "c", page=page).error
    assert history(api) == ["Private", "A", "B", "C"]
