"""Cutting a text into its sentences and table rows."""

from __future__ import annotations

import re
from bisect import bisect_right

from ctx_magic.evidence.bindings import BINDING
from ctx_magic.evidence.numbers import BLANK
from ctx_magic.sources.documents.marks import CITATION

# A citation after the full stop belongs to the sentence. A row and a list's numbering stay whole.
_SENTENCE = re.compile(
    rf"(?m)^[ \t]*\|.*|(?=\S)(?:\d+\. )?.*?"
    rf"(?:[.!?][*_\"”)]*(?: *{BLANK}+)*+(?= +[^\sa-z\d])|[。！？](?: *{BLANK}+)*|$)"
)


class Sentences:
    """The start and end of each sentence. No citation or binding is ever cut."""

    def __init__(self, text: str) -> None:
        text = CITATION.sub(lambda found: BLANK * len(found[0]), text)
        text = BINDING.sub(lambda found: "0" * len(found[0]), text)
        self.spans = [found.span() for found in _SENTENCE.finditer(text)]

    def at(self, position: int) -> tuple[int, int]:
        return self.spans[bisect_right(self.spans, position, key=lambda span: span[0]) - 1]
