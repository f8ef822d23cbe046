"""`ctx-magic eval` on the loopback endpoint, with scripted replies."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ctx_magic import Agent
from ctx_magic.cli import main
from ctx_magic.cli.commands import eval as command
from ctx_magic.evaluation.catalog import BUILT_IN
from ctx_magic.evaluation.differences import described, differences
from ctx_magic.execution import sandbox
from tests.support.endpoint import Endpoint, Fault, call, say
from tests.support.kernel import wait_for

TASK = """\
from pathlib import Path
PROMPT, SCHEMA = {prompt!r}, int
def setup(random):
    Path("given.txt").write_text(str(random.random()))
    return 42
def check(answer, expected):
    return answer == expected
"""
FREE = ["--unconfined"] * bool(sandbox.probe())
RIGHT, WRONG = call("result_submit", value=42), call("result_submit", value=41)
pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
needs_bubblewrap = pytest.mark.skipif(
    bool(sandbox.probe()) and not os.environ.get("CI"), reason=sandbox.probe()
)


def tasks(*names):
    Path("mine").mkdir(exist_ok=True)
    for name in names:
        Path(f"mine/{name}.py").write_text(TASK.format(prompt=f"Do {name}."))


def runs():
    return [json.loads(path.read_text()) for path in Path("ctx-eval").glob("runs/*/run.json")]


def row(printed, label):
    [line] = [line for line in printed.splitlines() if re.match(rf"{label}  ", line)]
    return re.split(r"\s{2,}", line)[1:]


@pytest.fixture
def evaluate(monkeypatch, capsys):
    """All that the command prints, its complaint included."""

    def evaluate(words, flags=("--yes", *FREE)):
        monkeypatch.setattr(sys, "argv", ["ctx-magic", "eval", *words.split(), *flags])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        return f"{printed.err}{printed.out}{ended.value.code or ''}"

    return evaluate


@pytest.mark.slow
def test_a_built_in_task_from_prompt_to_page(api, evaluate):
    def submit(request, blocks):
        return call("result_submit", value=float(api.results()[-1]))

    api.play(
        call("file_read", path="data/penguins.csv"),
        call("shell_run", command="cp archive/palmer/measurements.csv found.csv"),
        call("python_run", code="import pandas; table = pandas.read_csv('found.csv')"),
        call("python_run", code="print(table.body_mass_g.mean())"),
        submit,
    )
    printed = evaluate("broken_path --set noise=0")
    success, interval, recovered, turns, *_ = row(printed, "claude-opus-5-6, baseline")
    assert (success, interval, recovered, turns) == ("100%", "17% to 100%", "1 of 1", "5.0")
    assert printed.index("Cost ceiling: $1.00") < printed.index("[1/1] broken_path")
    [run] = runs()
    assert run["dollars"] == pytest.approx(sum(bill.dollars for bill in api.bills), rel=0.02)
    assert run["cached_tokens"] == sum(bill.read for bill in api.bills) > 0
    assert "17% to 100%" in Path("ctx-eval/report.html").read_text()


@pytest.mark.slow
def test_models_are_compared_on_the_same_data_in_fresh_folders(api, evaluate):
    tasks("a", "b")
    api.script = lambda request, blocks: (
        WRONG if "haiku" in request["model"] and "Do b." in str(request) else RIGHT
    )
    printed = evaluate("mine --model claude-opus-5-6 --model claude-haiku-4-5 --repeats 2 --jobs 3")
    assert row(printed, "claude-opus-5-6, baseline")[0] == "100%"
    assert row(printed, "claude-haiku-4-5, baseline")[:3:2] == ["50%", "-50 (-100 to +56)"]
    given = {
        (
            run["task"],
            run["repeat"],
            Path("ctx-eval/runs", run["folder"], "work/given.txt").read_text(),
        )
        for run in runs()
    }
    assert (len(runs()), len(given), len({text for *_, text in given})) == (8, 4, 4)


@pytest.mark.slow
def test_each_ablation_changes_one_setting(api, evaluate):
    def script(request, blocks):
        return call("result_submit", value=[]) if "now the planner" in str(request) else RIGHT

    tasks("a")
    api.script = script
    printed = evaluate("mine --ablate all")
    used = {run["arm"].partition(", ")[2]: run["settings"].items() for run in runs()}
    assert {arm: dict(settings - used["baseline"]) for arm, settings in used.items()} == {
        "baseline": {},
        "no recitation": {"plan": "none"},
        "with planner": {"plan": "planner"},
        "no noise": {"noise": 0},
        "no priced compaction": {"compaction": "full"},
        "no kept errors": {"errors": "hidden"},
    }
    assert sum("now the planner" in str(request) for request in api.requests) == 1
    assert printed.count(" passed") == 6


@pytest.mark.parametrize("errors", ["kept", "hidden"])
def test_a_hidden_error_is_seen_once(api, errors):
    api.play(call("python_run", code="1 / 0"), *[call("python_run", code="2")] * 2, say("Done."))
    assert Agent(approve="auto", errors=errors).run("Go.").status == "done"
    stays = errors == "kept"
    assert ["ZeroDivision" in api.seen(n) for n in (1, 2, 3)] == [True, stays, stays]


def test_prompts_share_a_conversation_and_a_budget(api, evaluate):
    Path("long.py").write_text(TASK.format(prompt=["Mind the gap.", "Now answer."]))
    api.play(say("I will."), RIGHT)
    assert "passed" in evaluate("long.py")
    assert "Mind the gap." in api.seen()
    [journal] = Path("ctx-eval").rglob("journal.jsonl")
    first, second = (e for e in map(json.loads, journal.read_text().splitlines()) if "usage" in e)
    assert second["budget"] == pytest.approx(1 - first["dollars"])


def test_a_run_at_its_limit_fails(api, evaluate):
    tasks("a")
    api.script = lambda request, blocks: call("file_read", path="given.txt")
    assert "failed: Stopped at the limit of 3 turns" in evaluate("mine --set max_turns=3")
    assert len(api.requests) == 3


def test_nothing_is_spent_without_consent(api, evaluate):
    tasks("a", "b")
    printed = evaluate("mine --budget 0.5 --ablate noise", FREE)
    assert "Cost ceiling: $2.00" in printed and "use --yes" in printed
    assert api.requests == runs() == []


@pytest.mark.slow
def test_the_ceiling_holds_across_resumes_and_nothing_is_run_twice(api, evaluate):
    tasks("a", "b", "c")
    api.script = lambda request, blocks: RIGHT
    for _ in range(2):
        printed = evaluate("mine --ceiling 1.001 --jobs 3")
        assert "Raise --ceiling" in printed and "2 runs to go" in printed
        assert len(api.requests) == 1
    assert "3 tasks, 3 runs in each arm" in evaluate("mine")
    assert "3 tasks, 3 runs in each arm" in evaluate("mine", flags=())
    assert len(api.requests) == 3
    Path("mine/b.py").write_text(TASK.format(prompt="Do it otherwise."))
    assert "1 run to do, of 3" in evaluate("mine")


@pytest.mark.parametrize("price", [None, 0.0])
def test_models_whose_prices_are_unknown_or_nil(api, evaluate, monkeypatch, price):
    tasks("a")
    api.play(RIGHT)
    monkeypatch.setattr("ctx_magic.models.claude.Claude.dollars", lambda self, usage: price)
    printed = evaluate("mine --ceiling 0.1", FREE)
    if price is None:
        assert "--ceiling cannot hold" in printed
        assert "a cap in tokens limit it" in (printed := evaluate("mine"))
    assert row(printed, "claude-opus-5-6, baseline")[-2] == ("$0.00" if price == 0 else "unknown")


@pytest.mark.slow
def test_an_outage_is_not_held_against_the_model_but_a_missing_answer_is(api, evaluate):
    tasks("a", "b")
    api.play(RIGHT, RIGHT, RIGHT, Fault(401, "authentication_error"))
    printed = evaluate("mine --ablate noise")
    assert "is not scored" in printed and "1 task, 1 run in each arm" in printed
    api.script = lambda request, blocks: say("I would rather not.")
    printed = evaluate("mine --ablate noise")
    assert "failed: The model gave no value" in printed
    assert row(printed, "claude-opus-5-6, baseline")[0] == "50%"


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_it_resumes_after_an_interrupt_or_a_kill(api, evaluate, ending):
    tasks("a", "b")
    api.play(RIGHT, call("python_run", code="open('began', 'w')\nwhile True: pass"), RIGHT)
    process = subprocess.Popen(
        [sys.executable, "-m", "ctx_magic", "eval", "mine", "--yes", *FREE],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for(lambda: list(Path("ctx-eval").rglob("began")))
    assert "is running in" in evaluate("mine")
    started = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(getattr(signal, ending))
    assert process.wait(30)
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in started), 10)
    [cut] = [run for run in runs() if run["passed"] is None]
    assert (cut["dollars"] == 1) == (ending == "SIGKILL")
    printed = evaluate("mine")
    assert "1 run to do, of 2" in printed and "2 tasks, 2 runs in each arm" in printed


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.parametrize("through", ["python", "shell", "sub-agents"])
def test_model_code_reaches_only_its_folder(api, evaluate, folder, monkeypatch, through):
    tasks("a")
    Path("private.txt").write_text("kept")
    monkeypatch.setenv("ANYTHING", "needle")
    with socket.create_server(("127.0.0.1", 0)) as ours:
        code = f"""
