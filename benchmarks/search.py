"""Measure ranked search through `file_search`.

    python -m benchmarks.search speed COUNT     on that many generated documents
    python -m benchmarks.search ranking FOLDER  on corpus.jsonl and queries.jsonl

A line of the corpus has an "id", a "title" and a "text". A query has a "query" and the "relevant"
ids. The ranking is compared with plain FTS5, with the Porter tokenizer, on whole documents.
"""

import json
import math
import os
import re
import resource
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean

import psutil

from benchmarks.documents import document, time_tool
from ctx_magic import Agent
from ctx_magic.tools import TOOLS
from tests.support.endpoint import Endpoint, call, say


def processor_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def watch_memory(samples):
    """Append the memory of this process and its workers together, five times a second."""
    while True:
        with suppress(psutil.NoSuchProcess):
            family = [own := psutil.Process(), *own.children(recursive=True)]
            samples.append(sum(process.memory_info().rss for process in family))
        time.sleep(0.2)


def speed(folder, api, count):
    for name, data in map(document, range(int(count))):
        (folder / name).write_bytes(data)
    agent = Agent(workspace=folder, base_url=api.url, timeout=3000)
    api.play(say("Ready."))
    agent.run("Go.")
    threading.Thread(target=watch_memory, args=(memory := [],), daemon=True).start()
    for label, repeats, arguments in (
        ("query, first time", 1, {"query": "how an exception is raised"}),
        ("query, again", 3, {"query": "slices of a mutable sequence"}),
        ("pattern", 3, {"pattern": r"Document \d*77\b"}),
        ("phrase", 3, {"pattern": "the exception is raised"}),
    ):
        started = processor_seconds()
        time_tool(api, agent, label, "file_search", repeats, **arguments)
        print(
            f"  on the processor, all processes: {(processor_seconds() - started) / repeats:.2f} s"
        )
    print(f"peak memory, all processes: {max(memory) / 1e6:.0f} MB")


def ndcg(ranked, relevant):
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    found = zip(gains, dict.fromkeys(ranked), strict=False)
    return sum(gain for gain, name in found if name in relevant) / sum(gains[: len(relevant)])


def ranking(folder, api, source):
    corpus, queries = (
        list(map(json.loads, Path(source, f"{name}.jsonl").read_text().splitlines()))
        for name in ("corpus", "queries")
    )
    plain = sqlite3.connect(":memory:")
    plain.execute("CREATE VIRTUAL TABLE t USING fts5(id UNINDEXED, text, tokenize='porter')")
    for entry in corpus:
        (folder / f"{entry['id']}.txt").write_text(text := f"{entry['title']}\n{entry['text']}\n")
        plain.execute("INSERT INTO t VALUES (?, ?)", (entry["id"], text))
    tool, ours, theirs = TOOLS["file_search"], [], []

    def every_query(step):
        for query in queries:
            outcome = tool.function(step, query=query["query"])
            ours.append(ndcg(re.findall(r"(?m)^(\w+)\.txt:", outcome.text), query["relevant"]))
            words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query["query"]))
            rows = plain.execute("SELECT id FROM t WHERE t MATCH ? ORDER BY rank LIMIT 10", [words])
            theirs.append(ndcg([name for (name,) in rows], query["relevant"]))
        return outcome

    agent = Agent(workspace=folder, base_url=api.url, timeout=3000)
    api.play(say("Ready."), call("file_search"), say("Done."))
    agent.run("Go.")
    every_query.bulky, TOOLS["file_search"] = tool.bulky, every_query
    agent.run("Go.")
    print(f"nDCG@10 on {len(ours)} queries: {mean(ours):.3f}; plain FTS5: {mean(theirs):.3f}")


if __name__ == "__main__":
    os.environ["ANTHROPIC_API_KEY"] = "for-the-loopback-endpoint"
    with tempfile.TemporaryDirectory() as scratch, Endpoint() as endpoint:
        {"speed": speed, "ranking": ranking}[sys.argv[1]](Path(scratch), endpoint, sys.argv[2])
