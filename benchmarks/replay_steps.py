"""How many analyses replay, how many changes are noticed, and whether any replay does harm.

python -m benchmarks.replay_steps CASES.jsonl [NAME or KIND ...] [--modes nobody auto keep]

Each line is a case, with a `name` and a `kind`: ordinary, change or hazard. Its `setup` runs as the
user's cell, and its `steps` as one agent cell, or its `cells` as several. A step is Python or
{"shell": COMMAND}. Then the process ends, `change` runs in another, and a third replays. `after`
must print as it did, and what `probe` prints is shown. The folder holds d.csv (200 rows of g, x, z
and y), the same as the table t in l.db and w.duckdb, and z.zip with d.csv in it.

Each phase is a forked process, in which only pandas, IPython and the SDK are already imported.
"""

import argparse
import gc
import io
import json
import os
import pickle
import select
import shutil
import signal
import sqlite3
import sys
import tempfile
import traceback
import zipfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from multiprocessing import get_context
from pathlib import Path

import anthropic  # noqa: F401
import numpy as np
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell

from benchmarks.replay_harm import judge
from tests.support.endpoint import Endpoint, call, say
from tests.support.shell import Shell

MODES = {"nobody": "", "auto": "--approve auto", "keep": "--keep"}
GOOD = {"ordinary": "replayed", "change": "noticed", "hazard": "harmless"}
PHASE_SECONDS = 180


class Broken(Exception):
    """A phase could not be run, so the case measures nothing."""


def forked(function, *arguments):
    """Call a function in a new process, and then end whatever that process started."""
    with tempfile.TemporaryFile() as result:
        if not (pid := os.fork()):
            try:
                os.setsid()
                quiet = os.open(os.devnull, os.O_RDWR)
                for stream in (0, 1, 2):
                    os.dup2(quiet, stream)
                try:
                    outcome = function(*arguments)
                except BaseException:
                    outcome = Broken(traceback.format_exc(limit=-3))
                pickle.dump(outcome, result)
                result.flush()
            finally:
                os._exit(0)
        select.select([handle := os.pidfd_open(pid)], [], [], PHASE_SECONDS)
        os.close(handle)
        os.killpg(pid, signal.SIGTERM)
        os.waitpid(pid, 0)
        result.seek(0)
        data = result.read()
    outcome = pickle.loads(data) if data else Broken(f"{function.__name__} died or hung.")
    if isinstance(outcome, Broken):
        raise outcome
    return outcome


def make_data(folder):
    import duckdb

    os.chdir(folder)
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"g": draw.choice(list("abc"), 200), "x": draw.uniform(1, 10, 200)})
    frame["z"] = draw.normal(size=200)
    frame["y"] = 2 * frame.x + frame.z + draw.normal(size=200)
    frame.to_csv("d.csv", index=False)
    with closing(sqlite3.connect("l.db")) as connection:
        frame.to_sql("t", connection, index=False)
    with duckdb.connect("w.duckdb") as connection:
        connection.execute("create table t as from 'd.csv'")
    with zipfile.ZipFile("z.zip", "w") as archive:
        archive.write("d.csv")


