"""The host for scripts and terminals. It shows plots and notices, and asks through `input()`."""

from __future__ import annotations

import base64
import sys
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ctx_magic.execution.output import Output
from ctx_magic.execution.python import current_shell
from ctx_magic.execution.python.base import FIGURES, Python
from ctx_magic.journal.events import Citation, End, Event, Json, Note, Observation, Plan
from ctx_magic.sources.documents.marks import LOCATOR
from ctx_magic.tools.host import Action, Decision, NobodyToAsk
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, some

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PROGRESS_INTERVAL = 0.25  # seconds
CAVEAT = "Verified means that the words are in the source, not that they support the claim."
CHOICES = "[y] once, [c] for this cell, [a] for this conversation, or [n] and a reason: "
SCOPES = {
    "y": Decision("once"),
    "yes": Decision("once"),
    "c": Decision("cell"),
    "a": Decision("conversation"),
}


class Console:
    """A `Host` that needs no widgets."""

    def __init__(self, python: Python, root: Path) -> None:
        self.python, self.root = python, root
        self._reported: dict[str, float] = {}

    def show(self, event: Event) -> None:
        if isinstance(event, Observation):
            self.show_figures(event)
        elif isinstance(event, End):
            unverified = [note(n, c) for n, c in enumerate(event.citations, 1) if not c.verified]
            for message in filter(None, [*map(visible, unverified), event.message]):
                self.notify(message)

    def show_figures(self, observation: Observation) -> None:
        if observation.tool != "python_run" or not (shell := current_shell()):
            return
        for bundle in plots(observation, self.root):
            shell.display_pub.publish(bundle)
        for bundle in observation.details.get("displays", ()):
            if any(kind.startswith(FIGURES) for kind in bundle):
                shell.display_pub.publish(bundle)

    def watch(self, output: Output) -> None:
        """Receive the output of the step that is about to run. The console does not show it."""

    def stream(self, text: str) -> None:
        pass

    def notify(self, message: str) -> None:
        print(f"ctx-magic: {redact(message)}", file=sys.stderr, flush=True)

    def replaying(self, label: str, lines: Sequence[str] = (), *, is_stale: bool = False) -> None:
        """The events that follow are replayed, not paid for. An empty label means live again.

        `lines` say what was checked, what has changed and what went unchecked.
        """

    def show_child(self, call: str, child: str, event: Event) -> None:
        """Receive an event of the sub-agent `child`, which `call` started, on any thread."""

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        """Show how far a long job is, until `done` reaches `total`. Any thread may call this."""
        is_over, last = done >= total, self._reported.get(label)
        if not (sys.stderr.isatty() or has_user()) or (is_over and last is None):
            return
        if is_over or last is None or time.monotonic() - last > PROGRESS_INTERVAL:
            self._reported[label] = time.monotonic()
            filled = "#" * (20 if is_over else int(20 * done / total))
            line = visible(redact(f"{label} [{filled:-<20}] {detail}"))
            print(f"\r{line:<79}", end="\n" if is_over else "", file=sys.stderr, flush=True)
        if is_over:
            del self._reported[label]

    def steering(self) -> list[Note | Plan]:
        """Return what the user has said or changed during the run. Here that is always nothing."""
        return []

    def approve(self, action: Action) -> Decision:
        answer = self._input("\n".join(filter(None, [f"{action.title}?", action.detail, CHOICES])))
        word, _, rest = answer.partition(" ")
        reason = rest if word.lower().strip(",.:") in ("n", "no") else answer
        return SCOPES.get(answer.lower(), Decision("no", reason.strip()))

    def ask(self, question: str) -> str:
        return self._input(f"{question}\n")

    def confirm(self, question: str) -> bool:
        try:
            return self._input(f"{question} [y/n]: ").lower() in ("y", "yes")
        except NobodyToAsk:
            return False

    def choose(self, question: str, choices: dict[str, str]) -> str:
        """Return the key of a choice, or "" for none. Enter or yes means refresh."""
        menu = ", ".join(f"[{key[0]}] {label.lower()}" for key, label in choices.items())
        answer = self._input(f"{question}\n{menu}, or [n] stop: ").lower()
        if answer in ("", "y", "yes"):
            return "refresh" if "refresh" in choices else ""
        return next((key for key in choices if key[0] == answer[0]), "")

    def _input(self, prompt: str) -> str:
        if not has_user():
            raise NobodyToAsk
        try:
            return input(visible(redact(prompt))).strip()
        except (EOFError, NotImplementedError):
            raise NobodyToAsk from None


def plots(observation: Observation, root: Path) -> list[Json]:
    """Return a step's plots as MIME bundles.

    A recording from elsewhere could name any type or file, so only stored images are taken.
    """
    pictures = [(image.media_type, image.data) for image in observation.images]
    for name in observation.details.get("more_images", ()):
        path = (root / name).resolve()
        if path.is_relative_to((root / STORE).resolve()) and path.is_file():
            data = base64.b64encode(path.read_bytes()).decode()
            pictures.append((f"image/{path.suffix[1:]}", data))
    return [{kind: data, "text/plain": "A plot"} for kind, data in pictures if kind in IMAGE_TYPES]


def where(citation: Citation) -> str:
    """Describe the source and where in it the words were found, whatever page the model gave."""
    source = LOCATOR.sub("", citation.source) if citation.place else citation.source
    source = citation.origin or source
    report = f" (cited in {citation.report})" if citation.report else ""
    warning = "RETRACTED" if citation.is_retracted else ""
    return ", ".join(filter(None, [clip(source, 120), citation.place, warning])) + report


def note(number: int, citation: Citation) -> str:
    """Return a citation as a numbered footnote, with its verdict."""
    verdict = "verified" if citation.verified else f"unverified. {citation.problem}".strip()
    return f'[{number}] {where(citation)}: "{" ".join(citation.quote.split())}", {verdict}'


def guidance(end: End) -> str:
    """Return a line that names the standing instructions and the skills of a run, or ""."""
    paths = map(PurePosixPath, end.instructions or ())
    names = [f"the skill {path.parent.name}" if path.parent.name else path.name for path in paths]
    return f"Guided by {some(names, 20)}" if names else ""


def has_user() -> bool:
    """Whether someone can answer `input()`."""
    if kernel := getattr(current_shell(), "kernel", None):
        return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
    return sys.stdin is not None and sys.stdin.isatty()


def visible(text: str) -> str:
    """Spell out control characters, which could hide part of what is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
