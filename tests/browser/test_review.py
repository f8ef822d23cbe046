"""Reviewing and correcting a map's table."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.test_steering import Held, type_in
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
    for typed, outcome in (("many", "does not fit"), ("41", "41 corrected")):
        table.press("Enter")
        keys.type(typed)
        keys.press("Enter")
        expect(review).to_contain_text(outcome)
    review.get_by_label("Show").select_option("all")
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
