"""What a run shows, and what is left of it after a reload, a Stop or a double click."""

import re
from textwrap import indent

from playwright.sync_api import expect

from tests.browser.test_steering import AUTO, Held, button, plan, python, type_in
from tests.support.endpoint import call, say
from tests.support.kernel import wait_for
from tests.support.lab import Notebook

RICH = """import pandas as pd
from IPython.display import HTML, JSON, Math, display
display(HTML('<b>Bold</b><img src="leak.png" onerror="hit=1"><style>body {display: none}</style>'))
display(HTML("<script>window.hit = 1</script>"))
display(Math(r"\\alpha^2"))
display(JSON({"species": ["Gentoo"]}))
pd.DataFrame({"mass": [3700, 5076]}).style.highlight_max(color="#2e7d32")"""
BARS = """import os, time, tqdm, tqdm.auto
print("Counting")
for kind in (tqdm, tqdm.auto):
    for n in kind.tqdm(range(4), desc=kind.__name__, mininterval=0):
        while n == 2 and not os.path.exists(kind.__name__):
            time.sleep(0.01)"""
STUBBORN = """import time, matplotlib.pyplot as plt
plt.figure(figsize=(4, 2))
plt.plot([1, 2])
plt.show()
print("Looping")
while True:
    try:
        time.sleep(1)
    except Exception:
        pass"""


def test_rich_output_shows_safely_and_comes_back_on_replay(api, notebook):
    book, requested = notebook(f"{AUTO}\nShow."), []
    book.page.on("request", lambda request: requested.append(request.url))
    api.play(python(RICH), say("Shown: \\(R^2\\) and\n$$\na\n+ b\n$$\n\\[c^3\\]"))
    for is_replay in (False, True):
        output = book.run(1)
        expect(output.get_by_text("Replayed from")).to_have_count(int(is_replay))
        cell = output.locator(".ctx-display td", has_text="5076")
        expect(cell).to_have_css("background-color", "rgb(46, 125, 50)")
        expect(output.locator(".ctx-display b")).to_be_visible()
        expect(output.locator("mjx-container")).to_contain_text(["α2", "R2", "a+b", "c3"])
        expect(output.locator(".jp-RenderedJSON")).to_contain_text("species")
    assert book.page.evaluate("window.hit") is None
    assert [url for url in requested if "leak" in url] == []
    [result] = api.results()
    assert all(text in result for text in ("**Bold**", r"\alpha^2", '["Gentoo"]', "| 1 | 5076 |"))


def test_a_maps_values_show_as_they_are(api, notebook):
    book = notebook("items = ['a']", f"{AUTO} --map items\nName it.")
    api.play(say("2*3*4 __future__"))
    book.run(1)
    expect(book.run(2).locator("td:visible").first).to_contain_text("2*3*4 __future__")


def test_printing_and_progress_bars_show_while_a_step_runs(api, notebook):
    book = notebook(f"{AUTO}\nCount.")
    api.play(python(BARS), say("Counted."))
    printed = book.start(1).locator(".ctx-card .ctx-printed")
    for name in ("tqdm", "tqdm.auto"):
        expect(printed).to_contain_text(re.compile(rf"Counting[\s\S]*{name}: +50%.*2/4"))
        (book.folder / name).touch()
    expect(book.finish(1)).to_contain_text("Counted.")
    assert re.findall(r"(\d)/4", api.results()[0]) == ["4", "4"]
    expect(book.output(1)).not_to_contain_text("Variables:")


