"""Keeping secrets out of everything that is sent, stored or shown."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel

from ctx_magic.workspace.secret_patterns import FORMS, recognise, redact_forms

T = TypeVar("T")
Pairs = tuple[tuple[str, str], ...]

SHORTEST = 8  # a shorter value would match ordinary text
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:\w*KEYS?|\w*TOKEN|\w*SECRET|\w*PASSWORD|PASS|PASSWD|PAT|CREDENTIALS?)(?:_|\d*$)",
    re.IGNORECASE,
)
_TABLE_KEY_NAME = re.compile(r"(.*_)?(SORT|PRIMARY|FOREIGN|PARTITION|GROUP|JOIN|INDEX|CACHE)_KEYS?")
_SAMPLE_PASSWORDS = (
    "postgres",
    "password",
    "changeme",
    "minioadmin",
)  # These stand in every manual, and in ordinary text.
_PROVIDERS = (  # The variables with a model provider's credentials start with one of these.
    *("ANTHROPIC_", "AWS_BEARER_TOKEN_BEDROCK", "CTX_MAGIC_KEY_"),
    *("OPENAI_", "AZURE_OPENAI_", "GEMINI_API_KEY", "OPENROUTER_API_KEY"),
)
_HEADER_VARIABLES = ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLACEHOLDER = re.compile(r"\[redacted ([^\[\]\n]+)\]")
# The model was shown no recognised secret, so what looks like one in these blocks is its own
# invention. Changing it would break a thinking block's signature, or the call that it wrote.
_MODELS_BLOCKS = ("thinking", "redacted_thinking", "tool_use")
_guarded: dict[str, str] = {}


def known_secrets() -> Pairs:
    """Return each guarded secret and each one in the environment, with its name, longest first."""
    return _find(tuple(os.environ.items()), tuple(_guarded.items()))


def guard(values: Iterable[str], name: str) -> None:
    """Redact these values too, for as long as this process runs."""
    _guarded.update(dict.fromkeys(values, name))


def secrets_under(name: str, value: object) -> list[str]:
    """Return the credentials in the value of an attribute, argument or header of this name.

    Under a name such as `password`, any text counts. Under a vaguer one such as `sort_key`, the
    value must also look random.
    """
    if isinstance(value, tuple) and name.lower().endswith("auth"):
        name, value = "password", value[-1] if value else None
    if not isinstance(value, str) or os.path.isabs(value):
        return []
    found = _PASSWORD_IN_URL.findall(value)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    if words.endswith(("auth", "authorization", "cookie")):
        return [*found, *value.split()[-1:]]
    is_sure = re.search(r"(password|passwd|secret|api_?key)$", words)
    is_random = re.fullmatch(r"(?=.*\d|.{24})[\w+/=.:~|-]+", value) and "://" not in value
    return [*found, value] if is_sure or (is_random and _SECRET_NAME.search(words)) else found


@lru_cache(maxsize=1)
def _find(environment: Pairs, guarded: Pairs) -> Pairs:
    found = dict(guarded)
    for name, value in environment:
        if _SECRET_NAME.search(name) and not _is_harmless(name, value):
            found[value.strip()] = name
        if name in _HEADER_VARIABLES:
            found |= {line.partition(":")[2].strip(): name for line in value.splitlines()}
        found |= dict.fromkeys(_PASSWORD_IN_URL.findall(value), name)
    sought = [
        pair
        for pair in found.items()
        if len(pair[0]) >= SHORTEST and pair[0] not in _SAMPLE_PASSWORDS
    ]
    return tuple(sorted(sought, key=lambda pair: -len(pair[0])))


def _is_harmless(name: str, value: str) -> bool:
    """Whether the value is only the path of a key file, or a column's name as in SORT_KEY."""
    is_word = _TABLE_KEY_NAME.fullmatch(name) and re.fullmatch(r"\w{1,23}", value)
    return bool(is_word) or (os.path.isabs(value) and os.path.exists(value))


def holds_secret(data: bytes) -> bool:
    """Whether a file's content holds a known secret, or one that is recognised by its form."""
    text = data.replace(b"\0", b"").decode(errors="replace")  # Without NULs, UTF-16 reads too.
    return any(secret in text for secret, _ in known_secrets()) or recognise(text) is not None


def placeholder_in(text: str) -> str | None:
    """Return the name of a secret whose "[redacted NAME]" placeholder is in the text, if any."""
    if not (found := _PLACEHOLDER.findall(text)):
        return None
    names = {name for _, name in known_secrets()} | {form.name for form in FORMS}
    # A history can outlive the variable that it redacted, so a name of that kind counts too.
    return next((n for n in found if n in names or (n.isupper() and _SECRET_NAME.search(n))), None)


def redact(value: T) -> T:
    """Return a copy of text, data or an event with its secrets replaced by placeholders.

    What JSON refuses is replaced too: lone surrogates, NaN and infinity. Secrets are found by value
    and by form. A field named `data` holds base64, so it is searched only by value.
    """
    secrets = known_secrets()

    def visit(item: Any, by_form: bool) -> Any:
        if isinstance(item, str):
            for secret, name in secrets:
                item = item.replace(secret, f"[redacted {name}]")
            if by_form:
                item = redact_forms(item)
            return item if item.isascii() else _SURROGATE.sub("\ufffd", item)
        if isinstance(item, dict):
            if isinstance(kind := item.get("type"), str) and kind in _MODELS_BLOCKS:
                by_form = False
            return {visit(key, by_form): visit(inner, by_form) for key, inner in item.items()}
        if type(item) in (list, tuple):
            return type(item)(visit(inner, by_form) for inner in item)
        if isinstance(item, BaseModel):
            fields = {name: visit(inner, by_form and name != "data") for name, inner in item}
            return item.model_copy(update=fields)
        return None if isinstance(item, float) and not math.isfinite(item) else item

    cleaned: T = visit(value, by_form=True)
    return cleaned


def redact_bytes(data: bytes) -> bytes:
    for secret, name in known_secrets():
        data = data.replace(secret.encode(errors="replace"), f"[redacted {name}]".encode())
    return data


def shell_environment() -> dict[str, str]:
    """Return the environment for commands, without the model provider's credentials."""
    ours = {
        value
        for value, name in known_secrets()
        if name.startswith(_PROVIDERS)  # also under any other name
    }
    return {
        name: value
        for name, value in os.environ.items()
        if value not in ours
        and name not in _HEADER_VARIABLES
        and not (name.startswith(_PROVIDERS) and _SECRET_NAME.search(name))
    }