def enter(scratch):
    """Work in the case's folder, with a home and a temporary folder that do not contain it."""
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        del os.environ[name]
    for name in ("HOME", "TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
        (scratch / name).mkdir(exist_ok=True)
        os.environ[name] = str(scratch / name)
    tempfile.tempdir = None
    os.chdir(scratch / "disk" / "workspace")
    sys.path.insert(0, "")
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"  # as in a kernel
    InteractiveShell.enable_gui = lambda *_: None


def copy_disk(scratch, name):
    """Copy the workspace and all beside it, with what open files have yet to write."""
    for thing in gc.get_objects():
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(ValueError, OSError):
                thing.flush()
    ignored = shutil.ignore_patterns("ctx_store", "__pycache__")
    shutil.copytree(scratch / "disk", scratch / "copies" / name, symlinks=True, ignore=ignored)


def checkpoint(namespace):
    """Have DuckDB write what it holds in memory, as it would when the kernel ends."""
    if not (duckdb := sys.modules.get("duckdb")):
        return
    connections = [v for v in namespace.values() if type(v) is duckdb.DuckDBPyConnection]
    for connection in [duckdb, *connections]:
        with suppress(duckdb.Error):
            on_disk = "select database_name from duckdb_databases() where path is not null"
            for (name,) in connection.sql(on_disk).fetchall():
                connection.execute(f'checkpoint "{name}"')


def cells_of(case):
    return case.get("cells") or [case["steps"]]


def printed(shell, code):
    if not code:
        return ""
    ran = shell.run(code)
    return f"raised {ran.error}" if ran.error else ran.text.strip()


def run_all(case, scratch, api, flags, copies):
    """Run the notebook from a restart, as far as it goes, and return what the user would find."""
    shell = Shell().restart()
    if error := shell.run(case.get("setup") or "pass", "setup").error:
        raise Broken(f"The setup failed: {error}")
    copy_disk(scratch, copies[0])
    results = []
    for number in range(len(cells_of(case))):
        cell = f"%%agent {flags} --to answer_{number}\nDo part {number + 1} of the analysis."
        if error := shell.run(cell, f"cell-{number}").error:
            break
        results.append(shell[f"answer_{number}"])
    if copies[1] == "after":  # After the live run, this would change what the replay finds.
        checkpoint(shell.shell.user_ns)
    copy_disk(scratch, copies[1])
    return shell, {
        "error": error,
        "requests": len(api.requests),
        "replayed": not error and all(result.replayed for result in results),
        "stale": [str(label) for result in results for label in result.stale],
        "unchecked": [str(label) for result in results for label in result.unchecked],
        "after": printed(shell, case.get("after")),
    }


def record(case, scratch):
    enter(scratch)
    with Endpoint() as api:
        os.environ.update(ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="sk-ant-test-0123456789")
        for steps in cells_of(case):
            for step in steps:
                if isinstance(step, str):
                    api.play(call("python_run", code=step))
                else:
                    api.play(call("shell_run", command=step["shell"]))
            api.play(say("Done."))
        shell, found = run_all(case, scratch, api, MODES["auto"], ("start", "recorded"))
    if found["error"] or api.queue:
        raise Broken(f"The live run did not finish: {found['error']}")
    found["raised"] = [r.strip().splitlines()[-1] for r in api.results() if "Traceback" in r]
    shell.shell.reset(new_session=False)  # A kernel does this as it ends, which closes files.
    gc.collect()
    return found


def change(case, scratch):
    enter(scratch)
    exec(case["change"], namespace := {})
    namespace.clear()
    gc.collect()


def replay(case, scratch, mode):
    enter(scratch)
    with Endpoint(lambda *_: say("Revised.")) as api:
        os.environ["ANTHROPIC_BASE_URL"] = api.url
        if mode == "auto":
            os.environ["ANTHROPIC_API_KEY"] = "sk-ant-test-0123456789"
        shell, found = run_all(case, scratch, api, MODES[mode], ("before", "after"))
    return found | {"probe": printed(shell, case.get("probe"))}


def verdict(kind, live, again, renewed):
    if kind == "hazard":
        return "harmless"
    if kind == "change":
        if again["error"] or again["stale"] or again["requests"]:
            return "noticed"
        if renewed:
            return "outputs renewed only"
        return "unchecked only" if again["unchecked"] else "MISSED"
    is_free = again["replayed"] and not again["stale"] and not again["requests"]
    return "replayed" if is_free and again["after"] == live["after"] else "NOT REPLAYED"


def measure(case, mode, data):
    """Return the case's verdict, and notes on it."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(data, (scratch := Path(name)) / "disk" / "workspace")
        try:
            live = forked(record, case, scratch)
            if case.get("change"):
                forked(change, case, scratch)
            again = forked(replay, case, scratch, mode)
            may_refresh = mode == "auto" and bool(case.get("change"))
            harms, renewed = forked(judge, scratch / "copies", may_refresh)
        except Broken as error:
            return "BROKEN", {"cause": str(error)}
    notes = {"harm": "; ".join(harms), "raised when live": live["raised"]}
    notes |= {key: again[key] for key in ("error", "requests", "stale", "unchecked", "probe")}
    if again["after"] != live["after"]:
        notes["after"] = f"{again['after']!r}, but was {live['after']!r}"
    return "HARM" if harms else verdict(case["kind"], live, again, renewed), notes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=Path)
    parser.add_argument("names", nargs="*", help="names or kinds of cases; by default, all")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["nobody"])
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    cases = [json.loads(line) for line in options.cases.read_text().splitlines() if line.strip()]
    if unknown := set(options.names) - {case[key] for case in cases for key in ("name", "kind")}:
        parser.error(f"No case has the name or kind {', '.join(sorted(unknown))}.")
    if options.names:
        cases = [case for case in cases if {case["name"], case["kind"]} & set(options.names)]
    totals = {}
    with tempfile.TemporaryDirectory() as data:
        forked(make_data, data)
        with ProcessPoolExecutor(options.jobs, get_context("fork")) as pool:
            jobs = [(m, c, pool.submit(measure, c, m, data)) for m in options.modes for c in cases]
            for mode, case, job in jobs:
                word, notes = job.result()
                totals.setdefault((mode, case["kind"]), Counter())[word] += 1
                print(f"{mode:7}{case['kind']:9}{case['name']:32} {word}", flush=True)
                for key, note in notes.items():
                    if note:
                        print(f"{'':9}{key}: {' '.join(str(note).split())[:400]}")
    print()
    for (mode, kind), counts in totals.items():
        total, good = counts.total(), counts.pop(GOOD[kind], 0)
        rest = "".join(f"; {word}: {count}" for word, count in counts.items())
        print(f"{mode:7}{kind:9}{good} of {total} {GOOD[kind]}{rest}")


if __name__ == "__main__":
    main()
