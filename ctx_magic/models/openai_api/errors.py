"""Read the error of a compatible server. Each has its own shape and wording for the same thing."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ctx_magic.workspace.secrets import redact

TOO_LONG = r"context.(size|length|window)|too long|request too large|input token count"
STALE_REASONING = r"(invalid|corrupt).*signature|invalid_encrypted_content|item.*\brs_"
BAD_KEY = r"api.key.*(not valid|expired)|(valid|incorrect) api.key"
SPENT = r"insufficient_quota|billing_hard_limit|budget_exceeded"
OLD_VERSION = r"api.version|unrecognized request argument|resource not found"  # at Azure
LONG_REPLY = r"max_\w*tokens.*(too large|at most|less than|range|exceed|above|>|<=)"
MIN_REPLY_LIMIT = 1000  # A smaller number in an error is a status or a version, and not a limit.


@dataclass(frozen=True)
class ServerError:
    """What a server said when it refused a request, or gave up on a reply."""

    status: int
    message: str
    labels: str = ""  # its code, its type and the parameter that it blames

    @classmethod
    def of(cls, body: object, status: int | None = None) -> ServerError:
        match body:
            case [{"error": inner}, *_]:  # Gemini
                return cls.of(inner, status)
            case {"message": str(message)}:
                assert isinstance(body, dict)
                match body:
                    case {"metadata": {"raw": behind}}:  # OpenRouter quotes the server behind it.
                        message = f"{message} {behind}"
                labels = " ".join(f"{k}: {body[k]}" for k in ("code", "type", "param") if k in body)
                status = status or _status(body.get("code") or body.get("type"))
                return cls(status, redact(message), labels)
        return cls(status or 500, redact(str(body or f"status {status}, and no reason")))

    @property
    def text(self) -> str:
        return " ".join(f"{self.message} {self.labels}".split())

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.IGNORECASE) is not None

    def reply_limit(self, asked: int) -> int | None:
        """If the error is that a reply cannot have so many tokens, return a number that it may."""
        if not self.says(LONG_REPLY):
            return None
        named = [int(digits) for digits in re.findall(r"\b\d+\b", self.message)]
        limits = [limit for limit in (*named, asked // 2) if MIN_REPLY_LIMIT <= limit < asked]
        return next(iter(limits), None)


def _status(code: object) -> int:
    """Return a status for an error inside a stream, which has only a code or a type."""
    if str(code).isdecimal():
        return int(str(code))
    if "rate_limit" in str(code):
        return 429
    return 400 if re.search(r"invalid|policy|filter|image|mismatch", str(code)) else 500
