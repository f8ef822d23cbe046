"""Notebooks of several cells, run again and again: they must settle, and stay truthful."""

from pathlib import Path

import pytest

from tests.support.endpoint import call, say
from tests.support.rerun import bash, put, python

LOAD = "import os, time, pandas as pd\ndf = pd.read_csv('d.csv')"
OLD, NEW = "x\n100\n300\n", "x\n700\n900\n"


class Notebook:
    """A first cell that loads the data, and an agent cell for each list of steps."""

    def __init__(self, api, shell, *cells, flags="--approve auto"):
        self.api, self.shell = api, shell
        put("d.csv", OLD)
        self.cells = [f"%%agent {flags} --to r{n}\nTask {n}." for n in range(len(cells))]
        for steps in cells:
            api.play(*steps, say("Old."))
        self.run_all("c")
        api.script = lambda *_: say("New.")

    def run_all(self, answer="r"):
        """Return how many requests and how many questions it took."""
        sent = len(self.api.requests)
        self.shell.restart().run(LOAD)
        runs = [self.run(number, answer) for number in range(len(self.cells))]
        assert [ran.error for ran in runs if ran.error] == []
        return len(self.api.requests) - sent, sum(len(ran.questions) for ran in runs)

    def run(self, number, answer):
        return self.shell.run(self.cells[number], f"cell-{number}", [answer] * 3)


def test_a_kept_answer_is_still_labelled_when_its_cell_is_run_again(api, shell):
    book = Notebook(api, shell, [python("df['y'] = df.x * 2; df.y.sum()")], flags="")
    put("d.csv", NEW)
    shell.run(LOAD)
    for _ in range(2):
        book.run(0, "k")
        assert "df has changed" in " ".join(shell["r0"].stale)


def test_a_later_cells_edit_comes_back_with_the_first_data(api, shell):
    edit = "c = pd.read_csv('c.csv'); c['y'] = c.x; c.to_csv('c.csv', index=False)"
    book = Notebook(api, shell, [python("df.to_csv('c.csv'); df.x.sum()")], [python(edit)])
    first = Path("c.csv").read_text()
    put("d.csv", NEW)
    book.run_all()
    put("d.csv", OLD)
    assert book.run_all() == (0, 0)
    assert Path("c.csv").read_text() == first


def test_the_model_is_asked_again_for_an_edit_to_an_output_that_was_made_anew(api, shell):
    make = python("print('Total', df.x.sum(), file=open('r.md', 'w'))")
    book = Notebook(api, shell, [make], [call("file_edit", path="r.md", old="Total", new="Sum")])
    put("d.csv", NEW)
    assert [book.run_all(), book.run_all()] == [(1, 0), (0, 0)]
    assert "1600" in Path("r.md").read_text() and "r.md has been made anew" in api.seen()


@pytest.mark.parametrize(
    "cells",
    [
        [["df.to_csv('o.csv'); df.x.sum()"], ["(df * 2).to_csv('o.csv')"]],
        [["print(df.x.sum(), time.time(), file=open('o.txt', 'w'))"]],
    ],
    ids=["two cells write one file", "an output holds the time"],
)
def test_questions_end_after_one_refresh(api, shell, cells):
    book = Notebook(api, shell, *([python(c) for c in cell] for cell in cells), flags="")
    put("d.csv", NEW)
    assert book.run_all()[1] > 0
    assert book.run_all() == (0, 0)


@pytest.mark.parametrize(
    "steps",
    [
        [python("os.makedirs('out')"), python("df.to_csv('out/a.csv')")],
        [python("df.to_csv('a.csv')"), bash("ls -R")],
    ],
    ids=["a folder is made", "the store is listed"],
)
def test_the_agents_own_traces_on_the_disk_cost_nothing(api, shell, steps):
    assert Notebook(api, shell, steps, flags="").run_all() == (0, 0)


def test_a_database_that_was_left_open_replays_with_its_connection(api, shell):
    steps = [
        "import duckdb; con = duckdb.connect('w.duckdb')",
        "con.execute('create table t (x int)');",
    ]
    with open("server.md", "a") as log:  # It grows, and is no input of the connection's steps.
        book = Notebook(api, shell, list(map(python, steps)), [python("con.sql('from t').shape")])
        log.write("Saved.")
    shell["con"].close()
    assert book.run_all() == (0, 0)
    shell["con"].close()


def test_asking_afresh_starts_from_the_users_own_variable(api, shell):
    book = Notebook(api, shell, [python("df = df[df.x < 800]; len(df)")], flags="")
    put("d.csv", NEW)
    book.run_all("a")
    assert (shell["r0"].text, len(shell["df"])) == ("New.", 2)


def test_a_display_that_was_recorded_as_a_bare_repr_is_no_change(api, shell):
    step = python("from IPython.display import HTML\nprint(df.x.sum())\nHTML('<b>Total</b>')")
    book = Notebook(api, shell, [step])
    (journal,) = Path("ctx_store").glob("*/journal.jsonl")
    old = journal.read_text().replace("400\\nTotal", "400\\n<IPython.core.display.HTML object>")
    old = old.replace("400\\n**Total**", "400\\n<IPython.core.display.HTML object>")
    assert "HTML object" in old
    journal.write_text(old)
    assert book.run_all() == (0, 0)
    put("d.csv", NEW)
    assert book.run_all() == (1, 0)
