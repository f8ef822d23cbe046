"""The file beside a manuscript that keeps what the model said of each number."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ctx_magic.errors import AgentError
from ctx_magic.manuscript.masking import Manuscript, Slot
from ctx_magic.tools.answers import mistakes
from ctx_magic.workspace.files import digest, write_atomically

SUFFIX = ".bindings.json"


class Answer(BaseModel):
    """What one number is: a result with its expressions, a result with none, or no result."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    expressions: tuple[str, ...] = ()
    relation: Literal["equal", "about", "above", "below"] = "equal"  # of the value to the number
    code: str = ""  # the key of the code that must run first
    reason: str = ""  # why it has no expression
    given: str = ""  # the number as it was written, if it is no result


class Bindings(BaseModel):
    """The answers for each statement, by its key and in its order. None is still to be asked."""

    format: Literal[1] = 1
    code: dict[str, list[str]] = {}  # line by line, so that it can be read
    statements: dict[str, list[Answer | None]] = {}

    @classmethod
    def beside(cls, path: Path, manuscript: Manuscript) -> Bindings:
        """Load a manuscript's bindings. A new version of it starts from those of an earlier one."""
        own = file_of(path)
        if own.exists():
            return cls._read(own)
        keys, best = {statement.key for statement in manuscript.statements}, cls()
        for other in sorted(path.parent.glob(f"*{SUFFIX}"), key=lambda p: p.stat().st_mtime):
            with suppress(AgentError):
                found = cls._read(other)
                found.statements = {k: v for k, v in found.statements.items() if k in keys}
                if len(found.statements) >= max(len(best.statements), len(keys) // 2 + 1):
                    best = found
        return best

    @classmethod
    def _read(cls, file: Path) -> Bindings:
        try:
            return cls.model_validate_json(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            raise AgentError(
                f"{file.name} cannot be read ({mistakes(error):.200}). Mend it, or use --fresh."
            ) from None

    def answers(self, manuscript: Manuscript) -> dict[Slot, Answer]:
        """Return the answers that still apply. None does where a sentence's givens have changed."""
        found: dict[Slot, Answer] = {}
        for statement in manuscript.statements:
            kept = self.statements.get(statement.key, [])
            if len(kept) == len(statement.slots):
                pairs = {s: a for s, a in zip(statement.slots, kept, strict=True) if a}
                if all(answer.given in ("", s.figure.text) for s, answer in pairs.items()):
                    found |= pairs
        return found

    def keep_code(self, code: str) -> str:
        key = digest(code.encode())[:8]
        self.code[key] = code.split("\n")
        return key

    def code_of(self, answer: Answer) -> str:
        return "\n".join(self.code.get(answer.code, ()))

    def save(self, path: Path, manuscript: Manuscript, answers: dict[Slot, Answer]) -> None:
        """Write the answers. Those of deleted sentences stay, since an edit may be undone."""
        for statement in manuscript.statements:
            if any(slot in answers for slot in statement.slots):
                self.statements[statement.key] = [answers.get(slot) for slot in statement.slots]
        used = {answer.code for kept in self.statements.values() for answer in kept if answer}
        data = {
            "format": self.format,
            "code": {key: lines for key, lines in self.code.items() if key in used},
        } | self.model_dump(include={"statements"}, exclude_defaults=True)
        text = json.dumps(data, ensure_ascii=False, indent=1)
        write_atomically(file_of(path), f"{text}\n".encode())


def file_of(path: Path) -> Path:
    return path.with_name(path.name + SUFFIX)
