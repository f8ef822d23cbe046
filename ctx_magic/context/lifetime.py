"""Choose the cache's lifetime from the pauses that this conversation has had.

The one-hour lifetime makes every write dearer. In return, a pause of 5 to 60 minutes no longer
loses the prompt. It is chosen if it would have paid over the recent pauses. The choice can turn to
an hour only at a pause, when the prompt has to be written anew in any case.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

FIVE_MINUTES, ONE_HOUR = 300, 3600  # seconds
# In units of the input price, as they are on every model:
PREMIUM = 2 - 1.25  # what a one-hour write costs over a five-minute one
LOSS = 1.25 - 0.1  # what writing a token again costs over reading it
FADING = 0.5  # Each pause counts this much less once another has followed it.


@dataclass(frozen=True)
class Rhythm:
    """How many tokens the pauses have put at stake, and how many were added between them."""

    has_paused: bool = False
    at_stake: float = 0
    added: float = 0  # up to the last pause
    added_since: float = 0

    def after_adding(self, tokens: int) -> Rhythm:
        return replace(self, added_since=self.added_since + tokens)

    def after_pause(self, seconds: float, tokens: int) -> Rhythm:
        """Return the rhythm after a pause, at whose end a lost cache would rewrite `tokens`."""
        saved = tokens if seconds <= ONE_HOUR else 0
        return Rhythm(True, self.at_stake * FADING + saved, self.added * FADING + self.added_since)

    @property
    def lifetime(self) -> int:
        """The seconds for which new cache entries should last."""
        pays = self.at_stake * LOSS > max(self.added, self.added_since) * PREMIUM
        return ONE_HOUR if pays else FIVE_MINUTES
