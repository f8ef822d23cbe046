"""An export holds the notebook as it is now, and not everything that the kernel ever ran."""

import pytest

from ctx_magic.export.file_format import read_export
from tests.export.test_export import EXPORT, GO, python, verified
from tests.support.endpoint import say


class Page(dict):
    """A notebook whose cells are sent with each request, as the JupyterLab extension does."""

    def __init__(self, shell, folder):
        super().__init__(first="%load_ext ctx_magic")
        self.shell, self.folder = shell, folder

    def run(self, cell, code):
        self[cell] = code
        return self.shell.run(code, cell, page=self)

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
    assert "edited or answered again: [2], [4], [5]." in said.text


@pytest.mark.slow
def test_a_deleted_cell_whose_variable_is_used_goes_in_and_is_named(api, page, folder):
    api.play(python("print(sizes)"), say("Done."))
    page.run("load", "sizes = [1, 2]")
    page.run("mend", "sizes[0] = 3")
    page.run("ask", GO)
    del page["mend"]
    said, _ = page.export()
    assert "though since deleted, edited or answered again: [3]." in said.text
    assert "ran as recorded" in verified(folder, said)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("effect", "use"),
    [
        ("sizes.sort()", "sizes"),
        ("np.random.seed(0)", "np.random.rand()"),
        ("np.random.default_rng(3).shuffle(sizes)", "sizes"),
        ("np.savetxt('c.txt', [7])", "open('c.txt').read()"),
        ("n = open('c.txt', 'w').write('7')", "open('c.txt').read()"),
    ],
)
def test_a_deleted_cell_with_a_side_effect_goes_in(api, page, folder, effect, use):
    api.play(python(f"print({use})"), say("Done."))
    page.run("load", "import numpy as np; sizes = [3, 1, 2]")
    page.run("effect", effect)
    page.run("ask", GO)
    del page["effect"]
    said, text = page.export()
    assert effect in text
    assert "ran as recorded" in verified(folder, said)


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
