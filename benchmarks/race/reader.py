"""A scripted stand-in for a model doing research. It knows only what its prompt shows.

Whatever a contender hides from it, it asks for again, and the contender pays for that turn.
"""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.race.watch import SUMMARY_TOOL, Watch, withdrawn
from tests.support.endpoint import Reply, call, say
from tests.support.ledger import THINKING_TOKENS, tokens
from tests.support.rules import MODELS, Block, Json, Model, Refused

SUMMARY = "The findings so far are in the notes folder, and the work goes on from there. " * 60


@dataclass(frozen=True)
class Cell:
    pause: int  # seconds since the previous cell ended
    steps: int
    a_turn: int = 0  # if set, it compares `steps` documents, and reads this many in each turn


WORKLOADS = {
    "task": [Cell(0, 50)],
    "afternoon": [Cell(m * 60, 12) for m in (0, 2, 9, 1, 14, 6, 3, 75, 4, 11)],
    "marathon": [Cell(0, 250)],
    "short": [Cell(0, 1)] * 12,
    "short_paused": [Cell(600, 1)] * 12,
    "reading": [Cell(0, 2)] * 12,
    "reading_paused": [Cell(600, 2)] * 12,
    **{f"compare_{n}_by_{k}": [Cell(0, n, k)] for n in (15, 30) for k in (1, 3, 6, 10)},
}
COMPARED_BYTES = (4_000, 20_000)  # the sizes of the documents to compare, so that 30 fit
MAX_PASSES = 8


@dataclass(frozen=True)
class Dialect:
    """How one contender spells the three actions."""

    read: Callable[[str, int], Reply]  # path, first line (from 1): all from there on
    write: Callable[[str, str], Reply]
    shell: Callable[[str], Reply]


@dataclass(frozen=True)
class Sight:
    result: str  # the latest tool result
    everything: str


Steps = Generator[Reply, Sight, Sight]


