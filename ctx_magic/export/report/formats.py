"""Has pandoc write a report's tree, once nothing is left in it that could run or be fetched."""

from __future__ import annotations

import base64
import io
import json
import re
import unicodedata
import zipfile
from functools import partial
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.export.report.document import Document
from ctx_magic.export.report.tree import NO_ATTRIBUTES, node
from ctx_magic.sources.documents import office_xml, pandoc
from ctx_magic.sources.documents.file_types import identify
from ctx_magic.sources.documents.pandoc import Node
from ctx_magic.workspace.files import REPORT

OPTIONS = {
    ".docx": ["--to=docx", "--shift-heading-level-by=-1", "--reference-doc=template.docx"],
    ".html": ["--to=html", "--mathml", "--include-in-header=head.html", "-Mdocument-css=false"],
    ".md": [
        "--to=commonmark+pipe_tables+footnotes+strikeout+tex_math_dollars",
        *("--template=report.md", "--reference-links"),
    ],
    ".tex": ["--to=latex-smart", "--shift-heading-level-by=-1", "--include-in-header=head.tex"],
}
TEMPLATES = Path(__file__).with_name("templates")
STYLES = "word/styles.xml"
TABLE_TEXT = b"""<w:style w:type="paragraph" w:customStyle="1" w:styleId="TableText">
<w:name w:val="Table Text"/><w:basedOn w:val="Compact"/><w:rPr><w:sz w:val="18"/></w:rPr>
</w:style></w:styles>"""
LINE = 80  # characters: a table with longer rows has its cells wrapped


def files(
    tree: Node, path: Path, templates: dict[str, bytes], document: Document
) -> dict[Path, bytes]:
    """Return the report's files: that at `path`, and for LaTeX its figures."""
    suffix, written = path.suffix.lower(), dict[Path, bytes]()
    tree = pandoc.rewritten(tree, _inert)
    if suffix == ".tex":
        tree = pandoc.rewritten(tree, partial(_for_latex, path=path, figures=written))
    _rewrite_formulas(tree, document)
    if suffix in (".md", ".docx"):
        tree = pandoc.rewritten(tree, _for_markdown if suffix == ".md" else _for_word)
    given = {file.name: file.read_bytes() for file in TEMPLATES.iterdir()}
    options = ["--from=json", "--standalone", "--wrap=none", *OPTIONS[suffix]]
    if suffix == ".docx":
        given["template.docx"] = _word_template(templates)
    data = pandoc.run(json.dumps(tree).encode(), *options, given=given).data
    if suffix != ".docx":
        return written | {path: data + (b"% " if suffix == ".tex" else b"\n") + REPORT + b"\n"}
    with zipfile.ZipFile(buffer := io.BytesIO(data), "a") as archive:
        archive.comment = REPORT
    return {path: buffer.getvalue()}


def _word_template(templates: dict[str, bytes]) -> bytes:
    """Return the user's template or pandoc's, with any style that it lacks and tables need."""
    usual = pandoc.run(b"", "--to=docx").data
    name, template = next(iter(templates.items()), ("", usual))
    is_word = identify(io.BytesIO(template), "").kind == "docx"
    if not (is_word and STYLES in (parts := office_xml.unpacked(template))):
        raise AgentError(f"{name} is not a Word template. Save it as .docx or .dotx.")
    styles = office_xml.parse(parts[STYLES])
    names = {_name_of(style) for style in styles.iter("{*}style")}
    needed = office_xml.parse(
        office_xml.unpacked(usual)[STYLES].replace(b"</w:styles>", TABLE_TEXT)
    )
    styles.extend(style for style in needed.findall("{*}style") if _name_of(style) not in names)
    with zipfile.ZipFile(io.BytesIO(template)) as archive:  # It may have a logo.
        parts = {name: archive.read(name) for name in parts}
    return office_xml.packed(parts | {STYLES: office_xml.serialize(styles)})


def _name_of(style: object) -> str:
    return office_xml.attribute(style, "name", "val").lower()


def _inert(part: Node) -> list[Node]:
    match part:
        case {"t": "RawInline" | "RawBlock"}:  # Only a displayed table's style sheet gives one.
            return []
        case {"t": "Plain" | "Para", "c": []}:  # Word would join the tables on either side of it.
            return []
        case {"t": "Link", "c": [_, label, [address, _]]} if not re.match("https?://", address):
            return list(label)  # Other links could run, or would break outside the workspace.
        case {"t": "Table", "c": [_, _, columns, head, bodies, _]}:
            _set_widths(columns, [*head[1], *(row for body in bodies for row in body[3])])
    return [part]


