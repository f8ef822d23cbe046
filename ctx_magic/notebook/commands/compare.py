"""Show two runs stored with --to side by side, unlabelled, for your pick. Alone, list the picks."""

from __future__ import annotations

import secrets
import time
from pathlib import Path
from typing import Any, ClassVar

from IPython.display import display

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.loop.console import has_user
from ctx_magic.loop.result import Result
from ctx_magic.notebook import comparison
from ctx_magic.notebook.comparison import CHOICES, SIDES, ComparedRun
from ctx_magic.notebook.display_slot import DisplaySlot
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.views.escaping import unbroken
from ctx_magic.notebook.views.markup import dollars, quiet, table
from ctx_magic.notebook.widgets.base import LiveWidget
from ctx_magic.workspace.text import clip

USAGE = "Name two runs that were stored with --to, as in: %agent compare first second"
HOW_TO_PICK = "Pick with %agent compare left, right or tie."


def run(session: Session, arguments: str) -> None:
    root, words = session.agent.workspace.root, arguments.split()
    if len(words) == 2:
        results = [_result(session, name) for name in words]
        if results[0].events[-1].time == results[1].events[-1].time:
            raise AgentError("Those are the same run. Run one of the cells with --fresh.")
        entries = [ComparedRun.of(name, r, root) for name, r in zip(words, results, strict=True)]
        OpenComparison(
            root, entries, getattr(session.shell, "kernel", None) if has_user() else None
        )
    elif arguments in CHOICES and OpenComparison.current:
        print(OpenComparison.current.pick(arguments))
    elif words:
        raise AgentError(f"No comparison is open. {USAGE}" if arguments in CHOICES else USAGE)
    elif records := comparison.picks(root):
        header = ["when", "picked", "over", "prompt"]
        display(table(header, list(map(_row, records)), texts=3), raw=True)
    else:
        print(f"No pick has been made in this folder. {USAGE}")


class OpenComparison:
    """The comparison that awaits a pick.

    Two runs take only one, since a second would not be blind. If they have had it, they keep their
    sides, and the first pick stands.
    """

    current: ClassVar[OpenComparison | None] = None

    def __init__(self, root: Path, entries: list[ComparedRun], kernel: Any) -> None:
        if OpenComparison.current:
            OpenComparison.current.close("No pick was made.")
        OpenComparison.current = self
        self._root, self._entries = root, entries
        self._live: tuple[LiveWidget, DisplaySlot] | None = None
        self._record = record = comparison.picked_before(root, entries)
        if record:
            entries.sort(key=lambda entry: entry.about["time"] != record["left"]["time"])
        else:
            secrets.SystemRandom().shuffle(entries)
        display(comparison.side_by_side(entries), raw=True)
        if record or kernel is None:
            print(_revealed(record) if record else HOW_TO_PICK)
            return
        slot, hint = DisplaySlot(kernel), _line(HOW_TO_PICK)

        def place() -> None:
            slot.show(hint | {"text/html": widget.mount(hint["text/html"])})

        widget = LiveWidget("pick", dict, self._hear, place)
        self._live = (widget, slot)
        widget.show_in(slot, hint)

    def pick(self, choice: str) -> str:
        """Store the choice, and return sentences that reveal which run was which."""
        told = _revealed(self._record or comparison.keep(self._root, self._entries, choice))
        if self._record and choice != self._record["pick"]:
            told += " That pick stands, since a second would not be blind."
        self.close(told)
        return told

    def close(self, words: str) -> None:
        OpenComparison.current = None
        if self._live:
            widget, slot = self._live
            slot.show(_line(words))
            widget.close()

    def _hear(self, action: Json) -> None:
        if (
            action["do"] == "pick"
            and action["choice"] in CHOICES
            and OpenComparison.current is self
        ):
            self.pick(action["choice"])


def _result(session: Session, name: str) -> Result:
    if not isinstance(result := session.shell.user_ns.get(name), Result):
        raise AgentError(f"`{name}` holds no run. {USAGE}")
    if result.status != "done" or not result.events:
        raise AgentError(f"`{name}` did not finish, so it has no answer to compare.")
    return result


def _line(text: str) -> Json:
    return {"text/plain": text, "text/html": unbroken(quiet(text))}


def _revealed(record: Json) -> str:
    choice = record["pick"]
    opening = "You called it a tie." if choice == "tie" else f"You picked the {choice}."
    return " ".join([opening, *(f"{side.title()}: {_described(record, side)}." for side in SIDES)])


def _described(record: Json, side: str) -> str:
    """Return a run's name, model and cost, and the settings in which the two runs differ."""
    about, (left, right) = record[side], (record[s]["settings"] for s in SIDES)
    settings = about["settings"]
    own = [f"{n}={v}" for n, v in settings.items() if n != "model" and left.get(n) != right.get(n)]
    cost = "cost unknown" if about["dollars"] is None else dollars(about["dollars"])
    return f"{about['name']} ({', '.join([settings['model'], *own, cost])})"


def _row(record: Json) -> list[str]:
    better, worse = SIDES[::-1] if record["pick"] == "right" else SIDES
    picked = _described(record, better)
    return [
        time.strftime("%Y-%m-%d %H:%M", time.localtime(record["time"])),
        f"a tie: {picked}" if record["pick"] == "tie" else picked,
        _described(record, worse),
        clip(" ".join(record[better]["prompt"].split()), 60),
    ]
