"""Finding the files that a piece of code names.

Compiled libraries and commands open files without Python's knowing. So the paths and wildcards in
the code stand in for what they really opened.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ctx_magic.execution.tracing.names import methods_called, variables_in
from ctx_magic.execution.tracing.ownership import is_users, is_users_code, source_of
from ctx_magic.execution.tracing.static_strings import Spelling
from ctx_magic.workspace.paths import NOT_WALKED, is_same

MAX_TEXTS = 500
MAX_SCRIPT = 200_000  # bytes in a script that is looked at for paths
SCRIPTS = (".py", ".sh", ".r", ".sql", ".do", ".jl", ".m")
MAX_PATH = 250  # characters
_QUOTED = r"""'([^'\n]{1,250})'|"([^"\n]{1,250})\""""
_WORD = r"""[^\s'"<>|;&()=`,]{1,250}"""
_FILE_NAME = re.compile(r"[\w./-][\w./ -]*\w\.[a-zA-Z]\w{0,7}")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%[sd]|\$\w+")
_WILDCARD = re.compile(r"(?=.*\*)(?=.*(\w/|\.\w))[^\s()]+")
# The usual ways in which compiled libraries write files.
_COMPILED_WRITE = re.compile(
    r"\b(write|sink|save|export|delete)_(?!text|bytes)|imwrite|h5py|\bCOPY\b"
    r"|\bto_(parquet|feather|hdf|netcdf|zarr|sql|file|orc)|(?i:\bcopy\b.*\bto\b)"
)
_WRITER = re.compile(
    r"\b(?:write|sink)_(?:csv|parquet|ipc|\w*json|table|\w*dataset|feather|delta|database)\b"
    r"|\bto_(?:parquet|hdf|netcdf|file)\b|\bimwrite\b"
)
_ANY_WRITE = re.compile(
    r"(?i)write|save|dump|export|to_?file|\bto_(?:csv|excel|pickle|json|latex|html|markdown|stata)\b"
    r"|commit|flush|\bremove\b|unlink|rmtree|\bdelete|\brename\((?!\w+=)|,\s*(?:mode=)?['\"][wa]b?['\"]"
)
# A write in a pool's process is not heard either.
_POOL = re.compile(r"Pool|Parallel|Process|n_jobs|dask|\b(?:submit|i?map|starmap|apply_async)\b")
_SQL_SOURCE = re.compile(r"(?i)\b(?:from|join|read_\w+\()\s*'[^'\n]*'")
_TEMPORARY = re.compile(
    r"(?i)create\s+(?:or\s+replace\s+)?temp\w*\s+\w+\s+(?:if not exists )?(\w+)"
)
_REMOTE = re.compile(r"\b(?:https?|s3a?|gs|gcs|az|abfss?|hf|ftp)://")
SQL_WRITE = re.compile(
    r"(?is)\b(insert\s+(or\s+\w+\s+)?into|update\s+\S+\s+set|delete\s+from|to_sql|insert_into"
    r"|(create|drop|alter)\s+(\w+\s+){0,3}(table|view|index))\b"
)


@dataclass
class Mentions:
    """The files and wildcards that some code names, and whether it seems to write files.

    Paths are as the code spells them. A folder is given as the wildcard `folder/**`.
    """

    files: list[str] = field(default_factory=list)  # some do not exist
    patterns: list[str] = field(default_factory=list)
    # The files, wildcards and folders that it names anywhere but as the source of a read.
    destinations: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)  # files that it adds to without reading them
    could_write: bool = False  # It has some word for writing.
    is_compiled: bool = False  # It calls something known to write without Python's knowing.
    calls_writer: bool = False  # It is sure to make such a call, so a file should change.
    writes_sql: bool = False
    is_remote: bool = False  # Such a write may go to a server.

    def is_destination(self, name: str) -> bool:
        return any(matches(name, destination) for destination in self.destinations)


