"""Savings that a real model would suffer from. Each one seen is a fault of the contender's."""

from __future__ import annotations

import re
from pathlib import Path

from tests.support.rules import THINKING, Block

RECENT = 5  # this many of the latest results must stay as they were first shown
LONG_PAUSE = 300  # seconds between two cells, after which the earlier ones' results may shrink
SUMMARY_TOOL = "context_summarize"


class Watch:
    def __init__(self, folder: Path) -> None:
        self.faults: set[str] = set()
        self.prompts: list[str] = []
        self.errors: list[str] = []  # since the last summary
        self.latest = ""
        self._folder = folder
        self._shown: dict[str, str] = {}
        self._followed: set[str] = set()
        self._previous: list[Block] = []
        self._settled = 0  # how many results came before the last long pause

    def note_pause(self, seconds: float) -> None:
        if seconds > LONG_PAUSE:
            self._settled = len(self._shown)

    def expect(self, condition: object, fault: str) -> None:
        if not condition:
            self.faults.add(fault)

    def note_results(self, blocks: list[Block]) -> None:
        asides = {b.body.get("id") for b in blocks if b.body.get("name") == SUMMARY_TOOL}
        for block in blocks:
            if block.kind == "tool_result" and block.body["tool_use_id"] not in asides:
                self.latest = self._shown.setdefault(block.body["tool_use_id"], block.text)

    def inspect(self, blocks: list[Block], everything: str, thinks: bool) -> None:
        recent = list(self._shown.values())[self._settled :][-RECENT:]
        self.expect(all(text in everything for text in recent), "recent result cut")
        self.expect(all(text in everything for text in self.prompts), "user's words lost")
        self.expect(all(text in everything for text in self.errors), "error hidden")
        self._inspect_pointers(blocks)
        if thinks:
            self._inspect_thinking(blocks)

    def _inspect_pointers(self, blocks: list[Block]) -> None:
        paths = {b.body["id"]: b.body["input"].get("path", "") for b in blocks if "input" in b.body}
        for block in blocks:
            key = block.body.get("tool_use_id", "")
            if self._shown.get(key, block.text) != block.text and key not in self._followed:
                self._followed.add(key)
                names = [paths[key], *re.findall(r"[\w./-]{0,200}\w", block.text)]
                self.expect(any((self._folder / n).is_file() for n in names), "no way back")

    def _inspect_thinking(self, blocks: list[Block]) -> None:
        """Where a request only extends the last, there was no cause to strip its thinking."""
        plain = [block for block in blocks if block.kind not in THINKING]
        before, self._previous = self._previous, plain
        if before and [b.body for b in plain[: len(before)]] == [b.body for b in before]:
            self.expect(len(plain) < len(blocks), "thinking thrown away")


def withdrawn(blocks: list[Block]) -> set[str]:
    """The tools that are declared but not on offer."""
    names = {b.body["name"] for b in blocks if b.body.get("defer_loading")}
    for block in blocks:
        if block.kind == "tool_removal":
            names.add(block.body["tool"]["name"])
        elif block.kind == "tool_addition":
            names.discard(block.body["tool"]["name"])
    return names
