"""One request from start to end: its budget, its retries, and its entry in the journal."""

from __future__ import annotations

import re
import time
from itertools import count

from ctx_magic.context import folding
from ctx_magic.context.exchange import tokens as tokens_in
from ctx_magic.context.request import Request
from ctx_magic.context.statistics import miss_cause
from ctx_magic.context.view import ONE_HOUR
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Reply, Usage
from ctx_magic.loop.budget import STAND_IN, charge
from ctx_magic.loop.run import Run
from ctx_magic.models.base import CutOff, Transient, Unreachable
from ctx_magic.workspace.waiting import pause

WAITS = (0.5, 1, 2, 4, 8, 16, 30, 60)  # seconds before each retry
MAX_WAIT = 300
MAX_CUT_OFF = 3  # replies, each of which is paid for
USABLE_STOPS = ("end_turn", "stop_sequence", "tool_use", "pause_turn")
LONG_PREFILL = 500  # tokens, from which it gets a progress bar
ESTIMATE_MARGIN = 1.1
TOKENS_A_SECOND = 60  # an assumed rate, by which to estimate thinking that is not streamed
ONE_TOKEN = Usage(output=1)


def ask(run: Run, request: Request, max_tokens: int, purpose: str = "turn") -> Reply:
    """Send a request until it is answered. A reply that cannot be used is marked `discarded`."""
    cut_off = 0
    for attempt in count():
        run.check_stop()
        try:
            with run.concurrency_limit.slot(run.stop):
                return _attempt(run, request, max_tokens, purpose)
        except Transient as fault:
            run.check_stop()  # which may be what broke the connection
            never_reached = isinstance(fault, Unreachable) and run.view.last is None
            cut_off += isinstance(fault, CutOff)
            if attempt >= (1 if never_reached else len(WAITS)) or cut_off == MAX_CUT_OFF:
                raise AgentError(f"{fault} Gave up after {attempt + 1} tries.") from None
            wait = WAITS[attempt] if fault.wait is None else max(0, fault.wait)
            if wait > MAX_WAIT:
                raise AgentError(f"{fault} It asks for a wait of {wait / 60:.0f} min.") from None
            run.host.notify(f"{fault} Trying again in {wait:g} s.")
            pause(wait, run.stop)
    raise AssertionError


def worst_case(run: Run, tokens: int) -> tuple[float, float]:
    """Return the dollars for a prompt that misses the cache, and for each token of its reply."""
    if (price := run.model.dollars(ONE_TOKEN)) == 0:  # it runs on this machine
        return 0, 0
    size = round(tokens * ESTIMATE_MARGIN)
    prices = STAND_IN if price is None else run.model.prices(size)
    stable = run.view.stable_size * run.view.scale
    hourly = size if folding.lifetime(run.view, time.time()) == ONE_HOUR else min(size, stable)
    return (size - hourly) * prices.write + hourly * prices.write_1h, prices.output


def priced(run: Run, reply: Reply, request: Request, sent: float, **fields: object) -> Reply:
    """Charge the reply to the budget, and return it with its costs and `fields` filled in."""
    usage = reply.usage
    dollars = run.model.dollars(usage)
    run.budget.spend(charge(usage, dollars))
    if dollars is None and not run.budget.is_stand_in:
        run.budget.is_stand_in = True
        run.host.notify(_no_price(run))
    uncached = Usage(uncached=usage.prompt, output=usage.output, searches=usage.searches)
    costs = {"dollars": dollars, "dollars_uncached": run.model.dollars(uncached)}
    room = {"sizes": request.sizes, "prompt_limit": run.limits.prompt, "budget": run.budget.limit}
    return reply.model_copy(update={"sent": sent, **room, **costs, **fields})


def _no_price(run: Run) -> str:
    cap, weight = run.budget.limit / STAND_IN.input, STAND_IN.output / STAND_IN.input
    return (
        f"The price of {run.model.name} is unknown, so --budget {run.budget.limit:g} caps it at "
        f"{cap:,.0f} tokens. An output token counts as {weight:g}, and a cached one as "
        f"{STAND_IN.read / STAND_IN.input:g}. For a cap in dollars, give --prices."
    )


class RunListener:
    """Passes a streaming reply to the run's host, and abandons it if the run is stopped."""

    def __init__(self, run: Run, is_shown: bool) -> None:
        self._run, self._is_shown, self._opened = run, is_shown, time.perf_counter()
        self.usage: Usage | None = None
        self.first_token: float | None = None
        self._began = self._opened
        self._pieces: list[str] = []

    def began(self, usage: Usage) -> None:
        self.usage, self._began = usage, time.perf_counter()
        self._run.concurrency_limit.warm()

    def waiting(self, done: int = 0, total: int = 0) -> None:
        self._run.check_stop()
        if total >= LONG_PREFILL:
            self._run.host.progress("Reading the prompt", done, total, f"{total:,} new tokens")

    def heard(self, text: str, unshown: str = "") -> None:
        self._pieces += (text, unshown)
        self._run.check_stop()
        self.first_token = self.first_token or time.perf_counter() - self._opened
        if text and self._is_shown:
            self._run.host.stream(text)

    def broken_reply(self, max_tokens: int) -> Reply | None:
        """Return the reply to charge for a stream that opened but did not end, if one opened.

        Output is reported only at a stream's end. So it is estimated from the text that came, or
        from the time that passed if that gives more, since thinking is silent.
        """
        if self.usage is None:
            return None
        by_text = tokens_in("".join(self._pieces)) * max(1, self._run.view.scale)
        by_time = (time.perf_counter() - self._began) * TOKENS_A_SECOND
        output = max(self.usage.output, round(min(max_tokens, max(by_text, by_time))))
        model, usage = self._run.model, self.usage.model_copy(update={"output": output})
        return Reply(model=model.name, endpoint=model.endpoint, usage=usage, estimated=True)


def _attempt(run: Run, request: Request, max_tokens: int, purpose: str) -> Reply:
    model = run.model
    with run.budget.reserve(*worst_case(run, request.tokens), max_tokens, run.stop) as granted:
        run.check_stop()  # it may have come during the wait for room or dollars
        listener, sent = RunListener(run, purpose == "turn"), time.time()
        try:
            reply = model.send(request, granted, run.view.effort, listener)
        except BaseException:
            if broken := listener.broken_reply(granted):  # it is paid for, though not kept
                run.record(priced(run, broken, request, sent, purpose="discarded"))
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
            notes=reply.notes if is_usable else "",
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
