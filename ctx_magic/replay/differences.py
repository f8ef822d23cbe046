"""Whether a repeated step shows the model something else than the recorded one did."""

from __future__ import annotations

import re
from pathlib import Path

from ctx_magic.execution.tracing.states import OnDisk, signature
from ctx_magic.journal.events import StepRecord, Trace
from ctx_magic.provenance.changes import Status
from ctx_magic.replay.comparison import text_output
from ctx_magic.replay.files import ReplayedFiles
from ctx_magic.tools.base import Outcome
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import some

# What a recursive `grep` or `wc` says of the store and of notebooks, which change by themselves.
_OF_OUR_FILES = re.compile(rf"(?m)^(?:grep: )?(?:\./)?(?:{STORE}/(?!\S*:$)|[^:\n]*\.ipynb:).*\n?")
# All that release 0.1.0 showed the model of a rich display, whose content it now gets as text.
_OPAQUE = re.compile(r"(?m)^<(?:IPython\.core\.display\.\w+ object|[\w.]+\.Styler at 0x\w+)>$")
UNCHANGED = (Status.SAME, Status.LATER, Status.EDITED)


def difference(step: StepRecord, outcome: Outcome, files: ReplayedFiles, root: Path) -> str:
    """Return the difference in words, or "" if the model would see the same."""
    if outcome.failed != step.failed:
        last = redact(outcome.text).strip().rpartition("\n")[2]
        return f"an error, “{last:.200}”" if outcome.failed else "no error"
    if step.tool == "file_search" and not step.failed:
        return _of_search(step, outcome, files, root)
    old, new = redact(step.result), redact(outcome.text)
    if step.tool == "file_read" and outcome.images:
        return "another picture"
    if digest(new.encode()) != step.digest and old != new:
        if step.tool == "file_read" or step.digest:
            return (not step.digest and text_output.first_difference(old, new)) or "other text"
        old, new = (_OF_OUR_FILES.sub("", text) for text in (old, new))
        if _OPAQUE.search(old) and not _OPAQUE.search(new):
            new = _without_additions(old := _OPAQUE.sub("", old), new)
        code, ignored = step.argument, files.is_own
        if found := text_output.first_difference(old, new, code, root=str(root), ignored=ignored):
            return found
    is_comparable = bool(step.trace.plots)
    return "another plot" if is_comparable and step.trace.plots != outcome.trace.plots else ""


def _without_additions(old: str, new: str) -> str:
    """Return the old text if all its lines are still there, in order, and otherwise the new."""
    lines = iter(new.splitlines())
    return old if all(line in lines for line in old.splitlines() if line) else new


def _finds_the_same(old: Trace, new: Trace, name: str) -> bool:
    """Whether two searches found the same matches in this file.

    A hash is of the matches and then, if the search showed them, of the lines around them.
    """
    return name in old.found and new.found.get(name, "").startswith(old.found[name])


def _of_search(step: StepRecord, outcome: Outcome, files: ReplayedFiles, root: Path) -> str:
    """Describe the files in which a repeated search finds other matches, or return "".

    Only files that have changed count, so that a newer document converter causes no difference.
    """
    old, new = step.trace, outcome.trace
    kept = {name for name, was in old.reads.items() if files.status(name, was) in UNCHANGED}
    if old.corpus and old.corpus == new.corpus and kept == old.reads.keys():
        return ""

    def has_changed(name: str) -> bool:
        if not files.is_data(name) or name.startswith(f"{STORE}/"):
            return False
        if name in old.reads:
            return name not in kept
        found = None if old.corpus else signature(root / name)
        if found and found[2] / 1e9 < step.time:  # no hash was recorded, but the file is older
            return False
        is_later_work = files.history.trail(name, OnDisk(root / name)) or files.outputs.is_own(name)
        return not is_later_work or name in files.written

    names = sorted(n for n in old.found.keys() | new.found.keys() if has_changed(n))
    moved = [name for name in names if not _finds_the_same(old, new, name)]
    return f"other matches in {some(moved)}" if moved else ""