def in_python(code: str, values: Mapping[str, object], root: Path) -> Mentions:
    """Return the files named in the code's strings, and in the variables and functions it uses.

    A comment such as `# reads 'data/*.csv'` counts too. No other comment does, since code that was
    commented out must not bring its files into an export.
    """
    spelling = Spelling(code, values)
    texts = list(spelling.strings())
    used = [values[n] for n in sorted(variables_in(code)[0] & values.keys() - spelling.consumed)]
    held = [text for value in used for text in islice(_held(value, 3), MAX_TEXTS)]
    held += [os.environ[text] for text in texts if text.isidentifier() and text in os.environ]
    scripts = [_script(root / text) for text in [*texts, *held] if text.lower().endswith(".sql")]
    said = "\n".join([code, *held, *scripts])
    writes_sql, has_word = writes_lasting_sql(said), bool(_ANY_WRITE.search(said))
    is_compiled = bool(
        writes_sql or _COMPILED_WRITE.search(said) or (has_word and _POOL.search(said))
    )
    if is_compiled:
        held += (text for value in used for text in _in_columns(value, code))
    for comment in re.findall(r"# *[Rr]eads\b.*", code):
        texts += map("".join, re.findall(_QUOTED, comment))
    mentions = _resolved(_with_words([*texts, *held]), root)
    elsewhere = [_SQL_SOURCE.sub("", text) for text in spelling.strings(with_sources=False)]
    mentions.destinations = _destinations(_with_words([*elsewhere, *held]), root)
    mentions.could_write, mentions.is_compiled = has_word or is_compiled, is_compiled
    mentions.writes_sql = writes_sql
    calls = " ".join([*methods_called(code), *(text for text in held if "/" not in text)])
    mentions.calls_writer = bool(_WRITER.search(calls)) and not SQL_WRITE.search(said)
    mentions.is_remote = is_compiled and any(map(_REMOTE.search, [*elsewhere, *held]))
    if re.search(r"subprocess|system|popen|[%!]", code):
        _add_scripts(mentions, root)
    return mentions


def writes_lasting_sql(text: str) -> bool:
    """Whether the text has SQL that writes, other than to a temporary table that it makes."""
    for name in _TEMPORARY.findall(text):
        text = re.sub(rf"(?i)\b(?:into|update|from)\s+{name}\b(?!\.)", "", text)
    return SQL_WRITE.search(_TEMPORARY.sub("", text)) is not None


def in_command(command: str, root: Path) -> Mentions:
    command = re.sub(r"(?<![^\s>])(?:[\w./-]+\\ )+[\w./-]+", _in_quotes, command)
    words = [word for word in _words(command) if word.strip("/")]
    unquoted = re.sub(_QUOTED, "", command)
    mentions = _resolved(words, root)
    wildcards = (w for w in re.findall(_WORD, unquoted) if "$" not in w and glob.has_magic(w))
    mentions.patterns += [word for word in wildcards if word not in mentions.patterns]
    targets = re.findall(rf">\s*({_WORD})", unquoted)
    mentions.targets = [os.path.normpath(word) for word in targets if words.count(word) == 1]
    mentions.destinations = _destinations(_with_words(words), root)
    _add_scripts(mentions, root)
    return mentions


def _in_quotes(escaped: re.Match[str]) -> str:
    return "'" + escaped[0].replace("\\ ", " ") + "'"


def _add_scripts(mentions: Mentions, root: Path) -> None:
    """Add the files that are named in the scripts which the code names."""
    for name in [name for name in mentions.files if name.lower().endswith(SCRIPTS)]:
        spelling = Spelling(_script(root / name), {})
        inner = _resolved(_with_words(spelling.strings()), root)
        mentions.files += inner.files
        mentions.patterns += inner.patterns
        written = _with_words(spelling.strings(with_sources=False))
        mentions.destinations += _destinations(written, root)


def _script(path: Path) -> str:
    with suppress(OSError, ValueError), path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_SCRIPT)
    return ""


def expand(pattern: str, root: Path) -> Iterator[str]:
    """Yield the paths that match, less those in the store, in caches and in hidden folders."""
    folder, _, last = pattern.rpartition("/")
    if last == "**" and not glob.has_magic(folder):
        for parent, folders, names in os.walk(root / folder):
            folders[:] = [name for name in folders if name[0] != "." and name not in NOT_WALKED]
            start = folder + parent.removeprefix(str(root / folder)).replace(os.sep, "/")
            prefix = f"{start}/".removeprefix("./") if folder else f"{start}/".lstrip("/")
            yield from (prefix + name for name in names if name[0] != ".")
        return
    for name in glob.iglob(pattern, root_dir=root, recursive=True):
        path = os.path.normpath(name).replace(os.sep, "/")
        if NOT_WALKED.isdisjoint(path.split("/")):
            yield path


def matches(path: str, pattern: str) -> bool:
    """Whether `expand` would give this path, or a folder above it."""
    parts, wanted = path.split("/"), os.path.normpath(pattern).split(os.sep)
    if "**" in wanted:
        return fnmatchcase(path, "/".join(wanted).replace("**/", "*"))
    return len(parts) >= len(wanted) and all(map(fnmatchcase, parts, wanted))


def name_of(path: str, root: Path) -> str:
    """Return the path as a trace records it, which is relative to the workspace.

    An absolute path outside the workspace stays absolute.
    """
    absolute = os.path.abspath(path)
    inside = _below(absolute, root)
    if inside is None and not os.path.isabs(path):
        inside = os.path.relpath(absolute, root)
    return (inside or absolute).replace(os.sep, "/")