def _set_widths(columns: list[list[Node]], rows: list[list[list[Node]]]) -> None:
    """Share the page among a wide table's columns, each by its longest word and longest cell."""
    needs = [1.0] * len(columns)
    for _, cells in rows:
        for index, cell in enumerate(cells if len(cells) == len(columns) else ()):
            words = pandoc.words(pandoc.rewritten(cell, lambda n: [n] * (n.get("t") != "Note")))
            longest = max(map(len, words.split()), default=0)
            needs[index] = max(needs[index], 4 + max(longest, min(len(words), LINE / 2)))
    for column, need in zip(columns, needs, strict=True):
        is_wide = sum(needs) > LINE or max(needs) > LINE / 2
        column[1] = node("ColWidth", need / sum(needs)) if is_wide else {"t": "ColWidthDefault"}


def _rewrite_formulas(tree: Node, document: Document) -> None:
    """Replace each formula with pandoc's own TeX for it, or with code if pandoc cannot parse it.

    LaTeX would run whatever a formula holds. What comes back from Word's equations is only maths.
    """
    if not (formulas := [part for part in pandoc.nodes(tree) if part["t"] == "Math"]):
        return
    blocks = []
    for _, tex in (formula["c"] for formula in formulas):
        tex = re.sub(r"\\(?:mathrm|operatorname)(?=\{\w+\})", r"\\text", tex)  # so it stays upright
        tex = re.sub(r"(?<!\\)%", r"\\%", tex)  # A model means per cent, and not a comment.
        blocks.append(node("Para", [node("Str", "x"), node("Math", [{"t": "InlineMath"}, tex])]))
    source = json.dumps(tree | {"meta": {}, "blocks": blocks}).encode()
    equations = pandoc.read(pandoc.run(source, "--from=json", "--to=docx").data, "docx")["blocks"]
    for formula, equation in zip(formulas, equations, strict=True):
        kind, tex = formula["c"]
        if equation["c"][-1]["t"] == "Math":
            formula["c"] = [kind, equation["c"][-1]["c"][1]]
        else:
            formula.update(node("Code", [NO_ATTRIBUTES, tex.strip()]))
            document.leave_out(f"the typesetting of {tex.strip()[:40]}")


def _for_latex(part: Node, path: Path, figures: dict[Path, bytes]) -> list[Node]:
    match part:
        case {"t": "Image", "c": [_, _, target]}:
            stem = re.sub(r"[^A-Za-z0-9]", "-", path.stem)
            file = path.with_name(f"{stem}-figure-{len(figures) + 1}.png")
            figures[file] = base64.b64decode(target[0].partition(",")[2]) + REPORT
            target[0] = file.name
        case {"t": "Span", "c": [[_, ["mark"], _], words]}:  # Highlighting needs a rare package.
            return [node("Strong", words)]
        case {"t": "Str", "c": words} if not words.isascii():
            return [_in_tex_fonts(letter) for letter in words]
    return [part]


def _in_tex_fonts(letter: str) -> Node:
    """Return a letter in a form that TeX's fonts have. Greek and most signs are only in maths."""
    form, is_common = unicodedata.decomposition(letter), letter <= "ÿ"
    if form.startswith(("<super>", "<sub>")) and not is_common:
        level = "Superscript" if form.startswith("<super>") else "Subscript"
        return node(level, list(map(_in_tex_fonts, unicodedata.normalize("NFKC", letter))))
    is_sign = unicodedata.category(letter) == "Sm" or "Α" <= letter <= "ω" or letter in "′″"
    if letter == "✓":
        return node("RawInline", ["latex", r"\(\checkmark\)"])
    if is_sign and not is_common:
        return node("Math", [{"t": "InlineMath"}, letter])
    return node("Str", " " if letter in "\u2009\u200a\u202f" else letter)


def _for_word(part: Node) -> list[Node]:
    match part:
        case {"t": "Math", "c": [kind, tex]} if re.findall(r"\\begin\{(\w+)", tex) == ["aligned"]:
            return [node("Math", [kind, tex.replace(" & ", " ")])]  # LibreOffice would show "∧".
        case {"t": "Table", "c": [*start, head, bodies, foot]}:
            return [
                node("Table", [*start, *pandoc.rewritten([head, bodies, foot], _as_table_text)])
            ]
    return [part]


def _as_table_text(part: Node) -> list[Node]:
    style = ["", [], [["custom-style", "Table Text"]]]
    return [node("Div", [style, [node("Para", part["c"])]]) if part.get("t") == "Plain" else part]


def _for_markdown(part: Node) -> list[Node]:
    match part:
        case {"t": "Figure", "c": [_, [_, [caption]], [image]]}:
            return [node("Para", image["c"]), node("Para", caption["c"])]
        case {"t": "Span" | "Div", "c": [_, content]}:
            return list(content)
        case {"t": "Math", "c": [kind, tex]}:  # A viewer without formulas would read markup there.
            return [node("Math", [kind, re.sub(r"<(?=\S)|\](?=[(\[])", r"\g<0> ", tex)])]
    return [part]
