"""The cost of a map against a hand-written loop of one request an item, with the same replies.

    python -m benchmarks.map_cost abstracts 500 RECORDS.csv   # the columns title and abstract
    python -m benchmarks.map_cost papers 100 FOLDER           # its text, cut to 10,000 tokens each

The cheap model leaves every tenth item without evidence, even when it is sent back. A fourth
argument names the ways to run, such as default,batch.
"""

import csv
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import anthropic
from pydantic import BaseModel

from ctx_magic import Agent
from tests.support.batches import BatchEndpoint
from tests.support.endpoint import call

MAIN, CHEAP = "claude-opus-5-6", "claude-haiku-5-5"
PROMPT = "Does this study compare treatments for Wilson disease in patients? Quote your evidence."
WAYS = {"default": {}, "batch": {"batch": True}, "audit": {"worker_model": CHEAP, "audit": 30}}
PAPER = 40_000  # bytes, which the endpoint counts as 10,000 tokens


class Decision(BaseModel):
    include: bool


def reply(request, blocks):
    text = next(block.text for block in blocks if re.search(r"Record \d+", block.text))
    found = re.search(r"Record (\d+) is the subject of this entry", text)
    is_bare = request["model"] == CHEAP and int(found[1]) % 10 == 0
    evidence = {} if is_bare else {"include": found[0]}
    return call("result_submit", value={"include": False}, evidence=evidence)


def texts_of(kind, count, source):
    if kind == "abstracts":
        with source.open(encoding="utf-8") as file:
            bodies = [f"{row['title']}\n{row['abstract']}" for row in csv.DictReader(file)]
    else:
        whole = b" ".join(path.read_bytes() for path in sorted(source.iterdir()))
        starts = range(0, len(whole) - PAPER, (len(whole) - PAPER) // count)
        bodies = [whole[start : start + PAPER].decode(errors="ignore") for start in starts]
    return [f"Record {n} is the subject of this entry. {b}" for n, b in enumerate(bodies[:count])]


def by_hand(api, texts):
    schema = {"value": Decision.model_json_schema(), "evidence": {"type": "object"}}
    tool = {"name": "result_submit", "input_schema": {"type": "object", "properties": schema}}
    client = anthropic.Anthropic(base_url=api.url, api_key="none")
    for text in texts:
        messages = [{"role": "user", "content": f"{PROMPT}\n\n{text}"}]
        client.messages.create(model=MAIN, max_tokens=1000, tools=[tool], messages=messages)


def by_map(api, texts, kind, way):
    os.environ |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "sk-ant-benchmark"}
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts if kind == "papers" else ()):
            Path(folder, f"{number}.txt").write_text(text, encoding="utf-8")
        items = "*.txt" if kind == "papers" else [{"text": text} for text in texts]
        results = Agent(workspace=folder, budget=1000).map(PROMPT, items, Decision, **WAYS[way])
    assert all(result.status == "done" for result in results) and not api.refusals


def main(kind, count, source, ways="default,batch,audit"):
    texts = texts_of(kind, int(count), Path(source))
    with BatchEndpoint(reply) as api:
        by_hand(api, texts)
        baseline = api.dollars
    for way in ways.split(","):
        with BatchEndpoint(reply) as api:
            api.keeps_requests = False
            by_map(api, texts, kind, way)
            figures = {"items": len(texts), "way": way, "ratio": round(api.dollars / baseline, 3)}
            print(json.dumps(figures | {"by hand": round(baseline, 2)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
