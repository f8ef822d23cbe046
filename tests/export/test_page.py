"""An export holds the notebook as it is now, and not everything that the kernel ever ran."""

import time

import nbclient
import pytest

from ctx_magic.export.file_format import read_export
from tests.export.test_export import EXPORT, GO, python, verified
from tests.replay.test_replay_kernel import notebook
from tests.support.endpoint import say

ADVICE = "Restart & Run All"


class Page(dict):
    """A notebook whose cells are sent with each request, as the JupyterLab extension does."""

    def __init__(self, shell, folder):
        super().__init__(first="%load_ext ctx_magic")
        self.shell, self.folder = shell, folder

    def run(self, cell, code):
        self[cell] = code
        return self.shell.run(code, cell, page=self)

    def run_all(self):
        for cell, code in list(self.items()):
            assert not self.run(cell, code).error

    def export(self):
        """Return what the command said, and all the text of the export."""
        said = self.run("export", EXPORT)
        assert not said.error
        return said, str(read_export(self.folder / "run.zip").cells)


@pytest.fixture
def page(shell, folder):
    return Page(shell, folder)


@pytest.mark.parametrize("has_extension", [True, False])
def test_deleted_cells_and_the_old_code_of_edited_ones_stay_out(api, shell, page, has_extension):
    api.play(python("m = 'Ann'"), say("It is Bea."), python("print(n + 1)"), say("Done."))
    if not has_extension:
        page.run = lambda cell, code: shell.run(code, cell)
    page.run("load", "n = 'Cat'")
    page.run("load", "n = 1")
    page.run("peek", "print('Dot', n)")
    page.run("ask", f"{GO} Is it Eve?")
    page.run("ask", GO)
    page.pop("peek") if has_extension else shell.delete("peek")
    said, text = page.export()
    assert [name for name in ("Ann", "Bea", "Cat", "Dot", "Eve") if name in text] == []
    assert "n = 1" in text and "print(n + 1)" in text
    assert ADVICE not in said.text


@pytest.mark.parametrize(
    ("effect", "use"),
    [
        ("sizes[0] = 3", "sizes"),
        ("sizes.sort()", "sizes"),
        ("np.random.seed(0)", "np.random.rand()"),
        ("from math import *", "pi"),
        ("salary = 70", "salary"),
    ],
)
def test_a_deleted_cell_that_matters_stays_out_and_run_all_is_asked_for(api, page, effect, use):
    api.play(python(f"print({use})"), say("Done."))
    page.run("load", "import numpy as np; sizes = [3, 1, 2]")
    page.run("effect", effect)
    page.run("ask", GO)
    assert ADVICE not in page.export()[0].text
    del page["effect"]
    said, text = page.export()
    assert effect not in text
    assert ADVICE in said.text and "Check it with" not in said.text


@pytest.mark.slow
def test_the_file_of_a_deleted_cell_is_an_input(api, page, folder):
    api.play(python("print(open('c.txt').read())"), say("Done."))
    page.run("effect", "open('c.txt', 'w').write('7')")
    page.run("ask", GO)
    del page["effect"]
    said, text = page.export()
    assert "write" not in text and "bundled: c.txt" in said.text
    assert "ran as recorded" in verified(folder, said)


@pytest.mark.parametrize("change", ["edited", "edited and run", "moved", "data"])
def test_run_all_is_asked_for_until_the_kernel_has_run_the_page(api, page, folder, change):
    api.script = lambda *_: say("Done.")
    (folder / "n.txt").write_text("1")
    page.update(load="n = int(open('n.txt').read())", double="m = 2 * n", reset="n = 0")
    page.update(show="print(m)", ask=GO)
    page.run_all()
    assert ADVICE not in page.export()[0].text
    if change == "edited":
        page["load"] = "n = 2"
    elif change == "edited and run":
        page.run("load", "n = 2")
        page.run("double", page["double"])
    elif change == "moved":
        for cell in ("double", "show", "ask", "export"):
            page[cell] = page.pop(cell)
    else:
        (folder / "n.txt").write_text("22")
        page.run("load", page["load"])
    assert ADVICE in page.export()[0].text
    page.run_all()
    assert ADVICE not in page.export()[0].text


@pytest.mark.slow
def test_run_all_twice_exports_the_page_once(api, page, folder):
    (folder / "a.txt").write_text("3 1 2")
    api.play(python("ranked = sorted(sizes); print(ranked)"), say("Sorted."))
    api.play(python("sizes.append(4); print(sizes, file=open('b.txt', 'w'))"), say("Saved."))
    page["define"] = "def total(): return sum(sizes)"
    page["load"] = "sizes = list(map(int, open('a.txt').read().split()))"
    page.update(
        one=GO,
        look="ranked.count(1)",
        two=GO.replace("\n", " --to r\n"),
        last="print(total(), r.text)",
    )
    for _ in range(3):
        page.run_all()
        time.sleep(0.02)
    said, text = page.export()
    assert ADVICE not in said.text and "2 prompts, 2 steps and 4 of your cells" in said.text
    assert text.count("### Answer") == 2
    assert "ran as recorded" in verified(folder, said)


