"""The Chat Completions API, which every compatible server has: its requests and its streams."""

from __future__ import annotations

import json

from ctx_magic.context.request import Request
from ctx_magic.journal.events import Json
from ctx_magic.models.base import UNREADABLE
from ctx_magic.models.openai_api import blocks
from ctx_magic.models.openai_api.blocks import PartialReply, StreamError
from ctx_magic.models.openai_api.features import Features

PATH = "/chat/completions"
API = "chat_completions"  # the field of a thinking block that holds what this API wants back
# Google's stand-in for the signature of a call that was compacted, or made by another model.
IMPORTED_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}
STOPS = {  # by the first word of a finish reason, in lower case
    # Gemini gives "stop" after calls too, so the calls themselves decide.
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "end_turn"),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), "end_turn"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "max_tokens"),
    **dict.fromkeys(("content_filter", "safety", "prohibited_content", "refusal"), "refusal"),
    **dict.fromkeys(("function_call_filter", "malformed_function_call"), blocks.BAD_ARGUMENTS),
}
FAILED = ("error", "abort", "insufficient_system_resource")


def body(request: Request, max_tokens: int, effort: str, features: Features) -> Json:
    """Return the body of a request, apart from the model's name."""
    messages = [{"role": "system", "content": blocks.text_of(request.system)}]
    for message in request.messages:
        if message["role"] == "assistant":
            messages.append(_assistant_message(message["content"], features))
        elif message["role"] == "user":
            messages += _user_messages(message["content"], features)
    # The older name comes first: a server that ignored the newer one would pass the budget.
    limit = "max_tokens" if features.use("max_tokens") else "max_completion_tokens"
    fields: Json = {"messages": messages, limit: max_tokens}
    if features.use("usage"):
        fields["stream_options"] = {"include_usage": True}
    if effort != "default" and features.use("effort", effort):
        fields["reasoning_effort"] = effort
    if request.tools:
        fields["tools"] = [_function(blocks.function_of(tool)) for tool in request.tools]
        if (choice := features.tool_choice(request.mask)) == "allowed_tools":
            names = [_function({"name": name}) for name in request.mask.allowed]
            allowed = {"mode": request.mask.mode, "tools": names}
            fields["tool_choice"] = {"type": choice, "allowed_tools": allowed}
        elif choice:
            fields["tool_choice"] = choice
    return fields


def _function(function: Json) -> Json:
    return {"type": "function", "function": function}


def _assistant_message(content: list[Json], features: Features) -> Json:
    kept = blocks.kept_for(API, content) or {}
    text = blocks.text_of(content)
    is_null = not text and features.use("null_content")
    message: Json = {"role": "assistant", "content": None if is_null else text}
    if kept.get("message") and features.use("reasoning_sent_back"):
        message |= kept["message"]
    calls = [
        {"id": call["id"]}
        | _function({"name": call["name"], "arguments": blocks.arguments_of(call)})
        for call in blocks.of_type(content, "tool_use")
    ]
    if not calls:
        return message
    for call, extra in zip(calls, kept.get("calls", ()), strict=False):
        if extra:
            call["extra_content"] = extra
    if "extra_content" not in calls[0] and not features.use("unsigned_calls"):
        calls[0]["extra_content"] = IMPORTED_CALL  # Gemini signs only the first of a reply's calls.
    if "reasoning_content" not in message and not features.use("calls_without_reasoning"):
        message["reasoning_content"] = " "
    return message | {"tool_calls": calls}


def _user_messages(content: list[Json], features: Features) -> list[Json]:
    """Convert a user turn to one `tool` message for each result, and a `user` one for the rest.

    A tool's message can hold only text, so its images go in the user's message.
    """
    messages: list[Json] = []
    rest: list[Json] = []
    for result in blocks.of_type(content, "tool_result"):
        call, parts = result["tool_use_id"], blocks.parts_of(result)
        messages.append({"role": "tool", "tool_call_id": call, "content": blocks.text_of(parts)})
        if images := blocks.of_type(parts, "image"):
            rest += [{"type": "text", "text": f"From the result of call {call}:"}, *images]
    rest += [block for block in content if block["type"] != "tool_result"]
    if not rest:
        return messages
    if messages and not features.use("user_after_tool"):
        messages.append({"role": "assistant", "content": "I have the results."})
    if blocks.of_type(rest, "image"):
        return [*messages, {"role": "user", "content": list(map(_part, rest))}]
    return [*messages, {"role": "user", "content": blocks.text_of(rest)}]


def _part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": blocks.data_url(block)}}
    return {"type": "text", "text": block["text"]}


