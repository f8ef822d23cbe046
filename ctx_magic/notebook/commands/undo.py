"""Restore the files that the agent changed in its last run. Again, for the run before."""

from __future__ import annotations

from ctx_magic.errors import AgentError
from ctx_magic.history.conversation_index import ConversationIndex
from ctx_magic.history.undo import reachable, undo
from ctx_magic.notebook.session import Session
from ctx_magic.workspace.text import some


def run(session: Session, arguments: str) -> None:
    if arguments:
        raise AgentError("%agent undo takes no arguments. Run it again to undo an earlier run.")
    used = [cell.conversation.store for cell in session.cells.timeline.cells]
    used += [asked.answer.conversation.store for asked in session.asked]
    roots = {session.agent.workspace.root, *(store.root for store in used)}
    hints = session.front_end.hints()
    report = undo(
        [*used, *(store for root in roots for store in reachable(ConversationIndex(root), hints))]
    )
    print("\n".join(report.lines))
    if report.restored:
        session.cells.notes.append(f"The user undid your changes to {some(report.restored, 20)}.")
