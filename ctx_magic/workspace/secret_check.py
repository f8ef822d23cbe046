"""Stopping at what looks like a secret, before it leaves in a shared file or an export."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ctx_magic.errors import AgentError
from ctx_magic.workspace.secret_patterns import recognise
from ctx_magic.workspace.secrets import known_secrets

ALLOW = "--allow-secrets"
_NAMED = r"(?i:\b[\w-]{0,40}(?:password|passwd|secret|api[_-]?key|access[_-]?key|token))"
# These guesses add to the sure forms. They are too loose to redact by, but worth stopping for.
LOOKALIKES = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY-----",
    "an API key": r"\bsk-[\w-]{0,60}\d[\w-]{16,}",
    "a password in an address": r"://[^/\s:@{]{1,100}:[^/\s@{$]{4,200}@",
    "a password or key": rf"""{_NAMED}['"]?\]? ?[:=] ?"""
    r"""(?:['"][^\s'"{<\[]{8,}['"]|(?=[\w-]*\d)[\w-]{8,}$)""",
}


def refuse(parts: Iterable[tuple[str, str]], *, allows_lookalikes: bool) -> None:
    """Raise if a part holds a secret. Each part is a pair of a description and a text.

    `allows_lookalikes` lets through what only looks like a secret, but never a known one.
    """
    for where, text in parts:
        for secret, name in known_secrets():
            if secret in text:
                raise AgentError(
                    f"Nothing was written: {where} holds the value of {name}. Remove it."
                )
        if not allows_lookalikes and (what := _lookalike(text)):
            raise AgentError(
                f"Nothing was written: {where} holds what looks like {what} "
                f"Remove it, or if it is no secret, add {ALLOW}."
            )


def _lookalike(text: str) -> str | None:
    """Describe the first thing in the text that looks like a secret, or return None.

    The description ends with punctuation, since it ends the caller's sentence.
    """
    if kind := recognise(text):
        return f"someone's {kind}."
    for what, pattern in LOOKALIKES.items():
        if found := re.search(pattern, text, re.MULTILINE):
            return f"{what}, {found[0][:6]}…"
    return None