def test_an_answer_stays_in_view_and_its_bars_can_be_picked(api, notebook):
    book = notebook(f"{AUTO}\nOne.", f"{AUTO}\nTwo.")
    table = "| Species | Mass |\n|-|-|\n| Gentoo | heavy |\n\n" + "More. " * 900 + "The end."
    held = Held(say(f"## Found\n\n{table}"))
    api.play(held, say("Noted."), say("**Adelie** is lightest.") + plan(Weigh="done"), say("Done."))
    output = book.start(1)
    wait_for(held.asked.is_set)
    type_in(output.get_by_label("Send the agent a note"), "Use grams")
    expect(output).to_contain_text("To be sent")
    held.release.set()
    expect(book.finish(1).get_by_role("cell", name="Gentoo")).to_be_visible()
    last = output.locator("p:visible", has_text="The end.")
    expect(last).to_have_text("More. " * 900 + "The end.")
    expect(book.run(2).locator("strong:visible", has_text="Adelie")).to_be_visible()
    book.output(2).locator(".ctx-chart [data-event]").first.click()
    expect(book.output(2).locator(".ctx-blocks")).to_contain_text("Two.")
    expect(book.output(2).locator(".ctx-blocks")).not_to_contain_text("lightest")
    button(book.output(2), "Close").click()
    expect(book.output(2).locator(".ctx-blocks")).to_be_hidden()


def test_a_double_click_approves_one_call_and_a_denial_ends_the_reply(api, notebook):
    book = notebook("%%agent\nGo.", "[name in globals() for name in 'abc']")
    api.play(python("a = 1") + python("b = 2") + python("c = 3"), say("Finished."))
    output = book.start(1)
    button(output, "Allow once").click()
    # The second click is sent as soon as there is a button for it, however slow the machine is.
    book.page.wait_for_function(
        """() => {
            const question = document.querySelector(".ctx-question");
            if (!question.textContent.includes("b = 2")) return false;
            question.querySelector("button").click();
            return true;
        }"""
    )
    button(output, "Deny").click()
    expect(book.finish(1)).to_contain_text("Finished.")
    expect(book.run(2)).to_contain_text("[True, False, False]")
    assert "not run" in api.results()[2]


def test_stop_ends_a_stubborn_loop_and_loses_nothing(api, notebook):
    book = notebook(f"{AUTO}\nGo.", "%agent continue")
    api.play(plan(Load="doing", Plot="todo"), python(STUBBORN) + python("1"), say("Finished."))
    output = book.start(1)
    expect(output.locator(".ctx-card .ctx-printed")).to_have_text("Looping")
    type_in(output.get_by_label("Send the agent a note"), "Leave out 2020")
    type_in(output.get_by_label("Add to the plan"), "Cite")
    expect(output).to_contain_text("learns of your edit")
    button(output, "Stop").click()
    expect(book.finish(1)).to_contain_text("3 steps, 1 stopped")
    expect(output.locator("img")).to_have_count(1)
    expect(output).not_to_contain_text("failed")
    expect(book.run(2)).to_contain_text("Finished.")
    assert "Leave out 2020" in api.seen()
    assert "- [ ] Cite" in api.seen()


def test_stop_ends_a_stubborn_loop_in_the_users_own_function(api, notebook):
    book = notebook(f"def scrape():\n{indent(STUBBORN, '    ')}", f"{AUTO}\nGo.", "6 * 7")
    api.play(python("scrape()"))
    book.run(1)
    output = book.start(2)
    expect(output.locator(".ctx-card .ctx-printed")).to_have_text("Looping")
    button(output, "Stop").click()
    expect(book.finish(2)).to_contain_text("1 step, 1 stopped")
    expect(book.run(3)).to_contain_text("42")


def test_an_item_stays_removed_when_the_model_rewords_it(api, notebook):
    book = notebook(f"{AUTO}\nGo.")
    held = Held(plan(Load="done", **{"Draw the masses": "doing"}))
    api.play(plan(Load="doing", Plot="todo"), held, say("Finished."))
    item = book.start(1).get_by_label("Plan item 2")
    item.fill("")
    item.press("Enter")
    expect(book.output(1)).to_contain_text("learns of your edit")
    held.release.set()
    book.finish(1)
    assert [item["text"] for item in book.events("plan")[-1]["items"]] == ["Load"]


