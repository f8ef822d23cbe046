"""A question that waits for a click, and how it is drawn."""

from __future__ import annotations

import secrets
import threading
from dataclasses import dataclass, field
from typing import Literal

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]
from pygments.token import Token  # type: ignore[import-untyped]

from ctx_magic.execution.processes import SHELL
from ctx_magic.journal.events import Json
from ctx_magic.loop.console import visible
from ctx_magic.notebook.views.escaping import EMPTY, join, tag
from ctx_magic.tools.host import Action, Decision
from ctx_magic.workspace.secrets import redact

LANGUAGES = {"python": "python", "shell": SHELL}  # by an action's grant
CLASSES = {
    Token.Keyword: "keyword",
    Token.Literal.String: "string",
    Token.Literal.Number: "number",
    Token.Comment: "comment",
    Token.Generic.Inserted: "added",
    Token.Generic.Deleted: "removed",
}
WRAP = "white-space:pre-wrap"
VISIBLE_LINES = 12
MAX_BOLD_TITLE = 100  # characters
MAX_COLOURED = 20_000  # characters


@dataclass
class Question:
    """A question shown in the widget. `answered` is set once `answer` holds the response."""

    kind: Literal["approve", "ask", "confirm", "choose"]
    title: str
    html: Markup = EMPTY
    choices: dict[str, str] = field(default_factory=dict)  # a key -> its button's label
    code: str | None = None  # what the user may edit before it runs
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    answer: Json = field(default_factory=dict)
    answered: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def about(cls, action: Action) -> Question:
        """Return the question that asks the user to approve an action."""
        detail = visible(redact(action.detail))
        lines = detail.count("\n") + 1
        length = f" ({lines:,} lines)" if lines > VISIBLE_LINES else ""
        language = "diff" if detail.startswith("--- ") else LANGUAGES.get(action.grant, "text")
        html = tag("pre", coloured(detail, language), tabindex=0, style=WRAP) if detail else EMPTY
        code = redact(action.detail) if action.is_editable else None
        return cls("approve", f"{action.title}{length}?", html, code=code)

    def decision(self) -> Decision:
        """Return the answer to a request for approval."""
        choice, text = self.answer["choice"], self.answer["text"]
        if choice != "edited":
            return Decision(choice, text.strip())
        return Decision("once", edited=None if text == self.code else text)

    def part(self) -> Json:
        """Return the question as the script draws it."""
        title = visible(redact(self.title))
        shown = {"title": title, "html": escape(self.html), "choices": self.choices}
        is_long = len(title) > MAX_BOLD_TITLE
        return {"id": self.id, "kind": self.kind, "is_long": is_long, "code": self.code, **shown}

    def static_html(self) -> Markup:
        """Return the question for a cell in which it is answered through an input box."""
        title = tag(
            "div", visible(redact(self.title)), style="font-weight:600;white-space:pre-wrap"
        )
        style = "border-left:3px solid #f0b34e;margin:6px 0;padding-left:9px"
        return tag("div", title, self.html, class_="ctx-asked", style=style)

    def hear(self, action: Json) -> None:
        """Take the first answer to this question. Ignore any other."""
        if action["do"] == "answer" and action["id"] == self.id and not self.answered.is_set():
            self.answer = action
            self.answered.set()


def coloured(text: str, language: str) -> Markup:
    """Highlight the text's syntax, and keep every character in order."""
    name = language if len(text) <= MAX_COLOURED else "text"
    pieces = list(get_lexer_by_name(name, stripnl=False).get_tokens(text + "\n"))
    pieces[-1] = (pieces[-1][0], pieces[-1][1][:-1])  # lexers need the last line ended
    if "".join(piece for _, piece in pieces) != text:
        pieces = [(Token.Text, text)]
    kinds = [next((c for token, c in CLASSES.items() if kind in token), "") for kind, _ in pieces]
    return join(
        tag("span", escape(piece), class_=f"ctx-{kind or 'plain'}")
        for kind, (_, piece) in zip(kinds, pieces, strict=True)
    )
