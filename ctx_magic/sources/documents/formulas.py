"""Converts MathML to TeX. Its bare text would run together, so that one half would read "12"."""

from __future__ import annotations

import html
import re

from bs4 import BeautifulSoup, Tag

_MATH = re.compile(r"<((?:\w+:)?math)[\s>](?:(?!<\1[\s>]).)*?</\1\s*>", re.DOTALL | re.IGNORECASE)
_ROWS = ("math", "mrow", "mstyle", "mpadded", "mtd", "mi", "mn", "mo", "mtext", "ms", "mspace")
_SCRIPTS = {"msub": "_", "munder": "_", "msup": "^", "mover": "^"}
_SCRIPTS |= {"msubsup": "_^", "munderover": "_^"}
_BETWEEN = {"mtr": " & ", "mtable": r" \\ "}


def as_tex(page: str) -> str:
    """Return the HTML with each formula replaced by `$TeX$`."""
    return _MATH.sub(_formula, page)


def _formula(found: re.Match[str]) -> str:
    math = BeautifulSoup(found[0], "html.parser").find()
    assert isinstance(math, Tag)
    given = math.find(encoding=re.compile("tex$", re.IGNORECASE))
    tex = math.get("alttext") or (given.get_text() if given else _tex(math))
    return html.escape(f"${str(tex).strip()}$")


def _tex(element: Tag) -> str:
    name = element.name.rpartition(":")[2]
    if not (parts := [_tex(child) for child in element.find_all(recursive=False)]):
        return element.get_text().strip()
    if name in _ROWS:
        return " ".join(filter(None, parts))
    if name in _SCRIPTS:
        scripts = zip(_SCRIPTS[name], parts[1:], strict=False)
        base = f"{{{parts[0]}}}" if " " in parts[0] else parts[0]
        return base + "".join(f"{mark}{{{part}}}" for mark, part in scripts)
    if name in _BETWEEN:
        return _BETWEEN[name].join(parts)
    match name:
        case "semantics":
            return parts[0]
        case "msqrt":
            return rf"\sqrt{{{' '.join(parts)}}}"
        case "mroot":
            return rf"\sqrt[{parts[-1]}]{{{parts[0]}}}"
        case "mfenced":
            return f"{element.get('open', '(')}{', '.join(parts)}{element.get('close', ')')}"
    return f"\\{name.removeprefix('m')}" + "".join(f"{{{part}}}" for part in parts)  # as \frac
