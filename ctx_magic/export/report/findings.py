"""The body of a report, from the conversation's answers or from one file that the agent wrote."""

from __future__ import annotations

import base64
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter

from ctx_magic.evidence import claims
from ctx_magic.evidence.marking import MARK
from ctx_magic.evidence.report_files import bindings_in, version, with_written
from ctx_magic.evidence.shown import is_map, of_last_run, shown_in
from ctx_magic.evidence.tracing import Number
from ctx_magic.evidence.verdicts import Judge
from ctx_magic.export.report.document import Document, parser, plain, table
from ctx_magic.export.report.input_files import changed_since
from ctx_magic.journal.events import Child, Citation, End, Event, Observation, Prompt
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.loop.result import Result
from ctx_magic.replay.recordings import last_prompt
from ctx_magic.sources.documents.marks import replaced
from ctx_magic.subagents.maps.rows import Row, as_text
from ctx_magic.subagents.results import Results
from ctx_magic.workspace.paths import STORE, Workspace
from ctx_magic.workspace.text import clip, some

PICTURES = (".png", ".jpg", ".jpeg")
MAX_HEADING = 140  # characters of a prompt
MAX_ROWS = 500
AFTER_OTHER_CELLS = "This answer followed other questions or answers than those above it."
NOT_CHECKED = "it was not there when the quotations were checked"
_IMAGE = re.compile(r"!\[([^\]\n]*)\]\(<?([^)>\n]+?)>?(?: \"[^\"\n]*\")?\)")


