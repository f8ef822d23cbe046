"""Statistics, the panel, ratings and picks cover the page's cells, kept ones included."""

import json
import re

import pytest

from ctx_magic.notebook.ratings import rated_runs
from tests.history.test_page_order import Book
from tests.support.endpoint import say


@pytest.fixture(params=["extension", "file", "vscode"])
def book(request, api, shell):
    api.script = lambda *_: say(f"Answer {len(api.requests)}.")
    return Book(shell, request.param)


def command(book, line, index=None):
    """Run a command in a cell of its own, by default at the foot of the page."""
    cell = line.replace(" ", "-")
    if cell not in dict(book.cells):
        book.cells.insert(len(book.cells) if index is None else index, (cell, f"%agent {line}"))
    book.run(cell)
    return book.ran.text


def edit_first_and_run_all(book):
    book.cells[0] = "A", "%%agent --to r\nA, edited"
    book.restart()
    return {cell: book.run(cell) for cell, _ in book.cells}


@pytest.mark.parametrize("name", ["stats", "panel"])
def test_totals_count_kept_cells_and_other_conversations(api, book, name):
    paid = {}
    for cell, flags in (("A", ""), ("B", ""), ("C", ""), ("N", "--new")):
        book.insert(len(book.cells), cell, flags=flags)
        paid[cell] = book.run(cell).cost
    paid["A"] = edit_first_and_run_all(book)["A"].cost
    assert len(api.requests) == 5
    for _ in range(2):
        shown = command(book, name)
        footer = next(line for line in shown.splitlines() if "4 turns" in line and "<" not in line)
        dollars = float(re.search(r"\$(\d\.\d+)", footer)[1])
        assert dollars == pytest.approx(sum(paid.values()), abs=0.001)
        book.restart()
    book.remove("B")
    assert "3 turns" in command(book, name)


def test_a_kept_answer_has_one_rating_with_its_cost(book, folder):
    book.add(*"AB")
    cost = book.shell["r"].cost
    command(book, "rate 4")
    book.add("C")
    for _ in range(2):
        edit_first_and_run_all(book)
    command(book, "rate 4")  # It rates the cell above it, though C has run since.
    [rated] = rated_runs(folder)
    assert (rated["prompt"], rated["stars"], rated["dollars"]) == ("B", 4, cost)
    command(book, "rate 2", index=2)
    assert [(run["prompt"], run["stars"]) for run in rated_runs(folder)] == [("B", 2)]


def test_run_all_leaves_one_pick(book, folder):
    book.insert(0, "A")
    book.cells += [(name, f"%%agent --to {name}\nSay {name}.") for name in ("one", "two")]
    book.cells += [("both", "%agent compare one two"), ("pick", "%agent compare left")]
    for cell, _ in book.cells:
        book.run(cell)
    told = book.ran.text
    for _ in range(6):
        edit_first_and_run_all(book)
        assert book.ran.text == told
        book.run("both")
        left = "Answer 2." if "Left: one" in told else "Answer 3."
        assert re.search(r"left:\s*(Answer \d\.)", book.ran.text, re.IGNORECASE)[1] == left
    assert "That pick stands" in command(book, "compare right")
    [pick] = map(json.loads, (folder / "ctx_store/picks.jsonl").read_text().splitlines())
    assert pick["pick"] == "left"
