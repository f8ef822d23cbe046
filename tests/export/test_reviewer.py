"""What an export tells a reviewer, and the steps that --minimal leaves out."""

import pytest

from ctx_magic.export.file_format import read_export
from tests.export.test_export import GO, verified
from tests.replay.test_replay_kernel import python
from tests.support.endpoint import call, say

PICTURE = (
    "from PIL import Image\nfrom IPython.display import display\ndisplay(Image.new('L', (4, 4)))"
)


@pytest.mark.slow
def test_a_minimal_export_has_what_the_results_need_and_verifies(api, shell, folder):
    (folder / "mass.csv").write_text("3600\n3602\n")
    (folder / "other.csv").write_text("1\n")
    kept = [
        "import statistics",
        "mass = list(map(int, open('mass.csv')))",
        "mass.append(3610)",
        "later = len(mass)",
        "print(statistics.mean(mass))",
        "with open('out.csv', 'w') as out: out.write(str(max(mass)))",
        "print('all is well')",
    ]
    dropped = ["print(open('other.csv').read())", "print(mass[0])", "unused = 1 / 0"]
    steps = map(python, [*kept[:2], *dropped, *kept[2:]])
    api.play(call("file_read", path="other.csv"), *steps, say("The mean is 3,604 g."))
    said = shell.run_all(GO, "print(later)", PICTURE, "%agent export run.zip --minimal")

    book = read_export(folder / "run.zip")
    code = [cell for cell in book.cells if cell.cell_type == "code"]
    assert [cell.source for cell in code] == [*kept, "print(later)", PICTURE]
    assert "image/png" in code[-1].outputs[0].data
    preface = book.cells[0].source
    assert api.requests[0]["model"] in preface and "depends on them: 4." in preface
    assert "| mass.csv | 10 |" in preface and "other.csv" not in preface
    assert any("Numbers: 1 copied" in cell.source for cell in book.cells)
    assert "1 identical" in verified(folder, said)


@pytest.mark.slow
def test_corrections_of_a_map_reach_the_report_and_the_export(api, shell, folder):
    api.script = lambda *_: call("result_submit", value={"n": 1})
    cells = ["items = ['a', 'b']", "%%agent --map items --schema dict[str,int] --to r\nCount."]
    cells += ["r.correct(1, 'n', 7)", "%agent report out.md", "%agent export run.ipynb"]
    assert not shell.run_all(*cells).error
    report = (folder / "out.md").read_text()
    assert r"7 \[corrected\]" in report and "a person corrected 1 and accepted 0" in report
    sources = [cell.source for cell in read_export(folder / "run.ipynb").cells]
    exec(next(source for source in sources if "r = Results(" in source), exported := {})
    assert list(exported["r"].to_frame().n) == [1, 7]
