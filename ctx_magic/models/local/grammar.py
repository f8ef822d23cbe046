"""Turn a tool mask into constraints on decoding, so that the prompt need not change."""

from __future__ import annotations

from ctx_magic.context.request import Request
from ctx_magic.journal.events import Json
from ctx_magic.models.local.prompt import CALL

ANOTHER_CALL_OR_END = f'root ::= ("\\n{CALL}")?'

# What llama.cpp's converter is trusted with. Some patterns and large bounds give a grammar that
# does not parse, and it then decodes with none at all. Dispatch checks all that is left out.
PLAIN_KEYWORDS = ("type", "enum", "const", "required")
BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
LARGEST_BOUND = 200
FORMATS = ("date", "time", "date-time", "uuid")
SIMPLE_TYPES = [{"type": kind} for kind in ("string", "number", "boolean", "null")]
ANY_VALUE = {"anyOf": [{"type": "object"}, {"type": "array"}, *SIMPLE_TYPES]}

# Builds with llguidance allow any amount of blank space in JSON, and a model can lose itself there.
# This is the spacing that a call has in later prompts. Other builds ignore it and bound the blanks.
SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def prose_only() -> str:
    """Return a grammar for any text without `CALL`. Rule `n` has matched n characters of it."""
    rules = ["root ::= n0", 'n0 ::= ([^<] n0 | "<" n1)?']
    for n, letter in enumerate(CALL[1:], 1):
        onward = f' | "{letter}" n{n + 1}' if n + 1 < len(CALL) else ""
        rules.append(f'n{n} ::= ([^<{letter}] n0 | "<" n1{onward})?')
    return "\n".join(rules)


def call_schema(request: Request) -> Json:
    """Return the JSON schema of one call to any allowed tool."""
    answer = request.answer_schema or {}
    calls = []
    for tool in request.tools:
        if tool["name"] in request.mask.allowed:
            arguments = tool["input_schema"]
            if tool["name"] == "result_submit":
                properties = arguments["properties"] | {"value": answer}
                arguments = arguments | {"properties": properties}
            fields = {"name": {"const": tool["name"]}, "arguments": arguments}
            calls.append({"type": "object", "properties": fields, "required": list(fields)})
    definitions = {name: convertible(part) for name, part in answer.get("$defs", {}).items()}
    return {"anyOf": list(map(convertible, calls)), "$defs": definitions, "x-guidance": SPACING}


def convertible(schema: Json | bool) -> Json:
    """Return a simplified schema that every build of llama.cpp can turn into a grammar.

    Keywords that some builds mishandle are dropped. Builds also differ on whether `{}` is any value
    or any object, and on unlisted properties, so both are spelled out.
    """
    if isinstance(schema, bool):
        return ANY_VALUE
    kept = {key: schema[key] for key in PLAIN_KEYWORDS if key in schema}
    kept |= {key: schema[key] for key in BOUNDS if schema.get(key, 1e9) <= LARGEST_BOUND}
    if schema.get("$ref", "").startswith("#/$defs/"):
        kept["$ref"] = schema["$ref"]
    if schema.get("format") in FORMATS:
        kept["format"] = schema["format"]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        kept["anyOf"] = list(map(convertible, options))
    if "prefixItems" in schema:
        kept["prefixItems"] = list(map(convertible, schema["prefixItems"]))
    elif "items" in schema:
        kept["items"] = convertible(schema["items"])
    if "properties" in schema:
        kept["properties"] = {key: convertible(part) for key, part in schema["properties"].items()}
        kept["additionalProperties"] = False
    if extra := schema.get("additionalProperties"):
        kept["additionalProperties"] = convertible(extra)
    return kept or ANY_VALUE
