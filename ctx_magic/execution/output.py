"""What a running step has printed so far."""

from __future__ import annotations

from collections.abc import Callable

from ctx_magic.workspace.text import encoding_of, without_colours

MAX_BYTES = 32_000_000


class Output:
    """Held in memory, since secrets are redacted before any of it reaches the disk."""

    def __init__(self) -> None:
        self._data = bytearray()
        self.catch_up: Callable[[], None] = lambda: None  # appends what others have printed

    @property
    def is_full(self) -> bool:
        return len(self._data) >= MAX_BYTES

    def add(self, piece: bytes | str) -> None:
        self.catch_up()
        self.append(piece)

    def append(self, piece: bytes | str) -> None:
        piece = piece[: max(0, MAX_BYTES - len(self._data))]
        self._data += piece.encode(errors="replace") if isinstance(piece, str) else piece

    def add_line(self, text: str) -> None:
        """Add text of ours on a line of its own."""
        self.catch_up()
        if self._data and not self._data.endswith(b"\n"):
            self._data += b"\n"
        self._data += f"{text[:MAX_BYTES]}\n".encode(errors="replace")

    def text(self) -> str:
        data = without_colours(bytes(self._data))
        if encoding := encoding_of(data):
            return data.decode(encoding, "replace")
        return f"[{len(data):,} bytes of binary output, not shown. It begins {data[:24]!r}]"
