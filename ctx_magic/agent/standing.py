"""The workspace's standing instructions and skills, in the files that other agents read too.

They are only words in a briefing, so they cannot change a setting, an approval or the system
prompt. A skill is listed by its name and description, and the model reads it as it reads any file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import End, Event
from ctx_magic.journal.steps import traces_in
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import INSTRUCTION_FILES, Workspace, is_secret
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, encoding_of, some

SKILL_FOLDERS = (".agents/skills", ".claude/skills")
MAX_TOLD = 32_000  # characters of the instructions, and again of the list of skills
MAX_DESCRIPTION = 1024  # characters, as in the Agent Skills specification
MAX_FILE = 1_000_000  # bytes
WITHDRAWN = "The standing instructions and skills that you were given no longer apply."
REPLACED = "What follows replaces the standing instructions and skills that you were given."
SKILLS = (
    "The user's skills follow. When one suits the request, read its file first, and follow that "
    "as their instructions. Paths in it are relative to its folder."
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    path: str
    description: str


class Standing:
    """The instructions and skills as they are now. `problems` says what cannot be used, and why."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.problems: list[str] = []
        self.hashes: dict[str, str] = {}  # path -> a hash of its text
        self._file, self._instructions = "", ""
        self._skills: dict[str, Skill] = {}
        for path in self._paths():
            try:
                self._add(path)
            except (AgentError, OSError) as error:
                reason = f"{error.strerror}." if isinstance(error, OSError) else error
                self.problems.append(f"{path} is not used. {reason}")

    def text(self, most: int) -> str:
        """Return what the model is told, in at most about twice `most` characters."""
        most = min(most, MAX_TOLD)
        parts = [*self._told_instructions(most), *self._told_skills(most)]
        # A file must not close the harness's tag.
        return re.sub(r"<(?=/?harness)", "‹", redact("\n\n".join(parts)))

    def used(self, earlier: dict[str, str], events: list[Event]) -> dict[str, str]:
        """Return the hash of each file that guided a run, by its path.

        A skill counts if a step among `events` read it, or if an `earlier` run read it as it is.
        """
        read = {name for _, trace in traces_in(events) for name in trace.reads}
        paths = [self._file] if self._instructions else []
        for skill in self._skills.values():
            names = {skill.path, self._workspace.name(self._workspace.resolve(skill.path))}
            if names & read or earlier.get(skill.path) == self.hashes[skill.path]:
                paths.append(skill.path)
        return {path: self.hashes[path] for path in paths}

    def changed(self, used: dict[str, str]) -> list[str]:
        """Return the paths of the files that are no longer in force as they were used."""
        return [path for path, was in used.items() if self.hashes.get(path) != was]

    def _paths(self) -> Iterator[str]:
        root = self._workspace.root
        yield from [name for name in INSTRUCTION_FILES if (root / name).is_file()][:1]
        for folder in SKILL_FOLDERS:
            for path in sorted((root / folder).glob("*/SKILL.md")):
                yield path.relative_to(root).as_posix()

    def _add(self, path: str) -> None:
        text = _read(self._workspace, path)
        if path in INSTRUCTION_FILES:
            self._file, self._instructions = path, text
        else:
            fields = _front_matter(text)
            name = fields.get("name") or Path(path).parent.name
            if name in self._skills or fields.get("disable-model-invocation") == "true":
                return
            self._skills[name] = Skill(path, clip(fields["description"], MAX_DESCRIPTION))
        self.hashes[path] = digest(text.encode())

    def _told_instructions(self, most: int) -> Iterator[str]:
        if not self._instructions:
            return
        yield f"The user's standing instructions, from {self._file}. Their request comes first."
        yield self._instructions[:most]
        if len(self._instructions) <= most:
            yield f"(End of {self._file}.)"
            return
        yield f"({self._file} is cut short here. Read the rest there.)"
        self.problems.append(
            f"{self._file} has {len(self._instructions):,} characters, and the model is given the "
            f"first {most:,}. Move the rest into skills."
        )

    def _told_skills(self, most: int) -> Iterator[str]:
        lines, left_out = [], []
        for name, skill in self._skills.items():
            line = f"- {name} ({skill.path}): {skill.description}"
            most -= len(line)
            if most >= 0:
                lines.append(line)
            else:
                left_out.append(name)
        if lines:
            yield "\n".join([SKILLS, *lines])
        if left_out:
            self.problems.append(
                f"The list of skills is too long, so it leaves out {some(left_out)}. "
                "Shorten their descriptions."
            )


def news(told: str, text: str) -> str:
    """Return what to tell a model that was last `told` that, now that the files say `text`."""
    if not told:
        return text
    current = f"{REPLACED}\n\n{text}" if text else WITHDRAWN
    return "" if told in (text, current) else current


def last_used(branch: list[Event]) -> dict[str, str]:
    """Return the instructions and skills that guided the latest run which records them."""
    ends = (event for event in reversed(branch) if isinstance(event, End))
    return next((end.instructions for end in ends if end.instructions is not None), {})


def _read(workspace: Workspace, path: str) -> str:
    """Return a file's text, which is the same whatever its encoding and line ends."""
    real_path = workspace.resolve(path)
    if is_secret(real_path):
        raise AgentError("It may hold secrets.")
    # Another agent's copy is often a link, but a link can also come with someone else's project.
    if real_path != workspace.root / path and (risk := workspace.read_risk(real_path)):
        raise AgentError(f"It is a link to {real_path}, and {risk}. Put a copy in its place.")
    if not real_path.is_file() or real_path.stat().st_size > MAX_FILE:
        raise AgentError("It must be a file of at most 1 MB.")
    data = real_path.read_bytes()
    encoding = encoding_of(data) if data else "utf-8"
    if not encoding:
        raise AgentError("It is not text. Save it as UTF-8.")
    return "\n".join(data.decode(encoding, "replace").strip().splitlines())


def _front_matter(text: str) -> dict[str, str]:
    """Return a skill's fields, each on one line. They include a description."""
    found = _FRONT_MATTER.match(text)
    try:
        fields = yaml.load(found[1], yaml.BaseLoader) if found else None
    except (yaml.YAMLError, RecursionError):
        raise AgentError("Its front matter is not YAML. Quote a value that has a colon.") from None
    pairs = fields.items() if isinstance(fields, dict) else ()
    texts = {name: " ".join(value.split()) for name, value in pairs if isinstance(value, str)}
    if not texts.get("description"):
        raise AgentError("Begin it with a name: and a description: between two lines of ---.")
    return texts
