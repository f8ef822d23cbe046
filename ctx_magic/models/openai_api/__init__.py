"""Models behind OpenAI's APIs, at OpenAI or at any compatible endpoint.

The SDK is an extra, so this module itself does not import it.
"""

from __future__ import annotations

import sys
from importlib.util import find_spec

from ctx_magic.errors import AgentError
from ctx_magic.settings import AgentSettings
from ctx_magic.workspace.extras import install_command


def is_chosen(settings: AgentSettings, client: object = None) -> bool:
    """Whether the settings, or the client that the user gave, call for this provider."""
    sdk = sys.modules.get("openai")  # Whoever has one of its clients has imported it.
    is_its_client = sdk is not None and isinstance(client, sdk.OpenAI | sdk.AsyncOpenAI)
    return settings.provider == "openai" or is_its_client


def require_sdk() -> None:
    if find_spec("openai") is None:
        raise AgentError(f"--provider openai needs OpenAI's SDK. Run: {install_command('openai')}")
