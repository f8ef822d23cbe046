"""The Message Batches API, which answers many requests at half the price within a day."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2

from ctx_magic.context.projection import MARKERS
from ctx_magic.context.request import Request
from ctx_magic.context.view import ONE_HOUR
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Reply
from ctx_magic.models import features
from ctx_magic.models.base import Model, Transient
from ctx_magic.models.claude import TRANSIENT_TYPES, Claude
from ctx_magic.models.failures import is_transient

MAX_REQUESTS = 100_000
MAX_BYTES = 200_000_000  # The limit is 256 MB, which leaves room for the envelope.
# A batch cannot retry without a feature that is refused, so it leaves out the inessential ones.
UNUSED_FEATURES = {"diagnostics", "notes", "binding"}
NO_BATCHES = "{} has no Message Batches API. Drop --batch to pay the usual price."


class Rejected(AgentError):
    """A call to the Batches API failed, and is known to have had no effect."""


class Gone(Rejected):
    """The server has no such batch. It keeps results for 29 days."""


@dataclass(frozen=True)
class Unanswered:
    """A request of a batch that got no reply, and is not billed."""

    kind: str  # canceled, expired, overloaded or invalid
    message: str


class BatchApi:
    """Submits and collects the batches of one model.

    If a method raises `Transient`, the server may or may not have carried out the call.
    """

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Claude) or model.batches is None:
            raise AgentError(NO_BATCHES.format(f"{model.name} at {model.endpoint}"))
        self.model, self._batches = model, model.batches

    def parameters(self, request: Request, max_tokens: int, effort: str) -> Json:
        """Return a request as a batch holds it.

        A batch outlasts the usual five minutes, so what all the items share is cached for an hour.
        Nothing after that is cached, since the item's next turn may be hours away.
        """
        opening, *later = request.messages
        marks = [i for i, block in enumerate(opening["content"]) if "cache_control" in block]
        parameters = {
            "model": self.model.name,
            "max_tokens": max_tokens,
            "system": _marked(request.system, [len(request.system) - 1] if marks else []),
            "tools": request.tools,
            "messages": [
                opening | {"content": _marked(opening["content"], marks[:1])},
                *(message | {"content": _marked(message["content"], [])} for message in later),
            ],
        }
        used = features.used(self.model.optional_features - UNUSED_FEATURES, request, effort)
        return parameters | features.arguments(used, request, effort)

    def submit(self, requests: dict[str, Json]) -> str:
        """Submit requests by their names, and return the batch's id."""
        # Beta features are asked for in the header of the whole batch.
        betas = sorted({beta for each in requests.values() for beta in each.get("betas", ())})
        entries: Any = [
            {"custom_id": name, "params": {k: v for k, v in each.items() if k != "betas"}}
            for name, each in requests.items()
        ]
        try:
            with self._explained():
                return self._batches.create(requests=entries, betas=betas or anthropic.omit).id
        except Gone:
            raise Rejected(NO_BATCHES.format(self.model.endpoint)) from None

    def open_requests(self, batch: str) -> int | None:
        """Return how many of a batch's requests are under way, or None once it has ended."""
        with self._explained():
            status = self._batches.retrieve(batch)
        return None if status.processing_status == "ended" else status.request_counts.processing

    def results(self, batch: str) -> dict[str, Reply | Unanswered]:
        """Return what became of each request of a batch that has ended, by the request's name."""
        with self._explained():
            lines = self.model.batch_results(batch)
        return {line.custom_id: self._result(line.result) for line in lines}

    def cancel(self, batch: str) -> None:
        with self._explained():
            self._batches.cancel(batch)

    def made_since(self, time: float, size: int) -> list[str]:
        """Return the ids of the batches of this many requests that were made since then."""
        found = []
        with self._explained():
            for batch in self._batches.list(limit=100):  # The newest come first.
                if batch.created_at.timestamp() < time:
                    break
                if sum(batch.request_counts.model_dump().values()) == size:
                    found.append(batch.id)
        return found

    def _result(self, result: Any) -> Reply | Unanswered:
        if result.type == "succeeded":
            return self.model.reply_from(result.message)
        if result.type != "errored":
            return Unanswered(result.type, f"Its request in the batch was {result.type}.")
        error = result.error.error
        kind = "overloaded" if error.type in TRANSIENT_TYPES else "invalid"
        return Unanswered(kind, f"{self.model.endpoint} says: {error.message:.400}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        endpoint = self.model.endpoint
        try:
            yield
        except anthropic.APIStatusError as error:
            message = f"{endpoint} says: {(error.api_message or error.message):.400}"
            if error.status_code in (404, 405):
                raise Gone(message) from None
            if is_transient(error.status_code):
                raise Transient(message, throttled=error.status_code in (429, 529)) from None
            raise Rejected(message) from None
        except (anthropic.APIConnectionError, httpx2.TransportError) as error:
            raise Transient(f"The connection to {endpoint} failed ({error}).") from None
        except anthropic.AnthropicError as error:
            raise Rejected(f"The SDK could not make the request: {error}") from None


def _marked(blocks: list[Json], positions: list[int]) -> list[Json]:
    """Return the blocks with a one-hour cache marker at these positions, and at no other."""
    bare = [{key: v for key, v in block.items() if key != "cache_control"} for block in blocks]
    marker = {"cache_control": MARKERS[ONE_HOUR]}
    return [b | marker if i in positions else b for i, b in enumerate(bare)]
