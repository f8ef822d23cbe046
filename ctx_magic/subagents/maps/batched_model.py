"""The model of a worker whose requests travel in batches."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING

from ctx_magic.context.request import Prices, Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Reply, Usage
from ctx_magic.loop.requests import worst_case
from ctx_magic.loop.run import Run
from ctx_magic.loop.turns import TRIES
from ctx_magic.models.base import Listener
from ctx_magic.subagents.maps.forecast import BATCH_PRICE
from ctx_magic.workspace.files import digest

if TYPE_CHECKING:
    from ctx_magic.models.batches import BatchApi


@dataclass
class Deferred(Exception):
    """A worker's next request. The worker stops here, and goes on when a batch has the reply."""

    name: str
    parameters: Json
    dollars: float  # the most that it can cost


class BatchedModel:
    """Gives a worker the reply that a batch has brought, or defers the request to the next one."""

    def __init__(self, api: BatchApi, run: Run, answers: dict[str, Reply | AgentError]) -> None:
        self._api, self._model, self._run, self._answers = api, api.model, run, answers
        self.name, self.endpoint = api.model.name, api.model.endpoint
        # The loop's own cap is of no use here, since it does not see the map's budget.
        self._first_cap = run.usual_reply
        # A search by the provider is a request inside a step, which could not be deferred.
        self.profile = replace(api.model.profile, searches=False, takes_stale_thinking=False)

    def prices(self, prompt: int) -> Prices:
        return Prices(*(price * BATCH_PRICE for price in astuple(self._model.prices(prompt))))

    def dollars(self, usage: Usage) -> float | None:
        listed = self._model.dollars(usage)
        return None if listed is None else listed * BATCH_PRICE

    def send(self, request: Request, max_tokens: int, effort: str, listener: Listener) -> Reply:
        if not max_tokens:
            raise AgentError("A batch cannot renew the cache.")
        run = self._run
        replies = [event for event in run.conversation.branch() if isinstance(event, Reply)]
        name = f"{digest(run.conversation.store.name.encode())[:32]}-{len(replies)}"
        if isinstance(answer := self._answers.pop(name, None), AgentError):
            raise answer
        if answer:
            return answer
        # The loop starts anew for each batch and forgets its failed tries, so count them here.
        if sum(not reply.calls for reply in replies) >= TRIES:
            raise AgentError(f"The model gave no usable reply in {TRIES} tries.")
        cut_off = sum(reply.stop == "max_tokens" for reply in replies)
        max_tokens = min(self._first_cap * 2**cut_off, run.limits.reply)
        prompt, token = worst_case(run, request.tokens)
        parameters = self._api.parameters(request, max_tokens, effort)
        raise Deferred(name, parameters, prompt + token * max_tokens)
