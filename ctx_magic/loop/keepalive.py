"""Keep the prompt cache alive during a long step or approval, which is cheaper than losing it."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ctx_magic.context.compaction import forecast
from ctx_magic.context.request import Request
from ctx_magic.context.view import FIVE_MINUTES
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Reply
from ctx_magic.loop.budget import BudgetSpent
from ctx_magic.loop.requests import RunListener, priced, worst_case
from ctx_magic.loop.run import Run

EVERY = 270.0  # seconds, for an entry that lasts five minutes


@contextmanager
def cache_kept(run: Run, request: Request, sent: float) -> Iterator[None]:
    """Renew what `request` cached, until the renewals have cost as much as losing it would."""
    done = threading.Event()
    renewals: list[Reply] = []

    def renew() -> None:
        last, prices = sent, run.model.prices(request.tokens)
        interval = EVERY + request.lifetime - FIVE_MINUTES
        while not done.wait(last + interval - time.time()):
            loss = min(request.tokens, forecast(run.view).after) * (prices.write - prices.read)
            if (len(renewals) + 1) * request.tokens * prices.read > loss:
                return
            last = time.time()
            with run.budget.reserve(*worst_case(run, request.tokens), 0, run.stop):
                reply = run.model.send(request, 0, run.view.effort, RunListener(run, False))
                renewals.append(priced(run, reply, request, last, purpose="keep-alive", miss=""))

    def try_to_renew() -> None:
        with suppress(AgentError, BudgetSpent, KeyboardInterrupt):  # at worst, the cache expires
            renew()

    thread = threading.Thread(target=try_to_renew, name="ctx-magic keep-alive", daemon=True)
    if "cache_markers" in run.model.profile.features:
        thread.start()
    try:
        yield
        done.set()
        if thread.is_alive():
            thread.join(10)
    finally:
        done.set()
        for reply in list(renewals):
            run.record(reply)
