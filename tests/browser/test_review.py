"""Reviewing and correcting a map's table."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_steering import Held, type_in
from tests.support import samples
from tests.support.crews import item_of, submit
from tests.support.endpoint import Fault, call
from tests.support.kernel import wait_for

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.slow
def test_a_table_is_filtered_and_corrected_by_keyboard_and_saved(api, notebook):
    cell = "%%agent --map *.txt --schema int --concurrency 1 --to out\nSize?"
    book = notebook(cell, "print([result.value for result in out])")
    for name in "abc":
        (book.folder / f"{name}.txt").write_text(f"{MARKUP} We enrolled 40 women.")
    guess = call("result_submit", value=7)
    backed = call("result_submit", value=40, evidence={"value": "40 women"})
    api.play(backed, guess, guess, Fault(400, "invalid_request_error", "a bad item"))
    review = book.run(1).locator(".ctx-review")
    expect(review.locator("mark")).to_have_text("40 women")
    expect(review).to_contain_text(MARKUP)
    table, keys = review.get_by_role("group"), book.page.keyboard

    review.get_by_label("Show").select_option("failed")
    expect(table).to_contain_text("a bad item")
    review.get_by_label("Show").select_option("unsupported")
    expect(review).to_contain_text("No verified evidence")
    for typed, outcome in (("many", "schema: value: Input should be"), ("41", "41 corrected")):
        table.press("Enter")
        keys.type(typed)
        keys.press("Enter")
        expect(review).to_contain_text(outcome)
    review.get_by_label("Show").select_option("all")
    table.press("Home")
    table.press("a")
    expect(table).to_contain_text("40 accepted")
    keys.press("ArrowDown")
    expect(review).to_contain_text("The model gave 7.")

    expect(book.run(2)).to_contain_text("[40, 41, None]")
    saved = json.dumps(book.save().cells[1].outputs)
    assert "41 corrected" in saved and "widget-view" not in saved


def test_the_table_of_a_map_that_ended_during_a_reload_can_be_corrected(api, notebook):
    book = notebook("%%agent --map *.txt --schema int --to out\nSize?", "out[0].value")
    (book.folder / "a.txt").write_text("We enrolled 40 women.")
    api.play(held := Held(call("result_submit", value=40, evidence={"value": "40 women"})))
    expect(book.start(1).locator(".ctx-card")).to_be_visible()
    wait_for(held.asked.is_set)
    book.leave()
    held.release.set()
    book.attach()
    review = book.output(1).locator(".ctx-review")
    type_in(review.get_by_label("Corrected value"), "41")
    expect(review).to_contain_text("41 corrected")
    expect(book.output(1).locator("table:visible")).to_have_count(1)
    expect(book.run(2)).to_contain_text("41")
    assert "41 corrected" in json.dumps(book.save().cells[1].outputs)
    book.reload()
    expect(review).to_contain_text("41 corrected")


@pytest.mark.slow
def test_records_are_screened_in_two_tabs_and_taken_up_after_a_restart(api, notebook, stage):
    book = notebook("%%agent --map refs.ris --schema bool --to out\nInclude?", "out.prisma()")
    entry = "TY  - JOUR\nTI  - Study {0} of {1}\nAU  - Li, A.\nAB  - About {1}, {2}.\nER  - \n"
    metals = ["zinc", "iron"] * 10
    records = (entry.format(number, metal, MARKUP) for number, metal in enumerate(metals))
    (book.folder / "refs.ris").write_text("".join(records))
    api.play(*[lambda _, blocks: submit("zinc" in item_of(blocks))] * len(metals))
    review = book.run(1).locator(".ctx-review")
    table, beside = review.get_by_role("group"), review.get_by_role("status")
    expect(table).to_contain_text("14 · Li · Study 14 of zinc")
    expect(beside).to_contain_text(f"About zinc, {MARKUP}.")

    table.focus()
    book.page.keyboard.type("nyn/study 17")  # faster than the kernel answers
    expect(review).to_contain_text("1 to 1 of 1")
    expect(beside).to_contain_text("Study 17 of iron")
    review.get_by_placeholder("Search").fill("")
    review.get_by_label("With value").select_option(label="value = true (9)")
    review.get_by_label("Show").select_option("unreviewed")
    expect(review).to_contain_text("1 to 8 of 8")
    expect(table).to_be_focused()  # In the menu, N would choose "not reported".
    type_in(review.get_by_label("Go to item"), "16")
    expect(beside).to_contain_text("Study 16 of zinc")

    book.save()
    with stage[1].page(book.page.context.browser) as page:
        other = book.in_page(page).output(1).locator(".ctx-review")
        review.get_by_label("Corrected value").fill("false")
        other.get_by_role("group").press("ArrowUp")
        expect(other.get_by_role("status")).to_contain_text("Study 14 of zinc")
    type_in(review.get_by_label("Reason"), "In mice")
    expect(beside).to_contain_text(re.compile("16 · value: false.*Reason: In mice"))

    book.panel("p => p.sessionContext.restartKernel()")
    expect(review).to_have_count(0)
    book.wait_until_idle()
    book.run(0)
    book.start(1)
    expect(beside).to_contain_text("Study 18 of zinc")
    expect(review).to_contain_text("1 to 7 of 7")
    expect(book.run(2)).to_contain_text("'included': 8")


@pytest.mark.slow
def test_a_value_links_to_its_page_of_the_file(api, notebook):
    book = notebook("%%agent --map *.pdf --schema int --to out\nSize?")
    (book.folder / "a b.pdf").write_bytes(data := samples.pdf("A trial", "We enrolled 40 women"))
    api.play(call("result_submit", value=40, evidence={"value": "40 women"}))
    link = book.run(1).locator(".ctx-review").get_by_role("link")
    expect(link).to_have_attribute("href", re.compile("/files/.*#page=2$"))
    assert book.page.request.get(link.get_attribute("href")).body() == data
