"""Telling what this user wrote on this machine from what came from elsewhere.

As in nbformat's notary, the proof is an HMAC under a secret in Jupyter's data folder.
"""

from __future__ import annotations

import hmac
import secrets
from functools import cache
from pathlib import Path

from filelock import FileLock
from jupyter_core.paths import jupyter_data_dir

LENGTH = 32  # hexadecimal digits


class Notary:
    """Signs content with this user's secret."""

    def __init__(self) -> None:
        self._secret = _secret(Path(jupyter_data_dir(), "ctx_magic_secret"))

    def seal(self, content: bytes) -> str:
        return hmac.digest(self._secret, content, "sha256").hex()[:LENGTH]


@cache
def _secret(path: Path) -> bytes:
    """Return the secret at `path`, creating it if necessary.

    If it cannot be stored, return one that lasts for this process. A later process then trusts
    nothing that this one wrote.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            path.touch(0o600)
            if not path.read_bytes():
                path.write_bytes(secrets.token_hex(32).encode())
            return path.read_bytes()
    except OSError:
        return secrets.token_bytes(32)
