"""The time to trace an answer's numbers after a long run. Run: python -m benchmarks.evidence

Each answer follows a history of its own, so nothing that an earlier one worked out can help it.
"""

import gc
import random
import re
import statistics
import time
from pathlib import Path

from ctx_magic.evidence.claims import stated
from ctx_magic.journal.events import End, Observation, Prompt, Reply
from ctx_magic.journal.store import Store

TURNS, ROWS, ANSWERS = 250, 40, 9
# A short figure that is nowhere is the hardest to rule out, since many numbers begin like it.
SHORT_INVENTIONS = ("3 groups", "$5 billion", "0.001", "-5%", "7 million")
LAYOUTS = {  # Each gives one row of a table.
    "aligned": lambda row: "  ".join(f"{value:12.4f}" for value in row),
    "print": lambda row: " ".join(f"{value:.3f}" for value in row),
    "CSV": lambda row: ",".join(f"{value:.4f}" for value in row),
    "Markdown": lambda row: "| " + " | ".join(f"{value:,.2f}" for value in row) + " |",
    "CSV of counts": lambda row: ",".join(f"{value:.0f}" for value in row),
}


def history(rng, layout):
    """Return a run in which each turn printed a table, and all the numbers in those tables."""
    events, values = [Prompt(text="Study the sites.")], []
    for turn in range(TURNS):
        rows = [[rng.lognormvariate(4, 2) for _ in range(3)] for _ in range(ROWS)]
        values += [value for row in rows for value in row]
        text = "\n".join(f"northern site  {layout(row)}" for row in rows)
        code = {"code": f"print(sites[{turn}].describe())"}
        block = {"type": "tool_use", "id": f"call{turn}", "name": "python_run", "input": code}
        events.append(Reply(model="", endpoint="", content=[block]))
        events.append(Observation(call=block["id"], tool="python_run", text=text))
    return events, values


def answer(rng, values):
    """Return an answer with 17 numbers from the tables, and 3 that are invented."""
    figures = [f"{value:,.2f}" for value in (*rng.sample(values, 17), rng.uniform(1e5, 1e6))]
    figures += rng.sample(SHORT_INVENTIONS, 2)
    return "\n".join(f"It was {figure} there." for figure in figures)


def milliseconds(events, text):
    re.purge()
    gc.collect()
    began = time.process_time()
    stated(events, Store(Path.cwd()), End(status="done", text=text))
    return (time.process_time() - began) * 1000


def main():
    rng = random.Random(0)
    print(f"Milliseconds of CPU after {TURNS * ROWS * 3:,} numbers: the median, and the most")
    for name, layout in LAYOUTS.items():
        times = []
        for _ in range(ANSWERS):
            events, values = history(rng, layout)
            times.append(milliseconds(events, answer(rng, values)))
        print(f"{name:14} {statistics.median(times):4.0f} {max(times):4.0f}")


if __name__ == "__main__":
    main()
