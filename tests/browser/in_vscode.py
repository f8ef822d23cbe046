"""The tutorial, and the cell's other controls, in VS Code. `./run vscode FOLDER` runs these.

They need Node 22 and code-server on PATH. conda-forge's `code-server` (4.114) brings both.
In FOLDER, clone Microsoft's vscode-jupyter (at 3d24702e0) and vscode-notebook-renderers
(at 82edc1f), and build them:

    cd vscode-jupyter
    npm ci --ignore-scripts
    VSC_VSCE_TARGET=web node build/ci/postInstall.js  # "web" skips a download that is not needed
    npm run esbuild-release
    cd ../vscode-notebook-renderers
    npm ci --ignore-scripts
    node build/postInstall.js
    npm run build:client  # about seven minutes
    npm run build:extension
"""

import os

import pytest
from playwright.sync_api import expect

from tests.browser.test_steering import button, plan, python, type_in
from tests.conftest import KEY
from tests.docs.test_walkthroughs import GAP, HEAVIER, Page, word_text
from tests.support.endpoint import Endpoint, call, say
from tests.support.kernel import wait_for
from tests.support.lab import open_browser
from tests.support.vscode import Notebook, VSCode

EXTENSIONS = os.environ.get("VSCODE_EXTENSIONS")
LOAD = "%load_ext ctx_magic"
pytestmark = [pytest.mark.skipif(not EXTENSIONS, reason="needs VS Code"), pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Endpoint() as api, open_browser() as browser:
        home = tmp_path_factory.mktemp("vscode")
        editor = VSCode(home, EXTENSIONS, ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY=KEY)
        try:
            yield api, editor, editor.page(browser)
        finally:
            editor.close()


@pytest.fixture
def notebook(stage, api):
    _, editor, page = stage
    opened = []

    def open_notebook(*cells):
        opened.append(Notebook(editor, page, *cells))
        opened[-1].run(0)
        return opened[-1]

    yield open_notebook
    for book in opened:
        book.close()


def press(outputs, name):
    """Use the keyboard on a new button. VS Code may still move it, and a click would miss."""
    expect(button(outputs, name)).to_be_enabled()
    button(outputs, name).press("Enter")


def test_the_tutorial(api, notebook):
    load, ask, look, follow_up, value, change, report = Page("tutorial.md").cells
    api.play(plan(Compare="doing"), python(GAP), plan(Compare="done"), say(HEAVIER % 805))
    api.play(python("print((df.species == 'Gentoo').sum())"), call("result_submit", value=124))
    book = notebook(load, ask, look, follow_up, value, report)
    shown = book.outputs

    book.start(1)
    expect(shown.get_by_label("Plan item 1")).to_have_value("Compare")
    expect(shown.locator(".ctx-card")).to_contain_text("of 128k tokens")
    shown.locator(".ctx-chart [data-event]").first.click()
    expect(shown.locator(".ctx-blocks")).to_contain_text("Which species")
    button(shown, "Allow once").click()
    shown.locator(".ctx-traced").click()
    expect(shown.locator(".ctx-evidence").get_by_text('gap["Gentoo"]').first).to_be_visible()
    book.start(3)
    press(shown, "Allow once")
    book.run(4)
    expect(shown.get_by_text("124", exact=True).last).to_be_visible()

    sent = len(api.requests)
    book.close()
    book.open()
    expect(shown.get_by_title("Computed from step")).to_be_visible()
    book.restart()
    book.run(0, 1, 2, 3, 4)
    expect(shown.get_by_text("Replayed")).to_have_count(2)
    assert len(api.requests) == sent

    api.play(say(HEAVIER % 756), call("result_submit", value=90))
    book.append(0, change)
    book.restart()
    book.run(0)
    for cell in (1, 3):
        book.start(cell)
        press(shown, "Refresh")
        book.finish(cell)
    book.run(5)
    assert "756" in word_text(book.path.with_name("findings.docx"))
    assert len(api.requests) == sent + 2


def test_stop_and_the_editors_own_interrupt(api, notebook):
    book = notebook(LOAD, "%%agent --approve auto\nSpin.", "%%agent\nAsk.")
    api.play(python("while True: pass"), python("1"))
    book.start(1)
    expect(book.outputs.locator(".ctx-card")).to_contain_text("running…")
    button(book.outputs, "Stop").click()
    book.finish(1)
    book.start(2)
    expect(button(book.outputs, "Allow once")).to_be_visible()
    book.page.get_by_role("button", name="Interrupt").click()
    book.finish(2)
    assert all("Interrupted" in str(cell.outputs) for cell in book.save().cells[1:])


def test_the_review_table(api, notebook):
    book = notebook(LOAD, "%%agent --map *.txt --schema int --to out\nSize?", "out[0].value * 2")
    book.path.with_name("trial.txt").write_text("We enrolled 40 women.")
    api.play(call("result_submit", value=40, evidence={"value": "40 women"}))
    book.run(1)
    review = book.outputs.locator(".ctx-review")
    expect(review.locator("mark")).to_have_text("40 women")
    type_in(review.get_by_label("Corrected value"), "41")
    expect(review).to_contain_text("41 corrected")
    expect(book.outputs.locator("table:visible")).to_have_count(1)
    book.run(2)
    expect(book.outputs.get_by_text("82", exact=True)).to_be_visible()
    book.close()
    book.open()
    expect(book.outputs.locator("table:visible")).to_contain_text("41 corrected")
    expect(book.outputs.locator("body")).not_to_contain_text("rror")


def test_a_proposed_change_is_shown_and_comes_as_a_new_cell(api, notebook):
    book = notebook(LOAD, "masses = [3, 4]\nsum(mases)", "%agent fix")
    api.play(call("file_edit", path="notebook:2", old="mases", new="masses"), say("A typo."))
    book.run(1, 2)
    expect(book.outputs.get_by_text("+sum(masses)", exact=True).last).to_be_visible()
    wait_for(lambda: len(book.save().cells) == 4)
    _, broken, _, mended = book.save().cells
    assert "mases" in broken.source and mended.source == "masses = [3, 4]\nsum(masses)"


def test_without_the_widgets_script_the_cell_is_plain(stage, api, notebook, request):
    script = stage[1].root / "anywidget.js"
    aside = script.rename(script.with_suffix(".aside"))
    request.addfinalizer(lambda: aside.rename(script))
    size = "%%agent --map study*.md --schema int --to out\nSize?"
    correct = "out.correct('study.md', 'value', 41)\nout[0].value * 2"
    book = notebook(LOAD, "%%agent\nAdd.", size, correct)
    book.path.with_name("study.md").write_text("Of them, 40 men came.")
    api.play(python("total = 40 + 2\nprint(total)"), say("Added."))
    api.play(call("result_submit", value=40, evidence={"value": "40 men"}))
    book.start(1)
    expect(book.outputs.locator(".ctx-asked")).to_contain_text("total = 40 + 2")
    book.answer("Run Python?", "y")
    book.finish(1)
    expect(book.outputs.get_by_text("Variables: total (int)")).to_be_visible()
    book.run(2)
    expect(book.outputs.locator("table:visible")).to_contain_text("40 ✓")
    expect(book.outputs.get_by_text(".correct(label, field, value)")).to_be_visible()
    book.run(3)
    expect(book.outputs.get_by_text("82", exact=True)).to_be_visible()
