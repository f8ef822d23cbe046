"""The stored copy of a page: its text, the original, and a record of where and when it was got."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from ctx_magic.journal.events import Event, Observation
from ctx_magic.journal.store import Store
from ctx_magic.sources.web.addresses import page_key
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.secrets import redact, redact_bytes

RECORD = ".source.json"


def keep(
    store: Store, url: str, final_url: str, data: bytes, suffix: str, text: str, is_retracted: bool
) -> dict[str, str]:
    """Store a fetched page, and return the record of it.

    The hash is of the bytes as they came. The copy differs from them only if they held a secret.
    """
    record = redact(
        {
            "url": url,
            "final_url": final_url,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "sha256": digest(data),
            "original": store.keep(redact_bytes(data), suffix),
            "text": store.keep(redact(text)) if text else "",
        }
    )
    if is_retracted:
        record["retracted"] = "yes"
    return record | {"record": store.keep(json.dumps(record, indent=1), RECORD)}


def of(url: str, events: Iterable[Event], store: Store) -> list[dict[str, str]]:
    """Return the records of the stored copies of a URL, newest first.

    They include the copies that this conversation's sub-agents fetched.
    """
    all_details = (event.details for event in events if isinstance(event, Observation))
    records = [details["page"] for details in all_details if "page" in details]
    top = store.root / store.address("").partition("/agents/")[0]
    for path in top.rglob(f"*{RECORD}"):
        with suppress(OSError, ValueError):
            records.append(json.loads(path.read_bytes()))
    fitting = (r for r in records if page_key(url) in map(page_key, (r["url"], r["final_url"])))
    return sorted({r["sha256"]: r for r in fitting}.values(), key=lambda r: r["time"], reverse=True)
