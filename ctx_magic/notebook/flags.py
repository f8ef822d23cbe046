"""The flags of `%%agent`, which has one for each setting, and of the `%agent` commands."""

from __future__ import annotations

import inspect
import keyword
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.settings import AgentSettings, suggest

# Each flag has what it takes ("" for a switch) and its help.
CELL_FLAGS = {
    "to": ("VAR", "Store the Result in this variable."),
    "schema": ("TYPE", "Ask for a value: a pydantic model, a dataclass or a type like list[str]."),
    "map": ("VAR", "Run the prompt on each item of a list or DataFrame, or on each matching file."),
    "new": ("", "Start a new conversation."),
    "fresh": ("", "Ask the model, even if this cell could be replayed."),
    "keep": ("", "Show the recorded answer whatever has changed, with a label that says so."),
    "redo": ("", "Run the recorded steps again for real, actions included."),
}
MODES = ("fresh", "keep", "redo")  # These are the ways to treat a recorded answer.


@dataclass
class Flags:
    """A parsed line of flags: those of the cell itself, and those that override settings."""

    cell: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


def parse(line: str) -> Flags:
    """Parse the line after `%%agent`. The values of settings are checked later."""
    flags, traits = Flags(), AgentSettings.class_traits(config=True)
    words = _words(line)
    while words:
        flag, has_value, value = words.pop(0).partition("=")
        if not flag.startswith("--"):
            raise AgentError(
                f"{flag!r} is not a flag. Write the prompt on the lines below %%agent."
            )
        name = flag[2:].replace("-", "_")
        if name not in CELL_FLAGS and name not in traits:
            known = [_spelled(known) for known in (*CELL_FLAGS, *traits)]
            raise AgentError(f"There is no flag {flag}.{suggest(flag, known)}")
        is_switch = name in CELL_FLAGS and not CELL_FLAGS[name][0]
        if is_switch and has_value:
            raise AgentError(f"{flag} takes no value.")
        if not is_switch and not has_value:
            if words and not words[0].startswith("--"):
                value = words.pop(0)
            elif name in traits and isinstance(traits[name].default(), bool):
                value = "on"
            else:
                raise AgentError(f"{flag} needs a value. See %%agent? for what it takes.")
        while words and (value.endswith(",") or value.count("[") > value.count("]")):
            if words[0].startswith("--"):
                break
            value += f" {words.pop(0)}"  # as in `--schema dict[str, int]`
        if name in CELL_FLAGS:
            flags.cell[name] = value
        else:
            flags.settings[name] = _typed(value, type(traits[name].default()))
    if len(modes := [f"--{mode}" for mode in MODES if mode in flags.cell]) > 1:
        raise AgentError(f"{' and '.join(modes)} cannot be used together. Choose one.")
    target = flags.cell.get("to", "_")
    if not target.isidentifier() or keyword.iskeyword(target):
        raise AgentError(f"--to needs the name of a variable, not {target!r}.")
    return flags


def path_and_flags(line: str, known: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Parse the arguments of a command that takes a path, which may hold spaces, and flags.

    `known` gives what each flag takes, or "" for a switch.
    """
    given: dict[str, str] = {}
    while found := re.search(r"(?<!\S)--[A-Za-z][\w-]*", line):
        flag, rest = found[0], line[found.end() :]
        if flag not in known:
            flags = " and ".join(f"{name} {takes}".strip() for name, takes in known.items())
            raise AgentError(f"There is no flag {flag}. This command takes {flags}.")
        given[flag] = ""
        if known[flag]:
            if not (value := re.match(r"""[ =]+("[^"]+"|'[^']+'|(?!--)\S+)""", rest)):
                raise AgentError(f"{flag} needs a value: {flag} {known[flag]}.")
            given[flag], rest = _unquoted(value[1]), rest[value.end() :]
        elif rest.startswith("="):
            raise AgentError(f"{flag} takes no value.")
        line = line[: found.start()] + rest
    return _unquoted(line.strip()), given


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def _words(line: str) -> list[str]:
    """Split a line into words. Quotes group words, and a backslash is an ordinary character."""
    words = re.findall(r"""(?:[^\s"']|"[^"]*"|'[^']*')+|["']""", line)
    if {'"', "'"} & set(words):
        raise AgentError("A quote in the flags is not closed.")
    return [re.sub(r"""^(--[\w-]+=)?(?:"([^"]*)"|'([^']*)')$""", r"\1\2\3", w) for w in words]


def _typed(value: str, kind: type) -> object:
    """Convert a value to its setting's type, or leave it as text for the setting to refuse."""
    if kind is bool:
        return {"true": True, "on": True, "false": False, "off": False}.get(value.lower(), value)
    try:
        return kind(value) if kind in (int, float) else value
    except ValueError:
        return value


def _spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


def documented(introduction: str | None) -> str:
    """Return the introduction, followed by the help of every flag."""
    entries = [(f"{_spelled(name)} {takes}", text) for name, (takes, text) in CELL_FLAGS.items()]
    traits = AgentSettings.class_traits(config=True)
    for name in (name for name in vars(AgentSettings) if name in traits):
        trait = traits[name]
        takes = "|".join(getattr(trait, "values", ())) or name.rpartition("_")[2].upper()
        if isinstance(trait.default(), bool):
            takes = "[on|off]"
        default = f" Default: {trait.default()}." if trait.default() != "" else ""
        entries.append((f"{_spelled(name)} {takes}", trait.help + default))
    lines = [
        f"{flag.strip()}\n{textwrap.indent(textwrap.fill(text, 84), '    ')}"
        for flag, text in entries
    ]
    return "\n".join([inspect.cleandoc(introduction or ""), "", *lines])
