"""Put plain cells in place of the agent cell above: the steps that matter, and the answer."""

from __future__ import annotations

import textwrap
from typing import Any

from nbformat import v4

from ctx_magic.agent.task import adapter
from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.names import variables_in
from ctx_magic.export.plain_cells import plain_cells
from ctx_magic.export.result_code import code_for
from ctx_magic.history.cell_answers import Answer, AnswerInHistory
from ctx_magic.history.conversation_index import asks
from ctx_magic.history.hints import Hints, cell_id
from ctx_magic.history.timeline import AnsweredCell
from ctx_magic.journal.events import End
from ctx_magic.journal.steps import steps_in, traces_in
from ctx_magic.loop.result import Result
from ctx_magic.notebook import flags
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.views.escaping import as_markdown
from ctx_magic.replay.recordings import is_done
from ctx_magic.sources.notebook import ANSWER_METADATA, NotebookCell


def run(session: Session, arguments: str) -> None:
    if arguments:
        raise AgentError("%agent code takes no arguments. Put it right below the agent cell.")
    hints = session.front_end.hints()
    index, answered = _cell_above(session, hints)
    cell, *below = hints.page.cells[index:]
    cells = _cells(session, cell, answered, below)
    session.cells.note_turned_into_code(answered)
    if hints.page.origin != "browser":
        session.shell.set_next_input(_as_one_cell(cells), replace=True)
        print("This is the agent cell's code. Delete that cell, or Run All does its work twice.")
        return
    # The answer takes the agent cell's id, and so keeps its place in the conversation.
    cells[-1].update(id=cell.id, metadata=ANSWER_METADATA)
    between = hints.page.cells[index + 1 : hints.page.index + 1]
    spent = (["%agent", "continue"], ["%agent", "code"])
    removed = [
        c.id for c in between if c.source.split()[:2] in spent and "\n" not in c.source.strip()
    ]
    change = {"cell": cell.id, "was": cell.source, "cells": cells, "removed": removed}
    session.shell.payload_manager.write_payload({"source": "ctx_magic_code", **change})


def _cell_above(session: Session, hints: Hints) -> tuple[int, AnsweredCell]:
    """Return the place of the nearest `%%agent` cell above, and its finished answer."""
    places = [index for index, cell in enumerate(hints.page.above) if cell.agent_parts()]
    if not places:
        raise AgentError("There is no %%agent cell above. Put %agent code right below one.")
    cell = hints.page.cells[places[-1]]
    answers = [answered for answered in session.cells.timeline.cells if asks(cell, answered.prompt)]
    answers = [answered for answered in answers if cell_id(answered.cell) == cell.id] or answers
    if not answers:
        raise AgentError("The agent cell has no answer to its present words. Run it first.")
    if answers[-1].prompt.items:
        raise AgentError("A map's results come from the model, so it cannot be turned into code.")
    if not is_done(answers[-1].events()):
        raise AgentError("The agent cell's run stopped early. Finish it with %agent continue.")
    return places[-1], answers[-1]


def _cells(
    session: Session, cell: NotebookCell, answered: AnsweredCell, below: list[NotebookCell]
) -> list[Any]:
    conversation, events = answered.conversation, answered.events()
    while not isinstance(events[-1], End):  # A command such as `compact` may have followed.
        events.pop()
    parts = cell.agent_parts()
    given = flags.parse(" ".join(parts[0]) if parts else "")
    result = Result.of(events, adapter(session.schema_of(given)), conversation)
    code_below = [other.source for other in below if other.kind == "code"]
    used = {name for code in code_below for name in variables_in(code)[0]}
    page = session.cells.timeline.page
    for later in page[page.index(answered) + 1 :]:
        used |= {name for _, trace in traces_in(later.events()) for name in trace.variables}
    steps = list(steps_in(events, conversation.store.root))
    cells = plain_cells(answered.prompt, result, steps, used, as_markdown)
    if target := given.cell.get("to"):
        answer = Answer(result, [], conversation, answered.prompt.key)
        asked = AnswerInHistory(0, answer, target, given.cell.get("schema"))
        cells.insert(-1, v4.new_code_cell(code_for(asked, "\n".join(code_below))))
    return cells


def _as_one_cell(cells: list[Any]) -> str:
    """Other front ends take one cell of code, so Markdown becomes comments."""
    parts = []
    for cell in cells:
        first, _, body = cell.source.partition("\n")
        if cell.cell_type == "markdown":
            parts.append(textwrap.indent(cell.source, "# ", lambda line: True))
        elif first.startswith("%%"):
            name, _, line = first[2:].partition(" ")
            parts.append(f"get_ipython().run_cell_magic({name!r}, {line!r}, {body!r})")
        else:
            parts.append(cell.source)
    return "\n\n".join(parts)
