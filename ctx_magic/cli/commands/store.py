"""Show what ctx_store/ holds, and prune it on request."""

from __future__ import annotations

import time
from pathlib import Path
from textwrap import shorten

from cyclopts import App

from ctx_magic.errors import AgentError
from ctx_magic.history import pruning
from ctx_magic.history.inventory import StoredConversation, private_versions, take_inventory
from ctx_magic.workspace.paths import STORE, Workspace
from ctx_magic.workspace.text import counted

MAX_PROMPTS = 3  # This many prompts are shown for each conversation.
OTHERS = {
    "maps": "the finished items of maps",
    "knowledge": "what agents were told to remember",
    "picks.jsonl": "your picks between answers",
    "guards": "backups of a replay that is running or was cut off; they may be the only copies",
    "outputs.jsonl": "which files the agent wrote",
    "undo.json": "how undo left each file",
    ".converted": "the text of documents, which is made again when it is needed",
}
LOST_VERSIONS = (
    "Undo can then no longer restore their files. A replay can no longer bring back a missing "
    "output from the store, or the variables that an action left."
)
LOST_CONVERSATIONS = (
    "Their answers, ratings and file versions are then gone. Their cells ask the model again, "
    "and undo no longer reaches their changes."
)

command = App(name="store", help=__doc__, help_formatter="plain", help_format="plaintext")


@command.default
def show(*, workspace: Path = Path()) -> None:
    """Show what ctx_store/ holds.

    Args:
        workspace: The folder that holds ctx_store/.
    """
    inventory = take_inventory(Workspace(workspace).root)
    conversations = inventory.conversations
    total = sum(found.sizes.total() for found in conversations)
    total += sum(size for _, size in inventory.others.values())
    print(
        f"{inventory.root / STORE}: {_size(total)}, {counted(len(conversations), 'conversation')}"
    )
    for found in conversations:
        print(f"\n{_describe(found, inventory.root)}")
    print()
    for name, (count, size) in inventory.others.items():
        if count:
            about = OTHERS.get(name, "other")
            print(f"{_printable(name)}: {counted(count, 'file')}, {_size(size)} ({about})")
    if private := private_versions():
        here = {path for found in conversations for path in found.private}
        print(
            f"Private versions, which may hold secrets, are in {next(iter(private)).parent}: "
            f"{len(private)} in all, {_size(sum(path.stat().st_size for path in private))}. "
            f"This workspace names {len(here)}."
        )


@command.command
def prune(
    *names: str,
    older_than: float | None = None,
    scripts: bool = False,
    versions: bool = False,
    private: bool = False,
    delete: bool = False,
    workspace: Path = Path(),
) -> None:
    """Say what would be lost. Nothing is deleted without --delete.

    Args:
        names: The conversations to prune.
        older_than: Prune those whose notebook is gone, and that were last used over so many days
            ago.
        scripts: With --older-than, also those of Agent.run and Agent.map, which have no notebook.
        versions: Prune only file versions, and keep the answers. Alone, it covers every
            conversation.
        private: Also prune their private versions, unless something else in this store names them.
        delete: Really delete.
        workspace: The folder that holds ctx_store/.
    """
    if older_than is not None and (names or not older_than >= 0):
        raise AgentError("--older-than takes a number of days, from 0 up, and no names beside it.")
    if scripts and older_than is None:
        raise AgentError("--scripts needs --older-than DAYS.")
    if not (names or versions or older_than is not None):
        raise AgentError("Name the conversations to prune, or give --older-than or --versions.")
    inventory = take_inventory(Workspace(workspace).root)
    if older_than is not None:
        chosen = pruning.abandoned(inventory, older_than, scripts=scripts)
    else:
        chosen = pruning.by_name(inventory, names) if names else inventory.conversations
    idle, total = [], 0
    for found in chosen:
        with pruning.held(found) as is_idle:
            if not is_idle:
                print(f"Left {_printable(found.name)}, which is running.")
                continue
        idle.append(found)
        size = sum(pruning.version_files(found).values()) if versions else found.sizes.total()
        total += size
        if not versions:
            print(_describe(found, inventory.root))
        elif size:
            print(f"{_printable(found.name)}: {_size(size)} of file versions")
    secret = pruning.unshared_private(inventory, idle) if private else set()
    if not (total or secret):
        print("There is nothing to prune.")
        return
    print(f"\nThis frees {_size(total)}. {LOST_VERSIONS if versions else LOST_CONVERSATIONS}")
    if secret:
        print(
            f"It also removes {counted(len(secret), 'private version')}. Another workspace that "
            "had the very same file, such as a copy of this one, loses that version too."
        )
    elif not private and any(found.private for found in idle):
        print("Their private versions stay, unless you add --private.")
    if not delete:
        print("Nothing was deleted. Add --delete to do it.")
        return
    if _delete(idle, only_versions=versions):
        for path in secret:
            path.unlink(missing_ok=True)
    elif secret:
        print("The private versions were left too.")


def _delete(conversations: list[StoredConversation], *, only_versions: bool) -> bool:
    """Prune the conversations, and return whether all of them were pruned.

    One that has begun to run since it was listed is left alone.
    """
    pruned = 0
    for found in conversations:
        with pruning.held(found) as lock:
            if not lock:
                print(f"Left {_printable(found.name)}, which is running.")
                continue
            if only_versions:
                for path in pruning.version_files(found):
                    path.unlink()
            else:
                pruning.delete(found, lock)
            pruned += 1
    what = "the file versions of " if only_versions else ""
    print(f"Deleted {what}{counted(pruned, 'conversation')}.")
    return pruned == len(conversations)


def _describe(found: StoredConversation, root: Path) -> str:
    origin = found.notebook or ("a notebook of unknown name" if found.marks else "no notebook")
    if found.notebook and not (root / found.notebook).exists():
        origin += " (not found)"
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(found.used))
    counts = {"prompt": len(found.prompts), "rating": found.ratings}
    counts["private version"] = len(found.private)
    kinds = ", ".join(f"{kind} {_size(size)}" for kind, size in found.sizes.most_common() if size)
    lines = [
        f"{found.name}  {origin}  last used {used}",
        f"  {_size(found.sizes.total())}: {kinds}",
        f"  {', '.join(counted(n, noun) for noun, n in counts.items() if n) or 'no prompts'}",
        *(f"  > {shorten(text, 80, placeholder='...')}" for text in found.prompts[-MAX_PROMPTS:]),
    ]
    return "\n".join(map(_printable, lines))


def _printable(text: str) -> str:
    """Replace control characters, so that a store from elsewhere cannot steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} bytes"