def test_the_pages_markdown_goes_in_and_a_cell_that_never_ran_is_named(api, shell, folder):
    api.play(say("Done."))
    sources = {"notes": "# My notes", "ask": GO, "idle": "launch()", "export": EXPORT}
    cells = [{"id": name, "source": source} for name, source in sources.items()]
    cells[0]["cell_type"] = "markdown"
    for name in ("ask", "export"):
        said = shell.request(sources[name], {"cellId": name, "ctx_magic": {"cells": cells}})
    exported = [cell.source for cell in read_export(folder / "run.zip").cells]
    assert exported[1] == "# My notes" and "launch()" not in exported
    assert "“launch()”" in said.text and ADVICE in said.text


def test_a_follow_up_below_a_refreshed_cell_is_labelled(api, page, folder):
    api.play(python("print(open('a.txt').read())"), say("It is old."), say("In short, old."))
    (folder / "a.txt").write_text("before")
    page.update(ask=GO, again="%%agent\nSay that in one sentence.")
    page.run_all()
    assert "out of date" not in page.export()[1]
    api.play(say("It is new."))
    (folder / "a.txt").write_text("after")
    page.run("ask", GO)
    for _ in ("not run again", "kept"):
        above, _, below = page.export()[1].partition("In short, old.")
        assert "out of date" in below and "out of date" not in above
        page.run("report", "%agent report out.md")
        assert "followed other questions" in (folder / "out.md").read_text()
        page.run("again", page["again"].replace("%%agent", "%%agent --keep"))


@pytest.mark.slow
def test_an_export_after_a_refresh_has_only_the_new_answer_and_verifies(api, page, folder):
    api.play(python("print(open('a.txt').read())"), say("It is old."), say("It is new."))
    for content in ("before", "after"):
        (folder / "a.txt").write_text(content)
        page.run("ask", GO)
    said, text = page.export()
    assert "It is new." in text and "It is old." not in text
    assert "ran as recorded" in verified(folder, said)


def test_a_run_stays_whole_when_the_cell_that_continued_it_is_deleted(api, page):
    api.play(python("print('first')"), python("print('second')"), say("Done."))
    assert page.run("ask", "%%agent --approve auto --max-turns 1\nGo.").error
    assert not page.run("more", "%agent continue --approve auto --max-turns 5").error
    del page["more"]
    _, text = page.export()
    assert "print('first')" in text and "print('second')" in text


@pytest.mark.slow
def test_a_batch_run_exports_both_of_two_cells_that_are_alike(api, folder):
    api.play(python("print(n)"), say("One."), python("print(n)"), say("Two."))
    book = notebook("%load_ext ctx_magic", "n = 0", "n += 1", GO, "n += 1", GO, EXPORT)
    said = nbclient.execute(book).cells[-1].outputs[0].text
    assert "2 prompts, 2 steps and 3 of your cells" in said and ADVICE not in said


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["twice", "one cell again", "refreshed"])
def test_an_analysis_that_saves_files_verifies(api, page, folder, habit):
    (folder / "a.csv").write_text("kind,mass\na,1\nb,2\n")
    api.play(python("df['kg'] = df.mass / 1000; df.to_csv('clean.csv')"), say("Added."))
    code = "means = pd.read_csv('b.csv').mass.mean(); df.to_csv('summary.csv'); print(means)"
    api.play(python(code), say("Saved."), say("Saved again."))
    page["load"] = "import pandas as pd; df = pd.read_csv('a.csv'); df.to_csv('b.csv')"
    page.update(add=GO, save=f"{GO} Save.", look="df.shape", show="print(means, df.kg.sum())")
    page.run_all()
    if habit == "refreshed":
        (folder / "a.csv").write_text("kind,mass\na,1\nb,4\n")
    if habit == "one cell again":
        page.run("save", page["save"])
    else:
        page.run_all()
    said, text = page.export()
    assert "bundled: a.csv\n" in said.text and ADVICE not in said.text
    assert text.count("### Answer") == 2 and "out of date" not in text
    assert "ran as recorded" in verified(folder, said)


def test_an_old_output_that_a_step_shows_before_it_is_replaced_is_an_input(api, page):
    api.play(python("print(1, file=open('b.txt', 'w'))"), say("Saved."))
    page.run("ask", GO)
    api.play(python("print(open('b.txt').read())"), python("print(2, file=open('b.txt', 'w'))"))
    api.play(say("Saved again."))
    page.run("ask", f"{GO} Better.")
    assert "bundled: b.txt" in page.export()[0].text
