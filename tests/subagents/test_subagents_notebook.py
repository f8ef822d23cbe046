"""Sub-agents and `--map` in a real kernel."""

import threading

from tests.support.crews import item_of, results_of, several, submit, task_of
from tests.support.endpoint import Reply, call, say

SETUP = "import pandas as pd\ndf = pd.DataFrame({'n': range(12)}, index=range(100, 112))"
CELL = "%%agent --map df --schema int --to out --concurrency 3\nDouble n."


def double(request, blocks):
    return submit(2 * int(item_of(blocks).strip('{"n:}')))


def test_a_map_cell_is_interrupted_finished_discussed_and_replayed(api, kernel, new_kernel):
    reached = threading.Event()

    def stall(request, blocks):
        if item_of(blocks) != '{"n":8}':
            return double(request, blocks)
        reached.set()
        return Reply(say("slow").content * 200, pause=0.05)

    api.script = stall
    kernel.run(SETUP)
    request = kernel.start(CELL)
    assert reached.wait(120)
    kernel.interrupt()
    assert "finished items are kept" in kernel.finish(request).error
    finished = int(kernel.value("sum(r.status == 'done' for r in out)"))
    assert 6 <= finished < 12

    api.script, paid = double, len(api.bills)
    ran = kernel.run(CELL)
    assert ran.status == "ok" and len(api.bills) - paid == 12 - finished
    assert "12 items: 12 done" in ran.shown() and "$" in ran.shown()
    assert "| 100 | 0 |" in ran.shown()  # by the table's own index
    assert kernel.value("(df.join(out.to_frame()).eval('value == 2 * n')).all().item()") == "True"

    api.script = lambda request, blocks: say("All doubled")
    assert kernel.run("%%agent\nHow did it go?").status == "ok"
    assert "12 items: 12 done" in api.seen() and "<item>" not in api.seen()

    paid, later = len(api.bills), new_kernel(ANTHROPIC_API_KEY="")
    later.run(SETUP)
    assert later.run(CELL).status == "ok" and len(api.bills) == paid
    assert later.value("out[11].value, out[11].replayed") == "(22, True)"


def test_children_ask_in_turn_and_a_lone_childs_variables_come_back(api, kernel, new_kernel):
    def script(request, blocks):
        task, results = task_of(blocks), results_of(blocks)
        if results:
            return say("Done")
        if task in ("Two", "One"):
            codes = ["a = 1", "b = 2"] if task == "Two" else ["c = 3"]
            return several(call("agent_delegate", task=code) for code in codes)
        return call("python_run", code=task)

    api.script = script
    ran = kernel.run("%%agent\nTwo", answers=["y", "y"])
    assert ran.status == "ok"
    assert sorted(question.split("?")[0][-11:] for question in ran.questions) == [
        "sub-agent 1",
        "sub-agent 2",
    ]
    assert kernel.run("%%agent\nOne", answers=["y"]).status == "ok"
    assert kernel.value("[name for name in 'abc' if name in globals()]") == "['c']"

    paid, later = len(api.bills), new_kernel(ANTHROPIC_API_KEY="")
    assert [later.run(f"%%agent\n{words}").status for words in ("Two", "One")] == ["ok", "ok"]
    assert later.value("c") == "3" and len(api.bills) == paid


def test_the_question_on_a_projected_cost_and_the_undo_of_workers_files(api, kernel, folder):
    def script(request, blocks):
        if results_of(blocks):
            return say("word " * 400)
        return call("file_write", path=f"{item_of(blocks)}.md", content="made")

    api.script = script
    kernel.run("names = [f'n{i}' for i in range(20)]")
    ran = kernel.run("%%agent --map names --budget 0.2\nWrite a file.", answers=["y"])
    assert ran.status == "ok" and "20 items will cost about $" in ran.questions[0]
    assert len(list(folder.glob("*.md"))) == 20 and ".md (created)" in ran.shown()
    assert kernel.run("%agent undo").status == "ok" and not list(folder.glob("*.md"))
