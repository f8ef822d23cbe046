"""The agent proposes changes to cells, and the user takes its code over."""

import re

import nbformat
from playwright.sync_api import expect

from tests.browser.test_steering import AUTO, button, python
from tests.support.endpoint import call, say
from tests.support.lab import Notebook

TYPO, MENDED = "masses = [3, 4]\nsum(mases)", "masses = [3, 4]\nsum(masses)"


def edit(number, old, new):
    return call("file_edit", path=f"notebook:{number}", old=old, new=new)


def run_all(book, command="notebook:run-all-cells"):
    last = len(book.sources()) - 1
    book.panel(f"p => p.model.cells.get({last}).clearExecution()")
    book.command(command)
    return book.finish(last)


def test_a_fix_is_accepted_undone_and_never_applied_twice(api, notebook, stage):
    book = notebook(TYPO, "%agent fix", "'end'")
    saved = book.path.read_bytes()
    on_disk = call("file_edit", path=book.path.name, old="mases", new="masses")
    api.play(on_disk, edit(2, "mases", "masses"), say("A typo."))
    book.run(1)
    output = book.run(2)
    assert "is open" in api.results()[0] and book.path.read_bytes() == saved
    expect(output.locator(".ctx-minus")).to_have_text("- sum(mases)")
    assert book.sources()[1] == TYPO
    button(output, "Accept").click()
    assert book.sources()[1] == MENDED
    expect(book.cell(1)).to_be_focused()
    book.page.keyboard.press("Control+z")
    button(output, "Accept and run").click()
    expect(book.output(1)).to_have_text("[4]:7")

    assert book.save().cells[1].source == MENDED
    book.reload()
    with stage[1].page(book.page.context.browser) as page:
        for tab in (book, book.in_page(page)):
            expect(tab.output(2)).to_contain_text("Accepted.")
            expect(tab.output(2).locator(".ctx-proposals button")).to_have_count(0)
    expect(run_all(book)).to_contain_text("end")
    expect(book.output(2)).to_contain_text("There is no error")
    assert (book.sources()[1], len(api.requests)) == (MENDED, 3)


def test_without_the_extension_a_fix_and_the_agents_code_come_as_cells(api, stage):
    _, lab, usual = stage
    with lab.page(usual.context.browser, without="ctx-magic") as page:
        cells = ["%load_ext ctx_magic", f"{AUTO}\nGo.", "%agent code", TYPO, "%agent fix"]
        book = Notebook(lab, page, *cells)
        api.play(python("a = 41 + 1"), say("In `a`."), edit(4, "mases", "masses"), say("A typo."))
        for index in range(len(cells)):
            book.run(index)
        expect(book.output(4)).to_contain_text("A change to cell 4 is proposed")
        expect(book.cell(5)).to_contain_text("sum(masses)")
        sources = book.sources()
        assert "\na = 41 + 1\n" in sources[2] and sources[3:] == [TYPO, "%agent fix", MENDED]
        book.close()


def test_several_proposals_and_what_the_model_is_told(api, notebook):
    book = notebook("a = 1", "b = 2", "c = 3", "%%agent\nTidy up.", "%%agent\nAnd?")
    api.play(
        edit(2, "1", "10") + edit(3, "2", "20") + edit(4, "3", "30"),
        call("file_write", path="notebook:2+.md", content="<img src=x onerror=alert(1)>")
        + call("file_write", path="notebook:2+", content="a * 2"),
        say("Five."),
    )
    output = book.run(4)
    proposals = output.locator(".ctx-proposal")
    expect(proposals.nth(1)).to_contain_text("<img src=x")
    book.write(2, "b = 'mine'")
    expect(proposals.nth(3)).to_contain_text("the cell has changed")
    button(proposals.nth(4), "Reject").click()
    button(output, "Accept all and run").click()
    sources = book.sources()
    assert [sources[1], *sources[3:6]] == ["a = 10", "a * 2", "b = 'mine'", "c = 3"]
    expect(book.finish(3)).to_contain_text("20")

    output = book.run(6)
    expect(output).to_contain_text("Replayed")
    expect(output.locator(".ctx-proposal", has_text="Accepted")).to_have_count(3)
    expect(output.locator(".ctx-proposals button")).to_have_count(0)
    api.play(say("Noted."))
    book.run(7)
    assert book.sources() == sources
    assert "cell 2, which you proposed: the notebook now has it" in api.seen()
    assert "cell 3, which you proposed: it was not applied" in api.seen()
    assert "cell 4, which you proposed: the user rejected it" in api.seen()


