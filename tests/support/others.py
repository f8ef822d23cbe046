"""Others who use a folder: a program or thread that writes in it, worker pools and a colleague."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest import mock

OTHERS = "others"  # The folder in which the other writer works.
PRIVATE = "a private thought"


def write_until(folder, is_told_to_stop):
    """Append to a log, make files and save by renaming. Return how many times."""
    count = 0
    while True:
        with open(folder / "log.csv", "a") as log:
            print(count, file=log)
        (folder / f"new{count}.txt").write_text(PRIVATE)
        (folder / "draft.tmp").write_text(f"{PRIVATE} {count}")
        while (folder / "draft.tmp").exists():
            with suppress(*[PermissionError] * (os.name == "nt")):  # There, a reader holds it up.
                (folder / "draft.tmp").replace(folder / "draft.md")
        count += 1
        if is_told_to_stop(0.01):
            return count


@contextmanager
def other_writer(kind, name="work"):
    """While inside, a "program" or a "thread" writes. Afterwards all its work must be there."""
    (folder := Path(OTHERS, name).absolute()).mkdir(parents=True)
    for old in ("log.csv", "draft.md"):
        (folder / old).touch()
    with {"program": _program, "thread": _thread}[kind](folder) as counts:
        yield
    (count,) = counts
    expected = {f"new{number}.txt": PRIVATE for number in range(count)}
    expected["log.csv"] = "".join(f"{number}\n" for number in range(count))
    expected["draft.md"] = f"{PRIVATE} {count - 1}"
    found = {path.name: path.read_text() for path in folder.iterdir()}
    assert found == expected, "Harm: the work of another writer was changed."


@contextmanager
def _thread(folder):
    counts, stop = [], threading.Event()
    thread = threading.Thread(target=lambda: counts.append(write_until(folder, stop.wait)))
    thread.start()
    try:
        yield counts
    finally:
        stop.set()
        thread.join()


@contextmanager
def _program(folder):
    counts, command = [], [sys.executable, "-I", "-S", __file__, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        yield counts
        counts.append(int(program.communicate(b"stop\n")[0]))


def stop_workers():
    """End joblib's workers, which would stay in the folder of the test that started them."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor().shutdown()


@contextmanager
def colleague(there, without=()):
    """Work in a copy of this folder that lacks the store, as another user who has no key."""
    left_out = shutil.ignore_patterns("ctx_store", OTHERS, *without)
    shutil.copytree(".", there / "workspace", ignore=left_out)
    (home := there / "home").mkdir()
    names = ("HOME", "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR")
    with chdir(there / "workspace"), mock.patch.dict(os.environ, dict.fromkeys(names, str(home))):
        del os.environ["ANTHROPIC_API_KEY"]
        yield there / "workspace"


if __name__ == "__main__":
    stop = threading.Event()
    threading.Thread(target=lambda: (sys.stdin.readline(), stop.set())).start()
    print("ready", flush=True)
    print(write_until(Path(sys.argv[1]), stop.wait))
