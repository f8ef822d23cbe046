"""Keep a request within a server's quota of tokens a minute.

Azure, Bedrock and many gateways count the most that a reply may take, and not what it took. So a
roomy cap on the reply can be refused for ever, however long we wait.
"""

from __future__ import annotations

import re
import sys

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Reply
from ctx_magic.models.base import Transient

LEAST_REPLY = 4000  # tokens
ABOUT_TOKENS = r"(?i)tokens?\b|\bTPM\b"
NEVER_FITS = r"(?i)request too large.*\bTPM\b"  # as OpenAI and Groq put it


class Quota:
    """A cap on replies, which falls when a quota is exceeded and rises when a reply is cut off."""

    def __init__(self) -> None:
        self.reply_cap = sys.maxsize

    def note(self, reply: Reply) -> None:
        if reply.stop == "max_tokens":
            self.reply_cap *= 2

    def refusal(self, endpoint: str, status: int, detail: str, asked: int) -> AgentError | None:
        """Return the error for a request that is too large for the quota, or else None."""
        never_fits = re.search(NEVER_FITS, detail)
        if not (never_fits or (status == 429 and re.search(ABOUT_TOKENS, detail))):
            return None
        if asked > LEAST_REPLY:
            self.reply_cap = max(LEAST_REPLY, asked // 4)
            lowered = f"Replies are now capped at {self.reply_cap:,} tokens."
            return Transient(f"{endpoint} says: {detail} {lowered}", wait=0, throttled=True)
        if never_fits:
            return AgentError(
                f"{endpoint} says: {detail} One request is more than your quota for a minute. "
                "Have the quota raised, or give its size as --window to keep prompts within it."
            )
        return None
