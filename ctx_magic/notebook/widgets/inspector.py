"""What the model saw in one request, block by block, rebuilt from the journal."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from ctx_magic.context.exchange import THINKING, tokens
from ctx_magic.context.projection import project
from ctx_magic.context.statistics import turns
from ctx_magic.context.view import View
from ctx_magic.journal.events import Json, Reply
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook.views.chart import described
from ctx_magic.notebook.views.escaping import file_address, join, tag
from ctx_magic.notebook.views.markup import badge, quiet, thousands, verbatim
from ctx_magic.workspace.paths import STORE

STORED_FILE = re.compile(rf"{STORE}/[\w-]+(?:/[\w-]+)+\.\w+")
MAX_LINKS = 4


@dataclass(frozen=True)
class Block:
    """One content block of a request."""

    label: str
    text: str
    is_breakpoint: bool = False


class Inspector:
    """The blocks of the request that the reply with the id `event` answered."""

    def __init__(self, conversation: Conversation, event: int) -> None:
        *before, reply = conversation.journal.branch(event)
        assert isinstance(reply, Reply)
        view = View(before)
        request = project(view, reply.sent)
        self._reply, self._scale = reply, view.scale
        self._root = conversation.store.root
        self._blocks = [
            Block("tools", json.dumps(request.tools, indent=1, ensure_ascii=False)),
            *_blocks("system", request.system),
            *(block for m in request.messages for block in _blocks(m["role"], m["content"])),
        ]
        self._sizes = [tokens(str(request.tools)), *(tokens(b.text) for b in self._blocks[1:])]
        self.rows = join(map(self._row, range(len(self._blocks))))

    def caption(self, records: list[Json], event: int) -> Markup:
        record = next((r for r in records if r["event"] == event), turns([self._reply])[0])
        aside = "It was a side request on this history." if self._reply.purpose != "turn" else ""
        return quiet(f"{described(record)} {aside} Sizes of blocks are estimates for their text.")

    def block(self, number: int) -> Markup:
        """Return a block's full text. It is sent only when unfolded, so it need not be clipped."""
        return verbatim(self._blocks[number].text)

    def _row(self, number: int) -> Markup:
        block = self._blocks[number]
        gist = " ".join(block.text[:200].split())
        paths = list(dict.fromkeys(STORED_FILE.findall(block.text)))[:MAX_LINKS]
        size = "" if block.label == "thinking" else thousands(self._sizes[number] * self._scale)
        summary = tag("b", block.label) + tag("span", gist, class_="ctx-gist")
        summary += join(self._link(path) for path in paths if (self._root / path).is_file())
        if block.is_breakpoint:
            summary += badge("cache breakpoint")
        summary += tag("span", size, class_="ctx-size")
        return tag("details", tag("summary", summary), tag("div"), data_block=number)

    def _link(self, path: str) -> Markup:
        return tag("a", Path(path).name, data_path=file_address(self._root / path))


def _blocks(role: str, content: list[Json]) -> Iterator[Block]:
    for part in content:
        kind, is_breakpoint = part["type"], "cache_control" in part
        if kind == "tool_result":
            label = "error" if part.get("is_error") else "result"
            yield Block(label, _text(part["content"]), is_breakpoint)
        elif kind == "tool_use":
            yield Block(part["name"], json.dumps(part["input"], ensure_ascii=False), is_breakpoint)
        elif kind in THINKING:
            yield Block("thinking", part.get("thinking") or "(signed, and not readable)")
        else:
            yield Block(role, part.get("text") or json.dumps(part), is_breakpoint)


def _text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", f"[{part['type']}]") for part in content)
