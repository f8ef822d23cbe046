"""One reply, decoded in stages so that each can have its own grammar.

Prose runs until the model opens a call, and is skipped when a call is required. The call is bound
by the open tools' schemas. Then the model may only open another call or end its turn. Each stage
goes on from the cache of the one before.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Generator
from contextlib import closing

from ctx_magic.context.request import Request
from ctx_magic.journal.events import Json, Usage
from ctx_magic.models.base import Listener
from ctx_magic.models.local import grammar
from ctx_magic.models.local.prompt import CALL, turn

MAX_CALLS = 8  # in one turn: a small model may go on without end
LAST_CALLS = ("result_submit", "context_summarize")  # nothing can follow these

# Given what follows the prompt so far, and options for /completion, it yields the server's events.
Complete = Callable[[list[str], Json], Generator[Json, None, None]]


class _Stopped(Exception):
    """The reply cannot be used. Its argument is the stop reason."""


class Decoding:
    """Generates one reply, and collects its content and token counts."""

    def __init__(self, complete: Complete, max_tokens: int, listener: Listener) -> None:
        self._complete, self._max_tokens, self._listener = complete, max_tokens, listener
        self.content: list[Json] = []
        self.usage = Usage()

    def run(self, request: Request) -> str:
        """Fill in `content` and `usage`, and return the stop reason."""
        calls: list[tuple[str, Json]] = []
        try:
            goes_on = self._open(request)
            while goes_on:
                call = self._call(request)
                if (made := (call["name"], call["input"])) in calls:
                    break  # a repeat is the start of a loop, and its effects are not wanted twice
                calls.append(made)
                self.content.append(call)
                is_last = len(calls) == MAX_CALLS or call["name"] in LAST_CALLS
                goes_on = not is_last and self._opens_another()
        except _Stopped as stopped:
            return str(stopped)
        return "tool_use" if calls else "end_turn"

    def _open(self, request: Request) -> bool:
        """Decode the prose, and say whether a call follows."""
        mask = request.mask
        if mask.allowed and mask.mode == "required":
            return True
        options = {"stop": [CALL]} if mask.allowed else {"grammar": grammar.prose_only()}
        text, ending = self._stage([], options, is_prose=True)
        if text.strip():
            self.content.append({"type": "text", "text": text.rstrip()})
        return ending == "word"

    def _call(self, request: Request) -> Json:
        separator = ["\n"] if self.content else []
        opening = [*turn(self.content), *separator, CALL, "\n"]
        text, _ = self._stage(opening, {"json_schema": grammar.call_schema(request)})
        if (call := parse_call(text, request.mask.allowed)) is None:
            raise _Stopped("a call that broke its grammar")
        return call

    def _opens_another(self) -> bool:
        text, _ = self._stage(list(turn(self.content)), {"grammar": grammar.ANOTHER_CALL_OR_END})
        return bool(text)

    def _stage(self, so_far: list[str], options: Json, is_prose: bool = False) -> tuple[str, str]:
        """Generate one stage. Return its text, and whether `eos` or a stop `word` ended it."""
        if (room := self._max_tokens - self.usage.output) <= 0:
            raise _Stopped("max_tokens")
        options = options | {"n_predict": room, "return_progress": True, "preserved_tokens": [CALL]}
        text = []
        with closing(self._complete(so_far, options)) as events:
            for event in events:
                if progress := event.get("prompt_progress"):
                    self._prefilling(progress["total"], progress["cache"], progress["processed"])
                else:
                    text.append(event["content"])
                    self._listener.heard(event["content"] if is_prose else "")
        output = self.usage.output + event["tokens_predicted"]
        self.usage = self.usage.model_copy(update={"output": output})
        if event["stop_type"] == "limit":
            raise _Stopped("model_context_window_exceeded" if event["truncated"] else "max_tokens")
        return "".join(text), event["stop_type"]

    def _prefilling(self, total: int, cached: int, processed: int) -> None:
        if not self.usage.prompt:  # later stages read the same prompt again
            self.usage = Usage(uncached=total - cached, read=cached, written=0)
            self._listener.began(self.usage)
        self._listener.waiting(max(0, processed - cached), total - cached)


def parse_call(text: str, allowed: tuple[str, ...]) -> Json | None:
    """Return a `tool_use` block, or None unless `text` is one whole call to an allowed tool."""
    try:
        call = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match call:
        case {"name": str(name), "arguments": dict(arguments)} if name in allowed:
            key = f"call_{secrets.token_hex(8)}"
            return {"type": "tool_use", "id": key, "name": name, "input": arguments}
    return None
