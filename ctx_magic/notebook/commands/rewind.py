"""Take the last agent cell, or the last N, out of the conversation. Files and variables stay."""

from __future__ import annotations

from ctx_magic.errors import AgentError
from ctx_magic.notebook.session import Session
from ctx_magic.workspace.text import clip


def run(session: Session, arguments: str) -> None:
    if arguments and not (arguments.isdecimal() and int(arguments)):
        raise AgentError(f"%agent rewind takes a number of cells from 1 up, not {arguments!r}.")
    for prompt in session.cells.rewind(int(arguments or 1), session.front_end.hints()):
        print(f"Rewound: {clip(' '.join(prompt.text.split()), 100)}")
    print("The next cell goes on from before that. Files and variables are as they were.")
