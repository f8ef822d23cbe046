"""Hand a long history to the SDK without having it copied on every request."""

from __future__ import annotations

from typing import Any

from pydantic import RootModel

from ctx_magic.journal.events import Json


class _AlreadyJson(RootModel[Any]):
    """A pydantic model whose dump is the very data that it was given."""

    def model_dump(self, **_: Any) -> Any:
        return self.root


def messages_arguments(messages: list[Json]) -> dict[str, Any]:
    """Return SDK arguments that send the same bytes as `messages=messages`, in less time.

    The SDK copies plain data block by block before it sends it. In a long conversation, that
    would be most of the time between turns. It does not copy the dump of a pydantic model, so the
    messages go inside one, in `extra_body`. They must hold nothing but JSON values.

    The SDK does not promise this behaviour. It holds for anthropic 2.25, and pyproject.toml allows
    only versions below 3. tests/models/test_request_body.py fails if the behaviour changes.
    """
    return {"messages": [], "extra_body": {"messages": _AlreadyJson(messages)}}
