"""The dollars that one cell may spend."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ctx_magic.context.request import Prices
from ctx_magic.errors import Cancelled
from ctx_magic.journal.events import Usage

SHORTEST_REPLY = 1000  # tokens: with room for fewer, a request is not worth sending
# A model with no known price is held to the tokens that its budget would buy of the default model.
STAND_IN = Prices(input=4e-6, output=20e-6, read=0.2e-6, write=5e-6, write_1h=8e-6)


def charge(usage: Usage, dollars: float | None) -> float:
    """Return what a request counts against the budget: its cost, or a stand-in for that."""
    return STAND_IN.of(usage) if dollars is None else dollars


class BudgetSpent(Exception):
    """Too little of the budget is left for another request."""


class Budget:
    """A limit on spending. Each request first reserves its highest cost, so none can overshoot."""

    def __init__(self, dollars: float, on_reserve: Callable[[float], object] | None = None) -> None:
        """Before each request, `on_reserve` is told the most that will have been spent after it."""
        self.limit, self.spent, self._on_reserve = dollars, 0.0, on_reserve
        self.is_stand_in = False  # whether some of it is counted at the stand-in prices
        self._reserved: list[float] = []
        self._changed = threading.Condition()

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def worth(self, dollars: float) -> str:
        """Describe a part of the budget: in dollars, or in tokens if the price is unknown."""
        if self.is_stand_in:
            return f"{dollars / STAND_IN.input:,.0f} tokens"
        return f"${dollars:.2f}" if dollars >= 0.01 or not dollars else f"${dollars:.2g}"

    @contextmanager
    def reserve(
        self, prompt: float, token: float, max_tokens: int, stop: threading.Event
    ) -> Iterator[int]:
        """Reserve the cost of a request, and yield the most tokens that its reply may have.

        `prompt` is the prompt's cost, and `token` is the cost of each token of reply, in dollars.
        If money is short, this waits for other requests to finish before it accepts a shorter
        reply.
        """
        with self._changed:
            self._wait_for(prompt + token * max_tokens, stop)
            granted = int(min(max_tokens, (self.left - prompt) / token)) if token else max_tokens
            if token and (prompt > self.left or granted < min(max_tokens, SHORTEST_REPLY)):
                raise BudgetSpent
            self._reserved.append(held := prompt + token * granted)
        try:
            if self._on_reserve:
                self._on_reserve(self.spent + sum(self._reserved))
            yield granted
        finally:
            self._release(held)

    @contextmanager
    def allowance(self, dollars: float, stop: threading.Event) -> Iterator[float]:
        """Set a sum aside for work on another machine, or all that is left if that is less."""
        with self._changed:
            self._wait_for(dollars, stop)
            self._reserved.append(held := max(0, min(dollars, self.left)))
        try:
            yield held
        finally:
            self._release(held)

    def spend(self, dollars: float) -> None:
        with self._changed:
            self.spent += dollars

    def _wait_for(self, dollars: float, stop: threading.Event) -> None:
        """Wait until that much is free, or until no other reservation is left to end."""
        while self._reserved and self.left - sum(self._reserved) < dollars:
            if stop.is_set():
                raise Cancelled
            self._changed.wait(0.05)

    def _release(self, held: float) -> None:
        with self._changed:
            self._reserved.remove(held)
            self._changed.notify_all()
