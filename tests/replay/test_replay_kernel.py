"""Replay and resume in real kernels and under real notebook runners."""

import random
import time
from collections import Counter

import nbclient
import nbformat
import papermill
import pytest

from ctx_magic.journal.file import Journal
from tests.support.endpoint import call, say
from tests.support.kernel import wait_for

AUTO = "%%agent --approve auto"
CELLS = [
    "%load_ext ctx_magic\nimport pandas as pd\ndf = pd.read_csv('data/birds.csv')\ndf.head()",
    f"{AUTO}\nPlot the mean mass in `df`.",
    "from pydantic import BaseModel\nclass Top(BaseModel):\n    kind: str\nprint(means.max())"
    "\nmeans.to_csv('means.csv')",
    f"{AUTO} --schema Top --to top\nWhich is heaviest?",
    "print(top.value.kind)\nlen(top.turns), len(top.events), top.cost",
    f"{AUTO}\nWrite the report.",
]


def python(code):
    return call("python_run", code=code)


def script(api):
    api.play(
        python("df.weight"),
        python("means = df.groupby('kind').mass.mean()\nmeans.plot.bar()\nmeans"),
        say("Here it is."),
        call("file_read", path="data/notes.txt") + call("shell_run", command="wc -l data/*.csv"),
        call("result_submit", value={"kind": "owl"}),
        call("file_write", path="report.md", content='The "owl" wins.\n')
        + python("open('count.txt', 'w').write(str(len(df)))"),
        say("Written."),
    )


@pytest.fixture
def data(folder):
    (folder / "data").mkdir()
    (folder / "data/birds.csv").write_text("kind,mass\nowl,900\nowl,1100\nwren,10\n")
    (folder / "data/notes.txt").write_text("Weighed at dawn.")


def notebook(*sources):
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    book.metadata.kernelspec = {"name": "python3", "display_name": "Python", "language": "python"}
    return book


def shown(cell, kind):
    return [output.data[kind] for output in cell.outputs if kind in output.get("data", {})]


def test_a_run_made_in_lab_replays_under_nbclient_and_papermill(
    api, new_kernel, folder, data, monkeypatch
):
    script(api)
    api.play(say("Once."), say("Twice."))
    cells = [*CELLS, "%%agent\ntry again", "%%agent\ntry again"]
    lab = new_kernel(JPY_SESSION_NAME=str(folder / "birds.ipynb"))
    for number, cell in enumerate(cells):
        ran = lab.run(cell.replace(" --approve auto", ""), ["c"], {"cellId": f"cell-{number}"})
        assert ran.status == "ok", ran.error
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    cells = [cell.replace(" --approve auto", "") for cell in cells]
    nbformat.write(notebook(*cells, "import sys; 'anthropic' in sys.modules"), "birds.ipynb")

    for book in (
        nbclient.execute(nbformat.read("birds.ipynb", 4)),
        papermill.execute_notebook("birds.ipynb", "out.ipynb", progress_bar=False),
    ):
        assert len(shown(book.cells[1], "image/png")) == 1
        assert "Replayed from" in "".join(shown(book.cells[1], "text/html"))
        assert book.cells[4].outputs[0].text == "owl\n"
        assert "Twice." in "".join(shown(book.cells[-2], "text/plain"))
        assert shown(book.cells[-1], "text/plain") == ["False"]
    assert len(api.requests) == 9


def test_a_kill_between_three_calls_leaves_three_results(api, new_kernel, folder):
    slow = python("import time; open('log', 'a').write('x'); time.sleep(60)")
    api.play(python("40 + 2") + slow + python("third = 1"), say("I see."))
    (kernel := new_kernel()).start(f"{AUTO}\nGo.")
    wait_for((folder / "log").exists)
    kernel.kill()
    assert new_kernel().run("%%agent\nWhat happened?").status == "ok"
    first, second, third = api.results()
    assert ("42" in first, "may have had effects" in second, "not run" in third) == (True,) * 3


KILLS, STEPS_BETWEEN = 50, 9  # a turn of three calls is about nine lines of the journal


@pytest.mark.timeout(1500)
def test_fifty_kills_lose_no_step_and_repeat_no_effect(api, new_kernel, folder):
    """Each kernel resumes the same cell, and dies a seeded number of events and moments later."""
    numbers, finishing = iter(range(10**6)), []

    def model(request, blocks):
        if finishing:
            return say("Done.")
        a, b, c = (f"step-{next(numbers)}" for _ in range(3))
        return (
            python(f"print('{a}', file=open('log', 'a'), flush=True); '{a}'")
            + call("shell_run", command=f"echo {b} >> log; echo {b}")
            + call("file_write", path=f"{c}.txt", content=c)
        )

    def lines():
        return sum(path.read_bytes().count(b"\n") for path in folder.glob("ctx_store/*/*.jsonl"))

    def events():
        (path,) = folder.glob("ctx_store/*/journal.jsonl")
        (journal := Journal(path)).read()
        return journal.events

    api.script, seeded, cell = model, random.Random(0), f"{AUTO} --noise 0\nKeep going."
    last_kinds, finished = Counter(), {}
    for _ in range(KILLS):
        kernel, goal = new_kernel(), lines() + seeded.randint(1, STEPS_BETWEEN + 4)
        kernel.start(cell)
        deadline = time.monotonic() + 120
        while lines() < goal:
            assert time.monotonic() < deadline
            time.sleep(0.0005)
        time.sleep(seeded.choice([0, 0, 0.001, 0.005]))
        kernel.kill()
        last_kinds[events()[-1].kind] += 1
        finished |= {e.call: e.text for e in events() if e.kind == "observation"}
    finishing.append(True)
    assert new_kernel().run(cell).status == "ok"

    blocks = [block for message in api.requests[-1]["messages"] for block in message["content"]]
    results = {b["tool_use_id"]: b["content"] for b in blocks if b["type"] == "tool_result"}
    assert all(text in results[key] for key, text in finished.items())
    effects = Counter((folder / "log").read_text().split())
    assert set(effects.values()) == {1}
    calls = {b["id"]: str(b["input"]) for b in blocks if b["type"] == "tool_use"}
    for key, arguments in calls.items():
        if any(f"{step}'" in arguments for step in effects):
            assert "not run" not in results[key]
    assert len(effects) > KILLS / 2
    assert len(last_kinds) >= 3

    before = len(api.requests)
    assert new_kernel().run(cell).status == "ok"
    assert len(api.requests) == before