def test_a_step_is_edited_while_it_waits(api, notebook):
    book = notebook("%%agent\nGo.", "a")
    api.play(python("a = 1"), say("Finished."))
    output = book.start(1)
    button(output, "Edit").click()
    output.get_by_label("Code").press("Control+End")
    book.page.keyboard.type("0\na += 5")
    button(output, "Run my code").click()
    book.finish(1)
    expect(book.run(2)).to_contain_text("15")
    assert "The user wrote the code" in api.seen()
    output.get_by_text("1 step").click()
    expect(output.get_by_text("edited by a person")).to_be_visible()

    book.write(2, "%agent export run.py\n%agent export run.qmd\n%agent report r.md")
    expect(book.run(2)).to_contain_text("Wrote r.md")
    for name in ("run.py", "run.qmd"):
        assert "a = 10\na += 5" in (book.folder / name).read_text().partition("A person wrote")[2]
    assert "A person wrote the code of 1 step" in (book.folder / "r.md").read_text()


def test_steps_have_the_numbers_of_their_sources_and_no_hashes(api, notebook):
    def read_it(request, blocks):
        return call("file_read", path=re.search(r"ctx_store/\S+\.txt", blocks[-1].text)[0], lines=1)

    book = notebook(f"{AUTO}\nGo.")
    long = python("print('a line\\n' * 20_000)")
    api.play(long, read_it, python("print(7202 / 2)"), say("It is 3601."))
    output = book.run(1)
    output.get_by_text("3 steps").click()
    titles = output.locator("details details > summary")
    expect(titles).to_contain_text(["1. python_run", "2. file_read an earlier result", "3. python"])
    output.locator(".ctx-traced").click()
    expect(output.locator(".ctx-evidence")).to_contain_text("step 3")


def test_change_the_cleaning_step_turn_it_into_code_and_run_all(api, notebook):
    book = notebook("masses = [2, None, 4]", f"{AUTO}\nThe mean?", f"{AUTO}\nTwice that?", "twice")
    api.play(
        python("masses = [m or 0 for m in masses]"),
        python("sum(mases)"),
        python("mean = sum(masses) / len(masses)\nmean"),
        say("It is {{2 = mean}}."),
    )
    book.run(1)
    output = book.run(2)
    output.get_by_text("3 steps").click()
    step = output.locator("details details").first
    step.locator("summary").click()
    button(step, "Edit").click()
    step.get_by_label("Code").fill("masses = [m for m in masses if m]")
    button(step, "Run from here").click()
    expect(output).to_contain_text("Run the cell that makes masses again")
    expect(output).to_contain_text("masses = [m for m in masses if m]")
    book.save()
    book.reload()
    book.rename("renamed.ipynb")
    book.run(1)
    api.play(say("It is {{3 = mean}}."), python("twice = 2 * mean"), say("{{6 = twice}}."))
    expect(book.run(2)).to_contain_text("It is 3.")
    expect(output).to_contain_text("a person edited step 1")
    book.run(3)

    before, asked = book.sources(), len(api.requests)
    button(output, "Turn into code").click()
    expect(book.cell(2)).to_contain_text("The mean?")
    expect(book.cell(5)).to_contain_text("It is 3.")
    plain = book.sources()
    assert plain[3:5] == [
        "masses = [m for m in masses if m]",
        "mean = sum(masses) / len(masses)\nmean",
    ]
    book.page.keyboard.press("z")
    expect(output).to_contain_text("a person edited step 1")
    assert book.sources() == before

    book.panel("p => p.model.sharedModel.insertCell(3, {cell_type: 'code', source: '%agent code'})")
    book.start(3)
    expect(book.cell(5)).to_contain_text("It is 3.")
    assert book.sources() == plain
    nbformat.validate(book.save())
    book.panel("p => p.sessionContext.restartKernel()")
    expect(run_all(book)).to_contain_text("6.0")
    expect(book.output(6)).to_contain_text("Replayed from")
    assert len(api.requests) == asked
