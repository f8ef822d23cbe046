"""What the converter says inside a document's text, about things that the text cannot show."""

from __future__ import annotations

import re

REMARK = re.compile(r"\[converter: [^\]\n]*\]")
CUT_OFF = "The rest is too long to unpack here. Read it with Python."
# These two follow a count, as in "3 words".
NO_MAP = "in a font with no character map may be gibberish. Look at the page."
HIDDEN_CELLS = "in hidden rows or columns can be read only with Python."


def remark(words: str) -> str:
    """Return the words as `[converter: …]`, so that they are not taken for the document's own."""
    return f"[converter: {' '.join(words.replace(']', ')').replace('[', '(').split())}]"
