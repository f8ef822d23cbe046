"""The `Model` for a GGUF file, and the one server that all conversations with that file share."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator
from functools import partial
from weakref import WeakValueDictionary

from ctx_magic.context.request import Prices, Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Reply, Usage
from ctx_magic.models.base import Listener, Profile, User
from ctx_magic.models.local import HOW_TO_INSTALL, LOCAL, runtime, weights
from ctx_magic.models.local.decoding import Decoding
from ctx_magic.models.local.process import Died, Launch, Process
from ctx_magic.models.local.prompt import Template
from ctx_magic.models.local.slots import Slots
from ctx_magic.settings import AgentSettings

SAMPLING: Json = {"temperature": 0.7, "top_p": 0.8, "top_k": 20}  # as advised for the default model
MAX_DEATHS = 3  # in a row, before a run gives up

# For prices. Attention makes a token slower to prefill the more tokens it follows.
HALF_SPEED_AT = 13_000  # tokens of context, from the default model's shape
USUAL_TURN = 1_000  # new tokens in a turn, with those of the reply at their price in prefill
DECODE = 8  # a token of reply, in tokens of prefill


class LocalServer:
    """A server that is started again if it has ended."""

    def __init__(self, launch: Launch) -> None:
        self._process = process = Process(launch, lambda: None)
        self._starting = threading.Lock()
        self.restarts = 0  # since the last reply
        self.slots = Slots(launch.slots)
        self.window: int = process.call("/props")["default_generation_settings"]["n_ctx"]
        self.template = Template.learn(partial(_apply_template, process))

    def process(self, waiting: Callable[[], None]) -> Process:
        with self._starting:
            if not self._process.is_alive:
                self._process.end()
                self.restarts += 1
                self._process = Process(self._process.launch, waiting)
            return self._process


_servers: WeakValueDictionary[tuple[int, Launch], LocalServer] = WeakValueDictionary()
_latest: list[LocalServer] = []  # kept for the next conversation, until another model is wanted
_lock = threading.Lock()


def server_for(launch: Launch, user: User) -> LocalServer:
    """Return the shared server for these launch options, starting it if necessary."""
    key = (os.getpid(), launch)  # a fork starts its own
    with _lock:
        if (server := _servers.get(key)) is None:
            _latest.clear()
            user.notify(f"Loading {launch.model.name}.")
            _servers[key] = server = LocalServer(launch)
        _latest[:] = [server]
        return server


class LocalModel:
    """A model that llama.cpp runs on this machine."""

    endpoint = LOCAL

    def __init__(self, settings: AgentSettings, user: User) -> None:
        if (found := runtime()) is None:
            raise AgentError(f"A local model needs llama.cpp. {HOW_TO_INSTALL}")
        sizes = (settings.local_window, settings.local_slots, settings.local_threads)
        self.name = settings.model
        self.server = server_for(Launch(found, weights.find(settings, user), *sizes), user)
        self.profile = Profile(self.server.window, max_output=self.server.window // 4)

    def prices(self, prompt: int) -> Prices:
        """Return prices in time, as multiples of the prefill of a prompt's first token.

        A cached token is not free: it slows every later token down.
        """
        prefill = 1 + prompt / 2 / HALF_SPEED_AT
        read = USUAL_TURN / HALF_SPEED_AT
        return Prices(prefill, DECODE * prefill, read, write=prefill, write_1h=prefill)

    def dollars(self, usage: Usage) -> float:
        return 0.0

    def send(self, request: Request, max_tokens: int, effort: str, listener: Listener) -> Reply:
        try:
            with self.server.slots.held(request.conversation, listener.waiting) as slot:
                process = self.server.process(listener.waiting)
                prompt = self.server.template.render(request)

                def complete(so_far: list[str], options: Json) -> Generator[Json]:
                    tokens = process.tokens([*prompt, *so_far])
                    fixed = {"prompt": tokens, "id_slot": slot, "cache_prompt": True}
                    return process.stream("/completion", SAMPLING | options | fixed)

                decoding = Decoding(complete, max_tokens, listener)
                stop = decoding.run(request)
        except Died as death:
            if self.server.restarts + 1 < MAX_DEATHS:
                raise
            self.server.restarts = -1  # The next run's restart brings this to zero.
            raise AgentError(f"{death} That is {MAX_DEATHS} times in a row.") from None
        self.server.restarts = 0
        return Reply(
            model=self.name,
            endpoint=self.endpoint,
            content=decoding.content,
            stop=stop,
            usage=decoding.usage,
        )


def _apply_template(process: Process, messages: list[Json]) -> str:
    body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
    return str(process.call("/apply-template", body)["prompt"])
