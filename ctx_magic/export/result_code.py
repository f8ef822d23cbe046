"""Code for an export that makes, from recorded data, the value that `--to` stored."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pprint import pformat
from textwrap import indent
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from ctx_magic.history.cell_answers import AnswerInHistory
from ctx_magic.journal.events import Child, Event, Json, Observation, Trace
from ctx_magic.loop.result import Result, is_delivery
from ctx_magic.subagents.maps.corrections import Correction
from ctx_magic.subagents.maps.items import MapItem, MapItems
from ctx_magic.subagents.results import Results

IMPORTS = {  # by the name that the code uses
    "Result(": "from ctx_magic import Result",
    "Citation(": "from ctx_magic.journal.events import Citation",
    "Number(": "from ctx_magic.evidence.tracing import Number",
    "EVENT.": "from ctx_magic.journal.file import EVENT",
    "Results(": "from ctx_magic.subagents.results import Results",
    "Correction(": "from ctx_magic.subagents.maps.corrections import Correction",
    "MapItem(": "from ctx_magic.subagents.maps.items import MapItem",
    "validated(": "from ctx_magic.tools.answers import validated",
    "Index(": "from pandas import Index",
    "TypeAdapter(": "from pydantic import TypeAdapter",
}


def code_for(asked: AnswerInHistory, users_code: str) -> str:
    """Return code that assigns the recorded result to the variable that `--to` named.

    The bulky parts of the result go in only if the user's code names them.
    """
    result, batch = asked.answer.result, asked.answer.batch
    schema = f"TypeAdapter({asked.schema})" if asked.schema else "None"
    wanted = set(re.findall(r"\.(turns|events|cost|numbers|evidence)\b", users_code))
    fields = _fields(result, schema, wanted)
    if batch:
        kinds = ("child", "reply") if wanted else ("child",)
        fields["events"] = _events([_bare(e, wanted) for e in result.events if e.kind in kinds])
    code = "Result(\n" + "".join(f"    {name}={value},\n" for name, value in fields.items()) + ")"
    if batch:
        records = _records(asked, batch.items, users_code)
        code = f"Results({code}, {_labels(batch.labels)}, {schema}, {records})"
        code = "\n".join([code, *_corrections(asked, batch)])
    imports = [
        line
        for name, line in IMPORTS.items()
        if re.search(rf"[=\[( ]{re.escape(name)}", f" {code}")
    ]
    return "\n".join([*imports, "", f"{asked.target} = {code}"])


def _corrections(asked: AnswerInHistory, batch: MapItems) -> Iterator[str]:
    """Yield code that applies people's corrections to a map's results, with their own dates."""
    labels = batch.labels
    schema = TypeAdapter[Any](Any) if asked.schema else None
    results = Results(asked.answer.result, labels, schema, batch.items)
    ledger = results.kept_in(asked.answer.conversation.store.root).ledger
    names = list(map(str, labels))
    made = [_at(names[p], each) for p, row in ledger.made.items() for each in row]
    earlier = [_at(names[p], each) for p, row in ledger.unapplied.items() for each in row.values()]
    if made or earlier:
        yield f"{asked.target} = {asked.target}.with_corrections("
        for data in (made, earlier):
            yield f"    [Correction(**fields) for fields in {_literal(data)}],"
        yield ")"


def _at(label: str, correction: Correction) -> Json:
    """Return a correction's fields, with its row's present label in place of ways to find it."""
    kept = {"prompt", "item", "field", "value", "reason", "time", "is_by_label"}
    return {"label": label} | correction.model_dump(include=kept)


def _records(asked: AnswerInHistory, items: list[MapItem], users_code: str) -> str:
    """Return code for the items that are references, if the user's code saves their table."""
    uses = rf"\.(save|review|duplicates|keep_apart)\(|\b{asked.target}\.(to_csv|to_excel|merge)"
    saves = re.search(uses, users_code)
    texts = [item.text if item.reference.title else "" for item in items] if saves else []
    return f"[MapItem(text) for text in {_literal(texts)}]" if any(texts) else "()"


def _fields(result: Result, schema: str, wanted: set[str]) -> dict[str, str]:
    names = [
        "status",
        "text",
        "cost",
        "message",
        "replayed",
        "stale",
        "coverage",
        *(wanted & {"turns"}),
    ]
    fields = {name: _literal(getattr(result, name)) for name in names}
    for event in result.events:
        if isinstance(event, Observation) and is_delivery(event):
            fields["value"] = f"validated({schema}, {_literal(event.details['value'])})"
    if result.citations:
        fields["citations"] = f"[Citation(**fields) for fields in {_literal(result.citations)}]"
    if "numbers" in wanted:
        fields["numbers"] = f"[Number(**fields) for fields in {_literal(result.numbers)}]"
    if "evidence" in wanted:
        pairs = _literal(list(result.evidence.items()))
        fields["evidence"] = f"{{name: Citation(**fields) for name, fields in {pairs}}}"
    return fields | ({"events": _events(result.events)} if "events" in wanted else {})


def _bare(event: Event, wanted: set[str]) -> Event:
    """Return a sub-agent's event without its steps and trace, and any other event unchanged.

    Its numbers are left out too, unless they are `wanted`.
    """
    bare = {"steps": (), "trace": Trace()} | ({} if "numbers" in wanted else {"numbers": ()})
    return event.model_copy(update=bare) if isinstance(event, Child) else event


def _events(events: list[Event]) -> str:
    data = [{"kind": e.kind} | e.model_dump(exclude_defaults=True) for e in events]
    return f"[EVENT.validate_python(fields) for fields in {_literal(data)}]"


def _labels(labels: Any) -> str:
    """Return code for a map's labels. A table's named index is rebuilt as an index."""
    plain, name = _literal(list(labels)), getattr(labels, "name", None)
    return plain if name is None else f"Index({plain}, name={str(name)!r})"


def _literal(value: object) -> str:
    plain = to_jsonable_python(value, fallback=str, inf_nan_mode="null")
    return indent(pformat(plain, sort_dicts=False), "    ").lstrip()
