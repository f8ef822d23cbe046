"""A run is recorded on one system, and replayed and verified on the other. See `./run windows`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.test_walkthroughs import NO_KEY, run
from tests.support.endpoint import say
from tests.support.rerun import python, write

PYTHONS = {"Linux": sys.executable, "Windows": Path(__file__).parents[2] / ".venv/wine/python"}
LOAD = """import pandas as pd, matplotlib.pyplot as plt
from pathlib import Path
df = pd.read_csv("data/birds.csv")"""
STEP = """mass = df.groupby("île").mass.mean()
mass.to_csv(path := Path("data", "means.csv"))
mass.plot.bar()
print(path, path.resolve(), list(Path("data").glob("b*.csv")), "Δ")
mass"""
ASK = "%%agent --approve auto --to r\nCompare the islands."
pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def kernel_on(new_kernel, tmp_path, monkeypatch):
    def start(system, **environment):
        words = ["env", "-u", "JPY_PARENT_PID", str(PYTHONS[system]), "-m", "ipykernel_launcher"]
        spec = {"argv": [*words, "-f", "{connection_file}"], "display_name": system}
        (place := tmp_path / system).joinpath("kernels/python3").mkdir(parents=True)
        (place / "kernels/python3/kernel.json").write_text(json.dumps(spec))
        monkeypatch.setenv("JUPYTER_PATH", str(place))
        (work := place / "study").joinpath("data").mkdir(parents=True)
        kernel = new_kernel(work, JUPYTER_DATA_DIR=str(place), **environment)
        assert kernel.value("import platform; platform.system()") == repr(system)
        end = "\r\n" if system == "Windows" else "\n"  # as git checks it out
        (work / "data/birds.csv").write_text("île,mass\nRé,3\nRé,4\nYeu,5\n", "utf-8", newline=end)
        return kernel, work

    return start


@pytest.mark.parametrize(("first", "second"), [("Linux", "Windows"), ("Windows", "Linux")])
def test_a_run_crosses_to_the_other_system(api, kernel_on, first, second):
    api.play(python(STEP), write("notes.md", "Yeu\nRé\n"), say('It is {{5 = mass["Yeu"]}} kg.'))
    author, there = kernel_on(first)
    run(author, LOAD, ASK, "%agent export run.zip", "%agent share run.ctx.json")

    colleague, here = kernel_on(second, **NO_KEY)
    shutil.copy(there / "run.ctx.json", here)
    run(colleague, LOAD, ASK, answers="y")
    assert (
        colleague.value("r.text, r.replayed, r.stale, r.unchecked")
        == "('It is 5 kg.', True, [], [])"
    )
    assert (here / "data/means.csv").read_text("utf-8") == "île,mass\nRé,3.5\nYeu,5.0\n"

    words = [PYTHONS[second], "-m", "ctx_magic", "verify", there / "run.zip"]
    verified = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert "1 the same but for line ends" in verified.stdout
