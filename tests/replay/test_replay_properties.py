"""Replay's three promises, on random analyses under random disturbances.

CTX_MAGIC_SEEDS=400 tries more seeds. A failure prints its steps and disturbances.
"""

import os
import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.plots import INLINE, inline_plots
from tests.support.rerun import files
from tests.support.studies import HAND_OVER, NOTE, Model, Study, digest, fresh_run

SEEDS = int(os.environ.get("CTX_MAGIC_SEEDS", "40"))
CELLS = {
    "cell": "%%agent --approve auto --to r\nAnalyse the data.",
    "delegate": f"%%agent --approve auto --to r\n{HAND_OVER}",
    "map": "%%agent --approve auto --map items --to r\nAnalyse the data.",
}
# Maps are few because each of their workers starts a process.
SHAPES = ["cell", "delegate", "cell", "map", "cell", "delegate", "cell", "delegate"]
DISTURBANCES = ["seen data", "unseen data", "unrelated", "edited output", "deleted output", "newer"]


@pytest.fixture(autouse=True)
def plots():
    with inline_plots():
        yield


@dataclass
class Disturbed:
    """What one round has changed."""

    data: set = field(default_factory=set)
    is_in_the_way: bool = False  # The user has put a file where a step removes files.


def disturb(study, model, draw):
    disturbed = Disturbed()
    sources = [step.source for step in study.steps if step.source in study.frames]
    outputs = [step.target for step in study.steps if step.kind == "write"]
    removed = [step.target for step in study.steps if step.kind == "removal"]
    for kind in draw.sample(DISTURBANCES, draw.randint(0, 3)):
        if kind.endswith("data"):
            path = draw.choice([*sources, *sources, NOTE])
            study.change(path, "x" if kind == "seen data" else "y")
            disturbed.data.add(path)
        elif kind == "unrelated":
            Path(path := draw.choice(["mine.txt", "data/mine.csv"])).write_text(str(draw.random()))
        elif kind == "edited output" and outputs:
            Path(path := draw.choice(outputs)).write_text(f"mine {draw.random()}")
            model.edited.add(path)
        elif kind == "deleted output" and (unedited := sorted(set(outputs) - model.edited)):
            Path(path := draw.choice(unedited)).unlink()
        elif kind == "newer" and removed:
            Path(path := draw.choice(removed)).mkdir(exist_ok=True)
            Path(path, "drawing.txt").write_text("mine")
            disturbed.is_in_the_way = True
        else:
            continue
        print("disturbed:", kind, path)
    return disturbed


def oracle(study, copy, edits=False):
    """The answers that a fresh run gives. A map has a second item, which only reads the note."""
    answers = [fresh_run(study, copy, edits)]
    if study.is_map:
        answers.append(digest([Path(NOTE).read_text()]))
    return answers


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "shape"), [(seed, SHAPES[seed % len(SHAPES)]) for seed in range(SEEDS)]
)
def test_no_harm_no_lie_and_no_needless_bill(api, shell, folder, tmp_path, seed, shape):
    draw = random.Random(seed)
    study = Study(draw, is_map=shape == "map")
    api.script = model = Model(study)
    setup, cell = f"{INLINE}\n{study.setup}items = ['study', 'note']", CELLS[shape]
    print(setup, *(step.arguments for step in study.steps), sep="\n")
    kinds = {step.kind for step in study.steps}
    commands = [step for step in study.steps if step.tool == "shell_run"]
    masses = [100] if "variable" in kinds else [1000]

    def results():
        return list(shell["r"]) if study.is_map else [shell["r"]]

    expected = oracle(study, tmp_path / "live", edits=True)
    assert not shell.run_all(setup, cell, ids=True).error
    answers = [result.text for result in results()]
    assert answers == expected, "The live run and the oracle disagree."

    for number in range(2):
        disturbed = disturb(study, model, draw)
        expected = oracle(study, copy := tmp_path / f"copy{number}")
        outputs = {step.target for step in study.steps if step.kind == "write"} - model.edited
        before, sent = files(folder), len(api.requests)
        if is_restarted := draw.random() < 0.6:
            shell.restart().run(setup, "cell-0")
            model.taken = [step for step in model.taken if step.kind != "variable"]
        print("run again:", "after a restart" if is_restarted else "in the same kernel")
        ran = shell.run(cell, "cell-1")
        after = files(folder)

        harmed = [name for name in before.keys() - outputs if after.get(name) != before[name]]
        assert harmed == [], "Harm: a file of the user's has changed."
        assert after.keys() - before.keys() <= outputs, "Harm: a stray file was left."
        assert shell["masses"] == masses, "Harm: the variable was not edited exactly once."
        if ran.error:
            # The one excuse is a refresh that would need an input which the agent has altered.
            assert "variable" in kinds and not is_restarted, ran.error
            assert disturbed.data or disturbed.is_in_the_way, ran.error
            assert "masses" in ran.error
            return

        labels = [result.stale + result.unchecked for result in results()]
        for result, label, answer in zip(results(), labels, expected, strict=True):
            assert label or result.text == answer, "Lie: an old answer is shown as current."
        assert outputs <= after.keys(), "A missing output was not restored."
        if not any(labels):
            fresh = files(copy)
            assert [name for name in outputs if after[name] != fresh[name]] == [], "Lie: old files."
        if kinds <= {"read", "write"} and not (commands or model.edited or study.is_map):
            assert not any(labels), "Every step can be run again, so nothing needs a label."

        # These steps are not run again, so a change in their files is all that there is to go by.
        is_held = "variable" in kinds and not is_restarted
        unrun = study.steps if is_held else commands
        if expected == answers and not (
            disturbed.is_in_the_way or disturbed.data & {step.source for step in unrun}
        ):
            assert len(api.requests) == sent, "Needless bill: the model would see the same."
        if any(result.stale for result in results()) or disturbed.is_in_the_way:
            return  # The difference lasts, so a second round could not tell what it had caused.
        answers = [result.text for result in results()]
