"""What the extension tells the kernel of the page, in JupyterLab and in Notebook 7."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.test_steering import button, python
from tests.history.test_branches import history
from tests.support.endpoint import call, say

pytestmark = pytest.mark.slow
EXPOSE_THE_APP = """
const parse = JSON.parse;
JSON.parse = (...given) => {
  const value = parse(...given);
  return value?.exposeAppInBrowser === false ? { ...value, exposeAppInBrowser: true } : value;
};
"""


def select(book, index):
    book.panel(f"p => {{ p.content.deselectAll(); p.content.activeCellIndex = {index} }}")


def do(book, index, *commands):
    select(book, index)
    for command in commands:
        book.page.evaluate("c => jupyterapp.commands.execute(c).then(() => null)", command)


def ask_below(book, index, words):
    do(book, index, "notebook:insert-cell-below")
    book.write(index + 1, f"%%agent\n{words}")
    book.run(index + 1)


def test_history_follows_inserts_moves_cuts_and_undone_deletions(api, notebook):
    api.play(*[say(f"Answer {number}.") for number in range(1, 7)])
    book = notebook(*[f"%%agent\n{words}" for words in "ABC"])
    for index in (1, 2, 3):
        book.run(index)
    do(book, 2, "notebook:cut-cell")
    do(book, 1, "notebook:paste-cell-below")
    do(book, 2, "notebook:delete-cell", "notebook:undo-cell-action")
    ask_below(book, 3, "D")
    assert history(api) == ["A", "B", "C", "D"]
    expect(book.run(3)).to_contain_text("Replayed from")
    ask_below(book, 1, "X")
    assert history(api) == ["A", "X"]
    do(book, 4, "notebook:move-cell-up")
    ask_below(book, 5, "E")
    assert history(api) == ["A", "X", "C", "B", "D", "E"]
    expect(book.run(3)).to_contain_text("it was asked after “A”, “B” as answered then")
    assert len(api.requests) == 6


def test_a_cell_that_is_commented_out_leaves_the_history(api, notebook):
    api.play(*[say("Yes.")] * 3)
    book = notebook("%%agent\nA", "%%agent\nB")
    book.run(1)
    book.run(2)
    book.write(2, "# %%agent\n# B")
    ask_below(book, 2, "C")
    assert history(api) == ["A", "C"]


def test_a_report_has_the_answers_above_it_and_the_notebooks_present_name(api, notebook):
    api.play(*[say(f"Answer {word}.") for word in ("old", "gone", "last", "apart", "new")])
    cells = [f"%%agent\n{words}" for words in "ABC"]
    book = notebook(*cells, "%agent report findings.md", "%%agent --new\nD")
    for index in (1, 2, 3, 5):
        book.run(index)
    book.rename("study.ipynb")
    nbformat.write(nbformat.v4.new_notebook(), book.folder / "notebook.ipynb")

    def report():
        expect(book.run(3)).to_contain_text("Wrote")
        text = (book.folder / "findings.md").read_text()
        assert "Findings of study.ipynb" in text
        return re.findall(r"Answer (\w+)", text)

    do(book, 2, "notebook:delete-cell")
    assert report() == ["old", "last"]
    book.write(1, "%%agent\nA again")
    book.run(1)
    assert report() == ["new", "last"]
    assert len(api.requests) == 5


def test_the_agent_sees_an_unsaved_plot_of_an_earlier_kernel(api, notebook):
    plot = "import matplotlib.pyplot as plt\nprint(6 * 7)\nplt.plot([1, 2]);"
    book = notebook(plot, "%load_ext ctx_magic", "%%agent\nLook.", loads=False)
    api.play(call("file_read", path="notebook:"), say("It rises."))
    book.run(0)
    book.panel("p => p.sessionContext.restartKernel()")
    book.wait_until_idle()
    book.run(1)
    expect(book.run(2)).to_contain_text("It rises.")
    assert "42\n[picture]" in api.results()[0]
    assert len(book.events("observation")[0]["images"]) == 1


def test_the_button_and_export_work_in_a_reopened_notebook(api, notebook):
    loader = "%load_ext ctx_magic\n%config AgentSettings.model = 'claude-haiku-4-5'"
    book = notebook(loader, loads=False)
    page = book.page

    def export():
        book.command("ctx-magic:export")
        button(page, "Export").click()
        return page.locator(".ctx-export")

    expect(export()).to_contain_text("Run All first")
    button(page.locator(".jp-Dialog"), "Close").click()
    book.close()
    book.open()
    api.play(say("Hello to you."))
    page.locator(".jp-Toolbar [data-command='ctx-magic:agent-cell']").click()
    expect(book.cell(1).locator(".cm-content")).to_be_focused()
    page.keyboard.type("Hello.")
    page.keyboard.press("Shift+Enter")
    expect(book.finish(1)).to_contain_text("Hello to you.")
    assert api.requests[0]["model"] == "claude-haiku-4-5"
    expect(export()).to_contain_text("notebook-export.ipynb")
    button(page.locator(".jp-Dialog"), "Close").click()
    assert "Hello to you." in str(nbformat.read(book.folder / "notebook-export.ipynb", 4))


def test_approval_order_and_replay_in_notebook_7(api, stage, notebook):
    _, lab, lab_page = stage
    book = notebook("%load_ext ctx_magic", "%%agent\nA", "%%agent\nB", loads=False)
    page = book.page = lab_page.context.browser.new_page()
    try:
        page.add_init_script(EXPOSE_THE_APP)
        page.goto(f"{lab.url}/notebooks/{book.folder.name}/notebook.ipynb?token={lab._token}")
        expect(page.locator("body[data-notebook='notebooks'] .jp-Cell")).to_have_count(3)
        book.panel("p => p.sessionContext.ready")
        book.wait_until_idle()
        api.play(say("Second."), python("a = 6 * 7"), say("First."))
        book.run(0)
        book.run(2)
        button(book.start(1), "Allow once").click()
        expect(book.finish(1)).to_contain_text("First.")
        assert "Second." not in api.seen()
        book.panel("p => p.sessionContext.restartKernel()")
        book.wait_until_idle()
        book.run(0)
        expect(book.run(1)).to_contain_text("Replayed from")
        assert len(api.requests) == 3
    finally:
        page.close()
        book.page = lab_page
