"""Cutting a manuscript into statements, and hiding its results from the model.

Every number gets an id, and the model says which are results. So the guess at what may stay
visible only spares it a question, and never takes a number out of the check.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from ctx_magic.evidence.computed import relation_before
from ctx_magic.evidence.numbers import Figure, figures
from ctx_magic.evidence.sentences import Sentences
from ctx_magic.manuscript.document import Block, Passage, Table, Text
from ctx_magic.workspace.text import clip

_YEAR = re.compile(r"(?:19|20)\d\d")
_LEVEL = re.compile(r"(?:9[059]|80)\W{0,3}%\s?(?:CI|CrI|HDI|[Cc]onfidence|[Cc]redible)")
_NAME = r"(?:[A-Z][a-z]+|[A-Z][a-z]{1,3}\.)\s"  # as in "Model 2" and "Fig. 3"
_CAPTION = re.compile(r"\W*(?:\w+ )?(?:Tab|TAB|Fig|FIG)\w*\.?\s*[A-Z]?[\d.]*\d\W*(?=[A-Z]|\Z)")
_REFERENCES = re.compile(r"(?i)[\W\d]*(references|bibliography|(works|literature) cited)\W*")


@dataclass(eq=False)
class Slot:
    """A number of the manuscript. Its figure's positions are in its statement."""

    figure: Figure
    is_masked: bool
    id: int = 0


@dataclass(eq=False)
class Statement:
    """A sentence or a table's cell."""

    text: Text
    slots: list[Slot]
    place: str = ""  # in words for the author
    key: str = ""  # It stays the same while only the results change.

    @property
    def pattern(self) -> str:
        """The text with # for each result, be it written as an equality or a limit."""
        parts, position = [], 0
        for slot in self.slots:
            relation = relation_before(self.text.value, slot.figure)
            if slot.is_masked or relation:
                start = relation.start() if relation else slot.figure.start
                parts += [self.text.value[position:start].rstrip(" =+$\u00a0\u2009"), " #"]
                position = slot.figure.end
        pattern = "".join([*parts, self.text.value[position:]])
        return " ".join(pattern.replace("$", "").replace("*", "").split())

    def shown(self, asked: Container[Slot] = ()) -> str:
        """Return what the model sees, with ids for the numbers that it is asked about."""
        parts, position = [], 0
        for slot in self.slots:
            if slot in asked:
                mark = f"⟦{slot.id}⟧" if slot.is_masked else f"⟦{slot.id}: {slot.figure.text}⟧"
            else:
                mark = "#" if slot.is_masked else slot.figure.text
            before = self.text.value[position : slot.figure.start]
            parts += [re.sub(r"(?<![\w)])\+\Z", "", before), mark]
            position = slot.figure.end
        return "".join([*parts, self.text.value[position:]])


@dataclass
class Section:
    """A paragraph, whose one row holds its sentences, or a table with its rows of cells."""

    rows: list[list[Statement]]
    role: str
    widths: list[list[int]] = field(default_factory=list)  # of a table's cells
    caption: Section | None = None

    @property
    def statements(self) -> list[Statement]:
        return [statement for row in self.rows for statement in row]

    def shown(self, asked: Container[Slot]) -> str:
        if self.role != "table":
            opening = {"heading": "## ", "footnote": "Footnote: ", "caption": "Caption: "}
            return opening.get(self.role, "") + " ".join(s.shown(asked) for s in self.statements)
        return "\n".join(
            "| " + " ".join(f"{c.shown(asked)} {'|' * n}" for c, n in zip(*row, strict=True))
            for row in zip(self.rows, self.widths, strict=True)
        )


