"""The time to trace an answer's numbers after a long run. Run: python -m benchmarks.evidence"""

import random
import re
import time
from pathlib import Path

from ctx_magic.evidence.claims import stated
from ctx_magic.journal.events import Observation, Prompt, Reply
from ctx_magic.journal.store import Store

TURNS, ROWS = 250, 40


def history(rng):
    """Return a run in which each turn printed a table, and all the numbers in those tables."""
    events, values = [Prompt(text="Study the sites.")], []
    for turn in range(TURNS):
        rows = [[rng.lognormvariate(4, 2) for _ in range(3)] for _ in range(ROWS)]
        values += [value for row in rows for value in row]
        text = "\n".join("northern site  " + "  ".join(f"{v:12.4f}" for v in row) for row in rows)
        code = {"code": f"print(sites[{turn}].describe())"}
        block = {"type": "tool_use", "id": f"call{turn}", "name": "python_run", "input": code}
        events.append(Reply(model="", endpoint="", content=[block]))
        events.append(Observation(call=block["id"], tool="python_run", text=text))
    return events, values


def main():
    rng = random.Random(0)
    events, values = history(rng)
    seconds = []
    for _ in range(7):
        figures = [*rng.sample(values, 18), rng.uniform(1e5, 1e6), rng.uniform(1e5, 1e6)]
        answer = "\n".join(f"The mean was {figure:,.2f} there." for figure in figures)
        re.purge()
        began = time.process_time()
        numbers = stated(events, Store(Path.cwd()), answer, ())
        seconds.append(time.process_time() - began)
    size = sum(len(event.text) for event in events if isinstance(event, Observation))
    print(f"{len(values):,} numbers in {size:,} characters of output")
    print(f"{sum(n.traced for n in numbers)} of {len(numbers)} traced")
    print(f"median {sorted(seconds)[3] * 1000:.0f} ms of CPU, most {max(seconds) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
