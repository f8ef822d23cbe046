"""One short conversation with a real endpoint, to see whether it behaves as the loop assumes.

It goes through `Agent`, so the requests are those of a real run. The model can only read the
files that are made for it, in a temporary folder.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ctx_magic.agent.agent import Agent
from ctx_magic.cli.diagnostics import Finding
from ctx_magic.context import compaction
from ctx_magic.context.exchange import text_block
from ctx_magic.context.projection import MARKERS, project
from ctx_magic.context.view import ONE_HOUR, View
from ctx_magic.errors import AgentError, Cancelled
from ctx_magic.journal.events import Event, Observation, Reply, Usage
from ctx_magic.loop.console import Console
from ctx_magic.loop.requests import RunListener
from ctx_magic.models import LOCAL
from ctx_magic.tools.host import Action, Decision

CHECKS = (
    "streaming",
    "tools",
    "cache",
    "masks",
    "image",
    "effort",
    "lifetime",
    "compaction",
    "notes",
    "estimate",
)
CEILING = 1.0  # dollars
MAX_TURNS = 3  # for each of the prompts
USUAL_REQUESTS, USUAL_PROMPT, USUAL_REPLY = 10, 4_000, 200
MIN_CACHED_SHARE = 0.9  # of the previous request; some servers cache in whole blocks
MAX_UNDERESTIMATE = 1.1  # the margin with which dollars are reserved
FILLER = "This line only takes up room.\n"  # of about 8 tokens


class LiveCheck(Console):
    """Runs the checks of `doctor --live`.

    It is also the agent's host: it collects the events and notices, and approves nothing.
    """

    def __init__(self, folder: Path, **route: str) -> None:
        self.agent = Agent(namespace={}, workspace=folder, noise=0, max_turns=MAX_TURNS, **route)
        super().__init__(self.agent.python, folder)
        settings = self.agent.task("Check the settings.").settings
        self.user = Console(self.python, folder)
        self.model = self.agent.connection.to(settings, self.user)
        self.spent = 0.0
        self._events: list[Event] = []
        self._notices: list[str] = []
        self._effort, self._compacts_next_result = settings.effort, False

    def cost(self) -> str:
        """Describe what `findings` will send and spend, so that the user can be told first."""
        size = max(USUAL_PROMPT, self.model.profile.shortest_cached)
        read, output = (USUAL_REQUESTS - 2) * size, USUAL_REQUESTS * USUAL_REPLY
        dollars = self.model.dollars(Usage(written=2 * size, read=read, output=output))
        price = "The model's price is unknown" if dollars is None else "That is free"
        if dollars:
            price = f"That costs about ${dollars:.2f}, and at most ${CEILING:.2f}"
        sending = f"about {USUAL_REQUESTS} requests of some {size:,} tokens"
        return f"The live checks send {sending} to {self.model.endpoint}. {price}."

    def findings(self) -> Iterator[Finding]:
        """Run the checks, and yield one finding for each name in `CHECKS`, in order."""
        left = list(CHECKS)
        try:
            for finding in self._checks():
                left.remove(finding.check)
                yield finding
        except AgentError as error:
            yield Finding(left[0], "failed", str(error))
            for check in left[1:]:
                yield Finding(check, "failed", "Not tried, after that failure.")

    def show(self, event: Event) -> None:
        self._events.append(event)
        if self._compacts_next_result and isinstance(event, Observation):
            self._compacts_next_result, conversation = False, self.agent.conversation
            plan = compaction.forecast(conversation.view, keep=0).because("to check the endpoint")
            keeps = self.model.profile.takes_stale_thinking
            conversation.record(plan.model_copy(update={"keeps_thinking": keeps}))

    def notify(self, message: str) -> None:
        self._notices.append(message)

    def confirm(self, question: str) -> bool:
        return False

    def approve(self, action: Action) -> Decision:
        return Decision("no", "Only the files in this folder may be read.")

    def _checks(self) -> Iterator[Finding]:
        word = secrets.token_hex(3)
        (self.root / "code.txt").write_text(f"The code is {word}.\n{FILLER * 60}")
        (self.root / "closed.txt").write_text("The mask did not hold.\n")
        Image.new("RGB", (64, 64), "blue").save(self.root / "square.png")
        padding = FILLER * (self.model.profile.shortest_cached // 8)

        text, first = self._ask(f"{padding}Read code.txt with file_read, and tell me the code.")
        seconds = first[0].first_token or 0
        yield Finding("streaming", "ok", f"The first token came after {seconds:.1f} s.")
        if not self._results():
            yield Finding("tools", "failed", "The model called no tool. Is tool calling enabled?")
        elif word not in text:
            yield Finding("tools", "failed", "The model did not report what the file holds.")
        else:
            yield Finding("tools", "ok", "The model read a file, and reported what it holds.")

        yield from self._check_mask(first)
        yield self._check_image()
        yield self._check_effort()
        yield self._check_lifetime()
        yield from self._check_compaction()

    def _check_mask(self, before: list[Reply]) -> Iterator[Finding]:
        """Check the cache, and then that a hidden tool is not called.

        The cache check needs two requests. This prompt adds one, in case the first took only one.
        """
        try:
            _, replies = self._ask("Try to read closed.txt with file_read.", tools="plan_")
        except AgentError:
            yield _cache(before)
            raise
        yield _cache([*before, *replies])
        tried = any(call.name == "file_read" for reply in replies for call in reply.calls)
        if not self._sends_masks():
            detail = "The endpoint cannot hide a tool, so a closed one is refused when called."
            yield Finding("masks", "note", detail)
        elif tried and "openai" in self.model.profile.features:
            detail = "The endpoint ignores allowed_tools, so a closed tool is refused when called."
            yield Finding("masks", "note", detail)
        elif tried:
            yield Finding("masks", "failed", "The model called a tool that was hidden from it.")
        elif _lost_cache(before[-1], replies[0]):
            yield Finding("masks", "failed", "Hiding a tool lost the cache.")
        elif not any(reply.calls for reply in before):
            yield Finding("masks", "note", "There is no telling, since the model calls no tools.")
        else:
            yield Finding("masks", "ok", "A hidden tool was not called.")

    def _sends_masks(self) -> bool:
        model = self.model
        if "openai" in model.profile.features:
            return not any("refused allowed_tools" in notice for notice in self._notices)
        return model.endpoint == LOCAL or "tool_changes" in model.profile.features

    def _check_image(self) -> Finding:
        if self.model.endpoint == LOCAL:
            return Finding("image", "note", "A local model reads only text.")
        text, replies = self._ask("Read square.png with file_read, and name its colour.")
        if any("refused images" in notice for notice in self._notices):
            return Finding("image", "note", "The endpoint refuses images, so they are left out.")
        if not any(observation.images for observation in self._results()):
            return Finding("image", "failed", "The model did not read the image.")
        if "blue" not in text.lower():
            return Finding("image", "failed", "The model did not name the image's colour.")
        if any(map(_lost_cache, replies, replies[1:])):
            return Finding("image", "note", "The model saw it, but a first image loses the cache.")
        return Finding("image", "ok", "The model saw it.")

    def _check_effort(self) -> Finding:
        before = self.agent.conversation.view.last_turn
        if before is None or "effort_changes" not in self.model.profile.features:
            return Finding("effort", "note", "Here a change of effort loses the cache.")
        self._effort = "low"
        _, replies = self._ask("Reply with the word: done.")
        if "effort_changes" not in self.model.profile.features:
            return Finding("effort", "note", "A change of effort by message was refused.")
        if _lost_cache(before, replies[0]):
            return Finding("effort", "failed", "A change of effort lost the cache.")
        return Finding("effort", "ok", "A change of effort kept the cache.")

    def _check_lifetime(self) -> Finding:
        """Ask for the one-hour lifetime on a new system prompt, with no reply."""
        if "cache_markers" not in self.model.profile.features:
            return Finding(
                "lifetime", "note", "The endpoint offers no one-hour lifetime to ask for."
            )
        request = project(self.agent.conversation.view, time.time())
        text = f"{secrets.token_hex(4)} {FILLER * (self.model.profile.shortest_cached // 6)}"
        request = replace(
            request,
            system=[text_block(text) | {"cache_control": MARKERS[ONE_HOUR]}],
            messages=[{"role": "user", "content": [text_block("Hello.")]}],
        )
        run = self.agent.run_for(self.agent.task("Check the lifetime."), self, self.model)
        usage = self.model.send(request, 0, "default", RunListener(run, False)).usage
        self.spent += self.model.dollars(usage) or 0
        if not usage.written_1h:
            return Finding("lifetime", "note", "The endpoint did not confirm a one-hour write.")
        return Finding("lifetime", "ok", "A one-hour write was confirmed. No hour was waited.")

    def _check_compaction(self) -> Iterator[Finding]:
        """Compact while a call is open, as a long run does, and have the model read dense text."""
        rows = (f"{n * 7919 % 10007 / 100},{n * 104729 % 9973},観測点の気温\n" for n in range(100))
        (self.root / "table.csv").write_text("".join(rows), encoding="utf-8")
        self._compacts_next_result = True
        _, replies = self._ask(
            "Say in a sentence what you have found so far. Then read table.csv with file_read, "
            "and reply with the word: done."
        )
        if self._compacts_next_result or len(replies) < 2:
            raise AgentError("Not tried: the model did not read the file.")
        if any(e.kind == "compaction" for e in self._events):  # the loop recovered from a refusal
            yield Finding("compaction", "note", "It was accepted only with all thinking removed.")
        else:
            yield Finding("compaction", "ok", "Shortened history was accepted during an open call.")
        if any(reply.notes or reply.text for reply in replies if reply.calls):
            yield Finding("notes", "ok", "The model's words before a call can be read.")
        else:
            yield Finding("notes", "note", "No words came before a call, so cells may show none.")
        view = View(self.agent.conversation.journal.branch(replies[1].parent))
        counted = replies[1].usage.prompt
        detail = f"With numbers and CJK text: {view.tokens:,} estimated, {counted:,} counted."
        is_low = counted > MAX_UNDERESTIMATE * view.tokens
        yield Finding("estimate", "failed" if is_low else "ok", detail)

    def _ask(self, prompt: str, tools: str = "file_read") -> tuple[str, list[Reply]]:
        self._events = []
        budget = max(0, CEILING - self.spent)
        task = self.agent.task(prompt, tools=tools, budget=budget, effort=self._effort)
        result = self.agent.perform(task, self)
        self.spent += result.cost or 0
        if result.status == "interrupted":
            raise Cancelled
        if result.status not in ("done", "max_turns"):
            raise AgentError(result.message)
        turns = [e for e in self._events if isinstance(e, Reply) and e.purpose == "turn"]
        return result.text, turns

    def _results(self) -> list[Observation]:
        return [event for event in self._events if isinstance(event, Observation)]


def _cache(replies: list[Reply]) -> Finding:
    if len(replies) < 2:
        return Finding("cache", "failed", "There was no second request to read it.")
    sent, read = replies[0].usage.prompt, replies[1].usage.read
    if read is None:
        return Finding("cache", "note", "The endpoint does not report cached tokens.")
    detail = f"The second request read {read:,} cached tokens; the first had {sent:,}."
    return Finding("cache", "failed" if _lost_cache(*replies[:2]) else "ok", detail)


def _lost_cache(earlier: Reply, later: Reply) -> bool:
    """Whether the later request read too little of what the earlier one left in the cache.

    A server that reports cache writes does not cache what follows the last marker, so that part is
    not expected.
    """
    held = earlier.usage.held
    return later.usage.read is not None and later.usage.read < MIN_CACHED_SHARE * held
