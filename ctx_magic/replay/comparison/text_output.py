"""Whether two outputs of the same code say the same thing, and where they differ.

When in doubt, a difference counts. Every pattern here takes time linear in the text.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from difflib import unified_diff
from fnmatch import fnmatchcase
from itertools import islice, zip_longest

from ctx_magic.execution.tracing.contents import same_content, without_table_dates
from ctx_magic.replay.comparison.listings import by_name, lists_folder
from ctx_magic.replay.comparison.literals import repeated_value, values_in
from ctx_magic.replay.comparison.timings import without_timings
from ctx_magic.workspace.files import is_data
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import clip

__all__ = [
    "diff",
    "essence",
    "first_difference",
    "moved_values",
    "repeated_value",
    "same_content",
    "warning_difference",
]

DIGITS = 10  # A float's later digits depend on the processor.
MAX_QUOTED = 100
MAX_DIFF_INPUT = 150  # lines, since difflib is slow on long input

_STRING = r"""(?:'[^'{}\n]*+'|"[^"{}\n]*+")"""
_TOP = r"(?:[A-Za-z]:)?/"
_PATH = re.compile(rf"""(?<=['"]){_TOP}[^'"\n]++|(?<![\w.:/<]){_TOP}[^\s'"<>,:;()\[\]]++""")
_WORD = re.compile(r"""[^\s'"<>,;()\[\]]++""")
_IS_PATH = re.compile(r"^[A-Za-z]:\\|\.[A-Za-z]\w{0,7}[.:]?$")  # It has a drive, or a file's type.
_PLACEHOLDER = re.compile(
    r"\b(?:NOW|TIME|ADDRESS|TEMPORARY|CELL)\b"
)  # These stand in for volatile text.
_WARNING = re.compile(r"(?m)^\S.*?:\d++: (\w*Warning: .*)")
_ABOUT_CODE = ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning")


def _sorted_set(match: re.Match[str]) -> str:
    return "{" + ", ".join(sorted(re.findall(_STRING, match[0]))) + "}"


def _rounded(match: re.Match[str]) -> str:
    return f"{float(match[0]):.{max(DIGITS, len(match[1]) + 2)}g}"


# Each rule is a word that the text must hold, a pattern, and its replacement.
_VOLATILE: tuple[tuple[str, str, str | Callable[[re.Match[str]], str]], ...] = (
    ("\r", r"(?m)^.*\r(?![\r\n])", ""),
    (
        "/",  # This is the line that a progress bar leaves behind.
        r"(?m)^.{0,300}\[[\d:]{5,9}(?:<[\d:?]{1,9})?, +[\d.?]{1,12} ?\w{0,12}/\w.{0,200}\] *+$",
        "",
    ),
    (
        "Warning: ",
        r"(?m)^\S.*:\d++: \w*Warning: .*\n"
        r"(?:  \S.*\n|(?:(?!.*Warning: ).*\n){1,12}?  warnings\.warn\(.*\n)?",
        "",
    ),
    ("font cache", r"(?m)^Matplotlib is building the font cache.*\n", ""),
    ("", r'(?m)^(?:Traceback \(most recent call last\):|  File ".*", line \d)(?:.*+\n )*+.*', ""),
    ("0x", r"\bat 0x[0-9a-fA-F]{4,16}\b|\b0x[0-9a-fA-F]{9,16}(?=>)", "at ADDRESS"),
    ("/tmp", r"(/tmp|/T|/Temp)/tmp(?:[a-z0-9_]{8}|\.\w{10})\b", "/tmp/TEMPORARY"),
    ("WindowsPath(", r"WindowsPath\(", "PosixPath("),
    ("ipykernel_", r"ipykernel_\d++/\d++\.py", "CELL"),
    ("{", rf"\{{{_STRING}(?:,\s++{_STRING})++\}}", _sorted_set),
    (".", r"(?<![\w.])(?=[\d.]{12})(\d{1,15}+)\.\d++(?:e[-+]?\d{1,3})?(?!\.\d)", _rounded),
)


def essence(text: str, code: str = "") -> list[str]:
    """Return the lines of what the code printed, less what varies from one run to the next."""
    return _lines(_without_volatile(text, code))


