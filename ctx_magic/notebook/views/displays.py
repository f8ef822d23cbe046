"""Making what a step displayed safe to show.

A recording may come from anyone, and a cell's output is trusted by the page. So this is done each
time that a display is shown, and not when it is recorded. No script runs, nothing is fetched, and
no style reaches beyond the display's own box.
"""

from __future__ import annotations

import re

import css_inline
import nh3
from markupsafe import Markup

from ctx_magic.execution.python.base import FIGURES, SVG
from ctx_magic.execution.python.displays import ACTIVE_HTML
from ctx_magic.journal.events import Json
from ctx_magic.notebook.views.escaping import as_markdown, markdown_as_html, tag, unbroken
from ctx_magic.notebook.views.markup import quiet

STYLES = {
    *("color", "background", "background-color", "background-image", "opacity"),
    *("font-family", "font-size", "font-style", "font-weight", "line-height", "white-space"),
    *("text-align", "text-decoration", "text-transform", "vertical-align", "caption-side"),
    *("width", "min-width", "max-width", "height", "display", "gap", "flex-wrap"),
    *("border-collapse", "border-color", "border-radius", "border-style", "border-width"),
    *(
        f"{box}{side}"
        for box in ("border", "margin", "padding")
        for side in ("", "-top", "-right", "-bottom", "-left")
    ),
}
_PLAIN_FUNCTIONS = re.compile(r"(?<![\w-])(rgba?|hsla?|calc|linear-gradient)\(")
_EMBEDDED_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")
# An image that has lost its address would show as a broken icon.
_EMPTY_IMAGE = re.compile(r'<img(?: (?!src=)[\w-]+="[^"]*")*>')
LEFT_OUT = "Scripts, frames and linked images were left out of this output."
NOT_SHOWN = "An interactive figure from a recording made elsewhere is not shown."


def safe_display(bundle: Json, *, is_foreign: bool) -> Json:
    """Return the bundle in a form that is safe to show.

    A Plotly or Vega figure can load data from any address, so one from elsewhere is not shown.
    """
    plain = {"text/plain": str(bundle.get("text/plain", ""))}
    if figures := {kind: data for kind, data in bundle.items() if kind.startswith(FIGURES)}:
        if not is_foreign:
            return figures | plain
        return {SVG: str(figures[SVG])} | plain if SVG in figures else {"text/plain": NOT_SHOWN}
    if isinstance(data := bundle.get("application/json"), dict | list):
        return {"application/json": data} | plain
    if "text/html" in bundle:
        return {"text/html": unbroken(_html(str(bundle["text/html"])))} | plain
    if "text/markdown" in bundle:
        return _markdown(str(bundle["text/markdown"])) | plain
    if "text/latex" in bundle:
        return _markdown(_delimited(str(bundle["text/latex"]))) | plain
    return plain


def _markdown(text: str) -> Json:
    return {"text/html": unbroken(markdown_as_html(text)), "text/markdown": as_markdown(text)}


def _delimited(latex: str) -> str:
    """Return LaTeX with delimiters that the Markdown parser takes for mathematics.

    A bare environment is put between `$$`, and `$ x $` is rewritten with escaped parentheses.
    """
    latex = latex.strip()
    if latex.startswith(r"\begin"):
        return f"$$\n{latex}\n$$"
    return re.sub(r"\A\$\s*([^$]+?)\s*\$\Z", lambda match: rf"\({match[1]}\)", latex)


def _html(html: str) -> Markup:
    """Return the HTML with only its inert parts, and say so if it had others."""
    shown = _sanitized(html)
    if ACTIVE_HTML.search(html):
        shown += quiet(LEFT_OUT)
    # MathJax skips these classes, and it could make a link or a style of the text.
    style = "max-height:40em;overflow:auto;contain:paint"
    return tag("div", shown, class_="ctx-display tex2jax_ignore mathjax_ignore", style=style)


def _sanitized(html: str) -> Markup:
    try:  # A styled table keeps its colours in a style sheet, which could restyle the whole page.
        inlined = css_inline.inline(html, link_tags="remove", keep_uninlined_css="none")
    except css_inline.InlineError:
        inlined = html
    attributes = {name: set(allowed) for name, allowed in nh3.ALLOWED_ATTRIBUTES.items()}
    cleaned = nh3.clean(
        inlined,
        tags=nh3.ALLOWED_TAGS | {"progress", "tfoot"},
        attributes=attributes | {"*": {"style", "title"}, "progress": {"max", "value"}},
        attribute_filter=_attribute,
        filter_style_properties=STYLES,
        url_schemes={"http", "https", "mailto", "data"},
    )
    return Markup(_EMPTY_IMAGE.sub("", cleaned))


def _attribute(element: str, name: str, value: str) -> str | None:
    """Return an attribute's value, or None if it could make the page fetch or run something."""
    if name == "style":
        return None if re.search(r"[(\\]", _PLAIN_FUNCTIONS.sub("", value)) else value
    if name == "src":
        return value if _EMBEDDED_IMAGE.match(value) else None
    if name == "href":
        return value if value.startswith(("http://", "https://", "mailto:")) else None
    return value
