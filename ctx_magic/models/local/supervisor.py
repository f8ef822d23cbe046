"""The script that holds llama.cpp's server. It reads its orders as one line of JSON."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

BATCH = 256  # tokens of prefill between two chances to stop
SPARE_CACHE_MIB = 2048  # for conversations that have lost their slot


def start_program(orders: dict[str, Any]) -> subprocess.Popen[bytes]:
    flags = {
        "--model": orders["model"],
        "--host": "127.0.0.1",
        "--port": orders["port"],
        "--ctx-size": orders["context"],
        "--parallel": orders["slots"],
        "--batch-size": BATCH,
        "--cache-ram": SPARE_CACHE_MIB,
        **({"--threads": orders["threads"]} if orders["threads"] else {}),
    }
    words = [str(word) for pair in flags.items() for word in pair]
    return subprocess.Popen(
        [orders["program"], "--jinja", "--no-webui", *words],
        stdin=subprocess.DEVNULL,
        env=os.environ | {"LLAMA_API_KEY": orders["key"]},  # others can read a command line
    )


def start_binding(xllamacpp: ModuleType, orders: dict[str, Any]) -> object:
    params = xllamacpp.CommonParams()
    params.model.path = orders["model"]
    params.hostnames, params.port = ["127.0.0.1"], orders["port"]
    params.n_ctx, params.n_parallel = orders["context"], orders["slots"]
    params.n_batch, params.cache_ram_mib = BATCH, SPARE_CACHE_MIB
    params.api_keys, params.ui = [orders["key"]], False
    if orders["threads"]:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = orders["threads"]
    return xllamacpp.Server(params)


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    with suppress(OSError):  # if Linux runs out of memory, let it pick us and spare the kernel
        Path("/proc/self/oom_score_adj").write_text("1000")
    if orders["program"]:
        status = start_program(orders).wait()
        sys.exit(128 - status if status < 0 else status)  # a signal, as shells report it
    _server = start_binding(import_module("xllamacpp"), orders)  # it serves while it is held
    threading.Event().wait()


if __name__ == "__main__":
    main()
