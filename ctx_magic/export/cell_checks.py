"""Comparing what one cell of an export gives now with what it recorded."""

from __future__ import annotations

import base64
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.kernel import PLOT_DIGEST
from ctx_magic.execution.tracing.plots import image_digest
from ctx_magic.export.file_format import NAME
from ctx_magic.replay.comparison import text_output
from ctx_magic.tools.images import fitted

FIGURES = ("image/", "application/vnd.plotly", "application/vnd.vega")
_TRACEBACK = re.compile(r'(?ms)(?:Traceback \(most recent call last\):|^  File "<).*')


class Differs(AgentError):
    """The run did not come out as recorded."""


def check_text(
    title: str, recorded: list[Any], cell: Any, folder: Path, ignored_names: set[str]
) -> None:
    """Raise if the cell's text differs. A folder listing may have or lack `ignored_names`."""
    is_step, code = cell.metadata[NAME]["compared"] == "step", cell.source
    old, new = _text(recorded, is_step), _text(cell.outputs, is_step)
    if "raises-exception" in cell.metadata.get("tags", ()):
        old, new = (_TRACEBACK.sub(_error_type, text) for text in (old, new))
    is_mixed = any(output.get("name") == "stderr" for output in cell.outputs)
    if is_mixed and sorted(text_output.essence(old, code)) == sorted(
        text_output.essence(new, code)
    ):
        return  # a notebook keeps no order between standard output and standard error
    how: dict[str, Any] = {
        "root": str(folder),
        "ignored": lambda name: Path(name).name in ignored_names,
    }
    if what := text_output.first_difference(old, new, code, **how):
        raise Differs(f"{title} gives {what}.\n{text_output.diff(old, new, code, **how)}")


def check_plots(title: str, recorded: list[Any], cell: Any, is_same_setup: bool) -> Counter[str]:
    """Raise if the cell's plots differ, and otherwise count them by how they were compared.

    An export that has no digests of its plots can only be compared by their pixels.
    """
    old, new = _plots(recorded), _plots(cell.outputs)
    if digests := set(cell.metadata.get(NAME, {}).get("plots", ())):
        drawn = {output.get("data", {}).get(PLOT_DIGEST) for output in cell.outputs}
        how, is_same = "with the same data and labels", digests <= {*drawn, *map(image_digest, new)}
    elif is_same_setup:
        how, is_same = "identical", not old or set(old) <= {fitted(plot)[0] for plot in new}
    else:
        how, is_same = "only present", bool(new or not old)
    if not is_same:
        raise Differs(f"{title} gives {'another' if new else 'no'} plot.")
    return Counter({how: len(digests or old)})


def _plots(outputs: list[Any]) -> list[bytes]:
    bundles = (output.get("data", {}) for output in outputs)
    pictures = (bundle.get("image/png") or bundle.get("image/jpeg") for bundle in bundles)
    return [base64.b64decode(picture) for picture in pictures if picture]


def _text(outputs: list[Any], is_step: bool) -> str:
    """Return the text to compare.

    For a step, that is all that the model was told. For a user's cell, it is what IPython's history
    keeps.
    """
    text = ""
    for output in outputs:
        data = output.get("data", {})
        if output.output_type == "stream":
            text += output.text if is_step or output.name == "stdout" else ""
        elif output.output_type == "error":
            text += f"\n{output.ename}\n"
        elif output.output_type == "execute_result" or is_step:
            is_figure = any(kind.startswith(FIGURES) for kind in data)
            text += (
                ""
                if is_figure
                else f"\n{data.get('text/markdown') or data.get('text/plain', '')}\n"
            )
    return re.sub(r"\[A figure was shown.*", "", text)


def _error_type(traceback: re.Match[str]) -> str:
    """Return only the type of a traceback's last error.

    Python and IPython word the rest differently, so it cannot be compared.
    """
    names = re.findall(
        r"(?m)^(?:Traceback \(|  File \").*\n(?: .*\n)*(?:\w+\.)*(\w+)", traceback[0]
    )
    return f"\n{names[-1]}\n" if names else traceback[0]
