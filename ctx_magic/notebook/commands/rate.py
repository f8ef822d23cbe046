"""Give the last run 1 to 5 stars. Alone, list this folder's rated runs with cost and settings."""

from __future__ import annotations

import time

from IPython.display import display

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.notebook import ratings
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.views.markup import dollars, table
from ctx_magic.notebook.widgets import stars
from ctx_magic.settings import AgentSettings
from ctx_magic.workspace.text import clip

HEADER = ["stars", "when", "cost", "turns", "cache share", "model", "settings", "prompt"]


def run(session: Session, arguments: str) -> None:
    if arguments in ("1", "2", "3", "4", "5"):
        ratings.rate(session.agent.conversation, int(arguments))
        stars.refresh()
        print(f"Rated {arguments} of 5. It stays on this machine; %agent rate lists ratings.")
    elif arguments:
        raise AgentError(f"A rating is a whole number from 1 to 5, not {arguments!r}.")
    elif records := ratings.rated_runs(session.agent.workspace.root):
        display(table(HEADER, list(map(_row, records)), texts=3), raw=True)
    else:
        print("No run in this folder is rated. %agent rate 4 gives the last one four stars.")


def _row(record: Json) -> list[str]:
    usual = AgentSettings().as_dict() | {"model": record["settings"]["model"]}
    unusual = [f"{name}={v}" for name, v in record["settings"].items() if usual.get(name, v) != v]
    cost = "unknown" if record["dollars"] is None else dollars(record["dollars"])
    return [
        "★" * record["stars"] + "☆" * (5 - record["stars"]),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(record["time"])),
        cost + (" (estimated)" if record["estimated"] else ""),
        str(record["turns"]),
        "unknown" if record["hit_rate"] is None else f"{record['hit_rate']:.0%}",
        usual["model"],
        ", ".join(unusual) or "defaults",
        clip(" ".join(record["prompt"].split()), 60),
    ]
