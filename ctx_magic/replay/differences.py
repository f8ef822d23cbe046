"""Whether a repeated step shows the model something else than the recorded one did."""

from __future__ import annotations

import re
from pathlib import Path

from ctx_magic.execution.tracing.states import signature
from ctx_magic.journal.events import StepRecord, Trace
from ctx_magic.replay.comparison import text_output
from ctx_magic.replay.findings import Change
from ctx_magic.replay.staging import Staging
from ctx_magic.tools.base import Outcome
from ctx_magic.workspace.files import digest, is_data
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import some

# What a recursive `grep` or `wc` says of the store and of notebooks, which change by themselves.
_OF_OUR_FILES = re.compile(rf"(?m)^(?:grep: )?(?:\./)?(?:{STORE}/(?!\S*:$)|[^:\n]*\.ipynb:).*\n?")
# All that release 0.1.0 showed the model of a rich display, whose content it now gets as text.
_OPAQUE = re.compile(r"(?m)^<(?:IPython\.core\.display\.\w+ object|[\w.]+\.Styler at 0x\w+)>$")


def difference(step: StepRecord, outcome: Outcome, staging: Staging, root: Path) -> str:
    """Return the difference in words, or "" if the model would see the same."""
    if outcome.failed != step.failed:
        last = redact(outcome.text).strip().rpartition("\n")[2]
        return f"an error, “{last:.200}”" if outcome.failed else "no error"
    if step.tool == "file_search" and not step.failed:
        return _of_search(step, outcome, staging, root)
    old, new = redact(step.result), redact(outcome.text)
    if step.tool == "file_read" and outcome.images:
        return "another picture"
    if digest(new.encode()) != step.digest and old != new:
        if step.tool == "file_read" or step.digest:
            return (not step.digest and text_output.first_difference(old, new)) or "other text"
        old, new = (_OF_OUR_FILES.sub("", text) for text in (old, new))
        if _OPAQUE.search(old) and not _OPAQUE.search(new):
            new = _without_additions(old := _OPAQUE.sub("", old), new)
        code, ignored = step.argument, staging.is_own
        if found := text_output.first_difference(old, new, code, root=str(root), ignored=ignored):
            return found
    is_comparable = bool(step.trace.plots)
    return "another plot" if is_comparable and step.trace.plots != outcome.trace.plots else ""


def _without_additions(old: str, new: str) -> str:
    """Return the old text if all its lines are still there, in order, and otherwise the new."""
    lines = iter(new.splitlines())
    return old if all(line in lines for line in old.splitlines() if line) else new


def file_changes(trace: Trace, staging: Staging, root: Path) -> list[Change]:
    """Return how the files that a step read or looked for differ from what its trace recorded."""
    changes = []
    for name, recorded in trace.reads.items():
        if staging.sees(name, recorded) is not False:
            continue
        if name in staging.written:
            changes.append(Change(f"{name} now comes out differently", is_input=False))
        elif not (root / name).exists():
            changes.append(Change(f"{name} is missing", is_input=True))
        else:
            changes.append(
                Change(f"{name} {'has changed' if recorded else 'is new'}", is_input=True)
            )
    for pattern, names in trace.patterns.items():
        for name, is_new in staging.strays(pattern, names).items():
            if not staging.is_own(name):
                changes.append(Change(f"{name} is {'new' if is_new else 'missing'}", is_input=True))
    return list(dict.fromkeys(changes))


def _finds_the_same(old: Trace, new: Trace, name: str) -> bool:
    """Whether two searches found the same matches in this file.

    A search of format 1 showed no lines around its matches, so its hash is only a prefix of
    today's.
    """
    return name in old.found and new.found.get(name, "").startswith(old.found[name])


def _of_search(step: StepRecord, outcome: Outcome, staging: Staging, root: Path) -> str:
    """Describe the files in which a repeated search finds other matches, or return "".

    Only files that have changed count, so that a newer document converter causes no difference.
    """
    old, new = step.trace, outcome.trace
    if (
        old.corpus
        and old.corpus == new.corpus
        and all(map(staging.sees, old.reads, old.reads.values()))
    ):
        return ""

    def has_changed(name: str) -> bool:
        if not is_data(name) or name.startswith(f"{STORE}/"):
            return False
        if name in old.reads:
            return not staging.sees(name, old.reads[name])
        found = None if old.corpus else signature(root / name)
        if found and found[2] / 1e9 < step.time:  # no hash was recorded, but the file is older
            return False
        return (
            name in staging.written or not staging.is_own(name) or staging.outputs.is_edited(name)
        )

    names = sorted(n for n in old.found.keys() | new.found.keys() if has_changed(n))
    moved = [name for name in names if not _finds_the_same(old, new, name)]
    return f"other matches in {some(moved)}" if moved else ""
