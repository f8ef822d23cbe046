"""The limits on a run's turns and dollars: seeing one come, asking to pass it, and stopping."""

from __future__ import annotations

from ctx_magic.journal.events import Status
from ctx_magic.loop.budget import SHORTEST_REPLY, charge
from ctx_magic.loop.requests import worst_case
from ctx_magic.loop.run import Run, Stopped


def approaching_limit(run: Run, allowed_turns: int) -> Status | None:
    """Return the limit that leaves room for only one more turn, if any."""
    if run.turns == 0 or run.view.last_turn is None:
        return None
    if run.turns + 1 >= allowed_turns:
        return "max_turns"
    prompt, token = worst_case(run, run.view.tokens)
    last = charge(run.view.last_turn.usage, run.view.last_turn.dollars)
    needed = prompt + token * SHORTEST_REPLY + 2 * last
    return "budget" if token and run.budget.left < needed else None


def user_extends(run: Run, limit: Status) -> bool:
    """Ask whether the user allows the run to pass a limit. If it is the budget, raise it."""
    settings, budget = run.settings, run.budget
    if limit == "max_turns":
        return run.approvals.confirm(f"Near the turn limit. Allow {settings.max_turns} more turns?")
    if run.approvals.confirm(
        f"{budget.worth(budget.spent)} is spent. Allow {budget.worth(settings.budget)} more?"
    ):
        budget.limit += settings.budget
        return True
    return False


def stopped_at(run: Run, limit: Status, text: str = "") -> Stopped:
    budget = run.budget
    reached = {
        "max_turns": f"Stopped at the limit of {run.turns} turns (--max-turns).",
        "budget": f"Stopped with {budget.worth(budget.spent)} spent: another request could pass "
        f"the budget of {budget.worth(budget.limit)} (--budget).",
    }
    return Stopped(limit, f"{reached[limit]} %agent continue, or Agent.resume(), goes on.", text)
