"""An export as a text file: a Python script in the percent format, or a Quarto document.

Neither holds outputs. Only what was a code cell can run, whatever the Markdown cells say.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager
from markdown_it import MarkdownIt

from ctx_magic.export.prose import fenced
from ctx_magic.workspace.files import digest

SUFFIXES = (".py", ".qmd")
_STAMP = re.compile(rb"(?m)^# Exported by ctx-magic, and not edited while its hash is (\w+)\.\n")
_JOINER = "\u2060"  # It is invisible.
# After a brace, these can make Quarto run code, include a file or give an element a script.
_ACTIVE = re.compile(r"[`~]\s*\{|\{\{|[A-Za-z]{2}=")


def as_text(cells: list[Any], suffix: str) -> bytes:
    """Return the cells in the format of this suffix, with a hash that tells of later edits."""
    if suffix == ".py":
        opening, body = "", "\n" + "\n\n".join(map(_in_script, cells)) + "\n"
    else:
        opening = "---\n"
        body = "jupyter: python3\n---\n\n" + "\n\n".join(map(_in_quarto, cells)) + "\n"
    stamp = digest((opening + body).encode())[:12]
    line = f"# Exported by ctx-magic, and not edited while its hash is {stamp}.\n"
    return (opening + line + body).encode()


def is_unedited(data: bytes) -> bool:
    """Whether this is a text export as it was written."""
    data = data.replace(b"\r\n", b"\n")
    found = _STAMP.search(data)
    return found is not None and digest(data.replace(found[0], b"", 1))[:12] == found[1].decode()


def how_to_run(name: str, data: bytes) -> str:
    """Return a sentence with the command that runs a text export, or with what stops it."""
    if not name.endswith(".py"):
        return f'Render it with: quarto render "{name}"'
    try:
        compile(data, name, "exec", dont_inherit=True)
    except SyntaxError as error:  # A cell may await, for example.
        return f"It runs only cell by cell, because of line {error.lineno}: {error.msg}."
    names = {node.id for node in ast.walk(ast.parse(data)) if isinstance(node, ast.Name)}
    program = "ipython" if names & {"get_ipython", "display"} else "python"
    return f'Run it with: {program} "{name}"'


def _has_failed(cell: Any) -> bool:
    return "raises-exception" in cell.metadata.get("tags", ())


def _in_script(cell: Any) -> str:
    if cell.cell_type != "code":
        return f"# %% [markdown]\n{_commented(cell.source)}"
    code = TransformerManager().transform_cell(cell.source).rstrip()
    return f"# %%\n{_forgiven(code) if _has_failed(cell) else code}"


def _commented(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.replace("\0", "").splitlines())


def _forgiven(code: str) -> str:
    """Return code that failed, such that it does what it did and lets the script go on."""
    try:
        nodes = ast.walk(ast.parse(code))
    except (SyntaxError, ValueError):
        return _commented(f"This failed, since it is not valid Python:\n{code}")
    texts = (node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr))
    in_texts = {n for text in texts for n in range(text.lineno, text.end_lineno or 0)}
    lines = [line if n in in_texts else f"    {line}" for n, line in enumerate(code.split("\n"))]
    handler = 'except (Exception, SystemExit) as _error:\n    print("Failed:", repr(_error))'
    return "\n".join(["try:  # This failed when it was recorded.", *lines, handler])


def _in_quarto(cell: Any) -> str:
    if cell.cell_type == "code":
        option = "#| error: true\n" if _has_failed(cell) else ""
        return fenced(option + cell.source, "{python}")
    paragraphs = _with_fences_closed(cell.source).split("\n\n")
    text = "\n\n".join(
        p.replace("{", "{" + _JOINER) if _ACTIVE.search(p) else p for p in paragraphs
    )
    return re.sub(r"(?m)(?<!-)---(?=\s*$)", "----", text)  # Three would open a block of settings.


def _with_fences_closed(markdown: str) -> str:
    """Close a block of code that is left open, since it would swallow the cells below."""
    last = MarkdownIt().parse(f"{markdown}\n\nThe next cell")[-1]
    return f"{markdown}\n{last.markup}" if last.type == "fence" else markdown
