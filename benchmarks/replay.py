"""What tracing and replay cost, measured through the magic.

python -m benchmarks.replay [steps] [tables] [workspace] [map] [refresh]

The steps do next to nothing themselves, so nearly all of the time is ours.
"""

import os
import sys
import tempfile
import threading
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import psutil

from tests.support.crews import submit
from tests.support.endpoint import Endpoint, call, say
from tests.support.shell import Shell

CELL = "%%agent --approve auto --max-turns 9999 --budget 9999 --to result\nWork."
ROWS = "import numpy as np, pandas as pd, polars as pl; n = np.arange(10_000_000); "
TABLES = {
    "time-zoned": "df = pd.DataFrame({'t': pd.to_datetime(n, unit='s', utc=True)})",
    "categorical": "df = pd.DataFrame({'c': pd.Categorical(n)})",
    "text": "df = pl.DataFrame({'s': n}).cast(pl.String).to_pandas()",
    "objects": "df = pl.DataFrame({'s': n}).cast(pl.String).to_pandas().astype(object)",
    "polars": "df = pl.DataFrame({'n': n, 's': n}).with_columns(pl.col('s').cast(pl.String))",
}


def python(code):
    return call("python_run", code=code)


STEPS = {
    "Python": lambda n: python(f"x{n % 20} = {n}; print({n})"),
    "Python that writes": lambda n: python(f"print({n}, file=open('{n}.out', 'w'))"),
    "polars that writes": lambda n: python(
        f"import polars; polars.DataFrame([{n}]).write_csv('{n}.csv')"
    ),
    "file_read": lambda n: call("file_read", path=f"data/0/{n}.txt"),
    "file_write": lambda n: call("file_write", path=f"out/{n}.txt", content=f"{n}"),
    "shell_run": lambda n: call("shell_run", command=f"wc -l data/0/{n}.txt"),
}


@contextmanager
def workspace(files=100):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for n in range(files):
            os.makedirs(f"data/{n // 1000}", exist_ok=True)
            Path(f"data/{n // 1000}/{n % 1000}.txt").write_text(f"file {n}\n")
        shell = Shell().restart()
        yield shell
        shell.close()


def timed(shell, cell):
    """Return the seconds that a cell takes, and the megabytes that it adds at its peak."""
    process, over = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not over.wait(0.01):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    began = time.perf_counter()
    ran = shell.run(cell)
    seconds = time.perf_counter() - began
    over.set()
    watcher.join()
    assert not ran.error, ran.error
    return seconds, (max(sizes) - sizes[0]) / 1e6


def live_and_replayed(api, shell, label, steps, setup="pass"):
    api.play(sum(steps[1:], steps[0]), say("Done."))
    cell = f"{CELL} {label}"
    shell.restart().run(setup)
    live, live_size = timed(shell, cell)
    shell.restart().run(setup)
    again, size = timed(shell, cell)
    assert shell["result"].replayed and not shell["result"].stale
    each = 1000 / len(steps)
    print(
        f"{label:32} live {live * each:6.1f} ms a step, replayed {again * each:6.1f} ms,"
        f" {max(live_size, size):3.0f} MB more",
        flush=True,
    )


def steps(api, files=100, count=100):
    with workspace(files) as shell:
        for kind, step in STEPS.items():
            live_and_replayed(api, shell, f"{kind}, {files:,} files", list(map(step, range(count))))


def tables(api):
    for kind, code in TABLES.items():
        with workspace() as shell:
            live_and_replayed(api, shell, f"{kind} table", [python("len(df)")], ROWS + code)


def wide_map(api, items=10_000):
    cell = "%%agent --map words --schema int --budget 9999 --to result\nHow long is it?"
    api.script, usual = lambda *_: submit(1), api.script
    with workspace() as shell:
        for label in ("live", "replayed"):
            shell.restart().run(f"words = [f'word {{n}}' for n in range({items})]")
            print(f"map of {items:,} items, {label}: {timed(shell, cell)[0]:.1f} s", flush=True)
        assert all(result.replayed for result in shell["result"])
    api.script = usual


def refresh(api):
    with workspace() as shell:
        reading = "import pandas as pd; df = pd.read_csv('a.csv')"
        api.play(python(reading), *(python(f"df.x.sum() * {n}") for n in range(9)))
        api.play(say("Old."), say("New."))
        for rows in ("x\n1\n2\n", "x\n1\n5\n"):
            Path("a.csv").write_text(rows)
            before, (seconds, _) = len(api.bills), timed(shell.restart(), CELL)
        print(f"refresh of ten steps: {len(api.bills) - before} request, {seconds:.2f} s")


PARTS = {
    "steps": steps,
    "tables": tables,
    "workspace": lambda api: steps(api, files=100_000, count=5),
    "map": wide_map,
    "refresh": refresh,
}


def main(*names):
    with Endpoint() as api, tempfile.TemporaryDirectory() as data:
        api.keeps_requests = False
        os.environ.update(
            ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="unused", JUPYTER_DATA_DIR=data
        )
        with workspace() as shell:  # so that no figure holds the first imports
            api.play(python("import polars"), say("Done."))
            shell.run_all(CELL, CELL)
        for name in names or PARTS:
            PARTS[name](api)


if __name__ == "__main__":
    main(*sys.argv[1:])
