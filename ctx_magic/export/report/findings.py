"""The body of a report, from the conversation's answers or from one file that the agent wrote."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ctx_magic.evidence import claims
from ctx_magic.evidence.marking import MARK
from ctx_magic.evidence.report_files import bindings_in, with_written
from ctx_magic.evidence.shown import is_map, of_last_run, shown_in
from ctx_magic.evidence.tracing import Number
from ctx_magic.evidence.verdicts import Judge
from ctx_magic.export.report import draft, map_tables, pictures
from ctx_magic.export.report.document import Document, plain, table
from ctx_magic.export.report.input_files import changed_since
from ctx_magic.export.report.tree import as_section
from ctx_magic.journal.events import Citation, End, Event, Prompt
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import has_other_history, last_prompt, opens_run
from ctx_magic.sources.documents.marks import replaced
from ctx_magic.subagents.maps import results_file
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.text import some

MAX_HEADING = 140  # characters of a prompt
AFTER_OTHER_CELLS = "This answer followed other questions or answers than those above it."
NOT_CHECKED = "it was not there when the quotations were checked"


class ReportBody:
    """Adds the findings of one branch to a document."""

    def __init__(
        self,
        document: Document,
        branch: list[Event],
        conversation: Conversation,
        workspace: Workspace,
    ) -> None:
        self._document, self._branch, self._workspace = document, branch, workspace
        self._store, self._journal = conversation.store, conversation.journal
        self.is_out_of_date = False

    def add_answers(self, stale: Mapping[float, list[str]]) -> None:
        """Add each finished run. `stale` gives, by its prompt's time, what has changed since."""
        for index, end in enumerate(self._branch):
            if isinstance(end, End) and end.status == "done":
                branch = self._branch[: index + 1]
                prompt = last_prompt(branch)
                if not prompt.is_fix:
                    self._add_run(branch, end, stale.get(prompt.time, []))

    def _label(self, what: str, events: list[Event], stale: list[str]) -> None:
        """Say so if the answer or report that these events led to may be out of date."""
        changed = changed_since(events, self._branch, self._workspace.root)
        if news := some(stale or [f"{name} has changed since" for name in changed]):
            self._document.blocks.append(f"**This {what} may be out of date:** {plain(news)}.")
            self.is_out_of_date = True

    def add_draft(self, path: Path, stale: Mapping[float, list[str]]) -> None:
        """Add a draft as it is now. Its numbers are traced anew, since it may be edited."""
        text = draft.text_of(path, self._branch, self._workspace, self._document)
        name = self._workspace.name(path)
        ends = [event for event in self._branch if isinstance(event, End)]
        citations = [c for end in ends for c in end.citations if c.report == name]
        shown = shown_in(self._branch, self._workspace.root, names_prompts=True)
        judge = Judge(with_written(shown, [name], self._store), citations)
        numbers = judge.in_text(text, bindings_in(name, text, self._branch, self._store))
        changes = {new for e in self._branch if opens_run(e) for new in stale.get(e.time, ())}
        self._label("report", self._branch, sorted(changes))
        marked = self._marked(text, numbers, citations)
        self._document.blocks.append(draft.body_of(marked, self._document))
        for index, end in enumerate(self._branch):
            if isinstance(end, End) and is_map(events := of_last_run(self._branch[: index + 1])):
                results = map_tables.results_of(events, self._workspace.root)
                map_tables.disclose(self._document, results.rows())

    def _add_run(self, branch: list[Event], end: End, stale: list[str]) -> None:
        events, blocks = of_last_run(branch), self._document.blocks
        prompts = [e for e in branch if isinstance(e, Prompt) and not e.continues]
        blocks.append(f"## {len(prompts)}. {_with_code(_heading(prompts[-1].text))}")
        if has_other_history(self._journal, prompts[-1], prompts[-1].parent):
            blocks.append(f"**{AFTER_OTHER_CELLS}**")
        self._label("answer", events, stale)
        if is_map(events):
            summary = results_file.for_people(end.text)
            results = map_tables.results_of(events, self._workspace.root)
            rows = results.rows()
            map_tables.disclose(self._document, rows)
            blocks += [plain(summary), *map_tables.blocks(self._document, results, rows)]
            return
        shown = shown_in(branch, self._workspace.root, names_prompts=True)
        numbers = claims.stated(branch, self._store, end, shown=shown)
        numbers = [number for number in numbers if not number.report]
        citations = [citation for citation in end.citations if not citation.report]
        values = claims.delivered(events)
        if not claims.is_only_value(end.text, values):
            own = [number for number in numbers if not number.key]
            blocks.append(as_section(self._marked(end.text, own, citations), 3))
        if values:
            blocks.append(table(["Field", "Value"], self._fields(values[0], numbers, citations)))
        blocks += pictures.outputs(self._document, events, self._store)
        if end.coverage:
            blocks.append(f"*Coverage: {plain(end.coverage)}.*")

    def _marked(self, text: str, numbers: Sequence[Number], citations: Sequence[Citation]) -> str:
        """Return a model's text with marks for its citations and for the numbers that failed."""
        verdicts = {(citation.source, citation.quote): citation for citation in citations}

        def mark(source: str, quote: str) -> str:
            unchecked = Citation(source=source, quote=quote, problem=NOT_CHECKED)
            return self._document.marks.add(verdicts.get((source, quote), unchecked))

        text = self._document.with_failures(text, numbers)
        return replaced(re.sub(r" +(?=\[source:)", "", text), mark)

    def _fields(
        self, value: object, numbers: list[Number], citations: list[Citation]
    ) -> Iterator[list[str]]:
        for key, leaf in claims.leaves(value):
            text = leaf if isinstance(leaf, str) else json.dumps(leaf).removesuffix(".0")
            text = self._marked(text, [n for n in numbers if n.key == key], citations)
            pieces = re.split(f"({MARK.pattern}| )", " ".join(text.split()))
            cell = "".join(p if p == " " or MARK.match(p) else plain(p) for p in pieces)
            yield [plain(key), cell]


def _heading(prompt: str) -> str:
    """Return the prompt as a heading, cut at a sentence or a word if it is too long."""
    if len(words := " ".join(prompt.split())) <= MAX_HEADING:
        return words
    sentences = re.match(r".*[.?!](?= [A-Z])", words[:MAX_HEADING])
    return sentences[0] if sentences else words[:MAX_HEADING].rsplit(" ", 1)[0] + "…"


def _with_code(words: str) -> str:
    """Return Markdown that shows the words as they are, but for code between backticks."""
    pieces = re.split(r"(`[^`]+`| )", MARK.sub("", words))
    return "".join(
        p if re.fullmatch(r"`[^`]+`| ", p) else plain(p).replace("{", r"\{") for p in pieces
    )
