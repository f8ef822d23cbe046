"""What a notebook keeps, and the JupyterLab extension."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.test_steering import AUTO, Held, button, plan, python
from tests.support.endpoint import call, say


def test_reopening_with_a_new_kernel(api, notebook):
    book = notebook(f"{AUTO}\nOne.", "%agent panel", "%%agent\nTwo.")
    api.play(plan(Weigh="done"), say("Gentoo is heaviest."), plan(Measure="doing") + python("1"))
    book.run(1)
    expect(book.run(2).locator(".ctx-card")).to_be_visible()
    expect(book.start(3).locator(".ctx-question")).to_be_visible()
    book.page.wait_for_function(
        "JSON.stringify(jupyterapp.shell.currentWidget.model.toJSON().cells[3]).includes('Measure')"
    )
    assert "widget-view" not in str(book.save())  # though a cell is still running
    book.close()
    book.open()
    for is_trusted in (True, False):
        expect(book.output(1)).to_contain_text("Gentoo is heaviest.")
        expect(book.output(1).get_by_text("Weigh", exact=True)).to_be_visible()
        expect(book.output(1)).to_contain_text("2 turns · cache share")
        expect(book.output(3).get_by_text("Measure", exact=True)).to_be_visible()
        for index in (1, 2):
            bar = book.output(index).locator(".ctx-bars > [title] > div").first
            expect(bar).to_be_visible()
            expect(bar).to_have_css("background-color", "rgb(240, 179, 78)")
        expect(book.page.locator(".jp-Notebook")).not_to_contain_text("model not found")
        expect(book.page.locator(".ctx-live")).to_have_count(0)
        assert book.panel("p => p.model.cells.get(1).trusted") == is_trusted
        if is_trusted:
            book.close()
            book.path.write_text(book.path.read_text().replace("One.", "One!"))
            book.open()


def test_a_restart_takes_the_controls_away(api, notebook):
    book = notebook("%%agent\nGo.")
    api.play(plan(Measure="doing") + python("1"))
    expect(book.start(1).locator(".ctx-question")).to_be_visible()
    book.panel("p => p.sessionContext.restartKernel()")
    expect(book.page.locator(".ctx-live")).to_have_count(0)
    expect(book.output(1).locator(".ctx-record, :text('Starting')").first).to_be_visible()


def test_markup_stays_text(api, notebook):
    book = notebook("%%agent\nGo.", "%agent panel")
    image = f"{api.url}/leak.png"
    evil = f"<script>window.hit=1</script><img src={image} onerror=window.hit=1> ![a]({image})"
    formula = rf"$\style{{background:url({image})}}{{x}}$ \(\bbox[background:url({image})]{{x}}\)"
    name = "<img src=leak.png onerror=window.hit=1>.txt"
    api.play(
        say(evil) + plan(**{evil + formula: "doing"}) + call("file_write", path=name, content=evil),
        python(f"print({evil!r})"),
        call("user_ask", question=evil),
        *[say(f'{evil} {formula} $5 or $10, $y^2$ [source: {name} "{evil}"]')] * 2,
    )
    requested = []
    book.page.on("request", lambda request: requested.append(request.url))
    output = book.start(1)
    expect(output.locator(".ctx-question")).to_contain_text(evil)
    expect(output.get_by_label("Plan item 1")).to_have_value(evil + formula)
    button(output, "Allow once").click()
    expect(output.locator(".ctx-title")).to_have_text(evil)
    button(output, "Answer").click()
    book.finish(1)
    expect(output).to_contain_text(f"Files: {name} (created)")
    expect(output).to_contain_text("<script>window.hit=1</script>", use_inner_text=True)
    expect(output).to_contain_text("$5 or $10", use_inner_text=True)
    expect(output.locator("mjx-container").last).to_contain_text("y2")
    assert all("y2" in math for math in output.locator("mjx-container").all_text_contents())
    book.run(2).locator(".ctx-chart").press("Enter")
    expect(book.output(2).locator(".ctx-blocks")).to_contain_text("<script>")

    expect(book.page.locator(".jp-OutputArea :is(img, script)")).to_have_count(0)
    assert book.page.evaluate("window.hit") is None
    assert [url for url in requested if "leak" in url] == []


@pytest.mark.parametrize("way", ["button", "shortcut", "palette"])
def test_making_an_agent_cell(api, notebook, way):
    book = notebook("x = 1", loads=False)
    page = book.page
    book.cell(0).locator(".cm-content").click()
    if way == "button":
        page.locator(".jp-Toolbar [data-command='ctx-magic:agent-cell']").click()
    elif way == "shortcut":
        page.keyboard.press("Escape")
        expect(book.cell(0)).to_be_focused()
        page.keyboard.press("Alt+a")
    else:
        page.keyboard.press("Control+Shift+C")
        page.locator(".lm-CommandPalette-input").fill("New Agent Cell")
        page.locator(".lm-CommandPalette-item", has_text="New Agent Cell").click()
    expect(book.cell(2).locator(".cm-content")).to_be_focused()
    page.keyboard.type("Hello.")
    assert book.sources() == ["x = 1", "%load_ext ctx_magic", "%%agent\nHello."]
    if way == "button":
        api.play(say("Hello to you."))
        page.keyboard.press("Shift+Enter")
        expect(book.output(2)).to_contain_text("Hello to you.")


def test_prose_is_markdown_and_flags_complete(notebook):
    book = notebook("")
    editor, keyboard = book.cell(1).locator(".cm-content"), book.page.keyboard
    editor.click()
    keyboard.type("%%agent --max-t")
    expect(editor).to_have_attribute("data-language", "markdown")
    expect(book.cell(1).locator(".jp-mod-completer-enabled")).to_have_count(1)
    keyboard.press("Tab")
    book.page.locator(".jp-Completer-item", has_text="--max-turns").click()
    expect(editor).to_have_text("%%agent --max-turns")
    editor.fill("x = 1")
    expect(editor).to_have_attribute("data-language", "python")


def test_cost_insertion_and_export(api, notebook):
    book = notebook(f"{AUTO} --to one\nOne.", f"{AUTO} --to two\nTwo.", "one.cost + two.cost")
    codes = ["\na = '<b>&amp;'\n\n\nif a:\n\tb = 1", "c = 2"]
    held = Held(say("Second."))
    api.play(*map(python, codes), say("First."), held)
    output = book.run(1)
    book.start(2)
    held.release.set()
    cost = float(book.run(3).locator("pre").inner_text())
    expect(book.page.locator(".ctx-cost")).to_have_text(
        re.compile(rf"Agent: \${cost:.3f} · cache \d+%")
    )

    output.get_by_text("2 steps").click()
    for step in output.locator("details details").all():
        step.locator("summary").click()
        button(step, "Insert as cell").click()
    assert book.sources()[2:4] == codes

    book.page.get_by_role("menuitem", name="File").click()
    book.page.get_by_role("menuitem", name="Export Agent Runs…").click()
    book.page.locator(".jp-Dialog input").fill("my {copy}.ipynb")
    button(book.page, "Export").click()
    expect(book.page.locator(".ctx-export")).to_contain_text("my {copy}.ipynb")
    button(book.page.locator(".jp-Dialog"), "Close").click()
    exported = nbformat.read(book.folder / "my {copy}.ipynb", 4)
    assert any("c = 2" in cell.source for cell in exported.cells)
