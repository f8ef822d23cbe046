"""A model on this machine, served by llama.cpp. This module itself imports nothing heavy."""

from __future__ import annotations

import shutil
from importlib.util import find_spec

from ctx_magic.workspace.extras import install_command

LOCAL = "local"  # the model's name or prefix, and the endpoint of every such model
DEFAULT_REPO = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
DEFAULT_DESCRIBED = "Qwen3-4B-Instruct, a download of 2.5 GB the first time"
HOW_TO_INSTALL = (
    "Put llama-server on PATH (llama.cpp in conda-forge, Homebrew and winget), or run: "
    + install_command("local")
)
BINDING = "xllamacpp"


def is_local(model: str) -> bool:
    return model.partition(":")[0] == LOCAL


def runtime() -> str | None:
    """Return the path of llama-server, or else `BINDING`, or None if neither is installed."""
    return shutil.which("llama-server") or (BINDING if find_spec(BINDING) else None)
