"""Ask a server of open models for its context window, which the model's name does not tell."""

from __future__ import annotations

from typing import Any

import anthropic

from ctx_magic.errors import AgentError

MIN_WINDOW = 6_000  # Fewer tokens leave no room beside the instructions, tools and a reply.


def window(client: anthropic.Anthropic, model: str) -> int | None:
    """Return the context window in tokens, or None if the server does not say."""
    size = _listed(client, model) or _ollama(client, model)
    if size and size < MIN_WINDOW:
        raise AgentError(
            f"The server gives {model} a window of {size:,} tokens, "
            f"and the least is {MIN_WINDOW:,}. "
            "Raise it: OLLAMA_CONTEXT_LENGTH, llama-server's --ctx-size or vLLM's --max-model-len."
        )
    return size


def _listed(client: anthropic.Anthropic, model: str) -> int | None:
    cards = _items(client, "/v1/models", "data")
    for card in [card for card in cards if card.get("id") == model] or cards:
        match card:
            case {"max_model_len": int(size)}:  # vLLM
                return size
            case {"owned_by": "llamacpp", "meta": {"n_ctx": int(size)}}:  # under any name
                return size
    return None


def _ollama(client: anthropic.Anthropic, model: str) -> int | None:
    """Load the model in Ollama, and return its window.

    Ollama silently truncates a long prompt, and reports the window only of a loaded model.
    """
    if not _items(client, "/api/tags", "models"):
        return None
    try:
        client.post("/api/generate", body={"model": model, "stream": False}, cast_to=object)
    except anthropic.APIStatusError:
        return None
    for loaded in _items(client, "/api/ps", "models"):
        if str(loaded.get("name")).lower() in (model.lower(), f"{model.lower()}:latest"):
            return loaded.get("context_length")
    return None


def _items(client: anthropic.Anthropic, path: str, key: str) -> list[dict[str, Any]]:
    try:
        answer = client.get(path, cast_to=object, options={"timeout": 20})
    except (anthropic.APIStatusError, ValueError):
        return []
    items = answer.get(key) if isinstance(answer, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
