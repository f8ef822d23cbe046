"""Making room before a request: compaction first, since it loses nothing, and a summary last."""

from __future__ import annotations

import time

from ctx_magic.context import compaction, summary
from ctx_magic.context.masking import mask_for
from ctx_magic.context.projection import project
from ctx_magic.context.view import KEEP
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Compaction, Prompt
from ctx_magic.loop.requests import ask
from ctx_magic.loop.run import Run

ROOMY = 0.75  # A compaction that leaves more than this share of the limit would soon recur.
SUMMARY_TOKENS = 32_000  # with the thinking that comes before it


def make_room(run: Run) -> None:
    """Reduce the context if it is full, or if a compaction would save money."""
    if run.settings.errors == "hidden" and run.view.with_seen_failures():
        _compact(run, Compaction(cut=run.view.compacted, reason="errors=hidden", hides_errors=True))
    if compaction.is_full(run.view, run.limits):
        _shrink_full_context(run)
    elif run.settings.compaction == "priced" and (
        event := compaction.by_price(run.view, time.time(), run.model.prices, run.limits)
    ):
        _compact(run, event)


def _compact(run: Run, event: Compaction) -> None:
    """Record a compaction. A turn whose calls are open keeps its thinking, if the API allows."""
    is_open = bool(run.view.exchanges[-1].calls)
    keeps = is_open and run.model.profile.takes_stale_thinking
    run.record(event.model_copy(update={"keeps_thinking": keeps}))


def _shrink_full_context(run: Run) -> None:
    """Shrink a full context. Each measure is taken only if those before it were not enough."""
    view, limits = run.view, run.limits
    for keep in range(KEEP, -1, -1):
        plan = compaction.when_full(view, keep, limits)
        cut = min(plan.cut, summary.readable(view, limits))
        if plan.after > ROOMY * limits.prompt and summary.is_worthwhile(view, cut, limits):
            _summarize(run, cut)
            plan = compaction.when_full(view, keep, limits)
        if compaction.is_full(view, limits) and plan.freed > 0:
            _compact(run, plan.because("the context was full"))
        if not compaction.is_full(view, limits):
            return
    if not compaction.is_full(view, limits, has_margin=False):
        return  # A guess is no reason to summarize everything, or to give up.
    # The model has not seen its latest results yet, unless a new prompt has made them history.
    is_history = any(isinstance(text, Prompt) for text in view.exchanges[-1].texts)
    cut = len(view.exchanges) if is_history else len(view.exchanges) - 1
    if cut > 1:
        _summarize(run, cut)
    if compaction.is_full(view, limits, has_margin=False):
        raise AgentError(
            f"The context cannot be brought under {limits.prompt:,} tokens: the latest request, "
            "reply and results fill it by themselves. Put long text in a file, raise "
            "context_limit, or start a new conversation with --new."
        )


def _summarize(run: Run, cut: int) -> None:
    store = run.conversation.store
    paths = (store.keep(summary.dump(run.view), ".md"), store.address("errors.md"))
    run.record(summary.compose(run.view, cut, _ask_for_summary(run), paths, run.limits))


def _ask_for_summary(run: Run) -> str:
    """Ask the model for a summary of the context, and return its text."""
    view, limits = run.view, run.limits
    if not (readable := summary.readable(view, limits)):
        return "None could be made, since even the first turn no longer fits."
    mask = mask_for("summarize", [tool["name"] for tool in view.start.tools])
    request = project(view, time.time(), (readable, summary.order(limits), mask))
    for _ in range(2):
        reply = ask(run, request, min(SUMMARY_TOKENS, limits.reply), "summary")
        if found := summary.findings(reply):
            return found
    raise AgentError(
        "The context is full, and the model gave no summary of it. "
        "Try again with %agent continue, or start a new conversation with --new."
    )
