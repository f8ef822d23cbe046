"""Handles schemas that arrive as JSON, from the model or from another machine."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, cast

import cloudpickle
from pydantic import AfterValidator, TypeAdapter

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.tools.answers import MAX_MISTAKES, validated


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
    """A schema on its way to a worker. Where its class cannot follow, its JSON form stands in."""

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
    except Exception as error:  # the user's own validators may raise anything
        return f"The value does not fit the schema: {error!s:.300}"
    return ""


def as_json(schema: TypeAdapter[Any], value: object) -> Any:
    """Return a value as the schema writes it, or as it was submitted if the schema cannot."""
    try:
        return schema.dump_python(validated(schema, value), mode="json", warnings=False)
    except Exception:  # the user's own validators and serializers may make or raise anything
        return value
