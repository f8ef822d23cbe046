"""Markdown rules for the ways in which models write mathematics, beside `$x$`."""

from __future__ import annotations

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_BODY = r"(?:(?!\n[ \t]*\n)[\s\S]){1,4000}?"  # A formula holds no blank line.
# `\[1\]` is how Markdown escapes a reference, so it is not a formula.
BRACKETED = re.compile(
    rf"\\\((?P<inline>{_BODY})\\\)|\\\[(?![\d, ]+\\\])(?P<display>{_BODY})(?<!\\)\\\]"
)
_CLOSERS = {"$$": "$$", r"\[": r"\]"}


def mathematics_plugin(parser: MarkdownIt) -> None:
    """Add `\\(x\\)` and `\\[x\\]`, and let a displayed formula begin right under a line of text."""
    parser.inline.ruler.before("escape", "math_bracketed", _inline)
    parser.block.ruler.before("fence", "math_lines", _block, {"alt": ["paragraph"]})


def _inline(state: StateInline, silent: bool) -> bool:
    if not (match := BRACKETED.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        token = state.push("math_inline" if match["inline"] else "math_inline_double", "math", 0)
        token.content = match["inline"] or match["display"]
    state.pos = match.end()
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a formula of several lines as one block, or a line such as `+ b` would start a list."""
    first = state.src[state.bMarks[start] + state.tShift[start] : state.eMarks[start]]
    closer = _CLOSERS.get(first[:2])
    if closer is None or closer in first[2:] or state.is_code_block(start):
        return False
    for line in range(start + 1, end):
        if state.isEmpty(line):
            break
        if state.src[state.bMarks[line] : state.eMarks[line]].rstrip().endswith(closer):
            if not silent:
                text = state.getLines(start, line + 1, state.blkIndent, False)
                state.push("math_block", "math", 0).content = text.strip()[2:-2]
                state.line = line + 1
            return True
    return False
