"""The table in which people check and correct a map's values.

The kernel holds the rows, and the browser gets one page at a time. Each tab that shows the table
has a place of its own, so that its keys act on the value that it shows.
"""

from __future__ import annotations

import json
from collections import Counter
from contextlib import suppress

from IPython.display import display

from ctx_magic.errors import AgentError
from ctx_magic.execution.python import current_shell
from ctx_magic.journal.events import Json
from ctx_magic.notebook.display_slot import CellOutputs, DisplaySlot
from ctx_magic.notebook.views import review as view
from ctx_magic.notebook.widgets.base import LiveWidget
from ctx_magic.notebook.widgets.review_place import Choice, Place
from ctx_magic.subagents.maps.rows import KINDS, FieldValue
from ctx_magic.subagents.results import Results
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import clip

PAGE_ROWS = 15
MAX_VALUES = 20  # A field with more values is searched, and not filtered by them.


class Review:
    """What `Results.review()` returns. With no browser, it shows as a plain table."""

    def __init__(self, results: Results) -> None:
        self._results, self._fields, self._ledger = results, results.fields, results.ledger
        self._rows, self._built_from = results.rows(), list(results)
        self._places: dict[str, Place] = {}  # by tab
        self._shown: dict[str, Json] = {}  # the parts that each tab was last given
        self._counts: Json = {}
        self._saved: DisplaySlot | None = None
        root = self._ledger.root
        self._bookmark = root / STORE / "maps" / f"{self._ledger.name}.place" if root else None

    def __repr__(self) -> str:
        return str(self._static()["text/plain"])

    def _ipython_display_(self) -> None:
        self.show(CellOutputs())

    def show(self, outputs: CellOutputs) -> None:
        """Display the table as the last of these outputs."""
        kernel = getattr(current_shell(), "kernel", None)
        if not (kernel and "cellId" in kernel.get_parent().get("metadata", {})):
            display(self._static(), raw=True)
            return
        live, self._saved = outputs.slot(kernel), outputs.slot(kernel)

        def mounted() -> Json:
            return {"text/html": self._widget.mount(), "text/plain": ""}

        self._widget = LiveWidget("review", self.parts, self.act, lambda: live.show(mounted()))
        self._save()
        self._widget.show_in(live, mounted())  # A page that opens later needs the mount too.

    def parts(self) -> Json:
        """Return all that the browser shows. The name of a tab's own part begins with its id."""
        parts: Json = {"caveat": f"{view.CAVEAT} {view.lost(self._ledger)}".strip()}
        if self._saved:
            parts["saved"] = self._saved.output["data"]
        for tab, shown in self._shown.items():
            parts |= {f"{tab} {name}": part for name, part in shown.items()}
        return parts

    def act(self, action: Json) -> None:
        """Carry out one action of the user's."""
        if action["do"] == "hello":
            return
        self._catch_up()
        tab = action.get("tab", "")
        place = self._places.get(tab) or self._open(tab)
        try:
            if action["do"] in ("accept", "correct", "decide"):
                self._give_verdict(place, action, self._shown[tab]["value"])
            elif action["do"] == "keep apart":
                self._keep_apart(place, action.get("reason", ""))
            else:
                self._move(place, action)
        finally:
            self._shown[tab] = self._page(place)
        if self._bookmark and action["do"] != "open":
            place.keep(self._bookmark, self._ledger.items)

    def _open(self, tab: str) -> Place:
        place = self._places[tab] = Place(self._rows, len(self._fields))
        if self._bookmark:
            place.restore(self._bookmark, self._ledger.items)
        self._shown[tab] = self._page(place)
        return place

    def _move(self, place: Place, action: Json) -> None:
        match action["do"]:
            case "choose":
                place.choose(Choice.model_validate(dict(place.choice) | action["choice"]))
            case "move":
                rows = action.get("rows", 0) + PAGE_ROWS * action.get("pages", 0)
                place.select(place.index + rows, place.column + action.get("columns", 0))
            case "pick":
                place.go_to(action["row"], action.get("column", place.column))
            case "jump":
                labels, label = [str(row.label) for row in self._rows], action["label"].strip()
                if label not in labels:
                    raise AgentError(f"There is no item {label!r}. To find one by words, search.")
                place.go_to(labels.index(label), place.column)

    def _give_verdict(self, place: Place, action: Json, seen: str) -> None:
        """Accept or correct the picked value, unless it is no longer the one that was `seen`."""
        if (position := place.position) is None:
            return
        row, field = self._rows[position], self._fields[place.column]
        cell, now = row.cells.get(field), row.texts.get(field, "")
        if now != seen:
            raise AgentError(
                f"Nothing was saved, since the {field} of item {row.label} has meanwhile been set "
                f"to {clip(now, 80) or 'nothing'} elsewhere. Look at it again."
            )
        if action["do"] == "decide" and not self._is_yes_or_no(field):
            raise AgentError("Y and N are for a value that is true or false. Press Enter to type.")
        *preferred, last = _readings(action, cell)
        for reading in preferred:
            with suppress(AgentError):
                self._record(position, field, reading, action)
                return
        self._record(position, field, last, action)
        if action["do"] == "decide":
            place.select(place.index + 1, place.column)

    def _keep_apart(self, place: Place, reason: str) -> None:
        position = place.position
        other = None if position is None else self._rows[position].duplicate_of
        if position is None or other is None:
            raise AgentError("K is for a record that was taken for a duplicate.")
        self._results.keep_apart(position, other, reason)
        self._catch_up()

    def _is_yes_or_no(self, field: str) -> bool:
        cells = (row.cells[field] for row in self._rows if field in row.cells)
        return any(isinstance(cell.value, bool) for cell in cells)

    def _record(self, position: int, field: str, value: object, action: Json) -> None:
        try:
            self._results.correct_at(position, field, value, action.get("reason", ""))
        except OSError as error:
            raise AgentError(f"The correction could not be saved: {error}") from None
        self._catch_up()

    def _catch_up(self) -> None:
        """Rebuild the rows that have been corrected, here or by code, other tables or kernels."""
        self._results.catch_up()
        pairs = enumerate(zip(self._results, self._built_from, strict=False))
        changed = [position for position, (now, then) in pairs if now is not then]
        for position in changed:
            self._rows[position] = self._results.row(position)
            self._built_from[position] = self._results[position]
        if changed:
            self._counts = {}
            self._save()

    def _page(self, place: Place) -> Json:
        """Return the parts that one tab shows."""
        self._counts = self._counts or self._count()
        parts = self._counts | {"choice": place.choice.model_dump(mode="json")}
        if (position := place.position) is None:
            return parts | {"table": "", "passage": "", "value": "", "range": "No rows"}
        start = place.index // PAGE_ROWS * PAGE_ROWS
        page = [(each, self._rows[each]) for each in place.listed[start : start + PAGE_ROWS]]
        row, field = self._rows[position], self._fields[place.column]
        passage = view.passage(row, field, self._ledger.root, with_item=True)
        return parts | {
            "table": view.table(page, self._fields),
            "picked": (position, place.column),
            "passage": view.likeness(row, self._rows) + passage,
            "value": row.texts.get(field, ""),
            "range": f"{start + 1:,} to {start + len(page):,} of {len(place.listed):,}",
        }

    def _count(self) -> Json:
        """Return what rows can be filtered by, as a label and a value for each option."""
        kinds, values = view.kinds_in(self._rows), []
        for field in self._fields:
            texts = Counter([row.texts[field] for row in self._rows if field in row.texts])
            if len(texts) <= MAX_VALUES:
                values += [
                    (f"{field} = {clip(text, 30) or 'nothing'} ({count:,})", (field, text))
                    for text, count in sorted(texts.items())
                ]
        return {
            "kinds": [(f"{kind} ({kinds[kind]:,})", kind) for kind in KINDS],
            "values": [("any value", None), *values],
        }

    def _static(self) -> Json:
        return view.saved(self._rows, self._fields, self._ledger)

    def _save(self) -> None:
        """Update the form that the notebook keeps, which is hidden while the widget is live."""
        if self._saved:
            form = self._static()
            html = form["text/html"]
            if self._saved.request.is_vscode:  # It says nothing when a widget fails to load.
                html += view.HOW_TO_CORRECT
            self._saved.show(form | {"text/html": self._widget.hiding(html)})


def _readings(action: Json, cell: FieldValue | None) -> list[object]:
    """Return the values that an action may mean. The first that fits the schema is recorded.

    Typed text is taken as it is or as JSON. JSON goes first unless the value is text.
    """
    value = cell.value if cell else None
    if action["do"] == "accept":
        if cell is None:
            raise AgentError("There is no value to accept. Type one.")
        return [value]
    if action["do"] == "decide":
        return [action["is_yes"]]
    text = action["text"]
    readings: list[object] = [text] if text.strip() else [None, ""]
    with suppress(ValueError):
        readings.insert(len(readings) if isinstance(value, str) else 0, json.loads(text))
    return readings
