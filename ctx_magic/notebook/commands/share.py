"""Write the notebook's conversations to one file beside it, from which others can replay."""

from __future__ import annotations

from ctx_magic.history import sharing
from ctx_magic.notebook.flags import path_and_flags
from ctx_magic.notebook.session import Session
from ctx_magic.workspace.secret_check import ALLOW


def run(session: Session, arguments: str) -> None:
    name, flags = path_and_flags(arguments, {ALLOW: ""})
    cells, agent = session.cells, session.agent
    cells.follow_page(hints := session.front_end.hints())
    answered = [
        cell
        for cell in cells.timeline.cells
        if cell.conversation.store.root == agent.workspace.root
    ]
    heads = {cell.conversation: cell.head for cell in answered}
    stem = name or (hints.notebook.stem if hints.notebook else "")
    print(sharing.share(cells.conversations, heads, stem, allows_secrets=ALLOW in flags))
