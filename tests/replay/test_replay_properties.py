"""Replay's three promises, on random analyses under random disturbances.

Each is then exported, reported, handed to a colleague and undone.
CTX_MAGIC_SEEDS=400 tries more seeds. A failure prints its steps and disturbances.
"""

import os
import random
import re
import shutil
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
import pytest

from tests.support.others import OTHERS, PRIVATE, colleague, other_writer
from tests.support.plots import INLINE, inline_plots
from tests.support.rerun import files
from tests.support.site import Site
from tests.support.studies import HAND_OVER, NOTE, Model, Study, digest, fresh_run, holdings

SEEDS = int(os.environ.get("CTX_MAGIC_SEEDS", "16"))
CELLS = {
    "cell": "%%agent --approve auto --to r\nAnalyse the data.",
    "delegate": f"%%agent --approve auto --to r\n{HAND_OVER}",
    "map": "%%agent --approve auto --map items --to r\nAnalyse the data.",
}
# Maps are few because each of their workers starts a process.
SHAPES = ["cell", "delegate", "cell", "map", "cell", "delegate", "cell", "delegate"]
# Each study has a step of one of these kinds, so that a few seeds cover them all.
FOCI = [
    "dataset",
    "pool edit",
    "mapping",
    "write",
    "visit",
    "edit",
    "shell write",
    "variable",
    "removal",
]
PUBLISHED = ["run.ipynb", "findings.md", "findings.md.audit.md", "study.ctx.json"]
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
    datasets = [step.target for step in study.steps if step.kind == "dataset"]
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
        elif kind == "deleted output" and datasets:
            shutil.rmtree(path := draw.choice(datasets), ignore_errors=True)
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


