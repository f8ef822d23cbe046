"""The results as one HTML file, with no script and nothing to fetch.

Its links all lead within the page. JupyterLab shows an HTML file in a sandboxed frame, from which
its server refuses to give out other files. It also points the page's `<base>` at that server,
which would break even these links, so the policy forbids a base.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from markupsafe import Markup, escape

from ctx_magic.evaluation.arms import BASELINE, MEANINGS
from ctx_magic.evaluation.checker import RETURNED
from ctx_magic.evaluation.failure import StepSummary
from ctx_magic.evaluation.intervals import Estimate
from ctx_magic.evaluation.scores import COLUMNS, Score, extent
from ctx_magic.evaluation.study import Study
from ctx_magic.evaluation.trial import Trial
from ctx_magic.notebook.views.escaping import join, tag
from ctx_magic.settings import AgentSettings
from ctx_magic.workspace.text import counted

PAGE = Markup("""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'"><base>
<title>ctx-magic evaluation</title><style>{style}</style>
<h1>Evaluation</h1><p>{extent}</p><p class="quiet">Settings: {settings}</p>
{summary}<p class="quiet">Each row is an <a href="#terms">arm</a>: one model with one set of
settings. The dot is its success, and the line is the interval.</p>
<h2 id="tasks">Passes by task</h2>
<p class="quiet">Each cell has the runs that passed, of those that were made. Click one with a
failure to see what went wrong.</p>{grid}
<h2>Failures</h2>{failures}
<h2 id="terms">What the terms mean</h2>{terms}</html>
""")
TERMS = {
    "Task": "A request with its files, and a program that checks the result.",
    "Run": "One attempt at a task, in a fresh folder. Every arm gets the same data.",
    "Arm": "One model with one set of settings. Every arm runs every task.",
}


def page(study: Study, scores: list[Score]) -> Markup:
    """Return the report: a summary of each arm, the passes by task, and the failures."""
    usual, used = AgentSettings().as_dict(), study.arms[0].settings.as_dict()
    changed = [f"{name}={v}" for name, v in used.items() if v != usual[name] and name != "model"]
    return PAGE.format(
        style=Markup(Path(__file__).with_name("page.css").read_text("utf-8")),
        extent=extent(study, scores),
        settings=(", ".join([*changed, "otherwise the defaults." if changed else "defaults."])),
        summary=_summary(scores),
        terms=_terms(scores),
        grid=_grid(scores),
        failures=join(_failures(study, score) for score in scores),
    )


def _summary(scores: list[Score]) -> Markup:
    rows = []
    for score in scores:
        cells = [_bar(score.success), *score.cells()]
        rows.append(tag("tr", _name(score), *(tag("td", escape(cell)) for cell in cells)))
    scale = tag("div", *(tag("span", mark) for mark in ("0", "50", "100%")), class_="scale")
    head = tag("th", scale) + join(tag("th", n, title=meaning) for n, meaning in COLUMNS.items())
    return _table(tag("th", "Arm", class_="name") + head, rows)


def _bar(success: Estimate) -> Markup:
    value, low, high = success
    interval = tag("i", style=f"left:{low:.1%};width:{high - low:.1%}")
    return tag(
        "div", interval, tag("b", style=f"left:{value:.1%}"), class_="bar", aria_hidden="true"
    )


def _grid(scores: list[Score]) -> Markup:
    def row(style: str, title: str, names: Collection[str]) -> Markup:
        cells = (_passes([t for t in score.trials if t.task in names]) for score in scores)
        return tag("tr", tag("th", title, class_="name"), *cells, class_=style)

    rows = []
    for kind in dict.fromkeys(trial.kind for trial in scores[0].trials):
        tasks = {trial.task: trial.summary for trial in scores[0].trials if trial.kind == kind}
        rows.append(row("kind", kind, tasks))
        for name, summary in tasks.items():
            rows.append(row("task", join([name, tag("small", summary)]), [name]))
    head = join(_name(score, "arm") for score in scores)
    return _table(tag("th", "Task", class_="name") + head, rows)


def _passes(trials: list[Trial]) -> Markup:
    passed = sum(bool(trial.passed) for trial in trials)
    style = "all" if passed == len(trials) else "some" if passed else "none"
    count: str = f"{passed}/{len(trials)}"
    if failed := [trial for trial in trials if not trial.passed]:
        count = tag("a", count, href=f"#run-{failed[0].folder}")
    return tag("td", count, class_=f"mark {style}")


def _failures(study: Study, score: Score) -> Markup:
    failed = [trial for trial in score.trials if not trial.passed]
    failed.sort(key=lambda trial: (trial.kind, trial.task))
    title = tag("h3", f"{score.arm.label}: {counted(len(failed), 'failed run')}")
    return title + join(_failure(study, trial) for trial in failed)


def _failure(study: Study, trial: Trial) -> Markup:
    """Return one failed run: what was asked, what is wrong, and what the model did."""
    failure, back = trial.failure, tag("a", "back to the tasks", href="#tasks")
    parts = [
        tag("h4", trial.task, " ", tag("span", f"run {trial.repeat + 1} · ", back, class_="quiet")),
        *(tag("blockquote", prompt) for prompt in trial.prompts),
    ]
    if failure.differences:
        head = join(tag("th", name) for name in ("Where", "The answer has", "Expected"))
        rows = [
            tag("tr", tag("td", where or "the value"), tag("td", given), tag("td", expected))
            for where, given, expected in failure.differences
        ]
        parts.append(tag("div", _table(head, rows), class_="differences"))
    if not (failure.differences and trial.reason.startswith(RETURNED)):
        parts.append(tag("p", tag("b", "Why it failed: "), trial.reason))
    if failure.answer:
        parts.append(tag("details", tag("summary", "The answer"), tag("pre", failure.answer)))
    if failure.steps:
        title = tag("summary", counted(failure.steps[-1].number, "step"))
        parts.append(tag("details", title, tag("ol", *map(_step, failure.steps))))
    folder = tag("code", f"{study.folder.name}/runs/{trial.folder}/work")
    parts.append(tag("p", "Its files and journal are in ", folder, ".", class_="quiet"))
    return tag("section", *parts, id=f"run-{trial.folder}")


def _step(step: StepSummary) -> Markup:
    title = f"{step.tool} (failed)" if step.failed else step.tool
    shown = tag("pre", step.argument), tag("pre", step.result, class_="result")
    return tag("li", title, *shown, value=step.number)


def _terms(scores: list[Score]) -> Markup:
    variants = dict.fromkeys([BASELINE, *(score.arm.variant for score in scores)])
    terms = TERMS | {name.capitalize(): MEANINGS[name] for name in variants} | COLUMNS
    return tag("dl", *(tag("dt", name) + tag("dd", meaning) for name, meaning in terms.items()))


def _name(score: Score, style: str = "name") -> Markup:
    return tag("th", score.arm.variant, tag("small", score.arm.settings.model), class_=style)


def _table(head: Markup, rows: list[Markup]) -> Markup:
    table = tag("table", tag("thead", tag("tr", head)), tag("tbody", *rows))
    return tag("div", table, class_="wide")
