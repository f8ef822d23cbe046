"""Handles schemas that arrive as JSON, from the model or from another machine."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, cast

import cloudpickle
from pydantic import AfterValidator, TypeAdapter, ValidationError

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Child, Json
from ctx_magic.tools.answers import MAX_MISTAKES, mistakes, validated


class _Written(TypeAdapter[Any]):  # type: ignore[misc]
    written: Json

    def json_schema(self, **_: Any) -> Json:
        return self.written


def adapter_for(schema: Json | None) -> TypeAdapter[Any] | None:
    """Return an adapter that validates values against a JSON schema."""
    if schema is None:
        return None
    from jsonschema import Draft202012Validator, SchemaError
    from referencing import Registry

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise AgentError(f"output_schema is not a JSON schema: {error.message}") from None
    validator = Draft202012Validator(schema, registry=Registry())  # it fetches no remote $ref

    def check(value: Any) -> Any:
        if mistakes := [f"{e.json_path}: {e.message:.200}" for e in validator.iter_errors(value)]:
            raise ValueError("; ".join(mistakes[:MAX_MISTAKES]))
        return value

    adapter = _Written(Annotated[Any, AfterValidator(check)])
    adapter.written = schema
    return adapter


@dataclass(frozen=True)
class Packed:
    """A schema in a form that can be sent to a worker in another process.

    It holds the pickled adapter, and the JSON schema for use if pickling or unpickling fails.
    """

    written: Json | None = None
    pickled: bytes = b""  # by value, since a notebook may define it

    @classmethod
    def of(cls, schema: TypeAdapter[Any] | None) -> Packed:
        if schema is None:
            return cls()
        with suppress(Exception):  # an object's own pickling may raise anything
            return cls(schema.json_schema(), cloudpickle.dumps(schema))
        return cls(schema.json_schema())

    def unpack(self) -> TypeAdapter[Any] | None:
        with suppress(Exception):
            return cast(TypeAdapter[Any], cloudpickle.loads(self.pickled))
        return adapter_for(self.written)


def misfit(schema: TypeAdapter[Any] | None, value: object) -> str:
    """Return why a value does not fit the schema, or "" if it fits."""
    try:
        if schema:
            validated(schema, value)
    except ValidationError as error:
        return f"The value does not fit the schema: {mistakes(error):.300}"
    except Exception as error:  # the user's own validators may raise anything
        return f"The value does not fit the schema: {error!s:.300}"
    return ""


def field_misfit(schema: TypeAdapter[Any] | None, name: str, value: object) -> str:
    """Return why a value does not fit one field of the schema, or "", whatever the others hold."""
    if schema is None:
        return ""
    written = schema.json_schema(by_alias=False)
    if name in written.get("properties", ()):
        schema = adapter_for(written["properties"][name] | {"$defs": written.get("$defs", {})})
    elif written.get("type") == "object":  # Its keys are free, as those of dict[str, int] are.
        value = {name: value}
    return misfit(schema, value)


def as_json(schema: TypeAdapter[Any], value: object) -> Any:
    """Return a submitted value as JSON data, after validating it with the schema.

    If validation or serialization fails, return the value unchanged.
    """
    try:
        return schema.dump_python(validated(schema, value), mode="json", warnings=False)
    except Exception:  # the user's own validators and serializers may make or raise anything
        return value


def fields_of(schema: TypeAdapter[Any] | None, value: Any) -> Json:
    """Return a submitted value as a dict of fields. Any non-dict becomes `{"value": value}`."""
    if schema and isinstance(value, str) and not isinstance(as_json(schema, value), str):
        with suppress(ValueError):  # An object may come as a string of JSON.
            value = json.loads(value)
    return value if isinstance(value, dict) else {"value": value}


def aliases(schema: TypeAdapter[Any] | None, value: Any) -> dict[str, str]:
    """Return a dict from alias to field name, if the value validates as a pydantic model."""
    if schema is None or misfit(schema, value):
        return {}
    declared = getattr(type(validated(schema, value)), "model_fields", {})
    named = {name: field.validation_alias for name, field in declared.items()}
    return {alias: name for name, alias in named.items() if isinstance(alias, str)}


def named_fields(schema: TypeAdapter[Any] | None, child: Child) -> Json:
    """Return the fields of a sub-agent's answer, keyed by field name rather than by alias.

    With no schema, the only field is `text`.
    """
    if schema is None:
        return {"text": child.text}
    names = aliases(schema, child.value)
    return {names.get(key, key): value for key, value in fields_of(schema, child.value).items()}


def with_fields(schema: TypeAdapter[Any] | None, value: Any, changes: Json) -> Any:
    """Return a submitted value in which some fields, given by their names, are replaced."""
    if schema is None or not isinstance(as_json(schema, value), dict):
        return changes.get("value", value)
    keys = {name: alias for alias, name in aliases(schema, value).items()}
    return fields_of(schema, value) | {keys.get(name, name): new for name, new in changes.items()}
