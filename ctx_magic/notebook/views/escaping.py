"""Build HTML and Markdown in which text from the model, files or the web stays text.

All HTML is MarkupSafe's `Markup`, which escapes any plain `str` that is combined with it. `tag` and
`join` also hide dollar signs from MathJax. MathJax skips `pre` and `code`, so text inside those
needs only `escape`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin

from ctx_magic.export.mathematics import BRACKETED, mathematics_plugin

EMPTY = Markup()
# TeX that MathJax would turn into a link, a style or a picture, or into a macro that hides one.
BEYOND_MATH = re.compile(
    r"url\s*\(|\\(href|style|class|cssId|data|bbox|mmlToken|unicode|require|def|let|(re)?new\w+)\b",
    re.IGNORECASE,
)


def as_html(text: str) -> Markup:
    """Escape text for HTML and for MathJax. `Markup` is already safe, and is returned as it is.

    MathJax pairs no delimiters across elements, so a dollar in a span is only a dollar.
    """
    if isinstance(text, Markup):
        return text
    return Markup(re.sub(r"[$\\]", r"<span>\g<0></span>", str(escape(text))))


def join(parts: Iterable[str]) -> Markup:
    """Join pieces of HTML, and escape those that are plain text."""
    return EMPTY.join(map(as_html, parts))


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """Build an element, with its attributes and its plain-text children escaped.

    `class_` stands for `class` and `data_key` for `data-key`. An attribute of None is left out.
    """
    pairs = EMPTY.join(
        Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value)
        for key, value in attributes.items()
        if value is not None
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, join(children))


def unbroken(html: Markup) -> Markup:
    """Return the HTML with its blank lines written as character references.

    In a Markdown export, a blank line would end the HTML, and the rest would be read as Markdown.
    """
    text = str(escape(html)).replace("\r", "&#13;")
    return Markup(re.sub(r"\n(?=[ \t]*\n)", "&#10;", text))


def file_address(path: Path) -> str:
    """Return a link to the file from the notebook's folder, which may be outside the workspace."""
    notebook = Path(os.environ.get("JPY_SESSION_NAME", ""))
    try:
        return "./" + quote(Path(os.path.relpath(path, notebook.parent)).as_posix())
    except ValueError:  # on another drive
        return path.as_uri()


def markdown_as_html(text: str) -> Markup:
    """Render Markdown, with raw HTML escaped and images left out.

    Table cells are aligned left, because JupyterLab's right alignment does not suit prose.
    """
    html = str(_parser(html=False).render(text))
    return Markup(re.sub(r"<(t[dh])>", r'<\1 style="text-align:left">', html))


def as_markdown(text: str) -> str:
    """Return the Markdown with dollar amounts escaped, and with raw HTML and images disabled."""
    tokens = [
        c for token in _parser(html=True).parse(text) for c in (token, *(token.children or ()))
    ]
    if any(token.type in ("html_block", "html_inline", "image") for token in tokens):
        text = text.replace("<", "&lt;").replace("![", "!&#91;")
    code_or_math = r"(`+)[\s\S]*?\1|\$\$[\s\S]*?\$\$|\$(?=\S)[^$\n]*(?<=\S)\$(?!\d)"

    def escaped(match: re.Match[str]) -> str:
        if formula := match["inline"] or match["display"]:
            dollars = "$" if match["inline"] else "$$"
            is_safe = not (BEYOND_MATH.search(formula) or "$" in formula)
            return (
                f"{dollars}{formula.strip()}{dollars}" if is_safe else match[0].replace("$", r"\$")
            )
        is_text = match[0] == "$" or (match[0][0] == "$" and BEYOND_MATH.search(match[0]))
        return match[0].replace("$", r"\$") if is_text else match[0]

    def inert(match: re.Match[str]) -> str:
        """A renderer that knows no formulas would see tags in them. TeX ignores the space."""
        shown = escaped(match)
        return shown if match[1] else re.sub(r"<(?=[A-Za-z/!?])|!(?=\[)", r"\g<0> ", shown)

    return re.sub(rf"{code_or_math}|{BRACKETED.pattern}|\\.|\$", inert, text)


@cache
def _parser(html: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": html}).enable(["table", "strikethrough"])
    options = {"allow_space": False, "allow_digits": False, "allow_labels": False}
    parser.use(dollarmath_plugin, double_inline=True, **options).use(mathematics_plugin)

    def rule(name: str, pattern: str) -> None:
        def render(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
            content = tokens[index].content
            if "math" not in name:
                return str(Markup(pattern).format(as_html(content)))
            if BEYOND_MATH.search(content):
                return str(tag("code", escape(content)))
            return str(Markup(pattern).format(content))

        parser.add_render_rule(name, render)

    rule("text", "{}")
    rule("image", "[image: {}]")
    rule("math_inline", r"\({}\)")
    rule("math_inline_double", r"\[{}\]")
    rule("math_block", r"<p>\[{}\]</p>")
    return parser
