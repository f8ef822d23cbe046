"""One request from start to end: its budget, its retries, and its entry in the journal."""

from __future__ import annotations

import re
import time
from itertools import count

from ctx_magic.context.request import Request
from ctx_magic.context.statistics import miss_cause
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Reply, Usage
from ctx_magic.loop.run import Run
from ctx_magic.models.base import Transient, Unreachable

WAITS = (0.5, 1, 2, 4, 8, 16, 30, 60)  # seconds before each retry
MAX_WAIT = 300
USABLE_STOPS = ("end_turn", "stop_sequence", "tool_use", "pause_turn")
LONG_PREFILL = 500  # tokens, from which it gets a progress bar
ESTIMATE_MARGIN = 1.1
ONE_TOKEN = Usage(output=1)


def ask(run: Run, request: Request, max_tokens: int, purpose: str = "turn") -> Reply:
    """Send a request until it is answered. A reply that cannot be used is marked `discarded`."""
    for attempt in count():
        run.check_stop()
        try:
            with run.concurrency_limit.slot(run.stop):
                return _attempt(run, request, max_tokens, purpose)
        except Transient as fault:
            run.check_stop()  # which may be what broke the connection
            never_reached = isinstance(fault, Unreachable) and run.view.last is None
            if attempt >= (1 if never_reached else len(WAITS)):
                raise AgentError(f"{fault} Gave up after {attempt + 1} tries.") from None
            wait = WAITS[attempt] if fault.wait is None else max(0, fault.wait)
            if wait > MAX_WAIT:
                raise AgentError(f"{fault} It asks for a wait of {wait / 60:.0f} min.") from None
            run.host.notify(f"{fault} Trying again in {wait:g} s.")
            run.stop.wait(wait)
    raise AssertionError


def worst_case(run: Run, tokens: int) -> tuple[float, float]:
    """Return the dollars for a prompt that misses the cache, and for each token of its reply."""
    if not run.model.dollars(ONE_TOKEN):  # its prices are unknown, or not in dollars
        return 0, 0
    prices = run.model.prices(size := round(tokens * ESTIMATE_MARGIN))
    hourly = min(size, run.view.stable_size * run.view.scale)
    return (size - hourly) * prices.write + hourly * prices.write_1h, prices.output


def priced(run: Run, reply: Reply, request: Request, sent: float, **fields: object) -> Reply:
    """Charge the reply to the budget, and return it with its costs and `fields` filled in."""
    usage = reply.usage
    dollars = run.model.dollars(usage)
    run.budget.spend(dollars)
    uncached = Usage(uncached=usage.prompt, output=usage.output, searches=usage.searches)
    costs = {"dollars": dollars, "dollars_uncached": run.model.dollars(uncached)}
    room = {"sizes": request.sizes, "prompt_limit": run.limits.prompt, "budget": run.budget.limit}
    return reply.model_copy(update={"sent": sent, **room, **costs, **fields})


class RunListener:
    """Passes a streaming reply to the run's host, and abandons it if the run is stopped."""

    def __init__(self, run: Run, is_shown: bool) -> None:
        self._run, self._is_shown, self._opened = run, is_shown, time.perf_counter()
        self.usage: Usage | None = None
        self.first_token: float | None = None

    def began(self, usage: Usage) -> None:
        self.usage = usage
        self._run.concurrency_limit.warm()

    def waiting(self, done: int = 0, total: int = 0) -> None:
        self._run.check_stop()
        if total >= LONG_PREFILL:
            self._run.host.progress("Reading the prompt", done, total, f"{total:,} new tokens")

    def heard(self, text: str) -> None:
        self._run.check_stop()
        self.first_token = self.first_token or time.perf_counter() - self._opened
        if text and self._is_shown:
            self._run.host.stream(text)


def _attempt(run: Run, request: Request, max_tokens: int, purpose: str) -> Reply:
    model = run.model
    with run.budget.reserve(*worst_case(run, request.tokens), max_tokens, run.stop) as granted:
        run.check_stop()  # it may have come during the wait for room or dollars
        listener, sent = RunListener(run, purpose == "turn"), time.time()
        try:
            reply = model.send(request, granted, run.settings.effort, listener)
        except BaseException:
            if listener.usage:  # a stream that opened is paid for, though none of it is kept
                partial_reply = Reply(
                    model=model.name, endpoint=model.endpoint, usage=listener.usage
                )
                run.record(priced(run, partial_reply, request, sent, purpose="discarded"))
            raise
        content = _valid(reply.content, run.view.call_ids)
        kinds = {block["type"] for block in content}
        is_usable = reply.stop in USABLE_STOPS and (
            reply.stop == "tool_use" if "tool_use" in kinds else "text" in kinds
        )
        reply = priced(
            run,
            reply,
            request,
            sent,
            first_token=listener.first_token,
            purpose=purpose if is_usable else "discarded",
            content=content if is_usable else [],
        )
    miss = miss_cause(run.view, reply, model.profile.shortest_cached)
    return run.record(reply.model_copy(update={"miss": miss}))


def _valid(content: list[Json], taken: set[str]) -> list[Json]:
    """Drop blank text, and repair tool calls so that the API accepts them in the history."""
    blocks: list[Json] = []
    for block in content:
        if block["type"] == "tool_use":
            key = _identifier(block.get("id"))
            while key in taken or any(key == earlier.get("id") for earlier in blocks):
                key += f"_{len(taken)}"
            arguments = block["input"] if isinstance(block.get("input"), dict) else {}
            block = block | {"id": key, "name": _identifier(block.get("name")), "input": arguments}
        if block["type"] != "text" or block["text"].strip():
            blocks.append(block)
    return blocks


def _identifier(text: str | None) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", text or "_")[:100]
