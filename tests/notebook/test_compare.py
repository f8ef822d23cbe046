"""`%agent compare`, in a real kernel."""

import json
import re

import pytest

from tests.support.endpoint import call, say

ANSWER = r"Answer #<span[^>]*>(\d)"
FLAGS = {"one": "--noise 0", "two": "--effort low"}
CELL = "%%agent --new --approve auto {} --to {}\nPlot it."
PLOT = "import matplotlib.pyplot as plt; plt.plot([1, {}]); plt.savefig('plot.png')"


@pytest.fixture
def kernel(api, kernel):
    """It holds two runs, which wrote files of the same names."""
    for number, (name, flags) in enumerate(FLAGS.items()):
        report = call("file_write", path="report.md", content=f"# Report {number} <script>")
        api.play(report + call("python_run", code=PLOT.format(number)), say(f"Answer #{number}."))
        ran = kernel.run(CELL.format(flags, name))
        assert ran.status == "ok", ran.error
    return kernel


def test_a_blind_pick_is_kept_with_the_runs_cost_and_settings(kernel, folder):
    firsts = set()
    for _ in range(25):
        html = kernel.run("%agent compare one two").shown("text/html")
        firsts.add(first := re.search(ANSWER, html)[1])
    assert firsts == {"0", "1"}
    assert re.findall(r"Report (\d)", html) == re.findall(ANSWER, html)
    assert len(set(re.findall(r'<img [^>]*src="([^"]+)"', html))) == html.count("<img") == 2
    assert not re.search(
        r"<script|\b(one|two|claude|effort)\b|\$", re.sub(r'src="[^"]+"', "", html)
    )

    told = kernel.run("%agent compare left").printed
    assert re.search(r"one \(claude-opus-5-6, effort=default, noise=0.0, \$0\.\d+\)", told)
    assert "No comparison is open" in kernel.run("%agent compare right").error
    [pick] = map(json.loads, (folder / "ctx_store/picks.jsonl").read_text().splitlines())
    name = ["one", "two"][int(first)]
    assert (pick["pick"], pick["left"]["name"]) == ("left", name)
    assert pick["left"]["dollars"] == float(kernel.value(f"{name}.cost"))
    assert re.search(rf"\d\d:\d\d  {name} \(.*Plot it", kernel.run("%agent compare").shown())

    for words, complaint in [("one one", "same run"), ("one plt", "holds no run"), ("one", "two")]:
        assert complaint in kernel.run(f"%agent compare {words}").error


def test_replayed_runs_can_be_compared(api, kernel, new_kernel):
    kernel.close()
    again, sent = new_kernel(), len(api.requests)
    for name, flags in FLAGS.items():
        assert again.run(CELL.format(flags, name)).status == "ok"
    assert (again.value("one.replayed and two.replayed"), len(api.requests)) == ("True", sent)
    html = again.run("%agent compare one two").shown("text/html")
    assert sorted(re.findall(r"Report (\d)", html)) == ["0", "1"]
