"""The Responses API: its requests and its streams.

OpenAI's reasoning models need it, since on Chat Completions they cannot both reason and call
tools. Nothing is stored at the server: each request holds the history, with the reasoning
encrypted.
"""

from __future__ import annotations

from hashlib import sha256

from ctx_magic.context.request import Request
from ctx_magic.journal.events import Json
from ctx_magic.models.openai_api import blocks
from ctx_magic.models.openai_api.blocks import PartialReply, StreamError
from ctx_magic.models.openai_api.features import Features

PATH = "/responses"
API = "responses"  # the field of a thinking block that holds what this API wants back
EXPLICIT = {"mode": "explicit"}
STOPS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
BEFORE_OUTPUT = ("response.created", "response.queued", "response.in_progress")


def body(request: Request, max_tokens: int, effort: str, features: Features) -> Json:
    """Return the body of a request, apart from the model's name."""
    items = [_message("developer", _parts(request.system, features))]
    for message in request.messages:
        if message["role"] == "assistant":
            items += _assistant_items(message["content"], features)
        elif message["role"] == "user":
            items += _user_items(message["content"], features)
    fields: Json = {"input": items, "max_output_tokens": max_tokens, "store": False}
    if features.use("encrypted_reasoning"):
        fields["include"] = ["reasoning.encrypted_content"]
    if features.use("prompt_cache_key"):
        fields["prompt_cache_key"] = _cache_key(request)
    if _has_breakpoint(request.system[-1], features):
        fields["prompt_cache_options"] = EXPLICIT  # The server's own would be one too many.
    if effort != "default" and features.use("effort", effort):
        fields["reasoning"] = {"effort": effort}
    if request.tools:
        # Strict mode is the default, and it would make every optional argument required.
        loose = {"type": "function", "strict": False}
        fields["tools"] = [loose | blocks.function_of(tool) for tool in request.tools]
        if (choice := features.tool_choice(request.mask)) == "allowed_tools":
            names = [{"type": "function", "name": name} for name in request.mask.allowed]
            fields["tool_choice"] = {"type": choice, "mode": request.mask.mode, "tools": names}
        elif choice:
            fields["tool_choice"] = choice
    return fields


def _cache_key(request: Request) -> str:
    """Return the `prompt_cache_key`, which is a hash of the first message's first text block.

    Nothing else is hashed. So the turns of a conversation share a key, as do a map's workers.
    """
    opening = request.messages[0]["content"][0]["text"]
    return sha256(opening.encode()).hexdigest()[:32]


def _message(role: str, content: str | list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _has_breakpoint(block: Json, features: Features) -> bool:
    return "cache_control" in block and features.use("cache_breakpoints")


def _parts(content: list[Json], features: Features) -> list[Json]:
    parts = []
    for block in content:
        part: Json
        if block["type"] == "image":
            part = {"type": "input_image", "image_url": blocks.data_url(block), "detail": "auto"}
        else:
            part = {"type": "input_text", "text": block["text"]}
        if _has_breakpoint(block, features):
            part["prompt_cache_breakpoint"] = EXPLICIT
        parts.append(part)
    return parts


def _user_items(content: list[Json], features: Features) -> list[Json]:
    items: list[Json] = []
    for result in blocks.of_type(content, "tool_result"):
        *earlier, last = blocks.parts_of(result)
        if "cache_control" in result:
            last = last | {"cache_control": result["cache_control"]}
        call, output = result["tool_use_id"], _parts([*earlier, last], features)
        items.append({"type": "function_call_output", "call_id": call, "output": output})
    if rest := [block for block in content if block["type"] != "tool_result"]:
        items.append(_message("user", _parts(rest, features)))
    return items


def _assistant_items(content: list[Json], features: Features) -> list[Json]:
    """Convert an earlier reply's content blocks to input items for the Responses API.

    If the reply still has its thinking block, the items are sent as they came. Otherwise they are
    rebuilt without ids, since the server refuses an id unless the reasoning behind it comes too.
    """
    calls = [
        {
            "type": "function_call",
            "call_id": call["id"],
            "name": call["name"],
            "arguments": blocks.arguments_of(call),
        }
        for call in blocks.of_type(content, "tool_use")
    ]
    if kept := blocks.kept_for(API, content):
        return [item | calls.pop(0) if item["type"] == "function_call" else item for item in kept]
    if not (text := blocks.text_of(content)):
        return calls
    message = _message("assistant", text)
    if features.use("phase"):
        message["phase"] = "commentary" if calls else "final_answer"
    return [message, *calls]


class ResponsesReader:
    """Puts the events of a stream together. Only finished items count, as the API advises."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json = {}  # as the last event gave it

    def read(self, event: Json) -> tuple[str, str] | None:
        kind = event["type"]
        if kind in BEFORE_OUTPUT:
            return None
        if kind == "error":
            raise StreamError(event)
        if kind == "response.failed":
            raise StreamError(event["response"].get("error") or "The reply failed.")
        if kind == "response.output_text.delta":
            return event["delta"], ""
        if kind == "response.output_item.added" and event["item"]["type"] == "message":
            return "\n\n" if blocks.of_type(self._items, "message") else "", ""
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._response = event["response"]
        return "", event.get("delta", "")

    def answer(self) -> PartialReply:
        response, items = self._response, self._items
        messages, reasoning = (blocks.of_type(items, kind) for kind in ("message", "reasoning"))
        calls = [
            {"id": item["call_id"], "name": item["name"], "arguments": item["arguments"]}
            for item in blocks.of_type(items, "function_call")
        ]
        final = [message for message in messages if message.get("phase") != "commentary"]
        stop = None
        if response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason", "incomplete")
            stop = STOPS.get(reason, reason)
        elif response:
            stop = "end_turn" if calls or final else "pause_turn"  # Commentary is no answer.
        said = final if final and not calls else messages
        return PartialReply(
            id=response.get("id"),
            model=response.get("model", ""),
            text=_joined([part for message in said for part in message["content"]], "text"),
            calls=calls,
            thinking=_joined([part for r in reasoning for part in r.get("summary") or ()], "text"),
            kept=_kept(items),
            stop=stop,
            refusal=_joined([part for each in messages for part in each["content"]], "refusal"),
            usage=blocks.usage_from(response.get("usage"), "input_tokens", "output_tokens"),
        )


def _joined(parts: list[Json], field: str) -> str:
    return "\n\n".join(part[field] for part in parts if part.get(field))


def _kept(items: list[Json]) -> Json:
    """Return the output items that later requests must send back, or {} if there are none.

    A function call keeps only its type and id, since the journal holds its name and arguments.
    """
    fields = {
        "reasoning": ("type", "id", "summary", "encrypted_content"),
        "message": ("type", "id", "role", "status", "content", "phase"),
        "function_call": ("type", "id"),
    }
    reasoning = blocks.of_type(items, "reasoning")
    if not all(item.get("encrypted_content") for item in reasoning):
        return {}  # The server has stored nothing, so it would not know their ids.
    if not (reasoning or any(item.get("phase") for item in items)):
        return {}
    kept = [
        {name: item[name] for name in fields[item["type"]] if item.get(name) is not None}
        for item in items
        if item["type"] in fields
    ]
    return {API: kept}
