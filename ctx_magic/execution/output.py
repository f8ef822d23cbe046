"""Collects what a running step prints."""

from __future__ import annotations

from collections.abc import Callable

from ctx_magic.workspace.text import encoding_of, without_colours

MAX_BYTES = 32_000_000


class Output:
    """A step's output. It stays in memory, since secrets must be redacted before it is saved."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._foreign: list[slice] = []  # the parts that came as bytes, in an unknown encoding
        self.catch_up: Callable[[], None] = lambda: None  # appends what others have printed
        self.preview: Callable[[], str] = str  # gives what still changes, such as a progress bar

    @property
    def is_full(self) -> bool:
        return len(self._data) >= MAX_BYTES

    def add(self, piece: bytes | str) -> None:
        """Add output, after anything that child processes have printed so far."""
        self.catch_up()
        self.append(piece)

    def append(self, piece: bytes | str) -> None:
        """Add output at once, dropping what exceeds `MAX_BYTES`."""
        piece = piece[: max(0, MAX_BYTES - len(self._data))]
        if isinstance(piece, str):
            self._data += piece.encode(errors="replace")
        elif piece:
            start = len(self._data)
            if self._foreign and self._foreign[-1].stop == start:
                start = self._foreign.pop().start
            self._data += piece
            self._foreign.append(slice(start, len(self._data)))

    def add_line(self, text: str) -> None:
        """Add text on a line of its own, even if the output is full."""
        self.catch_up()
        if self._data and not self._data.endswith(b"\n"):
            self._data += b"\n"
        self._data += f"{text[:MAX_BYTES]}\n".encode(errors="replace")

    def tail(self, size: int) -> str:
        """Return the last `size` bytes and the preview. Any thread may call this during a step."""
        printed = without_colours(bytes(self._data[-size:])).decode(errors="replace")
        return "\n".join(filter(None, [printed.rstrip("\n"), self.preview()]))

    def text(self) -> str:
        """Return the output as text without colour codes, with a notice for what is binary."""
        data, foreign = bytes(self._data), list(self._foreign)
        encoding = encoding_of(b"".join(data[part] for part in foreign)) if foreign else "utf-8"
        pieces, position = [], 0
        for part in foreign:
            pieces += [_decoded(data[position : part.start]), _decoded(data[part], encoding)]
            position = part.stop
        return "".join([*pieces, _decoded(data[position:])])


def _decoded(data: bytes, encoding: str | None = "utf-8") -> str:
    if encoding is None:
        return f"[{len(data):,} bytes of binary output, not shown. It begins {data[:24]!r}]"
    return without_colours(data).decode(encoding, "replace")
