"""Collecting what a step displays, as MIME bundles for the user and as text for the model."""

from __future__ import annotations

import base64
import html
import json
import re
from typing import Any

from ctx_magic.execution.output import Output
from ctx_magic.execution.python.base import FIGURES, Execution
from ctx_magic.execution.tracing.plots import image_digest
from ctx_magic.journal.events import Json
from ctx_magic.workspace.text import clip

PLOT_DIGEST = "application/x.ctx-magic-plot-digest"
WIDGET = "application/vnd.jupyter.widget-view+json"
RICH = ("text/html", "text/markdown", "text/latex", "application/json")
MAX_DISPLAYS = 50  # for one step
MAX_DISPLAY_SIZE = 500_000  # characters
BAR_WIDTH = 20  # characters
# HTML that depends on parts which are never shown.
ACTIVE_HTML = re.compile(
    r"""<(script|iframe|input|svg|video|audio)\b|<img [^<>]*src=(?!["']?data:)""", re.IGNORECASE
)
NOT_SHOWN = "[The user sees that without its scripts, frames and linked images.]"
_DEFAULT_REPR = re.compile(r"\s*(<[\w.<>]+( object)?( at 0x\w+)?>)?\s*")


class DisplayCollector:
    """Takes the place of the shell's display publisher during one step. Call `finish` after it."""

    def __init__(self, done: Execution, output: Output) -> None:
        self._done, self._output = done, output
        self._shown: dict[object, Json] = {}  # by display id, where there is one
        self._updated: dict[object, Json] = {}  # the last state of each display that has changed
        self._widgets: list[Any] = []

    def add(self, bundle: Json, display_id: str | None = None, *, is_update: bool = False) -> None:
        """Collect a display. If it gets updates, the model sees only its first and last state."""
        if is_update:
            self._updated[display_id] = bundle
        elif WIDGET in bundle and (widget := _widget(bundle[WIDGET]["model_id"])):
            self._widgets.append(widget)
        else:
            self._take(bundle, display_id or object())

    def add_value(self, bundle: Json) -> None:
        """Collect the value of the step's last expression.

        A value with a useful text form, and no other form but HTML, is only added to the output.
        """
        is_text = all(kind in ("text/plain", "text/html") for kind in bundle)
        if is_text and not says_nothing(bundle.get("text/plain", "")):
            self._output.add_line(bundle["text/plain"])
        else:
            self.add(bundle)

    def clear(self, *_: object, **__: object) -> None:
        """Forget the displays so far, as `clear_output` does. The model keeps their text."""
        self._shown.clear()

    def preview(self) -> str:
        """Return the present state of the displays that keep changing, such as progress bars."""
        widgets = [_widget_text(widget) for widget in list(self._widgets) if widget.comm]
        updated = [bundle.get("text/plain", "") for bundle in list(self._updated.values())]
        return "\n".join(text for text in [*widgets, *updated] if not says_nothing(text))

    def finish(self) -> None:
        for display_id, bundle in self._updated.items():
            self._take(bundle, display_id)
        self._updated = {}
        if last_state := self.preview():
            self._output.add_line(last_state)
        bundles = list(self._shown.values())
        self._done.displays += bundles[:MAX_DISPLAYS]
        if (hidden := len(bundles) - MAX_DISPLAYS) > 0:
            self._done.displays.append({"text/plain": f"{hidden:,} more outputs are not shown."})

    def _take(self, bundle: Json, key: object) -> None:
        done = self._done
        picture = bundle.get("image/png") or bundle.get("image/jpeg")
        if picture:
            data = base64.b64decode(picture) if isinstance(picture, str) else picture
            if data not in done.images:  # A figure that is the last value is also flushed.
                done.images.append(data)
                done.plots.append(bundle.get(PLOT_DIGEST) or image_digest(data))
        elif figure := {kind: data for kind, data in bundle.items() if kind.startswith(FIGURES)}:
            self._shown[key] = figure | {"text/plain": "A figure"}
            self._output.add_line(
                "[A figure was shown to the user. To see it yourself, make it a PNG.]"
            )
        elif text := _as_text(bundle):
            self._output.add_line(text)
            if any(kind in bundle for kind in RICH):
                self._shown[key] = self._rich_forms(bundle) | {"text/plain": clip(text, 20_000)}

    def _rich_forms(self, bundle: Json) -> Json:
        """Return the display's rich forms, such as HTML, that are kept for the user.

        None are kept if they are too large, or if they need scripts and there is useful plain text.
        If HTML that needs scripts is kept, a note about that is added to the output.
        """
        if ACTIVE_HTML.search(str(bundle.get("text/html", ""))):
            if not says_nothing(bundle.get("text/plain", "")):
                return {}
            self._output.add_line(NOT_SHOWN)
        encoded = json.dumps({kind: bundle[kind] for kind in RICH if kind in bundle}, default=str)
        return dict(json.loads(encoded)) if len(encoded) <= MAX_DISPLAY_SIZE else {}


def says_nothing(text: str) -> bool:
    """Whether the text is empty, or only names an object's class."""
    return bool(_DEFAULT_REPR.fullmatch(text))


def _as_text(bundle: Json) -> str:
    """Return the form of a display that is of most use to the model."""
    plain = str(bundle.get("text/plain", ""))
    if "text/markdown" in bundle:
        return str(bundle["text/markdown"])
    if not says_nothing(plain):
        return plain
    if "application/json" in bundle:
        return json.dumps(bundle["application/json"], ensure_ascii=False, default=str)
    if "text/html" in bundle:
        from markdownify import markdownify

        options: Json = {"escape_asterisks": False, "escape_underscores": False}
        return str(markdownify(bundle["text/html"], **options)).strip() or plain
    return str(bundle.get("text/latex", plain))


def _widget(model_id: str) -> Any:
    """Return the open widget with this id, or None."""
    from ipywidgets import Widget, widget_serialization

    found = widget_serialization["from_json"](f"IPY_MODEL_{model_id}", None)
    return found if isinstance(found, Widget) else None


def _widget_text(widget: Any) -> str:
    """Describe a widget by its labels and progress bars, which is all that `tqdm.auto` shows."""
    if hasattr(widget, "children"):
        return " ".join(filter(None, map(_widget_text, widget.children)))
    if hasattr(widget, "bar_style"):
        share = (widget.value - widget.min) / ((widget.max - widget.min) or 1)
        return f"|{'█' * round(BAR_WIDTH * share):<{BAR_WIDTH}}|"
    if isinstance(value := getattr(widget, "value", None), str):
        return " ".join(html.unescape(value).split())
    return repr(widget)
