"""Turning TeX into MathML for a web page, and into an equation of Word's own.

A formula that cannot be converted whole gives None, and the report then shows its TeX.
"""

from __future__ import annotations

import html
from collections.abc import Iterable
from xml.etree.ElementTree import Element, tostring
from xml.sax.saxutils import quoteattr

from latex2mathml.converter import convert_to_element

from ctx_magic.export.report.document import printable

MAX_LENGTH = 4000  # characters
# Any other attribute could hold a link or a style.
_ATTRIBUTES = {"display", "mathvariant", "stretchy", "accent", "width", "linethickness"}
_ATTRIBUTES |= {"columnalign", "displaystyle", "fence", "form"}
_TOKENS = ("mi", "mn", "mo", "mtext")
_AS_TEXT = "()[]|*"
_GROUPS = ("math", "mrow", "mstyle", "mpadded")
# For each MathML element, Word's element and the parts in which its children go.
_LAYOUTS = {
    "mfrac": ("f", "num", "den"),
    "msup": ("sSup", "e", "sup"),
    "msub": ("sSub", "e", "sub"),
    "msubsup": ("sSubSup", "e", "sub", "sup"),
    "munderover": ("sSubSup", "e", "sub", "sup"),
    "munder": ("limLow", "e", "lim"),
    "mover": ("limUpp", "e", "lim"),
}
# Word takes an accent as a combining character.
_ACCENTS = {
    "^": "\u0302",
    "~": "\u0303",
    "¯": "\u0305",
    "―": "\u0305",
    "˙": "\u0307",
    "→": "\u20d7",
}


def as_mathml(tex: str, is_displayed: bool) -> str | None:
    tree = _parsed(tex, is_displayed)
    return None if tree is None else tostring(tree, "unicode", short_empty_elements=False)


def as_office_math(tex: str) -> str | None:
    """Convert TeX to the content of Word's `m:oMath` element, or return None if that fails."""
    try:
        return None if (tree := _parsed(tex, False)) is None else _office(tree)
    except (LookupError, ValueError):
        return None


def _parsed(tex: str, is_displayed: bool) -> Element | None:
    if len(tex) > MAX_LENGTH:
        return None
    tex = tex.replace("{aligned}", "{align*}")  # The library knows only the second name.
    try:
        tree = convert_to_element(tex, display="block" if is_displayed else "inline")
    except Exception:  # The library's errors have no common class.
        return None
    for node in tree.iter():
        node.attrib = {name: value for name, value in node.attrib.items() if name in _ATTRIBUTES}
        node.text = printable(html.unescape(node.text or ""))  # It writes symbols as entities.
        if node.text.startswith("\\") and len(node.text) > 1:
            return None  # It passes on a command that it does not know.
    return tree


def _office(node: Element, *, is_alone: bool = False) -> str:
    """Convert a MathML element to Word's equation XML.

    Raise `LookupError` or `ValueError` for a layout that cannot be converted.
    """
    if node.tag in _TOKENS or node.tag == "mspace":
        return _run(node, is_alone)
    if node.tag == "mtable":
        return _element("m", "".join(_element("mr", _each_in("e", row)) for row in node))
    if len(node) and node[0].get("form") == "prefix":  # brackets that grow with their content
        return _bracketed(list(node))
    parts = [_office(child, is_alone=node.tag not in _GROUPS or len(node) == 1) for child in node]
    if node.tag == "mtd":  # LibreOffice fails at a cell that is empty or begins with "=".
        return _element("r", "<m:rPr><m:nor/></m:rPr><m:t>\u200b</m:t>") + "".join(parts)
    if node.tag in _GROUPS:
        return "".join(parts)
    if node.tag in ("msqrt", "mroot"):
        degree = parts.pop() if node.tag == "mroot" else ""
        hidden = "" if degree else _setting("radPr", "degHide", "1")
        return _element("rad", hidden + _element("deg", degree) + _element("e", "".join(parts)))
    if node.tag == "mover" and (accent := _ACCENTS.get(node[1].text or "")):
        return _element("acc", _setting("accPr", "chr", accent) + _element("e", parts[0]))
    name, *slots = _LAYOUTS[node.tag]
    # A binomial coefficient is a fraction with no bar.
    no_bar = _setting("fPr", "type", "noBar") if node.get("linethickness") == "0" else ""
    return _element(
        name, no_bar + "".join(_element(*each) for each in zip(slots, parts, strict=True))
    )


def _bracketed(nodes: list[Element]) -> str:
    opening = nodes.pop(0).text or ""
    closing = nodes.pop().text or "" if nodes and nodes[-1].get("form") == "postfix" else ""
    ends = f"<m:begChr m:val={quoteattr(opening)}/><m:endChr m:val={quoteattr(closing)}/>"
    return _element("d", _element("dPr", ends) + _element("e", "".join(map(_office, nodes))))


def _run(token: Element, is_alone: bool) -> str:
    """Convert one MathML token to a run of a Word equation.

    Words are set as plain text. So are brackets and lone signs, which LibreOffice cannot parse.
    """
    text = token.text or " "
    is_word = token.tag != "mn" and (len(text) > 1 or token.get("mathvariant") == "normal")
    is_text = token.tag == "mtext" or is_word or text in _AS_TEXT or (is_alone and text in "+−")
    style = "<m:rPr><m:nor/></m:rPr>" if is_text else ""
    return _element("r", f'{style}<m:t xml:space="preserve">{html.escape(text)}</m:t>')


def _each_in(name: str, nodes: Iterable[Element]) -> str:
    return "".join(_element(name, _office(node)) for node in nodes)


def _element(name: str, content: str) -> str:
    return f"<m:{name}>{content}</m:{name}>"


def _setting(properties: str, name: str, value: str) -> str:
    return _element(properties, f'<m:{name} m:val="{value}"/>')
