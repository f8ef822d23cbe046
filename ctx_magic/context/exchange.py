"""An exchange is one reply and all that answers it. History is shrunk and cut by exchanges."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from string import ascii_letters

from ctx_magic.context.instructions import from_harness
from ctx_magic.journal.events import Call, Json, Note, Observation, Prompt, Reply

THINKING = ("thinking", "redacted_thinking")
KEPT_OF_FAILURE = 300  # characters at each end
HIDDEN = "[result removed]"
ANSWERED = "The user's answer follows."
_PROSE = (ascii_letters + " ").encode()
_NOT_ASCII = bytes(range(128, 256))


def tokens(text: str) -> int:
    """Estimate the tokens in a text. `View.scale` corrects this by what the server reports.

    Digits and punctuation make far more tokens than letters do, and a CJK character makes about
    one. They are weighed apart, so that a scale learned on prose also holds for a table.
    """
    data = text.encode()
    rest = data.translate(None, _PROSE)
    symbols = len(rest.translate(None, _NOT_ASCII))
    return int((len(data) - len(rest)) / 4 + (len(rest) - symbols) / 3 + symbols * 0.6) + 1


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


@dataclass(frozen=True)
class Rendering:
    """An exchange as it is sent: the content blocks of each role, and their sizes in tokens."""

    assistant: list[Json]
    user: list[Json]
    sizes: Counter[str]

    @cached_property
    def size(self) -> int:
        return self.sizes.total()

    @cached_property
    def messages(self) -> list[Json]:
        sides = (("assistant", self.assistant), ("user", self.user))
        return [{"role": role, "content": blocks} for role, blocks in sides if blocks]


@dataclass
class Exchange:
    """A reply, the results of its calls, and the prompts and notes that follow them."""

    reply: Reply | None  # the opening exchange has none
    withdrawn: tuple[str, ...] = ()  # the tools that are hidden at its end
    effort: str = ""  # what a message has changed the effort to by its end, if any has
    thinks: bool = True  # its thinking is still sent
    is_stale: bool = False  # its thinking is sent though history has changed, so the API drops it
    rereads: list[int] = field(default_factory=list)  # the sizes of results that were once dropped
    observations: list[Observation] = field(default_factory=list)
    texts: list[Prompt | Note] = field(default_factory=list)
    _renderings: dict[tuple[bool, bool, int], Rendering] = field(default_factory=dict)

    @cached_property
    def calls(self) -> list[Call]:
        return self.reply.calls if self.reply else []

    @property
    def unanswered(self) -> list[Call]:
        answered = {observation.call for observation in self.observations}
        return [call for call in self.calls if call.id not in answered]

    def form(self, *, compact: bool, thinking: bool = True) -> Rendering:
        """Return the exchange as it is sent. `compact` replaces saved results with their paths."""
        thinking = thinking and self.thinks and not compact
        key = (compact, thinking, len(self.observations) + len(self.texts))
        if key not in self._renderings:
            self._renderings[key] = self._build(compact, thinking)
        return self._renderings[key]

    def drop_thinking(self) -> None:
        self.thinks = False
        self._renderings.clear()

    def keep_stale_thinking(self) -> None:
        self.is_stale = True
        self._renderings.clear()

    def hide_failures(self) -> None:
        self.observations = [
            Observation(call=observation.call, tool="", text=HIDDEN)
            if observation.failed
            else observation
            for observation in self.observations
        ]
        self._renderings.clear()

    def _build(self, compact: bool, thinking: bool) -> Rendering:
        sizes: Counter[str] = Counter()
        assistant = self._assistant(compact, thinking, sizes)
        user = []
        for observation in self.observations:
            shrinks = compact and can_shrink(observation)
            text = _pointer(observation) if shrinks else _whole(observation)
            images = () if shrinks else observation.images
            sizes["errors" if observation.failed else "results"] += tokens(text)
            sizes["images"] += sum(image.tokens for image in images)
            sources = [
                {"type": "base64", "media_type": i.media_type, "data": i.data} for i in images
            ]
            parts = [text_block(text), *({"type": "image", "source": s} for s in sources)]
            user.append(
                {
                    "type": "tool_result",
                    "tool_use_id": observation.call,
                    "content": parts if images else text,
                    **({"is_error": True} if observation.failed else {}),
                }
            )
        # The model takes a user's words inside a result for an injection, so they follow it.
        texts = [("user", answer.text) for answer in self.observations if is_answer(answer)]
        if thinking and self.is_stale and self.reply and self.reply.notes:
            quoted = json.dumps(self.reply.notes, ensure_ascii=False).replace("<", "\\u003c")
            texts.insert(0, ("replies", from_harness(f"You noted before those calls: {quoted}")))
        texts += [text for event in self.texts for text in _texts(event, compact)]
        for kind, text in texts:
            sizes[kind] += tokens(text)
            user.append(text_block(text))
        return Rendering(assistant, user, sizes)

    def _assistant(self, compact: bool, thinking: bool, sizes: Counter[str]) -> list[Json]:
        if self.reply is None:
            return []
        saved = {
            observation.call: observation.saved_arguments
            for observation in self.observations
            if compact
        }
        blocks = [
            block for block in self.reply.content if thinking or block["type"] not in THINKING
        ]
        if self.reply.notes and not any(block["type"] in THINKING for block in blocks):
            blocks.insert(0, text_block(self.reply.notes))  # its findings outlive its thinking
        for index, block in enumerate(blocks):
            if gone := saved.get(block.get("id", "")):
                # Left out, not replaced: a model that copied a placeholder would write it to disk.
                kept = {name: value for name, value in block["input"].items() if name not in gone}
                blocks[index] = block | {"input": kept}
        visible = [block for block in blocks if block["type"] not in THINKING]
        sizes["replies"] += sum(
            tokens(block.get("text") or json.dumps(block, ensure_ascii=False)) for block in visible
        )
        if len(visible) < len(blocks):  # thinking is billed in full, whatever of it is returned
            sizes["thinking"] += max(0, self.reply.usage.output - sizes["replies"])
        return blocks


def can_shrink(observation: Observation) -> bool:
    """Whether any part of the result is saved in a file, so that a path can replace it."""
    return bool(observation.saved or observation.saved_arguments or observation.images)


def is_answer(observation: Observation) -> bool:
    """Whether the result is the user's answer to a question."""
    return observation.tool == "user_ask" and "exchange" in observation.details


def _whole(observation: Observation) -> str:
    if is_answer(observation):
        return ANSWERED
    return "\n".join(filter(None, (observation.opening, observation.text, observation.closing)))


def _pointer(observation: Observation) -> str:
    text = _whole(observation)
    if observation.saved:
        pointer = f"[moved to {observation.saved}]"
        ends = (text[:KEPT_OF_FAILURE], pointer, text[KEPT_OF_FAILURE:][-KEPT_OF_FAILURE:])
        text = "\n".join(ends) if observation.failed else pointer
    moved = [*observation.saved_arguments.items(), *(("image", i.path) for i in observation.images)]
    return "\n".join([text, *(f"[{what} moved to {path}]" for what, path in moved)])


def _texts(event: Prompt | Note, compact: bool) -> list[tuple[str, str]]:
    if isinstance(event, Prompt):
        briefing = [("notes", from_harness(event.briefing))] if event.briefing else []
        return [*briefing, ("user", event.text)]
    if event.topic == "user":
        return [("user", event.text)]
    return [] if compact and event.topic == "plan" else [("notes", from_harness(event.text))]
