"""The agent proposes changes to cells, and the user takes its code over."""

from playwright.sync_api import expect

from tests.browser.test_steering import button
from tests.support.endpoint import call, say

TYPO, MENDED = "masses = [3, 4]\nsum(mases)", "masses = [3, 4]\nsum(masses)"


def edit(number, old, new):
    return call("file_edit", path=f"notebook:{number}", old=old, new=new)


def run_all(book, command="notebook:run-all-cells"):
    last = len(book.sources()) - 1
    book.panel(f"p => p.model.cells.get({last}).clearExecution()")
    book.command(command)
    return book.finish(last)


def test_a_fix_is_accepted_undone_and_never_applied_twice(api, notebook):
    book = notebook(TYPO, "%agent fix", "'end'")
    api.play(edit(2, "mases", "masses"), say("A typo."))
    book.run(1)
    output = book.run(2)
    expect(output.locator(".ctx-minus")).to_have_text("- sum(mases)")
    assert book.sources()[1] == TYPO
    button(output, "Accept").click()
    assert book.sources()[1] == MENDED
    book.page.keyboard.press("Control+z")
    button(output, "Accept and run").click()
    expect(book.output(1)).to_have_text("[4]:7")

    assert book.save().cells[1].source == MENDED
    book.reload()
    expect(book.output(2)).to_contain_text("Accepted.")
    expect(book.output(2).locator(".ctx-proposals button")).to_have_count(0)
    expect(run_all(book)).to_contain_text("end")
    expect(book.output(2)).to_contain_text("There is no error")
    assert (book.sources()[1], len(api.requests)) == (MENDED, 2)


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