def _below(absolute: str, root: Path) -> str | None:
    """Return the path from the root, which may be spelt in another case or through a link."""
    if f"{absolute}{os.sep}".startswith(f"{root}{os.sep}"):
        return os.path.relpath(absolute, root)
    path = Path(absolute)
    for folder in (path, *path.parents):
        if is_same(folder, root):
            return str(path.relative_to(folder))
    return None


def _with_words(texts: Iterable[str]) -> list[str]:
    """Return the texts, and those of their words that look like paths."""
    whole = [text for text in texts if re.search(r"\w", text)]
    words = (word for text in whole for word in _words(text[:10_000]))
    return [*whole, *(word for word in words if re.search(r"\w[./]\w|\*\.", word))]


def _paths(texts: Iterable[str], root: Path) -> Iterator[tuple[str, str]]:
    """Yield each text that could be a path of the user's, and the name that a trace gives it."""
    for text in islice(dict.fromkeys(t for t in texts if 0 < len(t) <= MAX_PATH), MAX_TEXTS):
        text = _PLACEHOLDER.sub("*", os.path.expanduser(text.removeprefix("sqlite:///")))
        path = os.path.normpath(os.path.join(root, text))
        if "\n" in text or "\0" in text or "://" in text or not is_users(path, root):
            continue
        if not f"{root.parent}{os.sep}".startswith(path.rstrip(os.sep) + os.sep):
            is_absolute = os.path.isabs(text)
            name = name_of(text, root) if is_absolute else os.path.normpath(text)
            yield text, name.replace(os.sep, "/")


def _destinations(texts: Iterable[str], root: Path) -> list[str]:
    names = (name for _, name in _paths(texts, root))
    return [name for name in names if re.search(r"\w", name) and not name.startswith("/*")]


def _resolved(texts: Iterable[str], root: Path) -> Mentions:
    mentions, folders, names = Mentions(), [], []
    for text, name in _paths(texts, root):
        if os.path.isdir(os.path.join(root, name)):
            folders.append(name)
        elif os.path.isfile(os.path.join(root, name)) or _FILE_NAME.fullmatch(text):
            names.append(name)
        elif _WILDCARD.fullmatch(text) and not name.startswith("/*"):
            mentions.patterns.append(name)
        elif re.fullmatch(r"\.[a-z]\w{1,7}", text):  # as in `name + ".csv"`
            mentions.patterns.append(f"*{text}")
    mentions.files = list(names)
    for folder in folders:
        joined = [f"{folder}/{n}" for n in names if os.path.isfile(root / folder / n)]
        if joined and folder != ".":
            mentions.files += joined
        else:
            mentions.patterns.append(f"{folder}/**")
    return mentions


def _in_columns(value: Any, code: str) -> list[str]:
    """Return the file names in a series, or in those columns of a table that the code names."""
    kind = type(value).__name__
    with suppress(Exception):  # Another library's class may have the same name.
        if kind == "DataFrame":
            named = (name for name in value.columns if str(name) in code)
            return [text for name in named for text in _in_columns(value[name], code)]
        if kind == "Series":
            texts = (
                str(v) for v in value.head(MAX_TEXTS).to_list() if isinstance(v, str | PurePath)
            )
            return list(filter(_FILE_NAME.fullmatch, texts))
    return []


def _words(text: str) -> list[str]:
    quoted = [single or double for single, double in re.findall(_QUOTED, text)]
    return quoted + re.findall(_WORD, text)


def _held(value: object, depth: int) -> Iterator[str]:
    """Yield the strings in a value that may be paths, looking `depth` levels into it.

    For the user's own functions and modules, also yield the names that their code uses.
    """
    kind = type(value)
    if issubclass(kind, str | PurePath):
        yield str(value)[:10_000]
    elif depth and isinstance(value, list | tuple | set | dict):
        for inner in islice(value.values() if isinstance(value, dict) else value, MAX_TEXTS):
            yield from _held(inner, depth - 1)
    elif kind.__name__ == "LazyFrame":  # Its plan names the files that it will scan.
        with suppress(Exception):
            yield " ".join(re.findall(r"SCAN \[([^\]]*)", value.explain(optimized=False)))  # type: ignore[attr-defined]
    elif isinstance(value, CodeType):
        yield " ".join(value.co_names)
        yield from _held(value.co_consts, depth + 1)
    elif depth and kind is ModuleType and (source := source_of(value)):
        with suppress(OSError):
            yield from Spelling(text := source.read_text("utf-8", "replace"), {}).strings()
            yield " ".join(re.findall(r"\.(\w+)\(", text))
    elif depth and isinstance(value, FunctionType) and is_users_code(value):
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        yield from _held([value.__code__, value.__defaults__, *used], depth)
    elif depth and (is_users_code(kind) or kind.__name__.endswith("Namespace")):
        methods = [getattr(member, "__func__", member) for member in vars(kind).values()]
        yield from _held([*methods, *getattr(value, "__dict__", {}).values()], depth)
