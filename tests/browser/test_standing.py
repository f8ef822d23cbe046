"""A cell names the instructions and skills that guided it, and warns when one has changed."""

from playwright.sync_api import expect

from tests.agent.test_standing import FIGURES, SKILL, write
from tests.support.endpoint import call, say


def test_a_cell_says_what_guided_it(api, notebook):
    book = notebook("%%agent\nHow wide is a figure?")
    write(book.folder, "AGENTS.md", "Answer in one word.")
    write(book.folder, FIGURES, SKILL)
    write(book.folder, ".agents/skills/tables/SKILL.md", "---\ndescription: For tables.\n---\n")
    api.play(call("file_read", path=FIGURES), say("Narrow."))

    output = book.run(1)
    expect(output.get_by_text("Guided by AGENTS.md, the skill figures", exact=True)).to_be_visible()
    assert "Answer in one word." in api.seen(0) and "For tables." in api.seen(0)

    output.get_by_text("1 step").click()
    step, chart = output.get_by_text("file_read"), output.get_by_text("cache share").first
    assert step.bounding_box()["y"] < chart.bounding_box()["y"]

    write(book.folder, "AGENTS.md", "Answer in full.")
    expect(book.start(1)).to_contain_text("AGENTS.md, which guided it, has changed")
    expect(book.finish(1)).to_contain_text("may be out of date")
    assert len(api.requests) == 2
