"""The demo notebooks run on a machine with no key, from a copy."""

import nbclient
import nbformat
import pytest

from ctx_magic.cli.commands.demo import copy_to
from ctx_magic.history import demos
from tests.support.endpoint import say

EXPECTED = {
    "1_first_analysis": (
        [
            "805 g",
            "Numbers: 28 computed",
            "excludes_zero=False",
            "Wrote findings.html",
            "657 is now 675",
        ],
        ["report.md", "mass_gap.png"],
        1,
    ),
    "2_long_reading": (
        ["Write navy.md", "compaction freed", "1 computed", "read 12 of 12", "Wrote navy.docx"],
        ["navy.md"],
        1,
    ),
    "3_many_documents": (
        ["<observation", "[output: file_read", "2 computed", "1 with unsupported"],
        [],
        0,
    ),
}


@pytest.mark.slow
@pytest.mark.portable
@pytest.mark.parametrize("name", EXPECTED)
def test_a_demo_replays_with_no_key_and_no_question(folder, name):
    words, files, plots = EXPECTED[name]
    assert [path.stem for path in copy_to(folder)] == list(EXPECTED)
    book = nbclient.execute(nbformat.read(f"{name}.ipynb", 4))

    assert "model-written in advance" in book.cells[0].source
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    text = "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)
    assert [word for word in words if word not in text] == []
    assert [word for word in ("unverified", "{{", " wrong", " missing") if word in text] == []
    assert sum("image/png" in output.get("data", {}) for output in outputs) == plots
    assert all((folder / made).exists() for made in files)
    for cell in book.cells:
        assert ("Replayed from" in str(cell.get("outputs"))) == cell.source.startswith("%%agent")


def test_with_a_key_an_edited_demo_cell_goes_live(api, shell, folder):
    copy_to(folder)
    cells = [c for c in nbformat.read("2_long_reading.ipynb", 4).cells if c.cell_type == "code"]
    shell.restart("2_long_reading.ipynb")
    for cell in cells[:2]:
        assert not shell.run(cell.source, cell.id).error
    api.play(say("Nothing."))
    assert not shell.run("%%agent --to r\nAnd of canals?", cells[-1].id).error
    assert (shell["r"].text, len(api.requests)) == ("Nothing.", 1)
    assert "three stages" in api.seen()


def test_a_copy_keeps_the_users_changes_and_an_altered_recording_is_not_trusted(shell, folder):
    copy_to(folder)
    recording = folder / "1_first_analysis.ctx.json"
    recording.write_bytes(recording.read_bytes().replace(b"birds = df", b"birds = +df"))
    copy_to(folder)
    assert recording.read_bytes() != (demos.folder() / recording.name).read_bytes()
    cells = [c for c in nbformat.read("1_first_analysis.ipynb", 4).cells if c.cell_type == "code"]
    assert "made elsewhere" in shell.run_all(cells[0].source, cells[1].source).error
