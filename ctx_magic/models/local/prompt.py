"""A request as the text that a local model reads.

Chat templates rewrite history (Qwen3's drops old thinking, others move the tools), which loses the
cache. So the model's template only lends its delimiters, and each turn is rendered the same
wherever it stands: the prompt of one request is a prefix of the next. Tools are offered and called
in the `<tool_call>` convention of Qwen and Hermes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ctx_magic.context.request import Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.models.base import UNSEEN_IMAGE


class Markup(str):
    """A delimiter of ours. Control tokens are recognized only in text of this type."""


CALL, CALL_END = Markup("<tool_call>"), Markup("</tool_call>")
RESULT, RESULT_END = Markup("<tool_response>"), Markup("</tool_response>")
TOOLS = """

# Tools

You can call these functions:
<tools>
{}
</tools>

To call one, write its name and arguments as JSON between tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""


@dataclass(frozen=True)
class Template:
    """The delimiters that come before each role's message."""

    system: Markup
    first_user: Markup
    assistant: Markup
    user: Markup

    @classmethod
    def learn(cls, apply: Callable[[list[Json]], str]) -> Template:
        """Find a model's delimiters by rendering two sample chats with `apply`, its template."""
        roles = ("system", "user", "assistant", "user")
        chat = [{"role": role, "content": f"SAMPLE{n}"} for n, role in enumerate(roles)]
        opening = re.fullmatch(r"(.*)SAMPLE0(.*)SAMPLE1(.*)", apply(chat[:2]), re.S)
        later = re.search(r"SAMPLE2(.*?)SAMPLE[03]", apply(chat), re.S)  # some move the system text
        if not (opening and later):
            raise AgentError("This model's chat template drops turns. Choose an instruct model.")
        system, first_user, assistant = opening.groups()
        if assistant.rstrip().endswith("<think>"):  # a template that insists on thinking
            assistant += "\n</think>\n\n"
        return cls(*map(Markup, (system, first_user, assistant, later[1])))

    def render(self, request: Request) -> list[str]:
        """Return the prompt up to the start of the reply, in pieces to be tokenized one by one."""
        pieces = [self.system, "".join(block["text"] for block in request.system)]
        if request.tools:
            pieces.append(Markup(TOOLS.format("\n".join(map(_offer, request.tools)))))
        for index, message in enumerate(request.messages):
            if message["role"] == "assistant":
                pieces += [self.assistant, *turn(message["content"])]
            else:
                pieces += [self.user if index else self.first_user, *turn(message["content"])]
        return [*pieces, self.assistant]


def turn(blocks: list[Json]) -> Iterator[str]:
    """Yield the text of one message's blocks, each on its own lines."""
    for index, pieces in enumerate(filter(None, map(_block, blocks))):
        yield from ["\n", *pieces] if index else pieces


def _block(block: Json) -> list[str]:
    match block["type"]:
        case "text":
            return [block["text"]]
        case "tool_use":
            call = _json({"name": block["name"], "arguments": block["input"]})
            return [CALL, "\n", f"{call}\n", CALL_END]
        case "tool_result":
            parts = block["content"]
            if not isinstance(parts, str):
                parts = "\n".join(part.get("text", UNSEEN_IMAGE) for part in parts)
            failed = "The call failed.\n" if block.get("is_error") else ""
            return [RESULT, f"\n{failed}{parts}\n", RESULT_END]
        case "image":
            return [UNSEEN_IMAGE]
    return []


def _offer(tool: Json) -> str:
    function = {key: tool[key] for key in ("name", "description")}
    return _json({"type": "function", "function": function | {"parameters": tool["input_schema"]}})


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
