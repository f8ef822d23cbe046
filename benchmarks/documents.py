"""Time reading, searching and quoting: python -m benchmarks.documents"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from pydoc_data.topics import topics

from ctx_magic import Agent
from ctx_magic.sources.documents.quotes import Haystack
from ctx_magic.tools import TOOLS
from tests.support import samples
from tests.support.endpoint import Endpoint, call, say

DOCUMENTS = 1000
WORDS = [word for word in " ".join(topics.values()).split() if word.isalpha()]


def report(label, work, repeats=1):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    print(f"{label:<52}{sorted(times)[repeats // 2] * 1000:>10,.1f} ms", flush=True)


def document(number):
    """About 3,000 words from Python's own manual, in one of seven formats."""
    start = random.Random(number).randrange(len(WORDS) - 3000)
    lines = [f"Document {number}", *textwrap.wrap(" ".join(WORDS[start : start + 3000]), 90)]
    pages = ["\n".join(lines[at : at + 50]) for at in range(0, len(lines), 50)]
    suffix, make = [
        ("pdf", lambda: samples.pdf(*pages)),
        ("docx", lambda: samples.docx(*lines)),
        ("xlsx", lambda: samples.xlsx(Sheet=[[n, line] for n, line in enumerate(lines)])),
        ("pptx", lambda: samples.slides(*pages)),
        ("html", lambda: samples.html("".join(f"<p>{line}</p>" for line in lines))),
        ("ipynb", lambda: samples.notebook("\n".join(lines))),
        ("txt", lambda: "\n".join(lines).encode()),
    ][number % 7]
    return f"{number}.{suffix}", make()


def time_tool(api, agent, label, name, repeats=1, **arguments):
    """The tool's own time, in a real run."""
    tool = TOOLS[name]

    def timed(step):
        outcomes = []
        report(label, lambda: outcomes.append(tool(step)), repeats)
        return outcomes[0]

    timed.bulky, TOOLS[name] = tool.bulky, timed
    api.play(call(name, **arguments), say("Done."))
    agent.run("Go.")
    TOOLS[name] = tool
    return api.results()[-1]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main(folder, api):
    command = [sys.executable, "-m", "ctx_magic", "--help"]
    report("ctx-magic --help", lambda: subprocess.run(command, capture_output=True, check=True), 9)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{'  of which on the processor':<52}{(used.ru_utime + used.ru_stime) / 9e-3:>10,.1f} ms")
    agent = Agent(workspace=folder, base_url=api.url)
    api.play(say("Ready."))
    agent.run("Go.")

    (folder / "papers").mkdir()
    for name, data in map(document, range(DOCUMENTS)):
        (folder / "papers" / name).write_bytes(data)
    time_tool(api, agent, "file_read, 18 kB of text", "file_read", 99, path="papers/6.txt")
    time_tool(api, agent, "file_read, a PDF, first time", "file_read", path="papers/0.pdf")
    time_tool(api, agent, "file_read, a PDF, again", "file_read", 99, path="papers/0.pdf")
    for label, repeats in (("first time", 1), ("again", 5)):
        label = f"file_search, {DOCUMENTS:,} documents, {label}"
        found = time_tool(api, agent, label, "file_search", repeats, pattern=r"Document \d*77\b")
        assert found.count("Document") == DOCUMENTS // 100, found

    with (folder / "big.txt").open("w") as file:
        file.writelines(("x" * 99 + "\n") * 1000 for _ in range(10_000))
    before = peak_megabytes()
    time_tool(api, agent, "file_read, 1 GB of text, first page", "file_read", path="big.txt")
    label = "file_read, 1 GB of text, last page"
    time_tool(api, agent, label, "file_read", path="big.txt", line=9_999_990)
    print(f"{'  growth in peak memory':<52}{peak_megabytes() - before:>10,.1f} MB")

    text = "\n".join(topics.values())
    quote = " ".join(text[-3000:].split()[5:30])
    assert Haystack(text).find(quote)
    report(
        f"check a quotation, {len(text) // 1000} kB source", lambda: Haystack(text).find(quote), 5
    )


if __name__ == "__main__":
    os.environ["ANTHROPIC_API_KEY"] = "for-the-loopback-endpoint"
    with tempfile.TemporaryDirectory() as scratch, Endpoint() as endpoint:
        main(Path(scratch), endpoint)
