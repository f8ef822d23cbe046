"""One short conversation with a real endpoint, to see whether it behaves as the loop assumes.

It goes through `Agent`, so the requests are those of a real run. The model can only read three
files that are made for it, in a temporary folder.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from ctx_magic.agent.agent import Agent
from ctx_magic.cli.diagnostics import Finding
from ctx_magic.context import compaction
from ctx_magic.errors import AgentError, Cancelled
from ctx_magic.journal.events import Event, Observation, Reply, Usage
from ctx_magic.loop.console import Console
from ctx_magic.models import LOCAL
from ctx_magic.tools.host import Action, Decision

CHECKS = ("streaming", "tools", "cache", "masks", "image", "compaction")
CEILING = 1.0  # dollars
MAX_TURNS = 3  # for each of the four prompts
USUAL_REQUESTS, USUAL_PROMPT, USUAL_REPLY = 6, 4_000, 200
MIN_CACHED_SHARE = 0.9  # of the previous request; some servers cache in whole blocks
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
        yield self._check_compaction()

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
        if self.model.endpoint != LOCAL and "tool_changes" not in self.model.profile.features:
            detail = "The endpoint cannot hide a tool, so a closed one is refused when called."
            yield Finding("masks", "note", detail)
        elif tried:
            yield Finding("masks", "failed", "The model called a tool that was hidden from it.")
        elif _lost_cache(before[-1], replies[0]):
            yield Finding("masks", "failed", "Hiding a tool lost the cache.")
        else:
            yield Finding("masks", "ok", "A hidden tool was not called.")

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

    def _check_compaction(self) -> Finding:
        with (conversation := self.agent.conversation).writing():
            if (plan := compaction.forecast(conversation.view, keep=0)).freed <= 0:
                return Finding("compaction", "failed", "Not tried: there was no result to shorten.")
            conversation.record(plan.because("to check the endpoint"))
        self._ask("Reply with the word: done.")
        return Finding("compaction", "ok", "A request with shortened history was accepted.")

    def _ask(self, prompt: str, tools: str = "file_read") -> tuple[str, list[Reply]]:
        self._events = []
        task = self.agent.task(prompt, tools=tools, budget=max(0, CEILING - self.spent))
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
