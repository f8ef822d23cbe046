"""Each contender as its own documentation sets it up."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.race.reader import Dialect
from tests.support.endpoint import call

Ask = Callable[[str], object]
ALL_LINES = 100_000

OURS = Dialect(
    read=lambda path, line: call("file_read", path=path, line=line),
    write=lambda path, text: call("file_write", path=path, content=text),
    shell=lambda command: call("shell_run", command=command),
)


def ctx_magic(model: str, **settings: Any) -> tuple[Dialect, Ask]:
    from ctx_magic import Agent

    return OURS, Agent(model=model, approve="auto", max_turns=1000, budget=1000, **settings).run


def ctx_magic_full(model: str) -> tuple[Dialect, Ask]:
    """The yardstick for comparisons: it leaves the prompt alone until that is full."""
    return ctx_magic(model, compaction="full")


def sdk_loop(model: str) -> tuple[Dialect, Ask]:
    """What a user writes by hand: append everything, with the API's automatic caching."""
    import anthropic

    def file_read(path: str, line: int) -> str:
        return "\n".join(Path(path).read_text().split("\n")[line - 1 :])

    def file_write(path: str, content: str) -> str:
        return f"wrote {Path(path).write_text(content)} characters"

    def shell_run(command: str) -> str:
        done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
        return (done.stdout + done.stderr)[:30_000]

    actions: dict[str, Callable[..., str]] = {
        action.__name__: action for action in (file_read, file_write, shell_run)
    }
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in actions]
    settings = {"model": model, "max_tokens": 8000, "cache_control": {"type": "ephemeral"}}
    client, history = anthropic.Anthropic(), []

    def ask(prompt: str) -> None:
        content: Any = prompt
        while content:
            history.append({"role": "user", "content": content})
            reply = client.messages.create(messages=history, tools=tools, **settings)
            history.append(reply.to_param())
            content = [
                {"type": "tool_result", "tool_use_id": c.id, "content": actions[c.name](**c.input)}
                for c in reply.content
                if c.type == "tool_use"
            ]

    return OURS, ask


def deepagents(model: str) -> tuple[Dialect, Ask]:
    from deepagents import create_deep_agent
    from deepagents.backends import LocalShellBackend
    from langgraph.checkpoint.memory import InMemorySaver

    backend = LocalShellBackend(root_dir=".", virtual_mode=True)
    agent = create_deep_agent(f"anthropic:{model}", backend=backend, checkpointer=InMemorySaver())
    dialect = Dialect(
        read=lambda path, n: call("read_file", file_path=f"/{path}", offset=n - 1, limit=ALL_LINES),
        write=lambda path, text: call("write_file", file_path=f"/{path}", content=text),
        shell=lambda command: call("execute", command=command),
    )
    thread = {"configurable": {"thread_id": "race"}}
    return dialect, lambda prompt: agent.invoke({"messages": [("user", prompt)]}, thread)


def pydantic_ai(model: str, *extras: Any) -> tuple[Dialect, Ask]:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai_harness.coder import Coder

    agent = Agent(f"anthropic:{model}", capabilities=[Coder(working_dir="."), *extras])
    dialect = Dialect(
        read=lambda path, n: call("read_file", path=path, offset=n, limit=ALL_LINES),
        write=lambda path, text: call("write_file", path=path, content=text),
        shell=lambda command: call("shell", command=command),
    )
    history: list[Any] = []

    def ask(prompt: str) -> None:
        limits = UsageLimits(request_limit=None)
        result = agent.run_sync(prompt, message_history=history, usage_limits=limits)
        history[:] = result.all_messages()

    return dialect, ask


def pydantic_tuned(model: str) -> tuple[Dialect, Ask]:
    """The one contender that is not on defaults: it clears old results past 100k tokens."""
    from pydantic_ai.capabilities import CompactionThreshold

    return pydantic_ai(model, CompactionThreshold(tokens=100_000))


CONTENDERS: dict[str, Callable[[str], tuple[Dialect, Ask]]] = {
    c.__name__: c
    for c in (ctx_magic, ctx_magic_full, sdk_loop, deepagents, pydantic_ai, pydantic_tuned)
}
