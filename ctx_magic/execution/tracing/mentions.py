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

from ctx_magic.execution.tracing.names import variables_in
from ctx_magic.execution.tracing.ownership import is_users, source_of
from ctx_magic.execution.tracing.static_strings import Spelling
from ctx_magic.workspace.paths import NOT_WALKED

MAX_TEXTS = 500
MAX_LIST = 20_000  # bytes in a file that is looked at for paths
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
_ANY_WRITE = re.compile(
    r"(?i)write|save(?!fig)|dump|export|store|to_?file|exec|commit|flush|remove|delete|['\"][wa]b?['\"]"
)
_SUFFIXES = (
    *(
        (rf"(?i)_{kind}\b|format {kind}", f".{kind}")
        for kind in ("csv", "parquet", "json", "feather")
    ),
    ("write_table|write_dataset", ".parquet"),
    *(("sqlite|duckdb.connect|to_sql", end) for end in (".db", ".sqlite", ".duckdb")),
)
SQL_WRITE = re.compile(
    r"(?is)\b(insert\s+(or\s+\w+\s+)?into|update\s+\S+\s+set|delete\s+from|to_sql"
    r"|(create|drop|alter)\s+(\w+\s+){0,2}(table|view|index))\b"
)


@dataclass
class Mentions:
    """The files and wildcards that some code names, and whether it seems to write files.

    Paths are as the code spells them. A folder is given as the wildcard `folder/**`.
    """

    files: list[str] = field(default_factory=list)  # some do not exist
    patterns: list[str] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)  # folders that one of `files` is joined to
    targets: list[str] = field(default_factory=list)  # files that a command's output goes to
    suffixes: tuple[str, ...] = ()  # of the kinds of file that the code writes
    may_write: bool = False  # the code calls something known to write without Python's knowing
    could_write: bool = False  # it has some word for writing, so an unheard change may be its own


def in_python(code: str, values: Mapping[str, object], root: Path) -> Mentions:
    """Return the files named in the code's strings, and in the variables and functions it uses.

    A comment such as `# reads 'data/*.csv'` counts too. No other comment does, since code that was
    commented out must not bring its files into an export.
    """
    texts = list((spelling := Spelling(code, values)).strings())
    for comment in re.findall(r"# *[Rr]eads\b.*", code):
        texts += map("".join, re.findall(_QUOTED, comment))
    for name in sorted(variables_in(code)[0] & values.keys() - spelling.consumed):
        texts += islice(_held(values[name], 3), MAX_TEXTS)
    texts += [os.environ[text] for text in texts if text.isidentifier() and text in os.environ]
    words = (w for t in texts for w in _words(t[:10_000]) if re.search(r"\w[./]\w|\*\.", w))
    mentions = _resolved([t for t in [*texts, *words] if re.search(r"\w", t)], root)
    said = "\n".join([code, *texts])
    mentions.may_write = bool(_COMPILED_WRITE.search(said) or SQL_WRITE.search(said))
    mentions.suffixes = tuple(end for hint, end in _SUFFIXES if re.search(hint, said))
    mentions.could_write = mentions.may_write or bool(_ANY_WRITE.search(said))
    return mentions


def in_command(command: str, root: Path) -> Mentions:
    words = _words(command)
    outside_quotes = re.findall(_WORD, re.sub(_QUOTED, "", command))
    mentions = _resolved([word for word in words if word.strip("/")], root)
    wildcards = (word for word in outside_quotes if "$" not in word and glob.has_magic(word))
    mentions.patterns += [word for word in wildcards if word not in mentions.patterns]
    targets = re.findall(rf">\s*({_WORD})", re.sub(_QUOTED, "", command))
    mentions.targets = [os.path.normpath(word) for word in targets if words.count(word) == 1]
    return mentions


def in_file(path: str, root: Path) -> list[str]:
    """Return the files that a short text names, as a list of jobs or a settings file does."""
    with suppress(OSError):
        if os.path.getsize(path) <= MAX_LIST:
            with open(path, encoding="utf-8", errors="replace") as file:
                words = _words(file.read())
            return _resolved(filter(_FILE_NAME.fullmatch, words), root).files
    return []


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
    is_inside = f"{absolute}{os.sep}".startswith(f"{root}{os.sep}")
    name = os.path.relpath(absolute, root) if is_inside or not os.path.isabs(path) else absolute
    return name.replace(os.sep, "/")


def _resolved(texts: Iterable[str], root: Path) -> Mentions:
    mentions, folders, names = Mentions(), [], []
    for text in islice(dict.fromkeys(t for t in texts if 0 < len(t) <= MAX_PATH), MAX_TEXTS):
        text = _PLACEHOLDER.sub("*", os.path.expanduser(text.removeprefix("sqlite:///")))
        path = os.path.normpath(os.path.join(root, text))
        if "\n" in text or "\0" in text or "://" in text or not is_users(path, root):
            continue
        name = name_of(text if os.path.isabs(text) else path, root)
        name = name if os.path.isabs(text) else os.path.normpath(text).replace(os.sep, "/")
        if os.path.isdir(path):
            if not root.parent.is_relative_to(path):
                folders.append(name)
        elif os.path.isfile(path) or _FILE_NAME.fullmatch(text):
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
            mentions.bases.append(f"{folder}/**")
        else:
            mentions.patterns.append(f"{folder}/**")
    return mentions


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
    elif isinstance(value, CodeType):
        yield " ".join(value.co_names)
        yield from _held(value.co_consts, depth + 1)
    elif depth and kind is ModuleType and (source := source_of(value)):
        with suppress(OSError):
            yield from Spelling(text := source.read_text("utf-8", "replace"), {}).strings()
            yield " ".join(re.findall(r"\.(\w+)\(", text))
    elif depth and isinstance(value, FunctionType) and _is_users(value):
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        yield from _held([value.__code__, value.__defaults__, *used], depth)


def _is_users(function: FunctionType) -> bool:
    return function.__module__ == "__main__" or source_of(function) is not None
