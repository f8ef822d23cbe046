"""The models that a report or an export names as the authors of the work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ctx_magic.evidence import provenance
from ctx_magic.journal.events import Child, Event, Reply, Setup


def authors(branch: Iterable[Event]) -> str:
    """Name each model that replied on the branch, or whose answers a map there reused."""
    return provenance.models(_replies(branch))


def _replies(branch: Iterable[Event]) -> Iterator[Reply]:
    """Yield each reply, and a stand-in for those of each reused item, which the branch lacks.

    An item is reused only under the model that answered it, so the setup names that model.
    """
    setup = None
    for event in branch:
        if isinstance(event, Reply):
            yield event
        elif isinstance(event, Setup):
            setup = event
        elif isinstance(event, Child) and event.reused and setup:
            worker = None if event.audit else setup.settings.get("worker_model")
            yield Reply(model=worker or setup.model, endpoint=setup.endpoint)
