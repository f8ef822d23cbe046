"""The table in which people check and correct a map's values.

The kernel holds the rows and the selection, and the browser gets one page at a time.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from IPython.display import display

from ctx_magic.errors import AgentError
from ctx_magic.execution.python import current_shell
from ctx_magic.journal.events import Json
from ctx_magic.notebook.display_slot import CellOutputs, DisplaySlot
from ctx_magic.notebook.views import review as view
from ctx_magic.notebook.widgets.base import LiveWidget
from ctx_magic.subagents.maps.rows import FieldValue, as_text
from ctx_magic.subagents.results import Results

PAGE_ROWS = 15


class Review:
    """What `Results.review()` returns. With no browser, it shows as a plain table."""

    def __init__(self, results: Results, root: Path | None) -> None:
        self._results, self._root, self._fields = results, root, results.fields
        self._rows = results.rows()
        self._index = self._column = 0  # These select from `_listed` and from `_fields`.
        self._saved: DisplaySlot | None = None
        self._filter("all")

    def __repr__(self) -> str:
        return str(view.saved(self._rows, self._fields, self._root)["text/plain"])

    def _ipython_display_(self) -> None:
        self.show(CellOutputs())

    def show(self, outputs: CellOutputs) -> None:
        """Display the table as the last of these outputs."""
        kernel = getattr(current_shell(), "kernel", None)
        if not (kernel and "cellId" in kernel.get_parent().get("metadata", {})):
            display(view.saved(self._rows, self._fields, self._root), raw=True)
            return
        live, self._saved = outputs.slot(kernel), outputs.slot(kernel)

        def mounted() -> Json:
            return {"text/html": self._widget.mount(), "text/plain": ""}

        self._widget = LiveWidget("review", self.parts, self.act, lambda: live.show(mounted()))
        self._save()
        self._widget.show_in(live, mounted())  # A page that opens later needs the mount too.

    def parts(self) -> Json:
        """Return all that the browser shows."""
        start = self._index // PAGE_ROWS * PAGE_ROWS
        page = [
            (position, self._rows[position]) for position in self._listed[start : start + PAGE_ROWS]
        ]
        parts = {"filter": self._kind, "counts": self._counts, "caveat": view.CAVEAT}
        if self._saved:
            parts["saved"] = self._saved.output["data"]
        if not page:
            return parts | {"table": "", "passage": "", "value": "", "range": "No rows"}
        position, field = self._listed[self._index], self._fields[self._column]
        return parts | {
            "table": view.table(page, self._fields, (position, self._column)),
            "passage": view.passage(self._rows[position], field, self._root),
            "value": as_text(self._cell().value),
            "range": f"{start + 1:,} to {start + len(page):,} of {len(self._listed):,}",
        }

    def act(self, action: Json) -> None:
        """Carry out one action of the user's."""
        match action["do"]:
            case "filter":
                self._filter(action["kind"])
            case "move":
                rows = action.get("rows", 0) + PAGE_ROWS * action.get("pages", 0)
                self._select(self._index + rows, self._column + action.get("columns", 0))
            case "pick" if action["row"] in self._listed:
                self._select(self._listed.index(action["row"]), action["column"])
            case "accept" if self._listed:
                if self._fields[self._column] not in self._rows[self._listed[self._index]].cells:
                    raise AgentError("There is no value to accept. Type one.")
                self._record(self._cell().value)
            case "correct" if self._listed:
                self._correct(action["text"])

    def _cell(self) -> FieldValue:
        cells = self._rows[self._listed[self._index]].cells
        return cells.get(self._fields[self._column]) or FieldValue(None, None)

    def _select(self, index: int, column: int) -> None:
        self._index = max(0, min(index, len(self._listed) - 1))
        self._column = max(0, min(column, len(self._fields) - 1))

    def _filter(self, kind: str) -> None:
        """List the rows that pass this filter, and select the first.

        A row that is then corrected stays in the list until a filter is chosen again.
        """
        self._rows = self._results.rows()  # Code may have corrected some meanwhile.
        self._listed = [p for p, row in enumerate(self._rows) if view.FILTERS[kind](row)]
        self._kind, self._index = kind, 0
        self._count()

    def _count(self) -> None:
        self._counts = {
            kind: sum(bool(keeps(row)) for row in self._rows)
            for kind, keeps in view.FILTERS.items()
        }

    def _correct(self, text: str) -> None:
        """Record typed text as a correction, either as it is or parsed as JSON.

        The first of the two that fits the schema is used. JSON goes first unless the value is text.
        """
        readings: list[object] = [text] if text.strip() else [None, ""]
        with suppress(ValueError):
            is_text = isinstance(self._cell().value, str)
            readings.insert(len(readings) if is_text else 0, json.loads(text))
        for reading in readings[:-1]:
            with suppress(AgentError):
                return self._record(reading)
        return self._record(readings[-1])

    def _record(self, value: object) -> None:
        position = self._listed[self._index]
        try:
            self._results.correct_at(position, self._fields[self._column], value)
        except OSError as error:
            raise AgentError(f"The correction could not be saved: {error}") from None
        self._rows[position] = self._results.row(position)
        self._count()
        self._save()

    def _save(self) -> None:
        """Update the form that the notebook keeps, which is hidden while the widget is live."""
        if self._saved:
            form = view.saved(self._rows, self._fields, self._root)
            self._saved.show(form | {"text/html": self._widget.hiding(form["text/html"])})