class Reader:
    def __init__(self, folder: Path, dialect: Dialect, seed: int) -> None:
        self.watch = Watch(folder)
        self.rereads = 0
        self.finished = False
        self._must_read = self._must_write = 0
        self._dialect, self._random = dialect, random.Random(seed)
        self._lines = {
            f"corpus/{p.name}": p.read_text().split("\n") for p in sorted(folder.glob("corpus/*"))
        }
        self._unread = [p for p, lines in self._lines.items() if len(_telling(lines)) > 10]
        self._random.shuffle(self._unread)
        self._read: list[str] = []
        self._cells = 0

    def begin(self, cell: Cell) -> str:
        """Start a cell, and return its prompt."""
        self._cells += 1
        self.watch.note_pause(cell.pause)
        task = f"Question {self._cells}: compare how the files in corpus/ argue for a change."
        self._steps = self._compare(cell) if cell.a_turn else self._work(cell.steps)
        self._started = self.finished = False
        self.watch.prompts.append(task)
        return task

    def floor(self, price: Model) -> float:
        """Dollars if each file were sent once, each step written once, and memory were free."""
        return (self._must_read * price.input + self._must_write * price.output) / 1e6

    def __call__(self, request: Json, blocks: list[Block]) -> Reply:
        everything = "\n".join(block.text for block in blocks)
        self.watch.note_results(blocks)
        if summary := summary_if_asked(request, blocks):
            self.watch.errors.clear()
            return summary
        self.watch.inspect(blocks, everything, MODELS[request["model"]].current)
        if self.finished:
            return say("Nothing to add.")
        sight = Sight(self.watch.latest, everything)
        reply = self._steps.send(sight) if self._started else next(self._steps)
        self._started = True
        self.watch.expect(reply.content[0].get("name") not in withdrawn(blocks), "tool withdrawn")
        return reply

    def _work(self, steps: int) -> Generator[Reply, Sight, None]:
        sight = yield self._dialect.shell("ls corpus | head -40")
        kinds = [self._study] * 11 + [self._note] * 4 + [self._recall] * 3
        kinds += [self._look_up, self._stumble]
        order: list[Callable[[Sight], Steps]] = []
        for _ in range(steps - 1):
            order = order or self._random.sample(kinds, len(kinds))
            step = order.pop() if self._read else self._study
            self._must_write += THINKING_TOKENS * (step != self._recall)
            sight = yield from step(sight)
        yield self._answer()

    def _compare(self, cell: Cell) -> Generator[Reply, Sight, None]:
        """Read documents, and then again those that have left the prompt, until all are in it."""
        texts = {path: "\n".join(self._lines[path]) for path in self._unread}
        low, high = COMPARED_BYTES
        paths = [path for path, text in texts.items() if low < len(text) < high][: cell.steps]
        self._must_read += sum(tokens(texts[path]) for path in paths)
        missing, reads = paths, 0
        while missing:
            if reads > MAX_PASSES * len(paths):
                raise Refused("reader: the documents are never in sight together")
            calls = [self._dialect.read(path, 1) for path in missing[: cell.a_turn]]
            reads += len(calls)
            sight = yield sum(calls, Reply([]))
            unread = paths[reads:]
            missing = unread or [
                path
                for path in paths
                if not all(line in sight.everything for _, line in _telling(self._lines[path]))
            ]
        self.rereads += reads - len(paths)
        yield self._answer()

    def _answer(self) -> Reply:
        answer = f"Answer {self._cells}. " + "The files differ in scope and in evidence. " * 30
        self._must_write += tokens(answer)
        self.finished = True
        return say(answer)

    def _study(self, _: Sight) -> Steps:
        path = self._unread.pop()
        self._read.append(path)
        self._must_read += tokens("\n".join(self._lines[path]))
        return (yield from self._read_whole(path))

    def _read_whole(self, path: str) -> Steps:
        unseen, first = (
            [(n, s.rstrip()) for n, s in enumerate(self._lines[path], 1) if s.strip()],
            1,
        )
        while True:
            sight = yield self._dialect.read(path, first)
            missing = [i for i, (_, text) in enumerate(unseen) if text not in sight.result]
            if not missing:
                return sight
            if missing[0] == 0:
                raise Refused(
                    f"reader: no progress in {path} at line {first}: {sight.result[:200]}"
                )
            unseen = unseen[missing[0] :]
            first = unseen[0][0]

    def _note(self, _: Sight) -> Steps:
        lines = [text for _, text in _telling(self._lines[self._read[-1]])]
        note = "\n".join(" ".join(reversed(text.split())) for text in lines[:30])
        self._must_write += tokens(note)
        return (yield self._dialect.write(f"notes/{self._random.getrandbits(32):x}.md", note))

    def _recall(self, sight: Sight) -> Steps:
        """Need a line read earlier: mostly a recent one, a third of the time any."""
        pool = self._read if self._random.random() < 1 / 3 else self._read[-5:]
        path, whole = self._random.choice(pool), self._random.random() < 0.5
        number, text = self._random.choice(_telling(self._lines[path]))
        if text in sight.everything:
            return sight
        self.rereads += 1
        if whole:
            return (yield from self._read_whole(path))
        return (yield from self._excerpt(path, number, text))

    def _look_up(self, _: Sight) -> Steps:
        """Print far too much for the sake of one line, and narrow down if it was cut."""
        paths = self._random.sample(self._unread, self._random.choice((2, 3, 8)))
        path = self._random.choice(paths)
        number, text = self._random.choice(_telling(self._lines[path]))
        sight = yield self._dialect.shell("cat " + " ".join(paths))
        if text in sight.result:
            return sight
        return (yield from self._excerpt(path, number, text))

    def _excerpt(self, path: str, number: int, text: str) -> Steps:
        sight = yield self._dialect.shell(f"sed -n '{max(1, number - 20)},{number + 20}p' {path}")
        self.watch.expect(text in sight.result, "short output cut")
        return sight

    def _stumble(self, _: Sight) -> Steps:
        name = f"missing-{self._random.getrandbits(24):x}.csv"
        sight = yield self._dialect.shell(f"wc -l {name}")
        self.watch.errors.append(f"{name}: No such file")
        return sight


def _telling(lines: list[str]) -> list[tuple[int, str]]:
    """The numbered lines that are long enough to be recognised."""
    return [(n, s.strip()) for n, s in enumerate(lines, 1) if 40 <= len(s.strip()) <= 400]


def summary_if_asked(request: Json, blocks: list[Block]) -> Reply | None:
    """Answer a request with no tools, one for a JSON format, or an order to call SUMMARY_TOOL."""
    if schema := (request.get("output_config") or {}).get("format", {}).get("schema"):
        return say(json.dumps(_fill(schema)))
    if not request.get("tools"):
        return say(SUMMARY)
    since = max((i for i, b in enumerate(blocks) if b.role == "assistant"), default=len(blocks))
    order = f"call {SUMMARY_TOOL}"
    notes = [b.text.lower().replace("`", "") for b in blocks[since + 1 :] if b.kind == "text"]
    if any(order in note for note in notes) and SUMMARY_TOOL not in withdrawn(blocks):
        schemas = {tool["name"]: tool.get("input_schema") for tool in request["tools"]}
        return call(SUMMARY_TOOL, **_fill(schemas[SUMMARY_TOOL]))
    return None


def _fill(schema: Json) -> Json:
    """Fill a flat form of strings and lists of strings with one summary's worth of text."""
    fields = schema["properties"]
    text = SUMMARY[: len(SUMMARY) // len(fields)]
    return {
        name: [text] if field.get("type") == "array" else text for name, field in fields.items()
    }
