"""Recognising a secret by its form, wherever it is kept.

Only forms that are almost never anything else belong here, since a match is hidden from the model.
The looser guesses that stop a share are in `secret_check`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

MIN_LENGTH = 16  # No form fits in a shorter text.

# A token has no base64 character beside it, so none is ever found inside an encoded image.
# An escape such as \n may come before it, as in JSON or a repr.
# The prefix comes first in the pattern, which lets the search skip ahead to it.
_START = r"{0}(?:(?<![A-Za-z0-9+/_-]{0})|(?<=\\[nrt]{0})|(?<=://{0}))"
_AFTER = r"(?![\w+/=-])"
_BASE64 = r"[A-Za-z0-9+/=\\]"
_BEGIN, _END = (rf"-----{word} [A-Z ]*PRIVATE KEY[A-Z ]*-----" for word in ("BEGIN", "END"))
_GAP = r"(?:(?!-----)[\s\S]){0,160}?"  # It allows for headers, quotes and line numbers.
_RANDOM = r"(?=[\w+/.-]{0,80}?(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{12})"
_ASSIGNED = rf"""[\\'"\]]{{0,5}}[ \t]{{0,20}}[:=][ \t]{{0,20}}[\\'"]{{0,5}}{_RANDOM}"""
_SAMPLE = re.compile(r"example|x{8}|your[_-]|(?:my|the)?(?:password|postgres|changeme)\d*$", re.I)


@dataclass(frozen=True)
class SecretPattern:
    """One form that a secret can have."""

    name: str
    hints: tuple[str, ...]  # The pattern is tried only on text that has one of these, in any case.
    pattern: re.Pattern[str]  # Its one group is the secret.

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the span of each secret of this form, other than obvious sample values."""
        for found in self.pattern.finditer(text):
            if self is PRIVATE_KEY or not _SAMPLE.search(found[1]):
                yield found.span(1)


def _token(name: str, prefixes: str, rest: str) -> SecretPattern:
    """Describe a token that begins with one of its issuer's prefixes."""
    starts = prefixes.split()
    choice = "|".join(_START.format(re.escape(start)) for start in starts)
    pattern = f"((?:{choice}){rest})"
    return SecretPattern(
        name, tuple(start.lower() for start in starts), re.compile(pattern, re.ASCII)
    )


PRIVATE_KEY = SecretPattern(
    "private key",
    ("private key-----", "private key block"),
    re.compile(  # Output can be cut, so either end of the key is enough.
        rf"({_BEGIN}(?:{_GAP}{_BASE64}{{60,}})+(?:{_GAP}{_END})?"
        rf"|(?<!{_BASE64}){_BASE64}{{60,}}(?:\s+{_BASE64}+(?!{_BASE64})){{0,100}}\s*{_END})"
    ),
)
FORMS = (
    PRIVATE_KEY,
    _token("API key", "sk- sk_live_ rk_live_ gsk_ xai-", rf"{_RANDOM}[\w-]{{20,}}"),
    _token("API key", "sk-ant- sk-proj-", r"[\w-]{40,}"),
    _token("API key", "AIza", rf"[\w-]{{35}}{_AFTER}"),
    _token("API key", "AKIA", rf"[A-Z0-9]{{16}}{_AFTER}"),
    _token("API key", "ASIA", rf"(?=[A-Z]*[2-7])[A-Z2-7]{{16}}{_AFTER}"),
    _token("access token", "ghp_ gho_ ghu_ ghs_ ghr_ hf_ npm_", r"[A-Za-z0-9]{30,}"),
    _token("access token", "github_pat_ glpat- pypi-AgE GOCSPX- ya29.", r"[\w-]{20,}"),
    _token("access token", "xoxb- xoxp- xoxa- xoxr- xoxs-", r"\d[\w-]{20,}"),
    _token("access token", "eyJ", r"[\w-]{10,500}\.eyJ[\w-]{10,}\.[\w-]{16,}"),
    SecretPattern(
        "password", ("://",), re.compile(r"""://[\w.%+-]{0,100}:([^/\s@'"{}<>\[$*]{8,200})@\w""")
    ),
    SecretPattern("access token", ("://",), re.compile(r"://(?<=[ps]://)([A-Za-z0-9]{40,200})@\w")),
    SecretPattern(
        "access token",
        ("authorization",),
        re.compile(
            r"""(?i)authorization[\\'"]{0,5} ?[:=] ?[\\'"]{0,5}(?:bearer|basic|token) """
            r"(?![a-z_.-]+(?![\w+/=.-]))([\w+/=.-]{20,})"
        ),
    ),
    SecretPattern(
        "API key",
        (
            *("secret", "password", "_key", "-key", "apikey", "accesskey", "accountkey"),
            *("_token", "-token", "apitoken", "accesstoken", "authtoken", "refreshtoken"),
        ),
        re.compile(
            r"(?i)(?:(?:api|access|secret|account)[_-]?key|(?:api|access|auth|refresh)[_-]?token"
            rf"|secret|password){_ASSIGNED}([\w+/-]{{20,}}=*)(?![\w+/(\[-]|\.\w)"
        ),
    ),
)

_NAME = r"(?:password|passwd|passphrase|pwd|secret|api_?key|[_-]pass)"
# The first is a literal, as in password="...". The second is a setting within a string or a line
# of shell, as in "host=db password=...", where a variable's name cannot be meant.
_LITERAL = re.compile(
    rf"""({_NAME}['"]?\]?(?:: str)? *[:=] *(['"]))(?:\\.|(?!\2).)++(?=\2)""", re.I
)
_SETTING = re.compile(rf"""({_NAME}=)[^\s;&'"{{$\[]+""", re.I)
_TEXT = re.compile(r"""(?m)^\s*[%!].*|"[^"\n]*"|'[^'\n]*' """, re.VERBOSE)


def redact_typed_passwords(code: str) -> str:
    """Replace the text that code gives to a name such as `password`, whatever its form.

    This is for the user's cells. It is too loose for data, where such a name may be a column's.
    """
    stand_in = r"\1[redacted password]"
    code = _LITERAL.sub(stand_in, code)
    return _TEXT.sub(lambda text: _SETTING.sub(stand_in, text[0]), code)


@lru_cache(maxsize=16)  # A result is redacted before it is stored, and again as it is recorded.
def redact_forms(text: str) -> str:
    """Replace each recognised secret with a stand-in that names its kind."""
    for form in _candidates(text):
        pieces, position = [], 0
        for start, end in form.spans(text):
            pieces += [text[position:start], f"[redacted {form.name}]"]
            position = end
        text = "".join([*pieces, text[position:]])
    return text


def recognise(text: str) -> str | None:
    """Return the kind of a secret that the text holds, if it holds one."""
    return next((form.name for form in _candidates(text) if any(form.spans(text))), None)


def _candidates(text: str) -> list[SecretPattern]:
    if len(text) < MIN_LENGTH:
        return []
    lowered = text.lower()
    return [form for form in FORMS if any(map(lowered.__contains__, form.hints))]
