"""A running cell to which Jupyter no longer sends its outputs."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_page import do
from tests.browser.test_steering import button, python
from tests.support.endpoint import say

pytestmark = pytest.mark.slow


@pytest.fixture
def waiting(api, notebook):
    """A notebook whose second cell waits for an approval, and would be saved with its cost."""
    book = notebook("%%agent\nGo.")
    api.play(python("a = 1"), say("Finished."))
    expect(book.start(1).locator(".ctx-question")).to_be_visible()
    expect(book.output(1).locator(".ctx-record")).to_contain_text("1 turn")
    return book


def prompt(book):
    return book.cell(1).locator(".jp-InputPrompt")


def clear(book):
    do(book, 1, "notebook:clear-cell-output")


def cut_and_paste(book):
    do(book, 1, "notebook:cut-cell", "notebook:paste-cell-below")


def reword_and_reload(book):
    book.write(1, "%%agent\nGo on.")
    book.save()
    book.reload()


@pytest.mark.parametrize("act", [clear, cut_and_paste, reword_and_reload])
def test_the_cell_keeps_its_question_its_prompt_and_its_answer(waiting, act):
    act(waiting)
    expect(prompt(waiting)).to_have_text("[*]:")
    button(waiting.output(1), "Allow once").click()
    expect(prompt(waiting)).to_have_text("[2]:")
    expect(waiting.output(1).get_by_text("Finished.")).to_have_count(1)
    expect(waiting.output(1)).not_to_contain_text("Unfinished")
    assert len(waiting.sources()) == 2


def test_a_cell_that_is_run_again_keeps_its_question_until_its_turn(api, waiting):
    api.play(say("Went on."))
    waiting.write(1, "%%agent\nGo on.")
    output = waiting.start(1)
    button(output, "Allow once").click()
    expect(prompt(waiting)).to_have_text("[3]:")
    expect(output).to_contain_text("Went on.")
    expect(output).not_to_contain_text("Finished.")


def test_a_run_whose_kernel_is_gone_does_not_look_alive(waiting):
    waiting.reload()
    expect(prompt(waiting)).to_have_text("[*]:")
    waiting.panel("p => p.sessionContext.restartKernel()")
    expect(prompt(waiting)).to_have_text("[ ]:")
    expect(waiting.output(1).get_by_text("Unfinished when last seen · by then $")).to_be_visible()


def test_an_unsaved_cell_of_a_renamed_notebook_comes_back_in_its_place(api, notebook):
    book = notebook("%%agent\nOne.", "1 + 1")
    api.play(say("First."), python("a = 1"))
    book.run(1)
    book.rename("study.ipynb")
    do(book, 1, "notebook:insert-cell-below")
    book.write(2, "%%agent\nTwo.")
    expect(book.start(2).locator(".ctx-question")).to_be_visible()
    book.reload()
    expect(book.output(2).locator(".ctx-question")).to_be_visible()
    assert book.sources()[2:] == ["%%agent\nTwo.", "1 + 1"]


def test_a_copy_of_a_cell_adds_nothing_to_the_notebooks_cost(api, notebook):
    book = notebook("%%agent\nOne.", "%%agent\nTwo.")
    api.play(say("First."), say("Second."))
    book.run(1)
    do(book, 1, "notebook:duplicate-below")
    book.run(3)
    paid = sum(cell.outputs[0].metadata.ctx_magic.dollars for cell in book.save().cells[1::2])
    expect(book.page.locator(".ctx-cost")).to_contain_text(f"${paid:.3f}")
