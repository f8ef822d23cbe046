"""The cells of the notebook in which the agent runs, as far as they are known."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

Output = dict[str, Any]  # This is an output as nbformat defines it.
PICTURE_TYPES = ("image/png", "image/jpeg")
ANSWER_METADATA = {"ctx_magic_answer": True}


@dataclass(frozen=True)
class NotebookCell:
    """One cell of a notebook."""

    id: str
    source: str
    kind: str = "code"
    outputs: list[Output] | None = None  # It is None if they are not known.
    is_answer: bool = False  # It stands for an agent cell that was turned into code.

    @classmethod
    def of(cls, fields: dict[str, Any]) -> NotebookCell:
        """Read a cell as nbformat defines it. Old notebooks have no ids."""
        source, kind = "".join(fields["source"]), fields.get("cell_type", "code")
        is_answer = ANSWER_METADATA.items() <= dict(fields.get("metadata", {})).items()
        return cls(fields.get("id", ""), source, kind, fields.get("outputs"), is_answer)

    @property
    def is_agents(self) -> bool:
        """Whether it begins with `%%agent` or `%agent`."""
        return self.kind == "code" and self.source.split()[:1] in (["%%agent"], ["%agent"])

    def agent_parts(self) -> tuple[list[str], str] | None:
        """Return the flags and the prompt of an `%%agent` cell, or None for any other cell."""
        first, _, prompt = self.source.strip().partition("\n")
        words = first.split()
        return (words[1:], prompt.strip()) if self.is_agents and words[0] == "%%agent" else None

    def text(self) -> str:
        """Return what the cell printed, showed and raised, with a mark for each picture."""
        return "\n".join(part.rstrip() for part in map(_text, self.outputs or ())).strip("\n")

    def pictures(self) -> Iterator[bytes]:
        for output in self.outputs or ():
            if data := _picture(output):
                yield data if isinstance(data, bytes) else base64.b64decode("".join(data))


@dataclass(frozen=True)
class NotebookSnapshot:
    """The notebook's cells in their order, and the index of the running one.

    `origin` says where the order comes from: the browser, the saved notebook, or failing both the
    order in which this kernel ran the cells.
    """

    cells: tuple[NotebookCell, ...] = ()
    index: int = 0
    origin: Literal["browser", "file", "kernel"] = "kernel"
    decisions: dict[str, str] = field(default_factory=dict)  # "accepted" or "rejected", by proposal

    @property
    def above(self) -> tuple[NotebookCell, ...]:
        return self.cells[: self.index]


def _picture(output: Output) -> Any:
    data = output.get("data", {})
    return next((data[kind] for kind in PICTURE_TYPES if kind in data), None)


def _text(output: Output) -> str:
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    if _picture(output):
        return "[picture]"
    data = output.get("data", {})
    return "".join(output.get("text") or data.get("text/markdown") or data.get("text/plain", ""))
