"""The tools that ask the user a question, submit a final value and summarize a conversation."""

from __future__ import annotations

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ctx_magic.evidence.bindings import plain_value
from ctx_magic.journal.events import Json, Trace
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.host import NobodyToAsk

MAX_MISTAKES = 10


@tool()
def user_ask(step: Step, question: str) -> Outcome:
    """Ask what only the user can tell you."""
    try:
        answer = step.host.ask(question).strip() or "(the user gave no answer)"
    except NobodyToAsk:
        return Outcome("Nobody is there to answer. Use your judgement, and say so.", failed=True)
    return Outcome(answer, is_page=True, details={"exchange": f"(asked: {question}) {answer}"})


@tool()
def result_submit(step: Step, value: Any, evidence: Json | None = None) -> Outcome:
    """Deliver the final value, if given a schema."""
    assert step.schema is not None
    details: Json = {"has_bindings": True} if plain_value(value) != value else {}
    value = plain_value(value)
    try:
        validated(step.schema, value)
    except ValidationError as error:
        return Outcome(f"The value does not fit the schema: {mistakes(error)}", failed=True)
    except Exception as error:  # the user's own validators may raise anything
        return Outcome(f"The value could not be checked: {error!r}", failed=True)
    step.trace = Trace(repeatable=True)  # the user's validators may change
    details |= {"value": value} | ({"evidence": evidence} if evidence else {})
    return Outcome("Received.", details=details)


@tool()
def context_summarize(step: Step, summary: str) -> Outcome:
    """Use only when the harness asks."""
    raise AssertionError("The loop reads this call from an aside, and never dispatches it.")


def validated(schema: TypeAdapter[Any], value: object) -> Any:
    """Return the value as the schema's type. An object sent as a string of JSON is accepted."""
    try:
        return schema.validate_json(json.dumps(value))
    except ValidationError:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            return schema.validate_json(value)
        raise


def mistakes(error: ValidationError) -> str:
    """Return the first few validation errors on one line, each with its field."""
    return "; ".join(
        f"{'.'.join(map(str, mistake['loc'])) or 'value'}: {mistake['msg']}"
        for mistake in error.errors()[:MAX_MISTAKES]
    )
