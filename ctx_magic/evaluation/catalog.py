"""Task files: finding them, and refusing those that could not be run."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any

from pydantic_core import to_json

from ctx_magic.agent.task import adapter, check
from ctx_magic.errors import AgentError
from ctx_magic.evaluation.checker import load_module
from ctx_magic.settings import AgentSettings, suggest

BUILT_IN = Path(__file__).with_name("tasks").resolve()
OWN_SETTINGS = ("context_limit", "max_turns", "timeout", "tools")  # all that a task may set


@dataclass(frozen=True)
class TaskFile:
    """A loaded task: its prompts and settings, and the module that holds its check."""

    path: Path
    source: str
    module: ModuleType
    kind: str
    prompts: list[str]  # They are sent one after another, in one conversation.
    schema: Any  # The last answer must fit this.
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_built_in(self) -> bool:
        return self.path.parent == BUILT_IN

    @property
    def summary(self) -> str:
        return (self.module.__doc__ or self.prompts[-1]).strip().splitlines()[0]

    def set_up(self, folder: Path, seed: str) -> Any:
        """Write the task's files in the folder, and return what the check expects, as JSON data."""
        if not hasattr(self.module, "setup"):
            return None
        expected = self.call("setup", folder, Random(f"{self.name}:{seed}"))
        try:
            return json.loads(to_json(expected, fallback=lambda value: value.tolist()))
        except (AttributeError, ValueError):
            raise AgentError(f"{self.path}: setup must return data that JSON can hold.") from None

    def call(self, function: str, folder: Path, *arguments: object) -> Any:
        """Call one of the task's functions, with `folder` as the working folder.

        The working folder belongs to the whole process, so only one thread may do this.
        """
        try:
            with chdir(folder):
                return getattr(self.module, function)(*arguments)
        except AgentError:
            raise
        except Exception as error:
            raise AgentError(f"{self.path}: {function} raised {error!r}.") from None


def select(wanted: Sequence[str]) -> list[TaskFile]:
    """Return the tasks that the words name.

    A word is a built-in task, a kind of task, `all`, a task file or a folder of task files.
    """
    built_in = sorted(map(load, _files_in(BUILT_IN)), key=lambda task: task.kind)
    chosen: dict[Path, TaskFile] = {}
    for word in wanted or ["all"]:
        if not (tasks := [t for t in built_in if word in ("all", t.name, t.kind)]):
            if not os.path.exists(word):
                names = [*dict.fromkeys(t.kind for t in built_in), *(t.name for t in built_in)]
                raise AgentError(f"{word} is no task, file or folder.{suggest(word, names)}")
            tasks = list(map(load, _files_in(Path(word)) if os.path.isdir(word) else [Path(word)]))
        if not tasks:
            raise AgentError(f"{word} holds no task. A task is a .py file.")
        chosen |= {task.path: task for task in tasks}
    name, times = Counter(task.name for task in chosen.values()).most_common(1)[0]
    if times > 1:
        raise AgentError(f"{times} tasks are called {name}. Rename one of the files.")
    return list(chosen.values())


def load(path: Path) -> TaskFile:
    """Load a task file, or raise an error that says what is wrong with it."""
    path = path.resolve()
    try:
        source = path.read_text("utf-8-sig")
        module = load_module(source if "PROMPT" in source else "", str(path))  # run no other script
    except (Exception, SystemExit) as error:
        raise AgentError(f"{path} could not be loaded as a task: {error!r}") from None
    prompt, schema = getattr(module, "PROMPT", None), getattr(module, "SCHEMA", None)
    prompts: list[Any] = list(prompt) if isinstance(prompt, list | tuple) else [prompt]
    settings, kind = getattr(module, "SETTINGS", {}), getattr(module, "KIND", "own")
    try:
        if not prompts or not all(isinstance(text, str) and text.strip() for text in prompts):
            raise AgentError("it needs a PROMPT, which is a text or a list of texts.")
        if not callable(getattr(module, "check", None)):
            raise AgentError("it needs a function check(answer, expected).")
        if not isinstance(kind, str) or not re.fullmatch(r"[\w -]{1,30}", kind):
            raise AgentError("KIND must be a word or two.")
        if not isinstance(settings, dict) or settings.keys() - set(OWN_SETTINGS):
            raise AgentError(f"SETTINGS must be a dict with only {', '.join(OWN_SETTINGS)}.")
        check(AgentSettings().replace(**settings))
        adapter(schema)
    except AgentError as problem:
        raise AgentError(f"{path}: {problem}") from None
    return TaskFile(path, source, module, kind, prompts, schema, settings)


def _files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!_.]*.py"))