class ReportBody:
    """Adds the findings of one branch to a document."""

    def __init__(
        self, document: Document, branch: list[Event], store: Store, workspace: Workspace
    ) -> None:
        self._document, self._branch = document, branch
        self._store, self._workspace = store, workspace
        self.reviews: list[str] = []  # sentences on what people corrected
        self.is_out_of_date = False
        self._embedded: set[str] = set()  # the picture files that are in the document

    def add_answers(self, stale: Mapping[float, list[str]]) -> None:
        """Add each finished run. `stale` gives, by its prompt's time, what has changed since."""
        for index, end in enumerate(self._branch):
            if isinstance(end, End) and end.status == "done":
                branch = self._branch[: index + 1]
                self._add_run(branch, end, stale.get(last_prompt(branch).time, []))

    def label(self, what: str, events: list[Event], stale: list[str]) -> None:
        """Say so if the answer or report that these events led to may be out of date."""
        changed = changed_since(events, self._branch, self._workspace.root)
        if news := some(stale or [f"{name} has changed since" for name in changed]):
            self._document.blocks.append(f"**This {what} may be out of date:** {plain(news)}.")
            self.is_out_of_date = True

    def add_file(self, path: Path, text: str) -> None:
        """Add a report file as it is now. Its numbers are traced anew, since it may be edited."""
        name = self._workspace.name(path)
        ends = [event for event in self._branch if isinstance(event, End)]
        citations = [c for end in ends for c in end.citations if c.report == name]
        shown = shown_in(self._branch, self._workspace.root, names_prompts=True)
        judge = Judge(with_written(shown, [name], self._store), citations)
        numbers = judge.in_text(text, bindings_in(name, text, self._branch, self._store))
        if title := re.match(r"\s*# +(.+)", text):
            self._document.title = title[1]
        else:
            self._document.blocks.append(f"# {plain(self._document.title)}")
        self._document.blocks.append(self._marked(text, numbers, citations, path.parent, 0))

    def _add_run(self, branch: list[Event], end: End, stale: list[str]) -> None:
        events, blocks = of_last_run(branch), self._document.blocks
        prompts = [e for e in branch if isinstance(e, Prompt) and not e.continues]
        blocks.append(f"## {len(prompts)}. {plain(_heading(prompts[-1].text))}")
        if prompts[-1].copied:
            blocks.append(f"**{AFTER_OTHER_CELLS}**")
        self.label("answer", events, stale)
        if is_map(events):  # From the path of its results on, the text is meant for the model.
            summary = takewhile(lambda line: f"{STORE}/" not in line, end.text.splitlines())
            blocks += [plain("\n".join(summary)), *self._items(events)]
            return
        shown = shown_in(branch, self._workspace.root, names_prompts=True)
        numbers = claims.stated(branch, self._store, end, shown=shown)
        numbers = [number for number in numbers if not number.report]
        citations = [citation for citation in end.citations if not citation.report]
        values = claims.delivered(events)
        if not claims.is_only_value(end.text, values):
            own = [number for number in numbers if not number.key]
            blocks.append(self._marked(end.text, own, citations, self._workspace.root, 2))
        if values:
            rows = list(self._value_rows(values[0], numbers, citations))
            blocks.append(table(["Field", "Value"], rows))
        blocks += self._figures(events)
        if end.coverage:
            blocks.append(f"*Coverage: {plain(end.coverage)}.*")

    def note_reviews(self) -> None:
        """Note what people corrected in each map, on which a draft may rest."""
        for index, end in enumerate(self._branch):
            if isinstance(end, End) and is_map(events := of_last_run(self._branch[: index + 1])):
                self._reviewed(events)

    def _reviewed(self, events: list[Event]) -> tuple[Results, list[Row]]:
        """Return a map's results with people's corrections, and note those."""
        children = {
            e.position: e for e in events if isinstance(e, Child) and e.position is not None
        }
        labels = [
            (children[position].label if position in children else "") or position
            for position in range(max(children) + 1)
        ]
        has_values = any(child.value is not None for child in children.values())
        results = Results(Result.of(events, None), labels, TypeAdapter(Any) if has_values else None)
        rows = results.kept_in(self._workspace.root).rows()
        states = Counter(cell.state for row in rows for cell in row.cells.values())
        states["corrected"] = sum(len(row.corrected) for row in rows)  # Some need a recheck.
        if states["corrected"] or states["accepted"]:
            self.reviews.append(
                f"Of the values in a table of {len(rows):,} items, a person corrected "
                f"{states['corrected']:,} and accepted {states['accepted']:,}."
            )
        return results, rows

    def _items(self, events: list[Event]) -> Iterator[str]:
        """Yield a map's results as a table, with its evidence and people's corrections."""
        results, rows = self._reviewed(events)
        names = results.fields
        lines = [
            [plain(row.label), *(self._field(row, name, result.numbers) for name in names)]
            for row, result in zip(rows[:MAX_ROWS], results, strict=False)
        ]
        yield table(["Item", *map(plain, names)], lines)
        if len(rows) > MAX_ROWS:
            yield f"These are the first {MAX_ROWS} of {len(rows):,} items."

    def _field(self, row: Row, name: str, numbers: list[Number]) -> str:
        if not (cell := row.cells.get(name)):
            return "" if row.status == "done" else plain(f"[{row.status}]")
        text = plain(clip(as_text(cell.value), 400))
        # A typed field's own evidence covers its numbers, but a quotation in free text does not.
        failed = [n.text for n in numbers if n.has_failed and not (n.key or n.report)]
        if name == "text" and failed:
            text += " " + plain(f"[no source: {some(failed)}]")
        if cell.citation and cell.citation.quote and cell.state != "corrected":
            text += self._document.footnote(cell.citation)  # One that failed is counted too.
        if cell.state == "verified":
            return text
        return f"{text} {plain(f'[{cell.state}]')}" if cell.state else text

    def _marked(
        self,
        text: str,
        numbers: Sequence[Number],
        citations: Sequence[Citation],
        folder: Path,
        depth: int,
    ) -> str:
        """Return a model's Markdown with marks for its numbers, citations and pictures.

        Those are added to the document. The headings are moved `depth` levels lower.
        """

        def picture(found: re.Match[str]) -> str:
            path = self._workspace.resolve(str(folder / unquote(MARK.sub("", found[2]))))
            mark = ""
            if self._workspace.holds(path) and path.suffix.lower() in PICTURES and path.is_file():
                self._embedded.add(self._workspace.name(path))
                mark = self._document.picture(path.read_bytes(), found[1])
            return f"\n\n{mark}\n\n" if mark else plain(f"[image: {found[1] or found[2]}]")

        text = self._document.marks.insert(text, [(n.start + len(n.text), n) for n in numbers])
        text = _IMAGE.sub(picture, self._with_footnotes(text, citations))
        return _nested(text, depth)

    def _with_footnotes(self, text: str, citations: Sequence[Citation]) -> str:
        verdicts = {(citation.source, citation.quote): citation for citation in citations}

        def footnote(source: str, quote: str) -> str:
            unchecked = Citation(source=source, quote=quote, problem=NOT_CHECKED)
            return self._document.footnote(verdicts.get((source, quote), unchecked))

        return replaced(re.sub(r" +(?=\[source:)", "", text), footnote)

    def _value_rows(
        self, value: object, numbers: list[Number], citations: list[Citation]
    ) -> Iterator[list[str]]:
        for key, leaf in claims.leaves(value):
            own = [(n.start + len(n.text), n) for n in numbers if n.key == key]
            text = leaf if isinstance(leaf, str) else json.dumps(leaf).removesuffix(".0")
            text = self._with_footnotes(self._document.marks.insert(text, own), citations)
            pieces = re.split(f"({MARK.pattern}| )", " ".join(text.split()))
            cell = "".join(p if p == " " or MARK.match(p) else plain(p) for p in pieces)
            yield [plain(key), cell]

    def _figures(self, events: list[Event]) -> Iterator[str]:
        """Yield the pictures that a run saved, and the plots of the steps that saved none."""
        for name, state in {c.path: c.after for c in changes_in(events)}.items():
            is_new = name.lower().endswith(PICTURES) and name not in self._embedded
            if is_new and (data := version(self._store, name, state)):
                yield self._document.picture(data, name)
        for step in events:
            if isinstance(step, Observation) and step.tool == "python_run":
                has_saved = any(c.path.lower().endswith(PICTURES) for c in step.trace.changes)
                for image in () if has_saved else step.images:
                    yield self._document.picture(base64.b64decode(image.data), "")


def _heading(prompt: str) -> str:
    """Return the prompt as a heading, cut at a sentence or a word if it is too long."""
    if len(words := " ".join(prompt.split())) <= MAX_HEADING:
        return words
    sentences = re.match(r".*[.?!](?= [A-Z])", words[:MAX_HEADING])
    return sentences[0] if sentences else words[:MAX_HEADING].rsplit(" ", 1)[0] + "…"


def _nested(text: str, depth: int) -> str:
    """Return Markdown fit to go in a section `depth` levels deep.

    Its headings are lowered, and a code block that was left open is closed.
    """
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    tokens = parser().parse("\n".join([*lines, "", "end"]))
    headings = [t for t in tokens if t.type == "heading_open" and t.markup.startswith("#")]
    top = min((len(token.markup) for token in headings), default=0)
    for token in headings if depth else ():
        assert token.map
        level = min(6, len(token.markup) - top + depth + 1)
        lines[token.map[0]] = lines[token.map[0]].replace(token.markup, "#" * level, 1)
    if tokens[-1].type == "fence":
        lines.append(tokens[-1].markup)
    return "\n".join(lines)
