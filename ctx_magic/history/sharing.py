"""A notebook's conversations as one file beside it, from which another machine replays."""

from __future__ import annotations

import base64
import hmac
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.outputs import Outputs, outputs_of
from ctx_magic.history import demos
from ctx_magic.history.conversation_index import ConversationIndex
from ctx_magic.history.hints import Hints
from ctx_magic.journal.events import FORMAT, Event, Observation, Prompt
from ctx_magic.journal.file import check_format
from ctx_magic.journal.migration import Migration
from ctx_magic.journal.seal import Notary
from ctx_magic.journal.steps import changes_in, traces_in
from ctx_magic.loop.conversation import Conversation
from ctx_magic.provenance.history import amended, amendments
from ctx_magic.replay.recordings import opens_run
from ctx_magic.subagents.maps import corrections
from ctx_magic.subagents.maps.corrections import Correction
from ctx_magic.workspace import secret_check
from ctx_magic.workspace.files import SHARED, digest, write_atomically
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import some, strings

MAX_NAMED = 100
_NAME = r"\w[\w-]{0,63}"
_KEPT = r"results/[0-9a-f]{10}(?:\.\w{1,12}){0,2}"
_ADDRESS = re.compile(rf"{STORE}/{_NAME}/{_KEPT}")
_FILE = re.compile(rf"{_ADDRESS.pattern}|versions/[0-9a-f]{{64}}")


class Branch(BaseModel):
    """One branch of a conversation, with the stored files that its replay needs."""

    name: str = Field(pattern=f"^{_NAME}$")
    cells: dict[str, int]  # It maps a cell's id to the id of its prompt.
    events: list[Event]
    texts: dict[str, str] = {}  # Stored files go by their workspace path, or by versions/HASH.
    binaries: dict[str, str] = {}  # These files are in base64.

    @property
    def files(self) -> dict[str, bytes]:
        found = {name: text.encode() for name, text in self.texts.items()}
        found |= {name: base64.b64decode(data) for name, data in self.binaries.items()}
        return dict(_implied(self.events)) | found


class Shared(BaseModel):
    """The content of a shared file. Its seal lets the machine that wrote it recognise it."""

    format: int = FORMAT
    seal: str = ""
    conversations: list[Branch]
    corrections: list[Correction] = []  # These are people's verdicts on the fields of its maps.

    def as_bytes(self) -> bytes:
        """Return JSON with one event on each line, so that it can be read and compared."""
        data = self.model_dump(mode="json")
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
        return (re.sub(r'(?=\{"id":\d+,"parent":)', "\n", text) + "\n").encode()


def share(
    conversations: ConversationIndex,
    heads: dict[Conversation, int],
    name: str,
    *,
    allows_secrets: bool,
) -> str:
    """Write the branches that end at `heads`, and return an account of what went in."""
    if not heads:
        raise AgentError("There is nothing to share: no agent cell of this notebook has run.")
    shared = _pack(conversations, heads)
    secret_check.refuse(_texts(shared), allows_lookalikes=allows_secrets)
    name = (name or shared.conversations[0].name).removesuffix(SHARED).removesuffix(".ipynb")
    write_atomically(conversations.root / (name + SHARED), data := shared.as_bytes())
    events = [event for branch in shared.conversations for event in branch.events]
    steps = [event for event in events if isinstance(event, Observation)]
    traces = [trace for _, trace in traces_in(events)]
    written = {change.path for change in changes_in(events)}
    read = {name for trace in traces for name, state in trace.reads.items() if state} - written
    read |= {name for event in events if isinstance(event, Prompt) for name in event.exports}
    held = {name for branch in shared.conversations for name in branch.files}
    copied = {change.path for change in changes_in(events) if f"versions/{change.after}" in held}
    lines = [
        f"Wrote {name}{SHARED} ({len(data) / 1000:,.0f} kB). It holds:",
        f"- {sum(map(opens_run, events))} prompts with their answers, and {len(steps)} steps "
        "with their code, output and plots",
        "- the names and shapes of your variables",
    ]
    if any(isinstance(event, Prompt) and event.standing for event in events):
        lines.append("- your standing instructions, and the names and descriptions of your skills")
    if shared.corrections:
        lines.append(f"- {len(shared.corrections)} corrections of the values of maps")
    if read:
        lines.append(f"- what the agent saw of: {some(sorted(read), MAX_NAMED)}")
    if copied:
        lines.append(f"- copies of the files that it wrote: {some(sorted(copied), MAX_NAMED)}")
    if any(any(trace.patterns.values()) for trace in traces):
        lines.append("- the names of files that its steps listed")
    return "\n".join(
        [*lines, "With the notebook, its data and this file in one folder, Run All replays."]
    )


def _texts(shared: Shared) -> Iterator[tuple[str, str]]:
    """Yield each text that is checked for secrets, after a description of where it is."""
    for branch in shared.conversations:
        cells = 0
        for event in branch.events[1:]:
            cells += opens_run(event)
            journal = f"{STORE}/{branch.name}/journal.jsonl"
            where = f"agent cell {cells or 1} (line {event.id + 1} of {journal})"
            yield (
                where,
                "\n".join(strings(event.model_dump(mode="json", exclude={"images"}))),
            )
        yield from branch.texts.items()
    for correction in shared.corrections:
        yield corrections.FILE, "\n".join(strings(correction.value))


def _pack(conversations: ConversationIndex, heads: dict[Conversation, int]) -> Shared:
    shared = Shared(conversations=[_branch(conversations, c, head) for c, head in heads.items()])
    events = (event for branch in shared.conversations for event in branch.events)
    shared.corrections = corrections.of_maps(conversations.root, events)
    if all(
        e.id not in c.journal.foreign for c, head in heads.items() for e in c.journal.branch(head)
    ):
        shared.seal = Notary().seal(shared.as_bytes())
    return shared


