"""Opening a number and a note, also in a saved notebook that is not trusted."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_steering import AUTO, python
from tests.support import samples
from tests.support.endpoint import say

ANSWER = f"""They weigh **3,601 g**, {"on and " * 40}on, or $99.5 billion
[source: birds.txt "are *very* heavy"].

| Kind | Mass |
|---|---|
| All | 3.6 kg |"""


@pytest.mark.slow
def test_a_number_and_a_note_open_their_sources(api, notebook):
    book = notebook(f"{AUTO}\nWeigh them.")
    (book.path.parent / "birds.txt").write_text("Notes\n\nBirds are very\nheavy.\n")
    api.play(python("print('mean', 7202 / 2)"), say(ANSWER), say(ANSWER))
    book.run(1)
    book.save()
    book.close()
    book.path.write_text(book.path.read_text().replace("Weigh them.", "Weigh them!"))
    book.open()
    assert not book.panel("p => p.model.cells.get(1).trusted")

    output = book.output(1)
    expect(output).to_contain_text("Numbers: 1 missing (99.5)")
    untraced, number = output.locator(".ctx-untraced"), output.locator(".ctx-evidence").first
    expect(untraced).to_have_css("background-color", "rgba(240, 179, 78, 0.35)")
    source, traced = number.get_by_text("mean 3601.0"), number.locator(".ctx-traced")

    def layout():
        """Return where the sentence's last number is, as seen from its first."""
        return [round(untraced.bounding_box()[n] - traced.bounding_box()[n]) for n in "xy"]

    closed = layout()
    expect(source).to_be_hidden()
    traced.click()
    expect(source).to_be_visible()
    expect(number.get_by_text("7202 / 2")).to_be_visible()
    assert layout() == closed
    below = output.locator("table").last.bounding_box()["y"]
    assert untraced.bounding_box()["y"] < source.bounding_box()["y"] < below

    output.get_by_text("1 quotation verified").click()
    output.get_by_text("[1] birds.txt, line 3").click()
    expect(output.locator("b", has_text="are very heavy")).to_be_visible()
    output.get_by_text("Open the source").click()
    expect(book.page.locator(".jp-FileEditor")).to_contain_text("Birds are very")
    book.command("application:close")


@pytest.mark.slow
def test_a_note_opens_a_pdf_at_its_page(api, notebook):
    book = notebook(f"{AUTO}\nWhere is it?")
    (book.path.parent / "a b.pdf").write_bytes(samples.pdf("Cover", "Contents", "Birds are heavy"))
    api.play(say('There [source: a b.pdf p. 999 "Birds are heavy"].'))
    output = book.run(1)
    output.get_by_text("[1] a b.pdf, page 3 · ✓ verified, page corrected").click()
    output.get_by_text("Open the source").click()
    # JupyterLab hands the file to the browser's own viewer, which takes the page from the address.
    viewer = book.page.frame_locator(".jp-PDFContainer iframe").locator("object")
    expect(viewer).to_have_attribute("data", re.compile(r"^blob:.*#page=3$"))
    book.command("application:close")
