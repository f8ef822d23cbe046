"""A run that consists of one map, as started by a `--map` cell or `Agent.map`."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Note
from ctx_magic.loop.run import Run, Stopped
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.subagents.maps.pace import AGAIN
from ctx_magic.subagents.maps.scheduler import MapRun

DONE_BY_WORKERS = "That request was for workers, who ran it on each item. It asks nothing of you."


@dataclass(frozen=True)
class MapJob:
    """Runs a map in place of the agent's loop. The conversation gets only a summary of it."""

    prompt: str
    batch: MapItems
    executor: Any = None
    is_fresh: bool = False  # finished items are done again

    def __post_init__(self) -> None:
        is_known = isinstance(self.executor, Executor) or hasattr(self.executor, "get_executor")
        if self.executor is not None and not is_known:
            raise AgentError(
                "executor must be a dask.distributed.Client or a concurrent.futures.Executor, "
                f"not a {type(self.executor).__name__}."
            )

    def __call__(self, run: Run) -> str:
        mapping = MapRun(run, self.prompt, self.batch, run.schema)
        try:
            mapping.run_all(self.executor, self.is_fresh)
        except KeyboardInterrupt:
            mapping.halt = Stopped("interrupted", f"Interrupted. {AGAIN}")
        finally:
            run.turns += len(mapping.children)
            # A later prompt says where the results are, since people may correct them meanwhile.
            counts, text = mapping.digest()
            run.record(Note(topic="loop", text=f"{DONE_BY_WORKERS}\n{counts}"))
        if mapping.halt:
            raise Stopped(mapping.halt.status, str(mapping.halt), text)
        return text