def first_difference(
    old: str,
    new: str,
    code: str = "",
    *,
    root: str = "",
    ignored: Callable[[str], bool] = lambda name: False,
) -> str:
    """Return the first real difference in words, or "" if there is none."""
    for was, now in zip_longest(*_comparable(old, new, code, root, ignored), fillvalue=""):
        if was != now:
            start = max(0, _common_start(was, now) - MAX_QUOTED // 3)
            if max(len(was), len(now)) > MAX_QUOTED and start:
                was, now = f"…{was[start:]}", f"…{now[start:]}"
            return f"{_quoted(now)} in place of {_quoted(was)}"
    return ""


def diff(
    old: str,
    new: str,
    code: str = "",
    max_lines: int = 20,
    *,
    root: str = "",
    ignored: Callable[[str], bool] = lambda name: False,
) -> str:
    """Return a unified diff from the first real difference on. A last "…" says that it is cut."""
    was, now = _comparable(old, new, code, root, ignored)
    start = _common_start(was, now)
    tail = _common_start(was[start:][::-1], now[start:][::-1])
    was, now = was[: len(was) - tail], now[: len(now) - tail]
    end = start + MAX_DIFF_INPUT
    changes = unified_diff(was[start:end], now[start:end], n=0, lineterm="")
    printed = {"-": _lines(old), "+": _lines(new)}
    lines = []
    for line in islice(changes, 2, max_lines + 3):
        if line.startswith("@@"):
            lines.append(_shifted(line, start))
        else:
            lines.append(clip(line[0] + _as_printed(line[1:], printed[line[0]]), 2 * MAX_QUOTED))
    if len(lines) > max_lines or was[end:] != now[end:]:
        lines = [*lines[: max(max_lines - 1, 0)], "…"]
    return "\n".join(lines)


def warning_difference(old: str, new: str) -> str:
    """Describe how the warnings in two outputs differ, or return "" if they do not.

    Deprecation and future warnings are ignored. Python shows a warning only once in a kernel, so a
    difference means something only if the data changed.
    """
    was, now = (
        sorted({found for found in _WARNING.findall(text) if not found.startswith(_ABOUT_CODE)})
        for text in (old, new)
    )
    return first_difference("\n".join(was), "\n".join(now))


def moved_values(old: str, new: str) -> set[str]:
    """Return the numbers and words of the old result that are gone from the new one."""
    if old == new:
        return set()
    return values_in(_without_volatile(old, "")) - values_in(_without_volatile(new, ""))


def _comparable(
    old: str, new: str, code: str, root: str, ignored: Callable[[str], bool]
) -> Iterator[list[str]]:
    if old == new:
        yield from ([], [])
        return
    old, new = _with_slashes(old, root), _with_slashes(new, root)
    root = root.replace(os.sep, "/").rstrip("/")

    def is_aside(name: str) -> bool:
        return ignored(name) or not is_data(os.path.join(root, name))

    for text, folder in ((old, _old_root(old, new, root)), (new, root)):
        if folder:
            text = re.sub(rf"(?<![\w./]){re.escape(folder)}(?![\w-]|\.\w)", ".", text)
        text = _without_volatile(text, code)
        if STORE in text:  # `ls -R` has a block for each folder of the store.
            text = re.sub(rf"(?m)^(?:\./)?{STORE}(?:/.*)?:\n(?:.+\n)*", "", text)
        yield _lines(by_name(text, code, is_aside) if lists_folder(code) else text)


def _with_slashes(text: str, root: str) -> str:
    """Spell the paths of Windows as other systems do, also where `repr` has doubled a backslash."""
    if "\\" not in text:
        return text
    for spelling in (root.replace("\\", "\\\\"), root):  # It may have spaces.
        text = text.replace(spelling, root.replace("\\", "/"))
    return _WORD.sub(lambda w: re.sub(r"\\\\?", "/", w[0]) if _IS_PATH.search(w[0]) else w[0], text)


def _old_root(old: str, new: str, root: str) -> str:
    """Return the workspace's path at the time of the old output, or `root` if none is found.

    It is guessed from the path that the old text has where the new text has `root`.
    """
    if not root or root not in new or re.search(rf"{re.escape(root)}(?![\w-]|\.\w)", old):
        return root
    before, _, after = new.partition(root)
    rest = found[0].rstrip(".") if (found := re.match(r"""/[^\s'"<>,:;()\[\]]*""", after)) else ""
    paths = [path.rstrip(".") for path in _PATH.findall(old)]
    start = len(_PATH.findall(before))
    return next((path.removesuffix(rest) for path in paths[start:] if path.endswith(rest)), root)


def _without_volatile(text: str, code: str) -> str:
    text += "\n"
    for word, pattern, replacement in _VOLATILE:
        if word in text:
            text = re.sub(pattern, replacement, text)
    return without_timings(without_table_dates(text), code)


def _lines(text: str) -> list[str]:
    return [" ".join(words) for line in text.splitlines() if (words := line.split())]


def _common_start(old: Sequence[str], new: Sequence[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), len(old))


def _as_printed(line: str, printed: list[str]) -> str:
    """Return the printed line that `line` was made from by blanking its volatile parts."""
    if line in printed or not _PLACEHOLDER.search(line):
        return line
    pattern = _PLACEHOLDER.sub("*", glob.escape(line))
    return next((whole for whole in printed if fnmatchcase(whole, pattern)), line)


def _shifted(line: str, start: int) -> str:
    return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)


def _quoted(line: str) -> str:
    return f"“{clip(line, MAX_QUOTED)}”" if line else "nothing"
