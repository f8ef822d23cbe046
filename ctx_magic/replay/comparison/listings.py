"""Reducing the listings of folders in a step's output to the names of the user's files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from ctx_magic.workspace.paths import NOT_WALKED

_LISTS = re.compile(
    r"(?m)\b(?:listdir|scandir|iterdir|[ir]?glob|os\.walk)\("
    r"""|(?:^|[;&|!%]|\b(?:system|run|check_output|getoutput)\(\[?["'])[ \t]*+"""
    r"(?:ls|find|tree)\b(?![ \t]*+[=(,\[]|\.)"
)
_ORDERS = re.compile(r"sort|\bls\b[^|;&\n]* -\w*[Stcu]")
_ENTRY = r"""(?:\w{0,7}Path\(|<DirEntry )?(?:'([^'\[\n]*+)'|"([^"\[\n]*+)")[)>]?"""
_LIST = re.compile(rf"\[{_ENTRY}(?:,\s++{_ENTRY})*+\]")
_LONG_FORM = re.compile(
    r"(?m)^(?:total [\d.]++[KMGT]?\n)?[-dl][-rwxsStT]{9}\S? .{1,100}? (?:\d\d:\d\d|\d\d? +\d{4}) +"
)
_BRANCH = re.compile(r"((?:[│| ][ \xa0]{3})*+)[├└|`][─-]{2} (.*)")
_TREE_TOTAL = re.compile(r"\d+ director(?:y|ies)(?:, \d+ files?)?")
_FILE = re.compile(r"\.[A-Za-z]\w{0,9}$|[A-Za-z_.]/")


def lists_folder(code: str) -> bool:
    """Return whether the Python or shell code lists a folder."""
    return _LISTS.search(re.sub(r"(?m)(?:^|[ \t])#.*", "", code)) is not None


def by_name(text: str, code: str, ignored: Callable[[str], bool]) -> str:
    """Return the text with each folder listing in it reduced to names.

    Sizes and dates are dropped, as are `ignored` entries and those that are not the user's data.
    The names are sorted, unless the code has put them in an order of its own.
    """
    is_ordered = _ORDERS.search(code)

    def is_aside(name: str) -> bool:
        path = name.removeprefix("./").rstrip("/")
        is_hidden = any(p in NOT_WALKED or re.match(r"\.[^\W\d]", p) for p in path.split("/"))
        return is_hidden or (0 < len(path) < 1024 and ignored(path))

    def is_file(name: str) -> bool:
        return not re.search(r"[:=,'\"]", name) and (bool(_FILE.search(name)) or is_aside(name))

    def sorted_list(match: re.Match[str]) -> str:
        names = ["".join(groups) for groups in re.findall(_ENTRY, match[0])]
        if not any(map(is_file, names)):
            return match[0]
        kept = [name for name in names if not is_aside(name)]
        return repr(kept if is_ordered else sorted(kept))

    lines: list[str] = []
    entries = _entries(_LONG_FORM.sub("", _LIST.sub(sorted_list, text)), is_file)
    for is_listing, run in groupby(entries, lambda line: is_file(line) or line.isidentifier()):
        if is_listing:
            # A bare word may be a folder or a result, so the words keep their own order.
            kept = (name for name in run if not is_aside(name))
            lines += sorted(kept, key=lambda name: name if is_file(name) and not is_ordered else "")
        else:
            lines += run
    return "\n".join(lines)


def _entries(text: str, is_file: Callable[[str], bool]) -> Iterator[str]:
    """Yield the lines, with the branches of `tree` as paths and the columns of `ls` taken apart."""
    parents: list[str] = []
    for line in filter(None, text.splitlines()):
        if branch := _BRANCH.match(line):
            parents[len(branch[1]) // 4 :] = [branch[2][:255]]
            yield "/".join([".", *parents[:50]])
        elif not (parents and _TREE_TOTAL.fullmatch(line)):
            cells = re.split(r"\s{2,}|\t", line.strip())
            are_names = all(is_file(cell) or cell.isidentifier() for cell in cells)
            yield from cells if are_names and any(map(is_file, cells)) else [line]
