"""Seconds for each feature through each interface, at a usual size and at ten times that.

The endpoint answers at once, and its own time is taken off, so the figures are the product's.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from random import Random

from ctx_magic import Agent
from tests.support.endpoint import Endpoint, call, say
from tests.support.kernel import Kernel

WORDS = "the mass of each bird was taken at dawn and again before it left its nest".split()  # noqa: SIM905
FRAME = (
    "import numpy, pandas\ndf = pandas.DataFrame(numpy.random.default_rng(0).random(({}, 10)))\n"
)


class Timed(Endpoint):
    busy = 0.0

    def answer(self, request, betas):
        began = time.perf_counter()
        try:
            return super().answer(request, betas)
        finally:
            self.busy += time.perf_counter() - began


def features(n):
    """Name -> the approval mode, and the replies of one run."""
    quote = f'[source: docs/0.txt "{Path("docs/0.txt").read_text().splitlines()[3]}"] '
    read = [call("file_read", path=f"docs/{i}.txt") for i in range(20 * n)]
    write = [call("file_write", path=f"notes/{i}.md", content="word " * 300) for i in range(20 * n)]
    python = [call("python_run", code=f"df.iloc[{i}].sum()") for i in range(20 * n)]
    shell = [call("shell_run", command=f"wc docs/{i}.txt") for i in range(20 * n)]
    delegate = [call("agent_delegate", task="Say yes."), say("Yes.")] * 5 * n
    done = say("Done.")
    return {
        "20 file reads": ("auto", [*read, done]),
        "20 file writes": ("auto", [*write, done]),
        "20 Python steps on 100,000 rows": ("auto", [*python, done]),
        "20 shell commands": ("auto", [*shell, done]),
        "20 confined commands": ("ask", [*shell, done]),
        "A search of 100 files": ("auto", [call("file_search", pattern="dawn nest mass"), done]),
        "1 MB of output": ("auto", [call("python_run", code=f"print('a ' * {500_000 * n})"), done]),
        "10 citations": ("auto", [say(quote * 10 * n)]),
        "5 delegations": ("auto", [*delegate, done]),
    }


def measure(n, table):
    @contextmanager
    def timing(feature, interface):
        began, busy = time.perf_counter(), api.busy
        yield
        seconds = time.perf_counter() - began - (api.busy - busy)
        table.setdefault(feature, {}).setdefault(interface, []).append(seconds)

    def cell(feature, code, interface="Magic"):
        with timing(feature, interface):
            ran = kernel.run(code)
        assert ran.status == "ok", ran.error

    def command(feature, *words):
        with timing(feature, "Command"):
            program = [sys.executable, "-m", "ctx_magic", *words]
            subprocess.run(program, check=True, capture_output=True)

    random = Random(n)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), Timed() as api:
        api.keeps_requests = False
        os.environ.update(ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="benchmark")
        Path("docs").mkdir()
        for i in range(100 * n):
            lines = (" ".join(random.choices(WORDS, k=14)) + "\n" for _ in range(250))
            Path(f"docs/{i}.txt").write_text("".join(lines))
        paragraphs = (" ".join(random.choices(WORDS, k=60)) for _ in range(200 * n))
        Path("page.html").write_text(f"<html><body><p>{'</p><p>'.join(paragraphs)}</body></html>")
        exec(FRAME.format(100_000 * n), namespace := {})
        limits = {"max_turns": 1000, "budget": 1000}
        flags = "--max-turns 1000 --budget 1000"

        kernel = Kernel(folder)
        cell("Loading", "%load_ext ctx_magic")
        kernel.run(FRAME.format(100_000 * n))
        api.play(say("Hi."), say("Hi."))
        cell("The first answer, with imports", "%%agent\nHi.")
        Agent().run("Hi.")
        cells = {}
        for feature, (approve, replies) in features(n).items():
            api.play(*replies, *replies)
            cells[feature] = f"%%agent --new --approve {approve} {flags}\n{feature}"
            cell(feature, cells[feature])
            with timing(feature, "Python"):
                result = Agent(namespace=namespace, approve=approve, **limits).run(feature)
            assert result.status == "done", result.message
            cell(feature, cells[feature], "Replay")

        script = api.script
        api.script, feature = lambda *_: call("result_submit", value=1), "A map of 50 items"
        kernel.run(f"items = [str(i) for i in range({50 * n})]")
        cell(feature, mapping := f"%%agent --new --map items --schema int {flags}\nCount.")
        with timing(feature, "Python"):
            Agent(**limits).map("Count these.", [str(i) for i in range(50 * n)], int)
        cell(feature, mapping, "Replay")
        cell("Statistics of that map", "%agent stats")
        cell("Export of all the above", "%agent export run.ipynb")
        command("Verify of that export", "verify", "run.ipynb")
        api.script = script
        draft = "\n\n".join(" ".join(random.choices(WORDS, k=60)) + "." for _ in range(100 * n))
        api.play(call("file_write", path="draft.md", content=draft), say("Written."))
        kernel.run(f"%%agent --new --approve auto {flags}\nWrite it up.")
        cell("A Word report of 6,000 words", "%agent report paper.docx --from draft.md")
        command("Converting 60 kB of HTML", "convert", "page.html")
        command("Loading", "--help")
        kernel.close()


if __name__ == "__main__":
    results, columns = {}, ("Magic", "Replay", "Python", "Command")
    for scale in (1, 10):
        measure(scale, results)
    print(f"| | {' | '.join(columns)} |\n|{'---|' * 5}")
    for name, row in results.items():
        shown = [" / ".join(f"{s:.2f}" for s in row.get(column, ())) for column in columns]
        print(f"| {name} | {' | '.join(shown)} |")