def test_stop_under_run_all_skips_the_cells_below(api, notebook):
    book = notebook("%%agent\nGo.", "ran = True", "'ran' in globals()")
    api.play(python("a = 1"))
    book.command("notebook:run-all-cells")
    expect(book.output(1).locator(".ctx-question")).to_be_visible()
    button(book.output(1), "Stop").click()
    expect(book.finish(1)).to_contain_text("Interrupted")
    expect(book.cell(3).locator(".jp-InputPrompt")).not_to_contain_text("*")
    book.wait_until_idle()
    expect(book.run(3)).to_contain_text("False")


def test_quick_cells_leave_no_error_in_the_console(api, notebook):
    book, errors = notebook(*[f"%%agent\nNumber {n}." for n in range(3)]), []
    api.play(*[say("Yes.")] * 3)
    book.page.on("pageerror", lambda error: errors.append(str(error)))
    book.page.on(
        "console", lambda line: "initialize model" in line.text and errors.append(line.text)
    )
    book.command("notebook:run-all-cells")
    book.finish(3)
    book.page.wait_for_timeout(2500)
    book.command("notebook:run-all-cells")
    expect(book.output(3)).to_contain_text("Replayed")
    book.page.wait_for_timeout(2500)  # anywidget gives up on a widget after two seconds.
    assert errors == []


def test_a_question_and_stop_outlive_a_reload(api, notebook):
    book = notebook("%%agent\nGo.")
    api.play(python("a = 1"), python("import time; time.sleep(200)"))
    expect(book.start(1).locator(".ctx-question")).to_contain_text("a = 1")
    book.reload()
    expect(book.output(1).locator(".ctx-question")).to_contain_text("a = 1")
    button(book.output(1), "For this cell").click()
    expect(book.output(1).locator(".ctx-card")).to_contain_text("running…")
    button(book.output(1), "Stop").click()
    expect(book.output(1)).to_contain_text("Interrupted")
    expect(book.output(1).locator(".ctx-card")).to_have_count(0)


def test_a_run_that_ended_meanwhile_shows_its_answer_in_an_unsaved_cell(api, notebook):
    book = notebook()
    api.play(held := Held(say("Finished **alone**.")))
    book.panel("p => { p.model.sharedModel.addCell({cell_type: 'code', source: '%%agent\\nGo.'}) }")
    expect(book.start(1).locator(".ctx-card")).to_be_visible()
    wait_for(held.asked.is_set)
    book.leave()
    held.release.set()
    wait_for(lambda: book.events("end"))
    book.attach()
    expect(book.output(1)).to_contain_text("Finished alone.")
    saved = book.save().cells[1]
    assert (saved.source, saved.execution_count) == ("%%agent\nGo.", 2)
    assert "Finished **alone**." in str(saved.outputs)


def test_a_second_tab_can_answer(api, notebook, stage):
    book = notebook("%%agent\nGo.")
    api.play(call("user_ask", question="Grams?"), say("In grams."))
    expect(book.start(1).locator(".ctx-question")).to_be_visible()
    with stage[1].page(book.page.context.browser) as page:
        other = book.in_page(page)
        type_in(other.output(1).get_by_label("Your answer"), "Yes")
        expect(other.output(1).get_by_text("In grams.")).to_have_count(1)
    expect(book.finish(1).get_by_text("In grams.")).to_have_count(1)


def test_a_server_without_the_front_end_says_once_what_to_install(api, stage):
    _, lab, usual = stage
    with lab.page(usual.context.browser, without="anywidget") as page:
        book = Notebook(lab, page, "%load_ext ctx_magic", "%%agent\nOne.", "%%agent\nTwo.")
        book.run(0)
        for index in (1, 2):
            api.play(python(f"if True:\n    a = {index}"), say("Finished."))
            output = book.start(index)
            expect(output.locator(".jp-Stdin")).to_contain_text("Run Python")
            assert output.locator(".ctx-asked pre").inner_text() == f"if True:\n    a = {index}"
            expect(output.get_by_text("Waiting for you")).to_be_visible()
            expect(output.locator(".jupyter-widgets")).to_have_count(0)
            type_in(output.locator(".jp-Stdin-input"), "y")
            expect(book.finish(index)).to_contain_text("Finished.")
        expect(page.get_by_text("pip install anywidget")).to_have_count(1)
        book.close()
