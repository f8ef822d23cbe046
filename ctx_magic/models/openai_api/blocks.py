"""What Chat Completions and Responses share in translating to and from the journal's blocks.

All that a server wants sent back, such as a signature, is kept in one thinking block at the head
of the reply. The context drops thinking when the model, endpoint or provider changes, so no other
server ever gets it.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Protocol

from ctx_magic.journal.events import Json, Usage

BAD_ARGUMENTS = "a call whose arguments are not a JSON object"  # The loop asks again at this stop.


@dataclass
class PartialReply:
    """A reply as it is put together from a stream."""

    id: str | None = None
    model: str = ""  # the one that served it, if the server says
    text: str = ""
    calls: list[Json] = field(default_factory=list)  # each has an id, a name and arguments as text
    thinking: str = ""  # as much of the reasoning as can be read
    kept: Json = field(default_factory=dict)  # what to send back, under the name of its API
    stop: str | None = None  # in the Messages API's words; None if the stream ended early
    detail: str = ""  # about an unusual stop
    refusal: str = ""
    usage: Usage | None = None

    def content(self) -> tuple[list[Json], str | None]:
        """Return the content blocks, and the reason for which the reply stopped."""
        blocks: list[Json] = []
        if self.kept:
            blocks.append({"type": "thinking", "thinking": self.thinking, **self.kept})
        blocks.append({"type": "text", "text": self.text})
        inputs = [_parsed(call["arguments"]) for call in self.calls]
        for call, given in zip(self.calls, inputs, strict=True):
            blocks.append(
                {"type": "tool_use", "id": call["id"], "name": call["name"], "input": given}
            )
        if self.refusal:
            return blocks, "refusal"
        if self.calls and self.stop == "end_turn":
            return blocks, BAD_ARGUMENTS if None in inputs else "tool_use"
        return blocks, self.stop


class StreamReader(Protocol):
    """Puts one API's stream together."""

    def read(self, event: Json) -> tuple[str, str] | None:
        """Take in an event, and return its text for the user and its other text.

        Return None for an event that comes before the model has begun, and so is not billed.
        """

    def answer(self) -> PartialReply: ...


class StreamError(Exception):
    """The server reported an error inside a stream."""

    def __init__(self, body: object) -> None:
        self.body = body


def of_type(blocks: list[Json], kind: str) -> list[Json]:
    return [block for block in blocks if block["type"] == kind]


def text_of(blocks: list[Json]) -> str:
    return "\n\n".join(block["text"] for block in of_type(blocks, "text"))


def kept_for(api: str, blocks: list[Json]) -> Any:
    """Return what this API wants back with a reply, or None if the reply holds nothing for it."""
    return next((block[api] for block in of_type(blocks, "thinking") if api in block), None)


def parts_of(result: Json) -> list[Json]:
    """Return the content of a tool's result as a list of text and image blocks."""
    content = result["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def data_url(image: Json) -> str:
    return f"data:{image['source']['media_type']};base64,{image['source']['data']}"


def function_of(tool: Json) -> Json:
    """Return a tool's definition in OpenAI's words."""
    return {
        "name": tool["name"],
        "description": tool["description"],
        "parameters": tool["input_schema"],
    }


def arguments_of(call: Json) -> str:
    return json.dumps(call["input"], ensure_ascii=False, separators=(",", ":"))


def usage_from(counts: Json | None, prompt_name: str, output_name: str) -> Usage | None:
    """Convert a server's token counts to a `Usage`, or return None if it reported none.

    The server's count for the prompt includes cached tokens, so those are subtracted here.
    """
    if not counts or not (prompt := counts.get(prompt_name)):
        return None
    details = counts.get(f"{prompt_name}_details") or {}
    read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    # Gemini bills its reasoning as output, but counts it only in the total.
    output = max(counts.get(output_name) or 0, (counts.get("total_tokens") or 0) - prompt)
    uncached = max(0, prompt - (read or 0) - (written or 0))
    return Usage(uncached=uncached, read=read, written=written, output=output)


def _parsed(arguments: str) -> Json | None:
    try:
        value = json.loads(arguments.strip() or "{}", strict=False)  # Code may have bare newlines.
        if isinstance(value, str):  # A gateway has encoded it twice.
            value = json.loads(value, strict=False)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
