"""One step as a line that unfolds to its exact arguments and its result."""

from __future__ import annotations

import json
from html import escape

from ctx_magic.journal.events import Call
from ctx_magic.notebook.views.cell_state import Remark, StepState, SubagentState, gist
from ctx_magic.notebook.views.escaping import as_html, line_as_html
from ctx_magic.notebook.views.markup import QUIET, counted, dollars, folded, quiet, verbatim
from ctx_magic.workspace.text import clip

CODE = ("python_run", "shell_run")
GAP = "\n[…]\n"
MAX_CHILDREN = 12
# The JupyterLab extension shows this button, and takes the code from the element before it.
INSERT = '<button class="ctx-insert" hidden>Insert as cell</button>'


def step_html(step: StepState | Remark, code_room: int, room: int, is_over: bool) -> str:
    """Python may take `code_room` characters, and any other text `room`."""
    if isinstance(step, Remark):
        text = clip(step.text, room)
        html = f"<b>You:</b> {as_html(text)}" if step.is_users else line_as_html(text)
        return f'<div style="margin:2px 0">{html}</div>'
    call, result = step.call, step.result
    if isinstance(code := call.input.get("code"), str) and call.name == "python_run":
        body = verbatim(clip(code, code_room, GAP), "code") + INSERT * (len(code) <= code_room)
    else:
        body = verbatim(clip(_arguments(call), room, GAP), "code") if call.input else ""
    body += _children(step.children, room)
    if result:
        facts = [f"{name}: {value}" for name, value in result.facts.items()]
        body += verbatim(clip("\n".join([result.text, *facts]), room, GAP))
    return folded(f"{_title(call.name, gist(call))} {_state(step, is_over)}", body)


def _title(tool: str, words: str) -> str:
    font = ' style="font-family:monospace;font-size:0.92em"' * (tool in CODE)
    return f"<b>{escape(tool[:40])}</b> <span{font}>{as_html(words)}</span>"


def _arguments(call: Call) -> str:
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in call.input.items()
    }
    return "\n".join(f"{name}: " * (len(texts) > 1) + text for name, text in texts.items())


def _state(step: StepState, is_over: bool) -> str:
    if step.result and step.result.declined:
        return f'<i style="{QUIET}">declined</i>'
    if step.result and step.result.failed:
        return '<b style="color:#e0533f">✗ failed</b>'
    words = []
    if step.children:
        costs = [child.spending.dollars for child in step.children.values()]
        words = [counted(len(costs), "sub-agent")]
        words += [dollars(sum(filter(None, costs)))] * (None not in costs and any(costs))
    if step.result is None:
        is_busy = step.began or any(child.status == "running" for child in step.children.values())
        words += ["running…"] * bool(is_busy and not is_over)
    elif step.began and step.result.time - step.began >= 1:
        words.append(f"{step.result.time - step.began:.0f} s")
    return f'<i style="{QUIET}">{as_html(" · ".join(words))}</i>' if words else ""


def _children(children: dict[str, SubagentState], room: int) -> str:
    """Those that need a look come first: running or failed."""
    most = min(MAX_CHILDREN, room // 150)
    names = sorted(children, key=lambda name: children[name].status == "done")[:most]
    parts = []
    for name, child in ((name, children[name]) for name in names):
        cost = [dollars(child.spending.dollars)] if child.spending.dollars else []
        count = [counted(child.steps, "step")] * bool(child.steps)
        title = " · ".join([name[:80], child.status, *count, *cost])
        steps = "".join(f"<div>{_title(*line)}</div>" for line in child.lines)
        parts.append(folded(as_html(title), steps) if steps else f"<div>{as_html(title)}</div>")
    hidden = len(children) - len(names)
    return "".join(parts) + quiet(f"and {hidden:,} more") * bool(hidden)
