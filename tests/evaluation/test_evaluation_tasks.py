"""The built-in tasks' checks, task files of the user's own, and the intervals."""

from collections import Counter
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

from ctx_magic.errors import AgentError
from ctx_magic.evaluation import intervals
from ctx_magic.evaluation.catalog import select
from ctx_magic.evaluation.task_folder import prove
from ctx_magic.execution import sandbox

TASKS = select([])
each_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
GOOD = (
    "PROMPT = 'Six times seven?'\nSCHEMA = int\ndef check(answer, expected): return answer == 42\n"
)


def test_every_kind_of_work_is_covered():
    kinds = Counter(task.kind for task in TASKS)
    assert kinds.keys() == {"analysis", "documents", "constraint", "batch", "recovery"}
    assert kinds.total() >= 20


@pytest.mark.slow
@each_task
def test_the_check_passes_the_right_solution_and_fails_the_wrong_one(task):
    assert prove(task, "0", None if sandbox.probe() else [])


@pytest.mark.slow
@each_task
def test_that_holds_on_other_samples_of_the_data(task, folder):
    for seed in "12":
        for solution in ("right", "wrong"):
            (place := folder / f"{solution}{seed}").mkdir()
            expected = task.set_up(place, seed)
            answer = task.call(solution, place)
            try:
                passed = task.call("check", place, answer, expected)
            except AgentError as error:
                assert "AssertionError" in str(error)
                passed = False
            assert passed == (solution == "right"), seed


def test_a_seed_gives_the_same_data_and_another_seed_other_data(folder):
    [task] = select(["mass_gap"])
    assert task.set_up(folder, "0") == task.set_up(folder, "0") != task.set_up(folder, "1")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("PROMPT = (", "could not be loaded"),
        ("raise SystemError('this script is no task, and must not run')", "needs a PROMPT"),
        ("def check(answer, expected): ...", "needs a PROMPT"),
        ("PROMPT = 'Go.'", "needs a function check"),
        (GOOD + "SETTINGS = {'base_url': 'http://127.0.0.1:9'}", "only context_limit"),
        (GOOD + "SETTINGS = {'max_turns': 0}", "max_turns must be"),
        (GOOD + "SCHEMA = {'type': 'integer'}", "cannot be a schema"),
        (GOOD + "def right(): return 41", "the right solution fails"),
        (GOOD + "def right(): return 'many'", "does not fit SCHEMA"),
        (GOOD + "def wrong(): return 42", "the wrong solution passes"),
        (GOOD + "def right(): return 42\ndef check(a, e): assert a == 42", "returned None"),
        (GOOD + "def right(): return 42\ndef check(a, e): raise SystemExit(0)", "SystemExit"),
        (GOOD + "def right(): return 42\ndef setup(random): return object()", "JSON can hold"),
        (GOOD + "def right(): return 42\ndef setup(random): 1 / 0", "setup raised ZeroDivision"),
    ],
)
def test_a_faulty_task_file_is_named_with_its_fault(folder, source, complaint):
    (folder / "mine.py").write_text(source)
    with pytest.raises(AgentError, match=rf"mine\.py.*{complaint}"):
        prove(select(["mine.py"])[0], "0", None)


@pytest.mark.slow
def test_a_check_gets_the_schemas_own_type_and_plain_data(folder):
    (folder / "mine.py").write_text(
        "import numpy, pydantic\n"
        "class Bird(pydantic.BaseModel): mass: int\n"
        "PROMPT, SCHEMA = 'Go.', Bird\n"
        "def setup(random): return numpy.int64(3)\n"
        "def check(answer, expected): return answer.mass == expected\n"
        "def right(): return Bird(mass=3)\n"
        "def wrong(): return {'mass': 4}\n"
    )
    assert prove(select(["."])[0], "0", None)


def test_choosing_tasks(folder):
    assert {task.kind for task in select(["batch", "odd_unit"])} == {"batch"}
    with pytest.raises(AgentError, match="Did you mean odd_unit"):
        select(["odd_units"])
    with pytest.raises(AgentError, match="holds no task"):
        select(["."])
    (folder / "odd_unit.py").write_text(GOOD)
    with pytest.raises(AgentError, match="2 tasks are called odd_unit"):
        select(["all", "."])


def test_the_intervals_are_the_textbooks_with_one_run_of_each_task():
    share, margin = 17 / 24, 1.96 * (17 * 7 / 24**3) ** 0.5
    assert intervals.share([1] * 15 + [0] * 5) == pytest.approx(
        (0.75, share - margin, share + margin), abs=1e-4
    )
    gains, losses = 7 / 22, 2 / 22
    margin = 1.96 * ((gains + losses - (gains - losses) ** 2) / 22) ** 0.5
    assert intervals.difference([1] * 6 + [-1] + [0] * 13) == pytest.approx(
        (0.25, gains - losses - margin, gains - losses + margin), abs=1e-4
    )
    assert intervals.share([1, 1, 1]).low < 0.5


@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (4, 1), (2, 0.2)])
def test_the_intervals_cover_the_truth_when_tasks_differ_in_difficulty(a, b, repeats):
    random, covered, truth = Random(0), Counter(), a / (a + b)

    def rate(chance):
        return fmean(random.random() < chance for _ in range(repeats))

    for _ in range(400):
        chances = [random.betavariate(a, b) for _ in range(23)]
        _, low, high = intervals.share([rate(chance) for chance in chances])
        covered["share"] += low <= truth <= high
        _, low, high = intervals.difference([rate(0.8 * c) - rate(c) for c in chances])
        covered["difference"] += low <= -0.2 * truth <= high
    assert min(covered.values()) >= 0.92 * 400, covered


def test_the_manuals_example_is_a_sound_task(folder):
    manual = (Path(__file__).parents[2] / "docs" / "evaluation.md").read_text("utf-8")
    (folder / "mine.py").write_text(manual.partition("```python\n")[2].partition("```")[0])
    assert prove(select(["mine.py"])[0], "0", None)
