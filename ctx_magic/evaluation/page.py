"""The results as one HTML file, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from markupsafe import Markup, escape

from ctx_magic.evaluation.intervals import Estimate
from ctx_magic.evaluation.scores import HEADER, LEGEND, Score, extent
from ctx_magic.evaluation.study import Study
from ctx_magic.evaluation.trial import Trial
from ctx_magic.notebook.views.escaping import join, tag
from ctx_magic.settings import AgentSettings

PAGE = Markup("""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>ctx-magic evaluation</title><style>{style}</style>
<h1>Evaluation</h1><p>{extent}</p><p class="quiet">Settings: {settings}</p>
{summary}<p class="quiet">{legend} A change whose interval spans zero may be chance.</p>
<h2>Passes by task</h2>{grid}
<h2>Failures</h2>{failures}</html>
""")


def page(study: Study, scores: list[Score]) -> Markup:
    """Return the report: a summary of each arm, the passes by task, and the failures."""
    usual, used = AgentSettings().as_dict(), study.arms[0].settings.as_dict()
    changed = [f"{name}={v}" for name, v in used.items() if v != usual[name] and name != "model"]
    return PAGE.format(
        style=Markup(Path(__file__).with_name("page.css").read_text("utf-8")),
        extent=extent(study, scores),
        settings=(", ".join([*changed, "otherwise the defaults." if changed else "defaults."])),
        summary=_summary(scores),
        legend=" ".join(LEGEND),
        grid=_grid(study, scores),
        failures=join(map(_failures, scores)),
    )


def _summary(scores: list[Score]) -> Markup:
    rows = []
    for score in scores:
        cells = [_bar(score.success), *score.cells()]
        rows.append(tag("tr", _name(score), *(tag("td", escape(cell)) for cell in cells)))
    scale = tag("div", *(tag("span", mark) for mark in ("0", "50", "100%")), class_="scale")
    head = join(tag("th", name) for name in (scale, *HEADER))
    return _table(tag("th", "Arm", class_="name") + head, rows)


def _bar(success: Estimate) -> Markup:
    value, low, high = success
    interval = tag("i", style=f"left:{low:.1%};width:{high - low:.1%}")
    return tag(
        "div", interval, tag("b", style=f"left:{value:.1%}"), class_="bar", aria_hidden="true"
    )


def _grid(study: Study, scores: list[Score]) -> Markup:
    def row(style: str, title: str, names: Collection[str]) -> Markup:
        cells = (_passes([t for t in score.trials if t.task in names]) for score in scores)
        return tag("tr", tag("th", title, class_="name"), *cells, class_=style)

    rows = []
    for kind in dict.fromkeys(task.kind for task in study.tasks):
        tasks = {task.name: task.summary for task in study.tasks if task.kind == kind}
        rows.append(row("kind", kind, tasks))
        for name, summary in tasks.items():
            rows.append(row("task", join([name, tag("small", summary)]), [name]))
    head = join(_name(score, "arm") for score in scores)
    return _table(tag("th", "Task", class_="name") + head, rows)


def _passes(trials: list[Trial]) -> Markup:
    passed = sum(bool(trial.passed) for trial in trials)
    if not trials:
        return tag("td", "not run", class_="mark")
    style = "all" if passed == len(trials) else "some" if passed else "none"
    return tag("td", f"{passed}/{len(trials)}", class_=f"mark {style}")


def _failures(score: Score) -> Markup:
    item = Markup('<li><a href="runs/{}/work/">{}</a> <span class=quiet>run {}</span> {}</li>')
    items = [
        item.format(trial.folder, trial.task, trial.repeat + 1, trial.reason)
        for trial in score.trials
        if not trial.passed
    ]
    title = f"{score.arm.label}: {len(items) or 'none'}"
    return tag("details", tag("summary", title), tag("ul", *items))


def _name(score: Score, style: str = "name") -> Markup:
    return tag("th", score.arm.variant, tag("small", score.arm.settings.model), class_=style)


def _table(head: Markup, rows: list[Markup]) -> Markup:
    table = tag("table", tag("thead", tag("tr", head)), tag("tbody", *rows))
    return tag("div", table, class_="wide")
