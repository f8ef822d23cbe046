"""The state of a branch, folded from its events one at a time.

Invariants:
- `exchanges[0]` has no reply, and every later one has.
- Only the last exchange grows. Earlier ones change at a reduction and at no other time.
- Thinking is kept only for replies made since the last change to anything before them, since its
  signature binds all of that. The exception is a turn that was open at a compaction, which the API
  wants back unchanged.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ctx_magic.context.exchange import Exchange, Rendering, is_answer, tokens
from ctx_magic.context.masking import hidden
from ctx_magic.journal.events import (
    Begun,
    Compaction,
    End,
    Event,
    Mask,
    Note,
    Observation,
    Plan,
    PlanItem,
    Prompt,
    Reply,
    Setup,
    Start,
    Summary,
)

FIVE_MINUTES, ONE_HOUR = 300, 3600  # the cache's lifetimes, in seconds
KEEP = 5  # the latest results, and the latest turns, which stay whole
UNMEASURED_SCALE = 1.3  # current tokenizers give about three bytes a token

EDITED = (
    "The user wrote the code that ran for call {}, in place of yours. Build on it, keep their "
    "change unless they ask otherwise, and say that it is theirs. It reads:\n{}"
)


class View:
    """All that is needed to build the next request. `apply` updates it with one event."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.start = Start(system="", tools=[])
        self.setup: Setup | None = None
        self.mask = Mask()
        self.exchanges = [Exchange(None)]
        self.compacted = 0  # this many leading exchanges are shrunk
        self.cached_cut = 0  # what `compacted` was at the last request
        self.plan: tuple[PlanItem, ...] = ()
        self.recited: Note | None = None  # the recitation of the present plan, if it is in sight
        self.words: list[str] = []  # all that the user has said, in order
        self.filed_words = 0  # how many of `words` a summary has moved to its dump file
        self.prompt: Prompt | None = None
        self.variables: dict[str, str] = {}  # as the model was last told
        self.standing = ""  # the instructions and skills, as the model was last told
        self.end: End | None = None  # how the last run ended, or None while it goes on
        self.finished: float | None = None  # when a run was done, if no turn has followed
        self.last: Reply | None = None  # the last request that reached the cache
        self.last_turn: Reply | None = None
        self.breaks: list[str] = []  # what has changed the prefix since the last turn
        self.lifetime = FIVE_MINUTES  # of what the last request cached
        self.effort = "default"  # that of the request itself, which a later message may override
        self.scale = UNMEASURED_SCALE  # reported tokens for each estimated one
        self.observed = 0  # the number of results so far
        self.call_ids: set[str] = set()
        self._has_paused = False
        self._dropped: set[str] = set()  # the files and addresses of the compacted results
        self._stable: Counter[str] = Counter()  # sizes of the prefix and the compacted exchanges
        self._closed: Counter[str] = Counter()  # sizes of the whole exchanges, less the last
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        latest = self.exchanges[-1]
        match event:
            case Start():
                self.start, latest.withdrawn = event, hidden(event.tools, self.mask)
                self._stable = self._prefix_sizes()
            case Setup():
                self._set_up(event)
            case Prompt():
                latest.texts.append(event)
                self.words.append(event.text)
                self.prompt, self.variables, self.end = event, event.variables, None
                self.standing = event.standing or self.standing
            case Note():
                latest.texts.append(event)
                if event.topic == "user":
                    self.words.append(event.text)
                elif event.topic == "plan":
                    self.recited = event
            case Mask():
                self.mask, latest.withdrawn = event, hidden(self.start.tools, event)
            case Reply():
                self._reply(event)
            case Begun(edited=str(code)):
                latest.texts.append(Note(topic="loop", text=EDITED.format(event.call, code)))
            case Observation():
                latest.observations.append(event)
                self.observed += 1
                if not self._dropped.isdisjoint(_sources(latest, event)):
                    latest.rereads.append(tokens(event.text) + sum(i.tokens for i in event.images))
                if is_answer(event):
                    self.words.append(event.details["exchange"])
            case Plan():
                self.plan, self.recited = event.items, None
            case Compaction():
                if event.hides_errors:
                    for exchange in self.with_seen_failures():
                        exchange.hide_failures()
                cause = f"compacted on purpose: {event.reason}"
                self._reduce(event.cut, cause, event.keeps_thinking)
            case Summary():
                self._summarize(event)
            case End():
                self.end = event
                self.finished = event.time if event.status == "done" else None

    def form(self, index: int) -> Rendering:
        """Return the exchange at `index` as it will be sent."""
        return self.exchanges[index].form(compact=index < self.compacted)

    def news(self, notes: Iterable[str]) -> list[str]:
        """Return the notes that no briefing still in the context holds."""
        told = [t.briefing for e in self.exchanges for t in e.texts if isinstance(t, Prompt)]
        return [note for note in notes if not any(note in briefing for briefing in told)]

    def with_seen_failures(self) -> list[Exchange]:
        """Return the uncompacted exchanges that hold a failure which the model has seen."""
        seen = self.exchanges[self.compacted : -1]
        return [exchange for exchange in seen if any(o.failed for o in exchange.observations)]

    def sizes(self) -> Counter[str]:
        """Return the estimated tokens of the next request by kind of content, before `scale`."""
        sizes = self._stable.copy()
        sizes.update(self._closed)
        if self.compacted < len(self.exchanges):
            sizes.update(self.exchanges[-1].form(compact=False).sizes)
        return sizes

    @property
    def unmeasured_margin(self) -> int:
        """The tokens to add for the latest exchange, which may be denser than those before it."""
        return round(self.exchanges[-1].form(compact=False).size * max(0, 1 - self.scale))

    @property
    def tokens(self) -> int:
        """The estimated tokens of the next request."""
        return round(self.sizes().total() * self.scale) + self.unmeasured_margin

    def tail_start(self, results: int, turns: int) -> int:
        """Return the index of the first exchange that stays whole, to keep so many of both.

        The latest exchange always stays whole, because the model has yet to see its results.
        """
        cut = max(0, len(self.exchanges) - max(1, turns))
        kept = sum(len(exchange.observations) for exchange in self.exchanges[cut:])
        while cut > 0 and kept < results:
            cut -= 1
            kept += len(self.exchanges[cut].observations)
        return max(cut, self.compacted)

    def in_use_from(self, turns: int = KEEP) -> int:
        """Return the index of the first exchange that the model may still be working with.

        Documents that are read together are likely to be used together, and for longer. So a turn
        counts as in use for `turns` turns for each long result that it holds.
        """
        start = self.tail_start(turns, turns)
        for index in range(self.compacted, start):
            long = sum(o.saved is not None for o in self.exchanges[index].observations)
            if len(self.exchanges) - index <= turns * long:
                return index
        return start

    def has_paused(self, now: float) -> bool:
        """Whether five minutes have ever passed with no request, up to now."""
        return self._has_paused or (self.last is not None and now - self.last.sent > FIVE_MINUTES)

    @property
    def prefix_size(self) -> int:
        return self._stable["system"] + self._stable["tools"]

    @property
    def stable_size(self) -> int:
        return self._stable.total()

    def expired(self, now: float) -> bool:
        """Whether the cache has expired, counting from the start of the last request to use it."""
        timed = self.setup is not None and "cache_markers" in self.setup.features
        return timed and self.last is not None and now - self.last.sent > self.lifetime

    def _prefix_sizes(self) -> Counter[str]:
        return Counter(system=tokens(self.start.system), tools=tokens(str(self.start.tools)))

    def _set_up(self, new: Setup) -> None:
        old, self.setup = self.setup, new
        effort = new.settings.get("effort", "default")
        if old is None:
            self.effort = effort
            return
        for name in ("model", "endpoint", "features"):
            if getattr(old, name) != getattr(new, name):
                self._reset_effort(effort, f"{name} changed")
                self.scale = UNMEASURED_SCALE
                return
        if old.settings.get("effort", "default") == effort:
            return
        # A message cannot ask for the default, which differs between models.
        if "effort_changes" in new.features and effort != "default":
            self.exchanges[-1].effort = effort
        elif any(exchange.effort for exchange in self.exchanges):
            self._reset_effort(effort, "effort changed")
        else:
            self.effort = effort
            self.breaks.append("effort changed")

    def _reset_effort(self, effort: str, cause: str) -> None:
        """Set the effort of the request itself, and take out the messages that overrode it."""
        self.effort = effort
        for exchange in self.exchanges:
            exchange.effort = ""
        self._reduce(self.compacted, cause)

    def _reply(self, reply: Reply) -> None:
        if reply.sizes:  # it was a request for this history
            self._has_paused = self.has_paused(reply.sent)
            if written := reply.usage.written:
                self.lifetime = FIVE_MINUTES if written > reply.usage.written_1h else ONE_HOUR
            self.last, self.cached_cut = reply, self.compacted
        if reply.purpose != "turn":
            return
        if reply.usage.prompt:
            self.scale = min(4.0, max(0.25, reply.usage.prompt / self.sizes().total()))
        self.last_turn, self.breaks, self.finished = reply, [], None
        latest = self.exchanges[-1]
        if self.compacted < len(self.exchanges):
            self._closed.update(latest.form(compact=False).sizes)
        self.exchanges.append(Exchange(reply, hidden(self.start.tools, self.mask), latest.effort))
        self.call_ids.update(call.id for call in self.exchanges[-1].calls)

    def _reduce(self, cut: int, cause: str, keeps_thinking: bool = False) -> None:
        for exchange in self.exchanges[self.compacted :]:
            if keeps_thinking and exchange is self.exchanges[-1]:
                exchange.keep_stale_thinking()
            else:
                exchange.drop_thinking()
        for exchange in self.exchanges[self.compacted : cut]:
            self._stable.update(exchange.form(compact=True).sizes)
            self._dropped.update(*(_sources(exchange, o) for o in exchange.observations))
            if any(text is self.recited for text in exchange.texts):
                self.recited = None
        self.compacted = max(cut, self.compacted)
        self._closed = Counter()
        for exchange in self.exchanges[self.compacted : -1]:
            self._closed.update(exchange.form(compact=False).sizes)
        self.breaks.append(cause)

    def _summarize(self, summary: Summary) -> None:
        gone, kept = self.exchanges[: summary.cut], self.exchanges[summary.cut :]
        if any(text is self.recited for exchange in gone for text in exchange.texts):
            self.recited = None
        note = Note(topic="loop", text=summary.text)
        opening = Exchange(None, gone[-1].withdrawn, gone[-1].effort, texts=[note])
        still_compacted = max(0, self.compacted - summary.cut)
        self.exchanges, self.filed_words = [opening, *kept], summary.filed_words
        self._stable, self.compacted, self.cached_cut = self._prefix_sizes(), 0, 0
        self._reduce(1 + still_compacted if kept else 0, "summarized on purpose")
        self.variables = {}


def _sources(exchange: Exchange, observation: Observation) -> set[str]:
    """Return the names by which a long result can be had again.

    They are its stored files, which are named by their content, and the path or address it is from.
    """
    stored = {observation.saved, *(image.path for image in observation.images)} - {None}
    if not stored:
        return set()
    arguments = next((call.input for call in exchange.calls if call.id == observation.call), {})
    return {str(name) for name in (*stored, arguments.get("path"), arguments.get("url")) if name}
