"""A person edits a step, or turns an agent cell into plain cells."""

import json

import nbformat
import pytest

from tests.support.endpoint import call, say

ASK = "%%agent --approve auto\nThe total?"
LOAD = "values = [int(n) for n in open('n.txt').read().split()]"


def python(code, **more):
    return call("python_run", code=code, **more)


def edit(shell, number, code):
    """Run the cell as the extension does after an edit of the step with this number."""
    events = shell.shell.magics_manager.registry["AgentMagics"].session.cells.last.events()
    step = [event for event in events if event.kind == "observation"][number - 1]
    cells = [{"id": "ask", "source": ASK}]
    page = {"cells": cells, "edit": {"call": step.call, "code": code}}
    return shell.request(ASK, {"cellId": "ask", "ctx_magic": page})


def turned(shell, page):
    """Return the sources of the cells that the extension is given for the first cell."""
    ran = shell.run("%agent code", "code", page=page | {"code": "%agent code"})
    assert not ran.error
    [change] = shell.shell.payload_manager.read_payload()
    return change["cells"]


def code_in(cells):
    return [cell["source"] for cell in cells if cell["cell_type"] == "code"]


@pytest.fixture
def edited(api, shell, folder):
    (folder / "n.txt").write_text("1 2")
    write = "total = sum(kept)\nopen('total.txt', 'w').write(str(total))"
    api.play(python(LOAD), python("kept = values"), python(write), say("{{3 = total}}."))
    shell.run(ASK, "ask")
    api.play(say("{{2 = total}}."))
    assert not edit(shell, 2, "kept = values[1:]").error


@pytest.mark.usefixtures("edited")
def test_an_edit_refreshes_in_one_request_and_then_replays(api, shell, folder):
    assert (shell["total"], (folder / "total.txt").read_text()) == (2, "2")
    assert "The user wrote the code" in json.dumps(api.requests[-1])
    assert "Replayed from" in edit(shell, 2, "kept = values[1:]").text
    assert "edited by a person" in shell.restart().run(ASK, "ask").text
    assert (shell["total"], len(api.requests)) == (2, 5)
    shell.run("%agent export e.ipynb")
    sources = [cell.source for cell in nbformat.read(folder / "e.ipynb", 4).cells]
    assert "A person wrote" in sources[sources.index("kept = values[1:]") - 1]
    assert "kept = values" not in sources
    shell.run("%agent report r.md")
    assert "A person wrote the code of 1 step" in (folder / "r.md").read_text()
    assert "A person wrote the code of step 2" in (folder / "r.md.audit.md").read_text()


def test_an_edit_outlasts_a_return_to_earlier_data(api, shell, folder):
    (folder / "n.txt").write_text("1 2")
    api.play(python(LOAD), python("total = sum(values)\ntotal"), *[say("Done.")] * 4)
    shell.run(ASK, "ask")
    (folder / "n.txt").write_text("1 5")
    shell.restart().run(ASK, "ask")
    edit(shell, 2, "total = max(values)\ntotal")
    (folder / "n.txt").write_text("1 2")
    assert "edited by a person" in shell.restart().run(ASK, "ask").text
    assert shell["total"] == 2


def test_an_edited_action_is_not_applied_twice(api, shell, folder):
    (folder / "n.txt").write_text("1")
    append = "text = open('n.txt').read()\nopen('n.txt', 'w').write(text + '{}')"
    api.play(python(append.format(2)), say("Done."))
    shell.run(ASK, "ask")
    assert "would be applied twice" in edit(shell, 1, append.format(3)).error
    assert (folder / "n.txt").read_text() == "12"


def test_the_code_leaves_out_dead_ends_and_runs_from_the_top(api, shell, folder):
    api.play(
        python("import math\nroot = math.sqrt(16); math.nothing\nroot = 0"),
        python("print(dir(math)[:2])"),
        python("total = 'a draft'"),
        python("1 +"),
        python("spare = 5"),
        python("open('log.txt', 'a').write('sent')", once=True),
        python("total = root + 1\ntotal"),
        say("It is {{5 = total}}."),
    )
    page = {"ask": ASK.replace("auto", "auto --to r")}
    shell.run(page["ask"], "ask", page=page)
    cells = turned(shell.restart(), page)
    assert code_in(cells)[:-1] == ["import math\nroot = math.sqrt(16)", "total = root + 1\ntotal"]
    assert "only once" in cells[2]["source"]
    assert not shell.restart().run_all(*code_in(cells)).error
    assert (shell["total"], shell["r"].text) == (5, "It is 5.")
    assert (folder / "log.txt").read_text() == "sent"
    assert "spare = 5" in code_in(turned(shell, page | {"code": "", "mine": "print(spare)"}))
    assert len(api.requests) == 8


@pytest.mark.parametrize(
    ("page", "reason"),
    [({}, "no %%agent cell above"), ({"ask": "%%agent\nOther words."}, "Run it first")],
)
def test_there_must_be_an_answered_cell_above(api, shell, page, reason):
    api.play(say("None."))
    shell.run(ASK, "ask")
    assert reason in shell.run("%agent code", "code", page=page | {"code": "%agent code"}).error


def test_without_the_extension_the_code_replaces_the_command(api, shell):
    api.play(call("shell_run", command="echo 4 > n.txt"), python(LOAD), say("In `values`."))
    shell.run_all(ASK, "%agent code")
    code = shell.shell.rl_next_input
    assert not shell.restart().run(code).error
    assert (shell["values"], "# In `values`." in code) == ([4], True)


@pytest.mark.slow
def test_later_cells_replay_where_no_page_is_known(api, shell, folder):
    from nbclient import NotebookClient

    api.play(python("total = 3"), say("In `total`."), python("total * 2"), say("Six."))
    page = {"ask": ASK, "next": "%%agent --approve auto --to r\nTwice that?"}
    for name, source in page.items():
        shell.run(source, name, page=page)
    code = code_in(turned(shell, {"ask": ASK, "code": "", "next": page["next"]}))
    sources = ["%load_ext ctx_magic", *code, page["next"], "assert r.replayed and not r.stale"]
    cells = list(map(nbformat.v4.new_code_cell, sources))
    NotebookClient(nbformat.v4.new_notebook(cells=cells)).execute()
    assert len(api.requests) == 4
