"""Measure how many five-word phrases of real PDFs a search misses.

    python -m benchmarks.phrases FOLDER

The phrases are drawn from PDFium's plain text of each page, not from the converter's. Each is five
words in a row, joined by single spaces as a person would type them. Those in which every word has
a letter count as prose. The rest hold numbers or signs, and mostly come from tables.
"""

import random
import re
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path

import pypdfium2

from ctx_magic.sources.search import patterns
from ctx_magic.sources.search.corpus import Corpus
from ctx_magic.workspace.paths import Workspace, make_store

PER_FILE = 200


def phrases(path):
    rng = random.Random(path.name)
    pages = (page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path))
    # PDFium gives a hyphen at the end of a line as U+FFFE.
    pages = [words for text in pages if len(words := text.replace("\ufffe", "-").split()) > 5]
    for words in rng.choices(pages, list(map(len, pages)), k=PER_FILE) if pages else ():
        start = rng.randrange(len(words) - 4)
        yield words[start : start + 5]


def main(workspace, folder):
    asked, missed = Counter(), Counter()
    for path in sorted(folder.glob("*.pdf")):
        for words in phrases(path):
            corpus = Corpus(workspace, path, "*", threading.Event(), lambda *_: None)
            pattern = patterns.Pattern(re.escape(" ".join(words)))
            kind = "prose" if all(any(map(str.isalpha, word)) for word in words) else "other"
            asked[kind] += 1
            if not patterns.matching_lines(corpus, pattern).matches:
                missed[kind] += 1
                print(f"{path.name}: {' '.join(words)}")
    for kind in asked:
        print(f"{kind}: {missed[kind]} of {asked[kind]} missed")
    print(f"all: {missed.total() / asked.total():.1%} missed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_store(Path(scratch))
        main(Workspace(scratch), Path(sys.argv[1]).resolve())
