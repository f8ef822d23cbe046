"""Time the keys of a map's table, at 2,000 and 20,000 records.

    python -m benchmarks.review           # in a real JupyterLab and Chromium
    python -m benchmarks.review kernel    # only the kernel's share, as processor time

In the page, a time runs from the key to the frame that shows its effect. The records and the
workers' answers are made up, and half of the records have been reviewed already.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from ctx_magic import Result
from ctx_magic.journal.events import Child, Citation, Prompt
from ctx_magic.subagents.maps.items import MapItem
from ctx_magic.subagents.results import Results

SIZES = (2_000, 20_000)
REPEATS = 20
WORDS = [f"{a}{b}{c}" for a in ("co", "ze", "hepa", "neu") for b in "lmnrst" for c in "aeiou"]
KEYS = {
    "ArrowDown": {"do": "move", "rows": 1},
    "PageDown": {"do": "move", "pages": 1},
    "n": {"do": "decide", "is_yes": False},
}
QUERY = "hepalo 17"
WATCH = """table => { window.timed = new Promise(resolve => {
    document.addEventListener('keydown', ({timeStamp}) => new MutationObserver((_, observer) => {
        observer.disconnect();
        requestAnimationFrame(() => resolve(performance.now() - timeStamp));
    }).observe(table, {childList: true, subtree: true}), {once: true, capture: true});
})}"""


class Screening(BaseModel):
    include: bool
    reason: str


def screened(size, root):
    """Return the results of a screening of this many records."""
    draws, items, events = random.Random(0), [], [Prompt(text=f"Screen these {size} records.")]
    for position in range(size):
        title, abstract = (" ".join(draws.choices(WORDS, k=count)) for count in (12, 250))
        record = {"title": title, "abstract": abstract, "authors": ["Li, A."], "year": "2020"}
        items.append(MapItem(json.dumps(record)))
        found = Citation(source="the item", quote=abstract[:40], passage=abstract[:240])
        found = found.model_copy(update={"verified": True})
        child = Child(
            name="",
            status="done",
            position=position,
            item=items[-1].fingerprint()[:16],
            value={"include": draws.random() < 0.1, "reason": abstract[:60]},
            evidence={"include": found, "reason": found},
            unsupported=(),
        )
        events.append(child)
    results = Results(Result("done", events=events), range(size), TypeAdapter(Screening), items)
    results.kept_in(Path(root))
    for position in range(size // 2, size):
        results.correct_at(position, "include", False)
    return results


def report(size, name, times):
    median, worst = statistics.median(times), max(times)
    print(f"{size:>6,} rows, {name:<12} median {median:4.0f} ms, worst {worst:4.0f} ms")


def processor_time(act, *arguments):
    start = time.process_time()
    act(*arguments)
    return 1000 * (time.process_time() - start)


def in_kernel(size):
    with tempfile.TemporaryDirectory() as root:
        results, start = screened(size, root), time.process_time()
        table = results.review()
        table.act({"do": "open"})
        report(size, "opening", [1000 * (time.process_time() - start)])
        for key, action in KEYS.items():
            report(size, key, [processor_time(table.act, action) for _ in range(REPEATS)])
        searches = [{"search": QUERY[: end + 1]} for end in range(len(QUERY))]
        actions = [{"do": "choose", "choice": choice} for choice in searches]
        report(size, "search", [processor_time(table.act, action) for action in actions])


def in_browser():
    from tests.support.lab import Lab, Notebook, open_browser

    with tempfile.TemporaryDirectory() as home, open_browser() as browser:
        lab = Lab(Path(home), PYTHONPATH=str(Path(__file__).parents[1]))
        try:
            page = lab.page(browser)
            for size in SIZES:
                code = f"from benchmarks.review import screened\nscreened({size}, '.').review()"
                book = Notebook(lab, page, code)
                _press_keys(size, book.run(0).locator(".ctx-review"))
                book.close()
        finally:
            lab.close()


def _press_keys(size, review):
    def timed(key):
        review.evaluate(WATCH)
        review.page.keyboard.press(key)
        return review.page.evaluate("timed")

    review.locator("[aria-selected]").wait_for()
    review.get_by_role("group").focus()
    for key in KEYS:
        report(size, key, [timed(key) for _ in range(REPEATS)])
    review.page.keyboard.press("/")
    report(size, "search", [timed(key) for key in QUERY])


if __name__ == "__main__":
    if sys.argv[1:] == ["kernel"]:
        for size in SIZES:
            in_kernel(size)
    else:
        in_browser()
