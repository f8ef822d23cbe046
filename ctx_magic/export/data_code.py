"""Code for an export that makes the files and variables of steps that it does not run."""

from __future__ import annotations

import base64

UNPICKLING = "import base64, pickle\n\n# This is how a step that is not run left the variable."
WRITER = """\
def _write(path, data):
    from pathlib import Path

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data.encode() if isinstance(data, str) else data)"""


def writing(path: str, data: bytes) -> str:
    """Return code that writes a file. It needs `WRITER` to have run."""
    try:
        lines = [repr(line) for line in data.decode().splitlines(keepends=True)] or ["''"]
    except UnicodeDecodeError:
        return f"import base64\n\n_write({path!r}, {_base64_code(data)})"
    return "\n    ".join([f"_write(\n    {path!r},", *lines]) + ",\n)"


def deleting(path: str) -> str:
    return f"__import__('pathlib').Path({path!r}).unlink(missing_ok=True)"


def assigning(name: str, pickled: bytes) -> str:
    return f"{UNPICKLING}\n{name} = pickle.loads({_base64_code(pickled)})"


def _base64_code(data: bytes) -> str:
    return f"base64.b64decode({base64.b64encode(data).decode()!r})"
