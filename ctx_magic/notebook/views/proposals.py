"""The output that offers a run's changes to cells. The extension draws it with buttons."""

from __future__ import annotations

from difflib import SequenceMatcher

from ctx_magic.export.prose import fenced
from ctx_magic.journal.events import Json, Proposal
from ctx_magic.loop.console import visible
from ctx_magic.notebook.views import markup
from ctx_magic.notebook.views.escaping import join, unbroken
from ctx_magic.tools.proposals import title

MIME = "application/vnd.ctx-magic.proposals+json"


def offer(proposals: list[Proposal]) -> Json:
    """Other front ends show the lines that differ, and the whole new text to copy."""
    html, markdown, plain = [], [], []
    for proposal in proposals:
        heading, text = f"{title(proposal)} is proposed", visible(proposal.after)
        changed = [visible(line) for line in _lines(proposal) if not line.startswith(" ")]
        diff = "" if proposal.is_new else markup.diff("\n".join(["It differs in:", *changed]))
        html += [markup.heading(heading), markup.verbatim(text, "code"), diff]
        markdown += [f"**{heading}**", fenced(text)]
        plain += [f"{heading}:", text]
    return {
        MIME: {"proposals": list(map(_for_extension, proposals))},
        "text/html": unbroken(markup.card(join(html))),
        "text/markdown": "\n\n".join(markdown),
        "text/plain": "\n".join(plain),
    }


def _for_extension(proposal: Proposal) -> Json:
    """The extension gets both texts from the lines that it shows, so it applies nothing unseen."""
    fields = proposal.model_dump(include={"id", "cell", "kind"})
    return fields | {"title": title(proposal), "is_new": proposal.is_new, "lines": _lines(proposal)}


def _lines(proposal: Proposal) -> list[str]:
    """Return every line of both texts, each after a minus, a plus or a space."""
    old = [] if proposal.before is None else proposal.before.split("\n")
    new, lines = proposal.after.split("\n"), []
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            lines += [f" {line}" for line in old[start:end]]
        else:
            lines += [f"-{line}" for line in old[start:end]]
            lines += [f"+{line}" for line in new[new_start:new_end]]
    return lines