def _branch(conversations: ConversationIndex, conversation: Conversation, head: int) -> Branch:
    journal, store = conversation.journal, conversation.store
    events = journal.branch(head)
    events = amended(events, amendments(events, journal.events))
    ids = {event.id for event in events}
    cells = {
        cell: prompt
        for cell, prompt in conversations.marks(store.name).cells.items()
        if prompt in ids
    }
    branch = Branch(name=store.name, cells=cells, events=events)
    versions = set(_own_versions(events, outputs_of(store.root)))
    files = {
        f"versions/{key}": store.version(key) for key in sorted(versions) if store.is_shareable(key)
    }
    for address in sorted({a for e in events for a in _ADDRESS.findall(e.model_dump_json())}):
        if (path := store.root / address).is_file() and not path.is_symlink():
            files[address] = path.read_bytes()
    implied = dict(_implied(events))
    for name, data in files.items():
        if implied.get(name) != data:
            try:
                branch.texts[name] = data.decode()
            except UnicodeDecodeError:
                branch.binaries[name] = base64.b64encode(data).decode()
    return branch


def _own_versions(events: list[Event], outputs: Outputs) -> Iterator[str]:
    """Yield the versions that a replay cannot make again, and that hold only the agent's content.

    An edit of the user's file is left out, since the model may not have seen the rest of it.
    """
    for _, trace in traces_in(events):
        if not trace.repeatable:
            yield from (c.after for c in trace.changes if outputs.is_own(c.path, c.after))


def _implied(events: list[Event]) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each stored file that can be rebuilt from the events."""
    for event in events:
        if isinstance(event, Observation):
            yield from ((image.path, base64.b64decode(image.data)) for image in event.images)
            if event.saved:
                yield event.saved, event.text.encode()


def adopt_all(conversations: ConversationIndex, key: str, hints: Hints) -> None:
    """Read new shared files into the store, if they have this notebook's name or this key."""
    for path in sorted(conversations.root.glob(f"*{SHARED}")):
        data = path.read_bytes().replace(b"\r\n", b"\n")  # git may have changed the line ends
        notebook = path.name.removesuffix(SHARED) + ".ipynb"
        is_named = notebook == conversations.name_of(hints.notebook)
        if not is_named and not (key and f'"{key}"'.encode() in data):
            continue
        file_hash = digest(data)
        if any(file_hash in marks.adopted for marks in conversations.all().values()):
            continue
        shared = _parse(data, path)
        is_trusted = file_hash in _demo_hashes() or _is_sealed(data, shared.seal)
        corrections.adopt(conversations.root, shared.corrections)
        for branch in shared.conversations:
            _adopt(conversations, branch, notebook, file_hash, is_trusted)


def _parse(data: bytes, path: Path) -> Shared:
    try:
        check_format((fields := json.loads(data))["format"], path)
        for old in fields["conversations"]:
            migration = Migration(old.get("texts", {}).get)
            for event in old["events"]:
                migration.upgrade(event)
        shared = Shared.model_validate(fields)
        for branch in shared.conversations:
            kinds = [event.kind for event in branch.events]
            if (
                kinds[0] != "start"
                or "start" in kinds[1:]
                or not all(map(_FILE.fullmatch, branch.files))
            ):
                raise ValueError
    except (ValidationError, ValueError, LookupError, TypeError, AttributeError):
        raise AgentError(
            f"{path} is damaged. Ask for it again, or move it out of the folder."
        ) from None
    return shared


def _is_sealed(data: bytes, seal: str) -> bool:
    """Whether the seal shows that this user wrote the shared file on this machine."""
    bare = data.replace(f'"seal":"{seal}"'.encode(), b'"seal":""', 1)
    return hmac.compare_digest(seal.encode(), Notary().seal(bare).encode())


@cache
def _demo_hashes() -> set[str]:
    paths = demos.folder().glob(f"*{SHARED}")
    return {digest(path.read_bytes().replace(b"\r\n", b"\n")) for path in paths}


def _adopt(
    conversations: ConversationIndex,
    branch: Branch,
    notebook: str,
    file_hash: str,
    is_trusted: bool,
) -> None:
    """Add a shared branch, with its files and bookmarks, to the conversation of the same name.

    Events that the journal already has are not added again.
    """
    conversation = conversations.open(branch.name)
    store, journal = conversation.store, conversation.journal
    store.create()
    for name, data in branch.files.items():
        if name.startswith("versions/"):
            store.keep_version(data)
        elif not (store.root / name).exists():
            write_atomically(store.root / name, data)
    with journal.locked():
        known = {(e.parent, e.kind, e.time): e.id for e in journal.events}
        ids: dict[int, int] = {}
        head: int | None = 0 if journal.events else None
        first = 1 if journal.events else 0  # A journal has only one start event.
        for event in branch.events[first:]:
            found = known.get((head, event.kind, event.time))
            head = journal.copy_in(event, head, trusted=is_trusted).id if found is None else found
            ids[event.id] = head
    marks = conversations.marks(branch.name)
    for cell, prompt in branch.cells.items():
        if prompt in ids and isinstance(journal.events[ids[prompt]], Prompt):
            marks.bind(cell, ids[prompt])
    marks.created |= {c.path for c in changes_in(branch.events) if c.before == ""}
    if not marks.notebook and (store.root / notebook).exists():
        marks.notebook = notebook
    marks.tip, marks.adopted = head or 0, marks.adopted | {file_hash}
    conversations.save(conversation, marks)
