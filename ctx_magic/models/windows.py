"""Ask a server of open models for its context window, which the model's name does not tell."""

from __future__ import annotations

from collections.abc import Callable

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json

MIN_WINDOW = 6_000  # Fewer tokens leave no room beside the instructions, tools and a reply.
TIMEOUT = 20  # seconds for a listing

# It gets a path, or posts a body to it. It returns the server's JSON, or None if it is refused.
Fetch = Callable[[str, Json | None], object]


def window(fetch: Fetch, model: str) -> int | None:
    """Return the context window in tokens, or None if the server does not say."""
    size = _listed(fetch, model) or _ollama(fetch, model)
    if size and size < MIN_WINDOW:
        raise AgentError(
            f"The server gives {model} a window of {size:,} tokens, "
            f"and the least is {MIN_WINDOW:,}. "
            "Raise it: OLLAMA_CONTEXT_LENGTH, llama-server's --ctx-size or vLLM's --max-model-len."
        )
    return size


def _listed(fetch: Fetch, model: str) -> int | None:
    cards = _items(fetch, "/v1/models", "data")
    for card in [card for card in cards if card.get("id") == model] or cards:
        match card:
            case {"max_model_len": int(size)}:  # vLLM
                return size
            case {"owned_by": "llamacpp", "meta": {"n_ctx": int(size)}}:  # under any name
                return size
            case {"id": name, "context_length": int(size)} if name == model:  # OpenRouter
                return size
            case {"id": name, "max_input_tokens": int(size)} if name == model:  # LiteLLM
                return size
    return None


def _ollama(fetch: Fetch, model: str) -> int | None:
    """Load the model in Ollama, and return its window.

    Ollama silently truncates a long prompt, and reports the window only of a loaded model.
    """
    if not _items(fetch, "/api/tags", "models"):
        return None
    if fetch("/api/generate", {"model": model, "stream": False}) is None:
        return None
    for loaded in _items(fetch, "/api/ps", "models"):
        if str(loaded.get("name")).lower() in (model.lower(), f"{model.lower()}:latest"):
            return loaded.get("context_length")
    return None


def _items(fetch: Fetch, path: str, key: str) -> list[Json]:
    answer = fetch(path, None)
    items = answer.get(key) if isinstance(answer, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
