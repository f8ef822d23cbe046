"""Text from the model, files or the web, made into markup in which it stays text."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

# TeX that MathJax would turn into a link, a style or a picture, or into a macro that hides one.
BEYOND_MATH = re.compile(
    r"url\s*\(|\\(href|style|class|cssId|data|bbox|mmlToken|unicode|require|def|let|(re)?new\w+)\b",
    re.IGNORECASE,
)


def as_html(text: str) -> str:
    """MathJax pairs no delimiters across elements, so a dollar in a span is only a dollar."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escape(text))


def unbroken(html: str) -> str:
    """With no blank line. In a Markdown export, what followed one would be read as Markdown."""
    return re.sub(r"\n(?=[ \t]*\n)", "&#10;", html.replace("\r", "&#13;"))


def file_address(path: Path) -> str:
    """For a link from the notebook, which may not be in the workspace."""
    notebook = Path(os.environ.get("JPY_SESSION_NAME", ""))
    try:
        return "./" + quote(Path(os.path.relpath(path, notebook.parent)).as_posix())
    except ValueError:  # on another drive
        return path.as_uri()


def markdown_as_html(text: str) -> str:
    """JupyterLab aligns a table's cells to the right, which suits numbers and not prose."""
    html = str(_parser(html=False).render(text))
    return re.sub(r"<(t[dh])>", r'<\1 style="text-align:left">', html)


def line_as_html(text: str) -> str:
    """Markdown within a line: emphasis, code and links, and no blocks."""
    return str(_parser(html=False).renderInline(text))


def as_markdown(text: str) -> str:
    """The same Markdown, with amounts escaped, and with no raw HTML or image left alive."""
    tokens = [
        c for token in _parser(html=True).parse(text) for c in (token, *(token.children or ()))
    ]
    if any(token.type in ("html_block", "html_inline", "image") for token in tokens):
        text = text.replace("<", "&lt;").replace("![", "!&#91;")
    code_or_math = r"(`+)[\s\S]*?\1|\$\$[\s\S]*?\$\$|\$(?=\S)[^$\n]*(?<=\S)\$(?!\d)|\\."

    def escaped(match: re.Match[str]) -> str:
        is_text = match[0] == "$" or (match[0][0] == "$" and BEYOND_MATH.search(match[0]))
        return match[0].replace("$", r"\$") if is_text else match[0]

    return re.sub(rf"{code_or_math}|\$", escaped, text)


@cache
def _parser(html: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": html}).enable(["table", "strikethrough"])
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_labels=False)

    def rule(name: str, pattern: str) -> None:
        def render(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
            content = tokens[index].content
            if "math" not in name:
                return pattern.format(as_html(content))
            if BEYOND_MATH.search(content):
                return f"<code>{escape(content)}</code>"
            return pattern.format(escape(content))

        parser.add_render_rule(name, render)

    rule("text", "{}")
    rule("image", "[image: {}]")
    rule("math_inline", r"\({}\)")
    rule("math_block", r"<p>\[{}\]</p>")
    return parser
