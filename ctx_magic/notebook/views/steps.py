"""One step as a line that unfolds to its exact arguments and its result."""

from __future__ import annotations

import json

from markupsafe import Markup

from ctx_magic.journal.events import Call
from ctx_magic.notebook.views.cell_state import Remark, StepState, SubagentState, gist
from ctx_magic.notebook.views.escaping import EMPTY, join, markdown_as_html, tag
from ctx_magic.notebook.views.markup import FAILURE, QUIET, badge, dollars, folded, quiet, verbatim
from ctx_magic.workspace.text import clip, counted

CODE = ("python_run", "shell_run")
GAP = "\n[…]\n"
MAX_CHILDREN = 12
MAX_ANSWER = 100_000  # characters
# The JupyterLab extension shows these buttons, and takes the code from the element beside them.
INSERT = Markup('<button class="ctx-insert" hidden>Insert as cell</button>')
EDIT = Markup('<button class="ctx-edit" value="{}" hidden>Edit</button>')


def step_html(step: StepState | Remark, max_code: int, max_text: int, is_over: bool) -> Markup:
    """Render a step, with Python clipped to `max_code` characters and the rest to `max_text`."""
    if isinstance(step, Remark):
        return remark_html(step, MAX_ANSWER if step.is_answer else max_text)
    call, result = step.call, step.result
    if isinstance(code := call.input.get("code"), str) and call.name == "python_run":
        body = verbatim(clip(code, max_code, GAP), "code")
        if len(code) <= max_code:
            body += INSERT
            if is_over and step.began:
                body += EDIT.format(call.id)
    else:
        body = verbatim(clip(_arguments(call), max_text, GAP), "code") if call.input else EMPTY
    body += _children(step.children, max_text)
    if result:
        facts = [f"{name}: {value}" for name, value in result.facts.items()]
        body += verbatim(clip("\n".join([result.text, *facts]), max_text, GAP))
    number = tag("span", f"{step.number}. ", style=QUIET) if step.number else EMPTY
    author = badge("edited by a person") + " " if call.is_edited else EMPTY
    title = join([number, _title(call.name, gist(call)), " ", author, _state(step, is_over)])
    return folded(title, body)


def remark_html(remark: Remark, max_text: int) -> Markup:
    """Render the user's note as plain text, or the model's words as Markdown."""
    text = clip(remark.text, max_text, GAP)
    if remark.is_users:
        return tag("div", tag("b", "You:"), " ", text, style="margin:2px 0")
    html = markdown_as_html(text).replace(Markup("<p>"), Markup('<p style="margin:4px 0">'))
    return tag("div", html, class_="ctx-answer" if remark.is_answer else None)


def _title(tool: str, words: str) -> Markup:
    font = "font-family:monospace;font-size:0.92em" if tool in CODE else None
    return join([tag("b", tool[:40]), " ", tag("span", words, style=font)])


def _arguments(call: Call) -> str:
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in call.input.items()
    }
    return "\n".join(f"{name}: {text}" if len(texts) > 1 else text for name, text in texts.items())


def _state(step: StepState, is_over: bool) -> Markup:
    if step.mishap == "failed":
        return tag("b", "✗ failed", style=FAILURE)
    if step.mishap:
        return tag("i", step.mishap, style=QUIET)
    words = []
    if step.children:
        costs = [child.spending.dollars for child in step.children.values()]
        words = [counted(len(costs), "sub-agent")]
        if None not in costs and any(costs):
            words.append(dollars(sum(filter(None, costs))))
    if step.result is None:
        is_busy = step.began or any(child.status == "running" for child in step.children.values())
        if is_busy and not is_over:
            words.append("running…")
    elif step.began and step.result.time - step.began >= 1:
        words.append(f"{step.result.time - step.began:.0f} s")
    return tag("i", " · ".join(words), style=QUIET) if words else EMPTY


def _children(children: dict[str, SubagentState], max_text: int) -> Markup:
    """List a step's sub-agents, with running and failed ones first."""
    limit = min(MAX_CHILDREN, max_text // 150)
    names = sorted(children, key=lambda name: children[name].status == "done")[:limit]
    parts = []
    for name in names:
        child = children[name]
        title = f"{name[:80]} · {child.status}"
        if child.steps:
            title += f" · {counted(child.steps, 'step')}"
        if child.spending.dollars:
            title += f" · {dollars(child.spending.dollars)}"
        steps = join(tag("div", _title(*line)) for line in child.lines)
        parts.append(folded(title, steps) if steps else tag("div", title))
    if hidden := len(children) - len(names):
        parts.append(quiet(f"and {hidden:,} more"))
    return join(parts)
