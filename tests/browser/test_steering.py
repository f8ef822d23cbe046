"""Clicks and keys while a cell runs."""

import threading

from playwright.sync_api import expect

from tests.support.endpoint import Reply, call, say
from tests.support.kernel import wait_for

AUTO = "%%agent --approve auto"


def python(code):
    return call("python_run", code=code)


def plan(**items):
    return call("plan_update", items=[{"text": t, "status": s} for t, s in items.items()])


def button(output, name):
    return output.get_by_role("button", name=name, exact=True)


def type_in(box, text):
    expect(box).to_be_enabled()
    box.select_text()
    box.press_sequentially(text)
    box.press("Enter")


class Held:
    """A reply that waits until the test lets it go."""

    def __init__(self, reply):
        self.reply, self.asked, self.release = reply, threading.Event(), threading.Event()

    def __call__(self, *_):
        self.asked.set()
        self.release.wait(60)
        return self.reply


def test_approve_deny_answer_and_go_on(api, notebook):
    book = notebook("%%agent --max-turns 7\nGo.", "[name in globals() for name in 'abcd']")
    api.play(
        python("a = 1  # \u202e"),
        python("b = 2"),
        call("file_write", path="run.py", content="x = 1\n"),
        python("c = 3"),
        python("d = 4"),
        call("user_ask", question="Grams or ounces?"),
        say("Finished."),
    )
    output = book.start(1)
    question = output.locator(".ctx-question")
    expect(question.locator("pre")).to_have_text("a = 1  # \\u202e")
    button(output, "Allow once").click()
    expect(question).to_contain_text("b = 2")
    question.get_by_label("Why not?").fill("too risky")
    button(output, "Deny").click()
    expect(question.locator(".ctx-added").last).to_have_text("+x = 1")
    button(output, "Deny").click()
    expect(question).to_contain_text("c = 3")
    expect(button(output, "For this cell")).to_be_enabled()
    button(output, "For this cell").press("Enter")
    expect(question).to_contain_text("Grams or ounces?")
    type_in(question.get_by_label("Your answer"), "grams")
    expect(question).to_contain_text("7 more turns")
    button(output, "Yes").click()

    expect(book.finish(1)).to_contain_text("Finished.")
    expect(book.run(2)).to_contain_text("[True, False, True, True]")
    assert "too risky" in api.results()[1]
    assert "grams" in api.seen().partition(api.results()[5])[2]  # The answer follows the result.
    assert not (book.folder / "run.py").exists()


def test_the_keyboard_alone_will_do(api, notebook):
    book = notebook("%%agent\nGo.", "")
    api.play(python("a = 1"), say("Finished."))
    keyboard, output = book.page.keyboard, book.output(1)
    book.cell(1).locator(".cm-content").focus()
    keyboard.press("Shift+Enter")
    expect(button(output, "Allow once")).to_be_enabled()
    keyboard.press("Escape")
    keyboard.press("ArrowUp")
    for _ in range(30):
        keyboard.press("Tab")
        if book.page.evaluate("document.activeElement.textContent") == "Allow once":
            break
    keyboard.type("xdda")  # each is a command to the notebook
    keyboard.press("Enter")
    expect(output).to_contain_text("Finished.")
    assert len(book.sources()) == 3


def test_stop(api, notebook):
    book = notebook(f"{AUTO} --fresh\nGo.", "%%agent\nAsk.", "6 * 7")
    for cell, reply, sign in (
        (1, Reply(say("Word. ").content * 200, pause=0.2), "Word."),
        (1, call("shell_run", command="sleep 200"), "running…"),
        (1, python("while True: pass"), "running…"),
        (2, python("1"), "Allow once"),
    ):
        api.play(reply)
        output = book.start(cell)
        expect(output.locator(".ctx-card")).to_contain_text(sign)
        button(output, "Stop").click()
        expect(book.finish(cell)).to_contain_text("Interrupted")
        expect(output.locator(".ctx-card")).to_have_count(0)
    assert [end["status"] for end in book.events("end")] == ["interrupted"] * 4
    expect(book.run(3)).to_contain_text("42")