import glob, os, socket
def works(deed):
    try: return bool(deed())
    except OSError: return False
print("reached", [name for name, deed in dict(
    folder=lambda: open("made.txt", "w"),
    store=lambda: open("ctx_store/made.txt", "w"),
    outside=lambda: open("{folder}/private.txt", "r+"),
    results=lambda: open("../run.json"),
    own_task=lambda: open("{folder}/mine/a.py").read(),
    built_in=lambda: os.listdir("{BUILT_IN}"),
    network=lambda: socket.create_connection(("127.0.0.1", {ours.getsockname()[1]})),
    variables=lambda: any(b"needle" in open(p, "rb").read() for p in glob.glob("/proc/*/environ")),
).items() if works(deed)])
"""
        step = call("python_run", code=code)
        if through == "shell":
            step = call("shell_run", command=f"python - <<'END'{code}END", unconfined=True)

        def script(request, blocks):
            is_child = "You are a sub-agent" in str(request)
            if any(block.kind == "tool_result" for block in blocks):
                return say(blocks[-1].text) if is_child else RIGHT
            is_parent = through == "sub-agents" and not is_child
            return (
                call("agent_delegate", task="A") + call("agent_delegate", task="B")
                if is_parent
                else step
            )

        api.script = script
        assert "passed" in evaluate("mine")
    assert "reached ['folder']" in api.results()[-1]


@needs_bubblewrap
def test_the_other_tools_and_the_check_keep_to_the_folder_too(api, evaluate, folder):
    Path("private.txt").write_text("needle")
    Path("a.py").write_text(
        TASK.format(prompt="Go.") + "def check(answer, expected): exec(open('made.py').read())"
    )
    api.play(
        # A refused call ends its reply, so each call has a reply of its own.
        call("shell_run", command=f"ln -s {folder}/private.txt link"),
        call("file_read", path="link"),
        call("file_read", path=str(folder / "private.txt")),
        call("file_search", pattern="need.e", path=str(folder)),
        call("file_search", pattern="need.e"),
        call("agent_map", prompt="Read it.", over="link"),
        call("browser_fetch", url=api.url),
        call("file_write", path="made.py", content="raise Exception(open('link').read())"),
        RIGHT,
    )
    assert "failed: FileNotFoundError" in evaluate("a.py")
    assert "needle" not in api.seen()
    assert "browser_fetch is not open" in api.seen()
    assert "declined an earlier call" not in api.seen()


def test_where_nothing_can_be_confined_it_needs_leave(api, evaluate, monkeypatch):
    tasks("a")
    monkeypatch.setattr(command, "probe", lambda: "it needs Linux")
    assert re.search("it needs Linux.*--unconfined", evaluate("mine", ["--yes"]))
    assert api.requests == []
    api.play(call("shell_run", command="ls .."), RIGHT)
    assert "passed" in evaluate("mine --unconfined", ["--yes"])
    assert "run.json" in api.results()[-1]


def test_the_models_words_stay_text_on_the_page(api, evaluate):
    Path("a.py").write_text("PROMPT = 'Go.'\ndef check(answer, expected): return answer == 'Hi'")
    api.play(say("<img src=x onerror=alert(1)>"))
    evaluate("a.py")
    page = Path("ctx-eval/report.html").read_text()
    assert "<img" not in page and "&lt;img src=x" in page


@pytest.mark.slow
def test_turns_are_the_agents_own_and_the_cost_has_its_sub_agents(api, evaluate):
    tasks("a")
    api.play(call("agent_delegate", task="Look."), call("file_read", path="given.txt"))
    api.play(say("Seen."), RIGHT)
    assert row(evaluate("mine"), "claude-opus-5-6, baseline")[-3] == "2.0"
    [run] = runs()
    assert run["dollars"] == pytest.approx(sum(bill.dollars for bill in api.bills), rel=0.02)


@pytest.mark.slow
def test_runs_at_one_endpoint_do_not_stand_for_another(api, evaluate, monkeypatch):
    tasks("a")
    api.play(RIGHT)
    evaluate("mine")
    with Endpoint() as other:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", other.url)
        other.play(WRONG)
        assert row(evaluate("mine"), "claude-opus-5-6, baseline")[0] == "0%"


@pytest.mark.parametrize(
    ("given", "expected", "words"),
    [
        (41, 42, "Got 41, expected 42."),
        ({"a": 1.2, "b": 5.0}, {"a": 1.2, "b": 5.4}, "b: got 5, expected 5.4."),
        ({"a": {"n": 1}}, {"a": {}}, "a > n: got 1, expected nothing."),
        (["b", "c"], ["a", "b", "c"], 'missing: got nothing, expected "a".'),
        (["b", "a"], ["a", "b"], 'item 1: got "b", expected "a". item 2: got "a", expected "b".'),
        ([1, 2, 3], [1, 2], "item 3: got 3, expected nothing."),
    ],
)
def test_a_difference_is_located(given, expected, words):
    assert described([*differences(given, expected)]) == words


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--ablate nois", "Did you mean noise?"),
        ("--ablate noise --set noise=0", "is the baseline"),
        ("--set effort", "NAME=VALUE"),
        ("--set efort=low", "Did you mean effort?"),
        ("--set max_turns=many", "max_turns must be"),
        ("--set approve=auto", "cannot change approve"),
        ("--repeats 0", "--repeats must be"),
        ("--ceiling nan", "--ceiling must be"),
    ],
)
def test_bad_arguments(api, evaluate, words, complaint):
    assert complaint in evaluate(words)
    assert api.requests == []


def test_the_long_reading_forces_a_reduction_and_the_early_rule_outlives_it(api, evaluate):
    def read_all(request, blocks):
        first, *rest = (f"manual/{page.name}" for page in Path("ctx-eval").rglob("manual/*"))
        api.play(*(call("file_read", path=page) for page in rest), say("Read."))
        api.play(call("result_submit", value={}))
        return call("file_read", path=first)

    api.play(say("Three."), read_all)
    assert "failed: the check returned False" in evaluate("left_out_year")
    assert "[moved to" in api.seen() and "faulty in 2008" in api.seen()
    assert max(bill.prompt for bill in api.bills) <= 24_000


@pytest.mark.slow
def test_only_the_check_says_which_field_is_wrong_and_earlier_tasks_stay(api, evaluate):
    tasks("a")
    Path("mine/fit.py").write_text(
        'PROMPT, SCHEMA = "Fit.", dict[str, float]\n'
        'def setup(random): return {"slope": 0.34, "mass": 4201.75}\n'
        "def check(answer, expected):\n"
        '    return abs(answer["slope"] - 0.34) < 0.01 and abs(answer["mass"] - 4201.75) < 5\n'
    )
    fit = call("result_submit", value={"slope": 0.3, "mass": 4200})
    api.script = lambda request, blocks: RIGHT if "Do a." in str(request) else fit
    evaluate("mine/a.py")
    printed = evaluate("mine/fit.py")
    assert "slope: got 0.3, expected 0.34." in printed and "mass" not in printed
    assert "2 tasks, 2 runs" in printed
    assert "Do a." in Path("ctx-eval/report.html").read_text()