class ChatReader:
    """Puts the chunks of a stream together.

    The SDK's own helper cannot, since it needs an `index` on each call, and Gemini sends none.
    """

    def __init__(self) -> None:
        self._answer = PartialReply()
        self._open_calls: dict[int | None, Json] = {}  # the latest call at each index
        self._reasoning: Json = {}  # by the name under which this server sends it
        self._details: list[Json] = []  # OpenRouter's form of reasoning
        self._is_thinking = False  # inside a <think> tag, which the user need not watch

    def read(self, event: Json) -> tuple[str, str] | None:
        answer = self._answer
        answer.id = answer.id or event.get("id")
        answer.model = event.get("model") or answer.model
        usage = blocks.usage_from(event.get("usage"), "prompt_tokens", "completion_tokens")
        answer.usage = usage or answer.usage
        if not event.get("choices"):
            return None
        choice = event["choices"][0]
        if choice.get("finish_reason"):
            self._read_finish(choice)
        delta = choice.get("delta", choice.get("message")) or {}  # A whole reply has a message.
        text, thinking = self._read_content(delta.get("content") or "")
        answer.refusal += delta.get("refusal") or ""
        arguments = "".join(map(self._read_call, delta.get("tool_calls") or ()))
        return text, thinking + self._read_reasoning(delta) + arguments

    def answer(self) -> PartialReply:
        answer = self._answer
        message = {"reasoning_details": self._details} if self._details else self._reasoning
        extras = [call.get("extra_content") for call in answer.calls]
        if message or any(extras):
            answer.kept = {API: {"message": message, "calls": extras}}
        return answer

    def _read_finish(self, choice: Json) -> None:
        reason = choice["finish_reason"]
        word = reason.partition(":")[0].lower()  # as in "content_filter: PROHIBITED_CONTENT"
        if word in FAILED:
            raise StreamError(choice.get("error") or f"The reply ended with {reason!r}.")
        self._answer.stop = STOPS.get(word, UNREADABLE)
        if word not in STOPS or ":" in reason:
            self._answer.detail = f"The server ended the reply with {reason!r}."

    def _read_content(self, content: str | list[Json]) -> tuple[str, str]:
        """Add a piece to the text, and return what of it is for the user and what is thinking."""
        if isinstance(content, list):  # Mistral and Databricks send parts, some of them reasoning.
            text = "".join(part["text"] for part in content if part["type"] == "text")
            thinking = "".join(str(part) for part in content if part["type"] != "text")
            self._answer.text += text
            return text, thinking
        is_thinking = self._is_thinking or "<think>" in content
        self._is_thinking = is_thinking and "</think>" not in content
        self._answer.text += content
        return ("", content) if is_thinking else (content, "")

    def _read_call(self, piece: Json) -> str:
        """Add a piece to its call, and return the part of the arguments that it brought."""
        index, function = piece.get("index"), piece.get("function") or {}
        call = self._open_calls.get(index)
        if call is None or _begins_another(piece, call):
            call = self._open_calls[index] = {"id": "", "name": "", "arguments": ""}
            self._answer.calls.append(call)
        call["id"] = call["id"] or piece.get("id") or ""
        call["name"] = call["name"] or function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):  # LiteLLM passes Ollama's on as an object.
            arguments = json.dumps(arguments)
        call["arguments"] += arguments
        if extra := piece.get("extra_content"):
            call["extra_content"] = extra
        return arguments

    def _read_reasoning(self, delta: Json) -> str:
        """Keep the reasoning in a chunk, and return its text."""
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._details, detail)
        if extra := delta.get("extra_content"):  # Gemini signs a reply with no calls here.
            self._reasoning["extra_content"] = extra
        for name in ("reasoning_content", "reasoning"):
            if text := delta.get(name):
                self._reasoning[name] = self._reasoning.get(name, "") + text
                self._answer.thinking += text
                return str(text)
        return ""


def _begins_another(piece: Json, call: Json) -> bool:
    """Whether a piece opens a new call, on a server that does not give each its own index."""
    if not (call["name"] and (piece.get("function") or {}).get("name")):
        return False
    return piece["id"] != call["id"] if piece.get("id") else piece.get("index") is None


def _add_detail(details: list[Json], piece: Json) -> None:
    """Add a streamed piece of OpenRouter's reasoning to `details`.

    Text is joined to the last entry if it continues that entry. Any other piece is a new entry.
    """
    last = details[-1] if details else {}
    name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    if name and all(last.get(key) == piece.get(key) for key in ("type", "index")):
        text = (last.get(name) or "") + (piece.get(name) or "")
        last |= {key: value for key, value in piece.items() if value} | {name: text}
    else:
        details.append(dict(piece))
