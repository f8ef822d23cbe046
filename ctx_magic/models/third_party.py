"""What a model needs when somebody other than its maker serves it, through either API.

Such a server may refuse a schema that has no type. And if it was started without the right
parsers, it leaves the model's thinking and its calls in the text.
"""

from __future__ import annotations

import json
import re
from dataclasses import replace

from ctx_magic.context.request import Request
from ctx_magic.journal.events import Json, Reply
from ctx_magic.models.base import UNREADABLE

SUBMIT = "result_submit"  # the one tool that takes a value of any type
JSON_TEXT = {"type": "string", "description": "as JSON"}
# Some templates open the tag themselves, so that the reply only closes it.
THINKING = re.compile(r"(?ms)\s*<think>.*?(?:</think>|\Z)\s*|(?:(?!<think>).)*?^</think>$\s*")
CODE = re.compile(r"(`+).+?\1", re.DOTALL)
CALL_MARKER = re.compile(r"<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>")
BARE_CALL = re.compile(r'\s*(?:```\w*\s*)?\[?\s*\{[^{}]*"name":\s*"(\w+)"')
NO_PARSER = (
    "The model wrote a tool call as text, which the server did not parse, so nothing was run. "
    "vLLM needs --enable-auto-tool-choice and the model's --tool-call-parser, and llama-server "
    "needs --jinja. In Ollama, choose a model that is listed with tools."
)


def with_typed_value(request: Request) -> Request:
    """Ask for the submitted value as text. Only a single type is accepted by every server."""
    return replace(request, tools=[_typed(t) if t["name"] == SUBMIT else t for t in request.tools])


def mended(reply: Reply, request: Request) -> Reply:
    """Return a reply with no thinking in its text, and with the submitted value decoded."""
    content = [_mended_block(block, request) for block in reply.content]
    reply = reply.model_copy(update={"content": content})
    if reply.stop != "end_turn" or not _holds_a_call(reply.text, request):
        return reply
    if not request.mask.allowed:  # A server parses no call while the tools are closed.
        return reply.model_copy(update={"stop": "a call while the tools were closed"})
    return reply.model_copy(update={"stop": UNREADABLE, "stop_detail": NO_PARSER})


def _typed(tool: Json) -> Json:
    schema = tool["input_schema"]
    properties = schema["properties"] | {"value": JSON_TEXT}
    return tool | {"input_schema": schema | {"properties": properties}}


def _mended_block(block: Json, request: Request) -> Json:
    if block["type"] == "text":
        thinking = THINKING.match(block["text"])
        return block | {"text": block["text"][thinking.end() :]} if thinking else block
    match block:
        case {"name": name, "input": {"value": str(text)}} if name == SUBMIT:
            return block | {"input": block["input"] | {"value": _decoded(text, request)}}
    return block


def _decoded(text: str, request: Request) -> object:
    """Return the value that a text holds as JSON. A model may also give a string as it is."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    wants_text = (request.answer_schema or {}).get("type") == "string"
    return text if wants_text and not isinstance(value, str) else value


def _holds_a_call(text: str, request: Request) -> bool:
    bare = BARE_CALL.match(text)
    if bare and any(tool["name"] == bare[1] for tool in request.tools):
        return True
    return CALL_MARKER.search(CODE.sub("", text)) is not None