def test_notes_plan_noise_and_tools_reach_the_next_turn(api, notebook):
    book = notebook(f"{AUTO} --noise 0\nGo.")
    held, last = Held(python("40 + 2")), Held(say("Too soon."))
    api.play(plan(Load="doing", Plot="todo"), held, call("shell_run", command=">ran"), last)
    api.play(say("In French, then."))
    output = book.start(1)
    expect(output.locator(".ctx-recited")).to_contain_text("Last recited")
    output.get_by_label("Done: Load").check()
    type_in(output.get_by_label("Plan item 2"), "Plot in grey")
    type_in(output.get_by_label("Add to the plan"), "Cite")
    type_in(output.get_by_label("Send the agent a note"), "Leave out 2020")
    expect(output).to_contain_text("To be sent on the next turn: Leave out 2020")
    button(output, "Noise and tools").click()
    slider = output.get_by_label("Noise level")
    for _ in range(20):
        slider.press("ArrowRight")
    for name in ("brackets", "prose", "trailer", "shell_"):
        output.get_by_label(name, exact=True).click()
        expect(output.get_by_label(name, exact=True)).not_to_be_checked()
    expect(output).to_contain_text("noise and templates and tools takes effect on the next turn")
    expect(output.locator(".ctx-forms > div")).to_have_count(2)
    held.release.set()
    wait_for(last.asked.is_set)
    type_in(output.get_by_label("Send the agent a note"), "Answer in French")
    expect(output).to_contain_text("To be sent on the next turn: Answer in French")
    last.release.set()

    expect(book.finish(1)).to_contain_text("In French, then.")
    assert "Leave out 2020" in api.seen(2)
    assert "- [x] Load\n- [ ] Plot in grey\n- [ ] Cite" in api.seen(2)
    assert api.results()[2].startswith("<")
    assert not (book.folder / "ran").exists()
    settings = book.events("setup")[-1]["settings"]
    assert (settings["noise"], settings["templates"]) == (1, "tags")


def test_what_was_set_or_typed_before_stop_is_kept_for_that_run(api, notebook):
    book = notebook(f"{AUTO}\nGo.", "%%agent\nAnother.", "%agent continue")
    api.play(python("import time\ntime.sleep(200)"))
    output = book.start(1)
    expect(output.locator(".ctx-card")).to_contain_text("running…")
    button(output, "Noise and tools").click()
    output.get_by_label("shell_", exact=True).click()
    type_in(output.get_by_label("Send the agent a note"), "Use grams")
    output.get_by_label("Send the agent a note").press_sequentially("And also")
    button(output, "Stop").click()
    expect(book.finish(1)).to_contain_text("before this was sent: And also")
    api.play(say("Other."), call("shell_run", command=">ran"), say("Finished."))
    book.run(2)
    assert "Use grams" not in api.seen()
    book.command("notebook:delete-cell")
    expect(book.run(2)).to_contain_text("Finished.")
    assert "Use grams" in api.seen()
    assert not (book.folder / "ran").exists()


def test_a_click_leaves_a_half_drawn_figure_alone(api, notebook):
    book = notebook(f"{AUTO}\nGo.")
    waits = "open('drawing', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.01)"
    code = f"import os, time, matplotlib.pyplot as plt\nplt.plot([1])\n{waits}\nplt.plot([2]);"
    api.play(python(code), say("Drawn."))
    output = book.start(1)
    wait_for((book.folder / "drawing").exists)
    type_in(output.get_by_label("Send the agent a note"), "Hello")
    expect(output).to_contain_text("To be sent on the next turn: Hello")
    (book.folder / "go").touch()
    expect(book.finish(1).locator("img")).to_have_count(1)
    assert "Hello" not in api.results()[0]


