"""The agent proposes changes to cells, and never writes an open notebook."""

import json

import pytest

from tests.support.endpoint import call, say

ASK = "%%agent --approve auto --to r\nMend it."


def edit(old, new, path="notebook:1"):
    return call("file_edit", path=path, old=old, new=new)


def ask(shell, source, prompt=ASK):
    return shell.run(prompt, prompt[-6:], page={"mine": source, "nd it.": ASK, prompt[-6:]: prompt})


def test_edits_of_one_cell_add_up_and_accepting_them_leaves_the_answer_current(api, shell):
    api.play(
        call("file_read", path="notebook:"), edit("a", "x"), edit("x = 1", "x = 2"), say("Ok.")
    )
    assert ask(shell, "a = 1\nb = 3").text.count("cell 1 is proposed:\nx = 2\nb = 3") == 1
    assert vars(shell.shell).get("rl_next_input") is None
    ask(shell.restart(), "x = 2\nb = 3")
    assert (shell["r"].replayed, shell["r"].stale, shell["r"].unchecked) == (True, [], [])


def test_a_cell_that_changed_since_it_was_read_is_refused(api, shell):
    api.play(call("file_read", path="notebook:1"), say("Read."))
    ask(shell, "a = 1")
    api.play(edit("a", "b"), call("file_read", path="notebook:1"), edit("a", "b"), say("Ok."))
    ask(shell, "a = 2", "%%agent\nRename.")
    assert "has changed since you read it" in api.results()[1]
    assert "is proposed" in api.results()[3]


@pytest.mark.parametrize(
    ("source", "step", "reason"),
    [
        ("a = 1", call("file_write", path="notebook:1", content="b"), "not read all of cell 1"),
        ("a = a", edit("a", "b"), "stands 2 times"),
        ("a = 1", edit("a", "a"), "change nothing"),
        ("a = 1", edit("a", "b", "notebook:2"), "There are 1 cells above"),
        ("a = f(password='Tr0ub4dor')", edit("a =", "b ="), "holds a secret"),
    ],
)
def test_what_cannot_be_proposed(api, shell, source, step, reason):
    api.play(step, say("No."))
    assert "is proposed" not in ask(shell, source).text
    assert reason in api.results()[0]


def test_the_model_hears_of_each_turn_of_fate_once(api, shell):
    api.play(edit("1", "2"), say("Ok."))
    ask(shell, "a = 1")
    page, told = {"mine": "", "nd it.": ASK}, []
    for number, source in enumerate(["a = 2", "a = 2", "a = 1", "a = 2"]):
        api.play(say("Yes."))
        page |= {"mine": source, f"next-{number}": f"%%agent\nNext {number}."}
        shell.run(page[f"next-{number}"], f"next-{number}", page=page)
        told.append(json.dumps(api.requests[-1]["messages"][-1]))
    assert ["now has it" in text for text in told] == [True, False, False, True]
    assert "has not accepted" in told[2]


def test_an_open_notebook_is_not_written(api, shell, folder):
    (folder / "a.ipynb").write_text(saved := '{"cells": []}')
    code = "try:\n    open('./a.ipynb', 'w')\nexcept Exception:\n    pass"
    api.play(edit("[]", "[1]", "a.ipynb"), call("python_run", code=code), say("No."))
    ask(shell.restart("a.ipynb"), "a = 1")
    assert ["a.ipynb is open" in result for result in api.results()] == [True, True]
    assert (folder / "a.ipynb").read_text() == saved


def test_without_the_extension_a_fix_becomes_the_next_input_once(api, shell):
    api.play(edit("0", "2", "notebook:2"), say("By zero."))
    for expected in ("1 / 2", None):
        shell.restart().run("1 / 0")
        assert "is proposed:\n1 / 2" in shell.run("%agent fix").text
        assert vars(shell.shell).get("rl_next_input") == expected
    assert "notebook:2" in json.dumps(api.requests[0]["messages"])


def test_a_fix_is_no_finding_of_a_report(api, shell, folder):
    api.play(say("By zero."), say("Gentoo."))
    shell.run("1 / 0")
    shell.run_all("%agent fix", "%%agent\nWhich is heaviest?", "%agent report r.md")
    report = (folder / "r.md").read_text()
    assert "Gentoo." in report and "By zero." not in report


def test_answers_below_a_fix_stay_current_once_it_is_deleted(api, shell, folder):
    def run_all(edits):
        shell.restart()
        for cell, source in (page | edits).items():
            shell.run(source, cell, page=page | edits)

    api.play(say("By zero."), say("Gentoo."), say("Adelie."), say("Chinstrap."))
    page = {
        "mine": "1 / 2",
        "fix": "%agent fix",
        "a": "%%agent\nWhich is heaviest?",
        "b": "%%agent --to r\nAnd lightest?",
    }
    run_all({"mine": "1 / 0"})
    del page["fix"]
    for _ in range(2):
        run_all({})
        assert (shell["r"].text, shell["r"].stale, len(api.requests)) == ("Adelie.", [], 3)
    assert not shell.run("%agent report r.md").error
    assert "followed other questions" not in (folder / "r.md").read_text()

    run_all({"a": "%%agent\nWhich is rarest?"})
    assert "cells above it have changed" in shell["r"].stale[0]