class Trial:
    """One study, with what has been done to it so far. Each method acts, and checks a promise."""

    def __init__(self, seed, api, shell, site, folder, scratch):
        self.api, self.shell, self.site = api, shell, site
        self.folder, self.scratch, self.draw = folder, scratch, random.Random(seed)
        shape, focus = SHAPES[seed % len(SHAPES)], FOCI[seed % len(FOCI)]
        self.study = study = Study(self.draw, shape == "map", site.server_port, focus)
        api.script = self.model = Model(study)
        self.setup, self.cell = f"{INLINE}\n{study.setup}items = ['study', 'note']", CELLS[shape]
        print(self.setup, *(step.arguments for step in study.steps), sep="\n")
        self.kinds = {step.kind for step in study.steps}
        self.commands = [step for step in study.steps if step.tool == "shell_run"]
        self.original = holdings(folder)
        self.was_crowded = False  # Another wrote during a live step, which may make it an action.
        self.was_deleted = set()

    @property
    def results(self):
        return list(self.shell["r"]) if self.study.is_map else [self.shell["r"]]

    @property
    def answers(self):
        return [result.text for result in self.results]

    @property
    def outputs(self):
        """Those that the user has not edited."""
        made = {step.target for step in self.study.steps if step.kind in ("write", "dataset")}
        return made - self.model.edited

    def company(self, name, chance):
        if self.draw.random() >= chance:
            return nullcontext()
        print("another writer:", kind := self.draw.choice(["program", "thread"]))
        return other_writer(kind, name)

    def restart(self):
        self.shell.restart().run(self.setup, "cell-0")
        self.model.taken = [step for step in self.model.taken if step.kind != "variable"]

    def assert_no_harm(self, before, folder):
        after = holdings(folder)
        harmed = [name for name in before.keys() - self.outputs if after.get(name) != before[name]]
        assert harmed == [], "Harm: a file of the user's has changed."
        beside = {name.replace(".csv", ".new.csv") for name in self.model.edited}
        assert after.keys() - before.keys() <= self.outputs | beside, "Harm: a stray file was left."
        lakes = [rows for name, rows in after.items() if name.startswith("lake")]
        assert all(len(rows) == 3 for rows in lakes), "Harm: a dataset has gained or lost rows."
        visits = sum(step.kind == "visit" for step in self.study.steps)
        assert len(self.site.visits) == visits, "Harm: a request was sent again."
        masses = [[100]] if "variable" in self.kinds else [[1000]]
        if self.was_crowded:  # An action is not run, and the user's variable is not replaced.
            masses.append([1000])
        assert self.shell["masses"] in masses, "Harm: the variable was not edited exactly once."
        return after

    def run_live(self):
        expected = oracle(self.study, self.scratch / "live", edits=True)
        with self.company("live", 0.25):
            self.was_crowded = Path(OTHERS).exists()
            assert not self.shell.run_all(self.setup, self.cell, ids=True).error
        assert self.answers == expected, "The live run and the oracle disagree."

    def disturb_and_run(self, name):
        """Return whether the answer is now current, so that more can be asked of it."""
        study, model, answers = self.study, self.model, self.answers
        disturbed = disturb(study, model, self.draw)
        expected = oracle(study, copy := self.scratch / name)
        before, sent = holdings(self.folder), len(self.api.requests)
        self.was_deleted |= self.outputs - before.keys()
        if is_restarted := self.draw.random() < 0.6:
            self.restart()
        print("run again:", "after a restart" if is_restarted else "in the same kernel")
        with self.company(name, 0.4):
            ran = self.shell.run(self.cell, "cell-1")
            was_crowded = self.was_crowded
            # A refresh is traced as a live run is.
            self.was_crowded |= Path(OTHERS, name).exists() and disturbed != Disturbed()
        after = self.assert_no_harm(before, self.folder)
        is_held = "variable" in self.kinds and not is_restarted
        if ran.error:
            # The one excuse is a refresh that would need an input which the agent has altered.
            assert is_held, ran.error
            assert disturbed.data or disturbed.is_in_the_way, ran.error
            assert "masses" in ran.error
            return False

        labels = [result.stale + result.unchecked for result in self.results]
        for result, label, answer in zip(self.results, labels, expected, strict=True):
            assert label or result.text == answer, "Lie: an old answer is shown as current."
        assert self.outputs <= after.keys(), "A missing output was not restored."
        if not any(labels):
            fresh, ours = holdings(copy), self.outputs - model.passed_over
            assert [name for name in ours if after[name] != fresh[name]] == [], "Lie: old files."
        is_plain = not (self.commands or model.edited or study.is_map or was_crowded)
        if self.kinds <= {"read", "write", "dataset"} and is_plain:
            assert not any(labels), "Every step can be run again, so nothing needs a label."

        # These steps are not run again, so a change in their files is all that there is to go by.
        unrun = [*self.commands, *(step for step in study.steps if step.target in model.edited)]
        if is_held or was_crowded:
            unrun = study.steps
        if expected == answers and not (
            disturbed.is_in_the_way or disturbed.data & {step.source for step in unrun}
        ):
            assert len(self.api.requests) == sent, "Needless bill: the model would see the same."
        # A difference that lasts would hide what the next round causes.
        return not (any(result.stale for result in self.results) or disturbed.is_in_the_way)

    def replay_free(self, folder):
        """Restart & Run All, with nothing changed since the last answer."""
        answers, before, sent = self.answers, holdings(folder), len(self.api.requests)
        self.restart()
        assert not (ran := self.shell.run(self.cell, "cell-1")).error, ran.error
        after = self.assert_no_harm(before, folder)
        assert len(self.api.requests) == sent, "Needless bill: nothing has changed."
        assert self.answers == answers, "Lie: a replay shows another answer than the last."
        assert [result.stale for result in self.results if result.stale] == []
        assert {name: after.get(name) for name in before} == before, "An output has changed."
        return after

    def publish(self):
        """Write an export, a report and a shared file, which must change nothing else."""
        before = holdings(self.folder)
        for command in ("export run.ipynb", "report findings.md", "share study"):
            assert not (ran := self.shell.run(f"%agent {command}")).error, ran.error
        after = holdings(self.folder)
        texts = {name: after.pop(name).decode() for name in PUBLISHED}
        assert {name: after.get(name) for name in before} == before, "Harm: a file has changed."
        assert [n for n in texts if PRIVATE in texts[n]] == [], "Another's file was published."
        if not self.study.is_map:
            cells = nbformat.reads(texts["run.ipynb"], 4).cells
            prose = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
            for number in re.findall(r"=(\d+);", self.answers[0]):
                assert number in prose, "Lie: the export holds another answer than the page."
                assert number in texts["findings.md"], "Lie: the report holds another answer."

    def hand_to_a_colleague(self):
        mine = holdings(self.folder)
        without = self.draw.choice([(), sorted(self.outputs - self.model.passed_over)])
        print("a colleague, without:", without)
        with colleague(self.scratch / "colleague", without) as there:
            assert self.replay_free(there) == mine, "The colleague has other files than we have."
            assert not Path(OTHERS).exists(), "Another's files were shared."

    def undo_everything(self):
        before, others = holdings(self.folder), files(self.folder / OTHERS)
        self.restart()
        for _ in range(4):  # There was one live run, and there were at most two refreshes.
            self.shell.run("%agent undo")
        after = holdings(self.folder)
        assert files(self.folder / OTHERS) == others, "Harm: undo changed another's files."
        edited = [step.target for step in self.study.steps if step.kind == "edit"]
        for name, data in before.items():
            if name in edited:
                assert after.get(name) in (data, self.original[name]), f"Harm: undo spoilt {name}."
            elif name not in self.outputs and ".new." not in name:
                assert after.get(name) == data, f"Harm: undo changed {name}."
        if not self.was_crowded:
            left = (self.outputs - self.was_deleted) & after.keys()
            assert left == set(), "Undo left an output of the agent's."


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_harm_no_lie_and_no_needless_bill(api, shell, folder, tmp_path, seed):
    with Site() as site:
        trial = Trial(seed, api, shell, site, folder, tmp_path)
        trial.run_live()
        if trial.disturb_and_run("first") and trial.disturb_and_run("second"):
            trial.replay_free(folder)
            trial.publish()
            trial.hand_to_a_colleague()
        trial.undo_everything()
