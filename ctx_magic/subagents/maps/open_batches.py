"""The batches of one map that have not been collected, kept on disk so that none is sent twice.

A batch is written down before it is submitted, and its id as soon as that is known. It stays until
its replies are in their workers' journals.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from ctx_magic.errors import AgentError
from ctx_magic.workspace.files import write_atomically
from ctx_magic.workspace.paths import STORE


class OpenBatch(BaseModel):
    id: str = ""  # It is empty from before the submission until the server has answered.
    time: float
    size: int
    keys: dict[str, str]  # the name of each request that is not yet collected -> its item's key


class _State(BaseModel):
    batches: list[OpenBatch] = []
    # Each unfinished item's key -> the store that holds its worker's journal.
    workers: dict[str, Annotated[str, Field(pattern=r"^[\w-]+(/agents/[\w-]+)+$")]] = {}


class OpenBatches:
    """A map's uncollected batches and unfinished workers, which are saved in a file.

    The file is `ctx_store/maps/<job>.batches.json`. Make changes only inside `locked()`.
    """

    def __init__(self, root: Path, job: str) -> None:
        self.name = f"{STORE}/maps/{job[:16]}.batches.json"
        self._path = root / self.name
        self._load()

    def _load(self) -> None:
        try:
            state = _State.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            state = _State()
        except ValidationError:
            raise AgentError(f"{self.name} is damaged. Delete it to submit anew.") from None
        self.batches, self.workers = state.batches, state.workers

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self._path.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise AgentError(
                "Another run is waiting for this map's batch. Run this again when it has ended."
            ) from None
        try:
            self._load()
            yield
        finally:
            lock.release()

    def holding(self, keys: Collection[str]) -> list[OpenBatch]:
        """Return the batches that hold a request for one of these items."""
        return [batch for batch in self.batches if any(k in keys for k in batch.keys.values())]

    def collected(self, keys: Collection[str], finished: Collection[str]) -> None:
        """Forget the requests of the items in `keys` and the workers in `finished`, and save."""
        for batch in self.batches:
            batch.keys = {name: key for name, key in batch.keys.items() if key not in keys}
        self.batches = [batch for batch in self.batches if batch.keys]
        self.workers = {key: store for key, store in self.workers.items() if key not in finished}
        self.save()

    def save(self) -> None:
        if not (self.batches or self.workers):
            self._path.unlink(missing_ok=True)
            return
        state = _State(batches=self.batches, workers=self.workers)
        write_atomically(self._path, state.model_dump_json().encode())
        with self._path.open("ab") as file:
            os.fsync(file.fileno())
