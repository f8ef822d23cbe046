"""The prefix cache of a real llama.cpp server, through `Agent`, on SmolLM2-135M with one thread.

python -m benchmarks.local_cache
"""

import sys
import tempfile
import time
from dataclasses import replace
from datetime import datetime
from itertools import cycle, pairwise
from pathlib import Path
from statistics import median

from ctx_magic import Agent
from ctx_magic.loop.console import Console
from ctx_magic.models.local import runtime
from ctx_magic.tools.host import Decision
from tests.support.smollm import model_file

CONTEXT = 3_000  # tokens
REPEATS = {"stable": 3, "timestamp": 1}
LEAST_SPEEDUP, LEAST_REUSE = 20, 0.95
FILLER = "The samples were weighed at dawn and again at dusk. "  # 11 tokens


class Refusing(Console):
    """The model makes up paths outside its folder."""

    def approve(self, action):
        return Decision("no")

    def confirm(self, question):
        return False


def new_agent(folder):
    return Agent(
        workspace=folder,
        model=f"local:{model_file()}",
        local_threads=1,
        local_window=8192,
        tools="none",
        max_turns=2,
    )


def turns(agent, prompt, **settings):
    """A typed answer keeps this small model's replies short."""
    host = Refusing(agent.python, agent.workspace.root)
    result = agent.perform(agent.task(prompt, bool, **settings), host)
    if result.status != "done":
        sys.exit(result.message)
    return result.turns


def stamp_requests(model):
    send = model.send

    def stamped(request, *rest):
        stamp = {"type": "text", "text": f"{datetime.now().isoformat()}\n"}
        return send(replace(request, system=[stamp, *request.system]), *rest)

    model.send = stamped


def first_tokens(folder):
    agent = new_agent(folder)
    size = turns(agent, "Is ice cold?")[-1]["prompt"]
    turns(agent, FILLER * max(1, (CONTEXT - size - 200) // 11) + "Is that clear?")
    times = {}
    for head, repeats in REPEATS.items():
        following = [turns(agent, "Is snow white?")[0] for _ in range(repeats)]
        times[head] = median(turn["first_token"] for turn in following)
        sizes = ", ".join(f"{turn['read']:,}/{turn['uncached']:,}" for turn in following)
        print(f"{head:<10} first token {times[head]:6.2f} s   cached/new tokens {sizes}")
        stamp_requests(agent.connection.to(agent.settings))
    return times["timestamp"] / times["stable"]


def least_reuse(folder):
    Path(folder, "a.txt").write_text("The code is 42.\n")
    agent, made = new_agent(folder), []
    changes = zip(cycle(["file_read", "none", "file_search"]), cycle([1, 0, 0.5, 0.3]))
    while len(made) < 10:
        tools, noise = next(changes)
        made += turns(agent, "Read a.txt. Does it hold a code?", tools=tools, noise=noise)
    reuse = [min(1, later["read"] / earlier["prompt"]) for earlier, later in pairwise(made)]
    print(f"{len(made)} turns, reuse of the previous request:", *(f"{r:.1%}" for r in reuse))
    return min(reuse)


def main():
    print(f"Server: {runtime()}")
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        (agent := new_agent(folder)).connection.to(agent.settings)
        print(f"The server was ready after {time.perf_counter() - started:.1f} s.")
        speedup, reuse = first_tokens(folder), least_reuse(folder)
    print(f"Speed-up {speedup:.0f}x (needs {LEAST_SPEEDUP}x).", end=" ")
    print(f"Least reuse {reuse:.1%} (needs {LEAST_REUSE:.0%}).")
    sys.exit(speedup < LEAST_SPEEDUP or reuse < LEAST_REUSE)


if __name__ == "__main__":
    main()
