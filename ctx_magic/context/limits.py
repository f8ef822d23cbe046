"""The sizes of a prompt, a reply, a page of a file, and the output that is shown in full."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Sizes that follow from the model's window."""

    prompt: int  # tokens in a request
    reply: int  # tokens in a reply

    @classmethod
    def of(cls, window: int, max_output: int, context_limit: int) -> Limits:
        reply = min(max_output, window // 6)
        return cls(min(context_limit, window - reply), reply)

    @property
    def page(self) -> int:
        """The characters in one page of a file. It is an eighth of the prompt, so five fit."""
        return self.prompt // 2

    @property
    def inline(self) -> int:
        """The most characters of output that are shown in full. Longer output goes to a file."""
        return min(12_000, self.page)

    @property
    def turn(self) -> int:
        """The most characters that all the results of one turn may hold together."""
        return self.page * 5 // 2