class Manuscript:
    """The statements of a document, each with its key."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        kept = list(_without_references(blocks))
        self.references = len(blocks) - len(kept)
        found = iter(_figures_in([text for block in kept for text in _texts(block)]))
        self.sections = [_section(block, found) for block in kept]
        self._name_statements()
        self.statements = [s for section in self.sections for s in section.statements if s.slots]
        self.slots = [slot for statement in self.statements for slot in statement.slots]

    def shown(self, asked: Sequence[Slot]) -> str:
        """Return the whole text if all is asked, or else the headings and what holds the slots."""
        wanted, shown = set(asked), set()
        for section in self.sections:
            has_slot = any(slot in wanted for s in section.statements for slot in s.slots)
            if has_slot or section.role == "heading" or len(asked) == len(self.slots):
                shown |= {id(section), id(section.caption)}
        return "\n\n".join(s.shown(wanted) for s in self.sections if id(s) in shown)

    def _name_statements(self) -> None:
        """Give each statement its place and key. What precedes alike ones tells them apart."""
        heading = ""
        for index, section in enumerate(self.sections):
            if section.role == "table":
                section.caption = _caption(self.sections, index)
                _name_cells(section)
                continue
            if section.role == "heading":
                heading = clip(" ".join(s.text.value for s in section.statements), 60)
            for statement in section.statements:
                statement.key = _without_label(statement.pattern)
                statement.place = f"{heading} (footnote)" if section.role == "footnote" else heading
        statements = [statement for section in self.sections for statement in section.statements]
        keys = [statement.key for statement in statements]
        counts, seen = Counter(keys), Counter[str]()
        for statement, previous in zip(statements, ["", *keys], strict=False):
            if counts[statement.key] > 1:
                key = f"{statement.key} [after: {clip(previous, 120)}]"
                seen[key] += 1
                statement.key = f"{key} [{seen[key]} of {counts[statement.key]}]"


def _without_references(blocks: Sequence[Block]) -> Iterator[Block]:
    """Leave out the paragraphs with a year that stand under a heading such as References."""
    is_listing = False
    for block in blocks:
        if isinstance(block, Table) or _is_caption(block) or block.role == "heading":
            is_listing = False
        if isinstance(block, Passage) and _REFERENCES.fullmatch(block.text.value):
            is_listing = True
        if not (is_listing and _YEAR.search(_texts(block)[0].value)):
            yield block


def _is_caption(passage: Passage) -> bool:
    return passage.role == "caption" or bool(_CAPTION.match(passage.text.value))


def _without_label(caption: str) -> str:
    """Drop "Table 2.", so that numbering the tables anew changes no key."""
    label = _CAPTION.match(caption)
    return caption[label.end() :] or caption if label else caption


def _texts(block: Block) -> list[Text]:
    if isinstance(block, Table):
        return [cell.text for row in block.rows for cell in row]
    return [block.text.cut(*span) for span in Sentences(block.text.value).spans]


def _figures_in(texts: list[Text]) -> list[tuple[Text, list[Figure]]]:
    """Return each text with its figures. All are read at once, to learn the decimal mark."""
    opening = "\n; "  # A cell that begins a line could be taken for a list's numbering.
    starts = list(accumulate((len(opening) + len(t.value) for t in texts), initial=len(opening)))
    found: list[tuple[Text, list[Figure]]] = [(text, []) for text in texts]
    for figure in figures("".join(opening + text.value for text in texts)):
        index = bisect_right(starts, figure.start) - 1
        shift = starts[index]
        found[index][1].append(replace(figure, start=figure.start - shift, end=figure.end - shift))
    return found


def _section(block: Block, found: Iterator[tuple[Text, list[Figure]]]) -> Section:
    def statement(role: str) -> Statement:
        text, numbers = next(found)
        return Statement(text, [Slot(f, not _is_visible(text.value, f, role)) for f in numbers])

    if isinstance(block, Passage):
        role = "caption" if _is_caption(block) else block.role
        return Section([[statement(role) for _ in _texts(block)]], role)
    rows = [
        [statement("cell" if row and column else "label") for column in range(len(cells))]
        for row, cells in enumerate(block.rows)
    ]
    return Section(rows, "table", [[cell.width for cell in row] for row in block.rows])


def _is_visible(text: str, figure: Figure, role: str) -> bool:
    """Whether it looks like a threshold, a confidence level, a year or a label."""
    before = text[max(0, figure.start - 80) : figure.start]
    if relation_before(text, figure) or _LEVEL.match(text, figure.start):
        return True
    if before.rstrip(" $").endswith("=") or role == "cell":
        return False
    if role == "label":
        return before.count("(") <= before.count(")") or bool(_YEAR.fullmatch(figure.text))
    # A sentence's first word has its capital anyway.
    opening = r"(?:[a-z,;] |\()" if role in ("prose", "footnote") else ""
    is_label = re.fullmatch(r"\d\d?", figure.text) and re.search(rf"{opening}{_NAME}\Z", before)
    return bool(_YEAR.fullmatch(figure.text) or (is_label and not figure.is_percent))


def _caption(sections: list[Section], index: int) -> Section | None:
    """Return the caption above a table, or else the one below."""
    taken = {id(section.caption) for section in sections[:index]}
    above, below = sections[max(0, index - 2) : index], sections[index + 1 : index + 2]
    if len(above) == 2 and above[0].role == "caption" and above[1].role == "prose":
        label = " ".join(statement.text.value for statement in above[0].statements)
        if _CAPTION.fullmatch(label):  # APA puts the title in a paragraph below the label.
            return above[1]
    near = (s for s in [*above[-1:], *below] if s.role == "caption" and id(s) not in taken)
    return next(near, None)


def _name_cells(table: Section) -> None:
    """Give each cell a key of its table's caption, its row and its column."""
    sentences = table.caption.statements if table.caption else []
    caption = clip(_without_label(" ".join(s.pattern for s in sentences)), 120)
    title = clip(" ".join(sentence.text.value for sentence in sentences), 60) or "A table"
    columns: dict[int, list[Statement]] = {}
    group, stub, is_header = "", "", True
    for number, (cells, widths) in enumerate(zip(table.rows, table.widths, strict=True)):
        if not cells:
            continue
        above = table.widths[number - 1] if number else []
        is_subheading = (len(above) > 1 and max(above) > 1) or not cells[0].text.value
        is_header = is_header and (number == 0 or is_subheading)
        if not any(cell.text.value for cell in cells[1:]):
            group = cells[0].pattern
        stub = "" if is_header else cells[0].pattern or stub  # It may be merged with that above.
        words = [c.pattern for c in cells[1:2] if not (c.slots or is_header)]
        row = ", ".join(filter(None, dict.fromkeys([group, stub, *words])))
        for cell, start, width in zip(cells, accumulate(widths, initial=0), widths, strict=False):
            heads = [head for head in columns.get(start, ()) if head.text.value]
            cell.key = " | ".join([caption, row, ", ".join(h.pattern for h in heads), cell.pattern])
            column = re.sub(r"[$*]", "", ", ".join(head.text.value for head in heads))
            cell.place = " › ".join(filter(None, [title, row, column]))
            if is_header:
                for covered in range(start, start + width):
                    columns.setdefault(covered, []).append(cell)