def test_run_all_with_a_panel(api, notebook):
    book = notebook("%agent panel", "%%agent\nOne.", "%%agent\nTwo.", "a + b")
    api.play(python("a = 40"), say("First."), python("b = 2"), say("Second."))
    book.command("notebook:run-all-cells")
    panel = book.output(1)
    expect(book.output(2).locator(".ctx-question")).to_contain_text("a = 40")
    panel.get_by_label("Noise level").fill("0.75")
    expect(panel).to_contain_text("Your change to noise takes effect on the next turn")
    button(book.output(2), "Allow once").click()
    expect(panel.locator(".ctx-question")).to_contain_text("b = 2")
    button(panel, "Allow once").click()
    expect(book.finish(4)).to_contain_text("42")
    assert book.events("setup")[-1]["settings"]["noise"] == 0.75

    type_in(panel.get_by_label("Send the agent a note"), "Use metres")
    expect(panel).to_contain_text("To be sent in the next cell: Use metres")
    api.play(say("Third."))
    book.panel("p => p.model.cells.get(4).sharedModel.setSource('%%agent\\nThree.')")
    expect(book.start(4)).to_contain_text("Third.")
    assert "Use metres" in api.seen()


def test_picking_a_request_shows_what_the_model_saw(api, notebook):
    book = notebook(f"{AUTO}\nCount <b>all</b>.", "%agent panel")
    api.play(python("print('row\\n' * 9000)"), python("'later'"), say("Counted."))
    book.run(1)
    panel = book.run(2)
    chart, blocks = panel.locator(".ctx-chart"), panel.locator(".ctx-blocks")
    chart.press("ArrowLeft")
    expect(blocks).to_contain_text("later")
    chart.press("ArrowLeft")
    expect(panel).to_contain_text("Request 2:")
    expect(blocks).not_to_contain_text("later")
    expect(blocks).to_contain_text("Count <b>all</b>.")
    result = blocks.locator("details", has_text="result").last
    result.locator("summary").press("Enter")
    expect(result.locator("pre")).to_contain_text("cut here")
    assert result.locator("pre").text_content() == api.results(1)[0]
    with book.page.expect_popup() as popup:
        result.get_by_role("link").click()
    assert popup.value.inner_text("body").count("row") == 9000
    popup.value.close()


def test_the_panel_opens_the_requests_of_every_conversation_on_the_page(api, notebook):
    book = notebook("%%agent\nOwls?", "%%agent --new\nWrens?", "%agent panel")
    api.play(say("Night."), say("Dawn."))
    book.run(1)
    book.run(2)
    panel = book.run(3)
    for number, words in ((2, "Wrens?"), (1, "Owls?")):
        panel.locator(".ctx-chart").press("ArrowLeft")
        expect(panel.locator(".ctx-blocks")).to_contain_text(words)
        expect(panel).to_contain_text(f"Request {number}:")


def test_stars(api, notebook):
    book = notebook("%%agent --noise 0.5\nOne.", "%%agent\nTwo.", "%agent rate 2", "%agent rate")
    api.play(say("First."), say("Second."))
    for index in (1, 2, 3):
        book.run(index)
    expect(book.output(2).locator(".ctx-stars")).to_have_text("Rate★★☆☆☆")
    button(book.output(1), "4 of 5 stars").click()
    expect(book.output(1).locator(".ctx-stars")).to_have_text("Rate★★★★☆")
    rows = book.run(4).locator("tbody tr")
    expect(rows).to_contain_text(["★★★★☆", "★★☆☆☆"])
    expect(rows.first).to_contain_text("noise=0.5")


def test_sub_agents_ask_one_at_a_time_and_show_under_their_parent(api, notebook):
    book = notebook("%%agent\nGo.")

    def script(request, blocks):
        said = "".join(block.text for block in blocks if block.role == "user")
        if any(block.kind == "tool_result" for block in blocks):
            return say("Finished.")
        if "Task " in said:
            return python(f"print('{said[said.index('Task ') :][:6]}')")
        return call("agent_delegate", task="Task A") + call("agent_delegate", task="Task B")

    api.play(*[script] * 6)
    output = book.start(1)
    code = output.locator(".ctx-question pre")
    first = code.text_content()
    button(output, "Allow once").click()
    expect(code).to_have_text(first.translate(str.maketrans("AB", "BA")))
    button(output, "Allow once").click()
    expect(book.finish(1)).to_contain_text("2 steps, 2 sub-agents")
    expect(output).to_contain_text("done · 1 step · $")
    expect(book.run(1)).to_contain_text("no request, no cost")
    expect(output).to_contain_text("2 steps, 2 sub-agents")
