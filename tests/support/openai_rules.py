"""What OpenAI-compatible servers refuse. The shape of a request is judged by the SDK's own types.

The other rules are from the providers' documentation, and from errors that their users report.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from types import UnionType
from typing import Literal, Required, Union, get_args, get_origin

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

IMPORTED = "skip_thought_signature_validator"
OWN_FIELDS = {  # what each service adds to a message or to a call
    "gemini": {"extra_content"},
    "openrouter": {"reasoning_details", "reasoning"},
    "deepseek": {"reasoning_content"},
}


class Refused(Exception):
    """A 400 that a right client never gets."""


class Unsupported(Refused):
    """A 400 by which a client learns what this server takes."""


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def fits(value, kind, extra=frozenset()):
    """Whether JSON data has this type, with every required field and no unknown one."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType, Required):
        return any(fits(value, choice, extra) for choice in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(kind):
        fields = _fields(kind)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys() | extra
            and all(fits(value[name], fields[name], extra) for name in value.keys() - extra)
        )
    if origin in (list, Iterable):
        return isinstance(value, list) and all(fits(item, arguments[0], extra) for item in value)
    return isinstance(value, origin or kind)


def check_chat(request, service, signatures):
    """`signatures` maps the id of each reply's first call to the signature that came with it."""
    if not fits(request, CompletionCreateParamsStreaming, OWN_FIELDS.get(service, set())):
        raise Refused("The request does not have the shape of Chat Completions.")
    if service == "openai" and re.match(r"gpt-(5\.6|6)", request["model"]):
        raise Unsupported(
            f"Function tools with reasoning_effort are not supported for {request['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses."
        )
    if service == "openai" and re.match(r"o\d", request["model"]) and "max_tokens" in request:
        raise Unsupported("'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    if isinstance(choice := request.get("tool_choice"), dict):
        if service != "openai":
            raise Unsupported("Invalid value for tool_choice.")
        offered = [tool["function"]["name"] for tool in request["tools"]]
        _check_allowed([t["function"]["name"] for t in choice["allowed_tools"]["tools"]], offered)
    waiting = []
    for message in request["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Refused("A tool message must answer one of the preceding tool_calls.")
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            raise Refused("tool_calls must be followed by a tool message for each call.")
        waiting = [call["id"] for call in message.get("tool_calls", ())]
        if waiting:
            _check_reasoning(message, service, signatures.get(waiting[0]))
        elif not message.get("content"):
            raise Refused("A message needs content or tool_calls.")
    if waiting:
        raise Refused("The last calls have no results.")


def _check_reasoning(message, service, signature):
    if service == "gemini":
        extra = message["tool_calls"][0].get("extra_content", {})
        if not (given := extra.get("google", {}).get("thought_signature")):
            raise Unsupported("Function call is missing a thought_signature in functionCall parts.")
        if given not in (signature, IMPORTED):
            raise Refused("Corrupted thought signature.")
    if service == "deepseek" and "reasoning_content" not in message:
        raise Unsupported("The `reasoning_content` in the thinking mode must be passed back.")
    if (details := message.get("reasoning_details")) and details != details_for(signature):
        raise Refused("Invalid `signature` in `thinking` block.")


def details_for(signature):
    return [
        {"type": "reasoning.text", "index": 0, "text": "Let me think.", "signature": signature},
        {"type": "reasoning.encrypted", "index": 1, "data": signature},
    ]


def check_responses(request, issued):
    """`issued` maps the id of each reasoning item to all the items of its reply."""
    if not fits(request, ResponseCreateParamsStreaming):
        raise Refused("The request does not have the shape of Responses.")
    if request.get("store") is not False or any(tool["strict"] for tool in request["tools"]):
        raise Refused("It would be stored, or its optional arguments would be required.")
    if isinstance(choice := request.get("tool_choice"), dict):
        _check_allowed(*([t["name"] for t in each["tools"]] for each in (choice, request)))
    breakpoints = json.dumps(request).count('"prompt_cache_breakpoint"')
    if breakpoints + ("prompt_cache_options" not in request) > 4:
        raise Refused("A request can write at most four breakpoints.")
    items, followers = request["input"], set()
    for position, item in enumerate(items):
        if item.get("type") == "reasoning":
            own = issued.get(item["id"], [{}])
            if item.get("encrypted_content") != own[0].get("encrypted_content"):
                raise Refused(f"The encrypted content for item {item['id']} could not be verified.")
            marks = [(each.get("id"), each.get("phase")) for each in items[position:][: len(own)]]
            if marks != [(each["id"], each.get("phase")) for each in own]:
                raise Refused(
                    f"Item {item['id']} was provided without its required following item."
                )
            followers.update(each["id"] for each in own)
        elif "id" in item and item["id"] not in followers:
            raise Refused(f"Item {item['id']} was provided without its required 'reasoning' item.")
    calls, results = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    if calls != results:
        raise Refused("No tool output found for a function call.")


def _check_allowed(allowed, offered):
    if not allowed or not set(allowed) <= set(offered):
        raise Refused("allowed_tools must name some of the tools.")
