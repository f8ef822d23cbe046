"""Which client of Anthropic's SDK calls an endpoint, and with which key. See `hosts`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import cast

import anthropic
import httpx2

from ctx_magic.errors import AgentError
from ctx_magic.models import hosts
from ctx_magic.models.base import NoKey
from ctx_magic.models.capabilities import bedrock_id
from ctx_magic.settings import AgentSettings

NO_KEY = """\
There is no API key, so the model cannot be called. Make one at \
https://platform.claude.com/settings/keys
Then set ANTHROPIC_API_KEY before you start Jupyter, or in a cell: import os, getpass; \
os.environ["ANTHROPIC_API_KEY"] = getpass.getpass()"""

ANTHROPIC_HOST = "api.anthropic.com"
PLATFORMS = {
    "bedrock": anthropic.AnthropicBedrock,
    "vertex": anthropic.AnthropicVertex,
    "foundry": anthropic.AnthropicFoundry,
}
BEDROCK = (anthropic.AnthropicBedrock, anthropic.AnthropicBedrockMantle)
ACCEPTED = (anthropic.Anthropic, *BEDROCK, *PLATFORMS.values())


@dataclass(frozen=True)
class Access:
    """An SDK client that is set up for one endpoint."""

    client: anthropic.Anthropic  # or a platform's, which has the same `beta.messages`
    key_advice: str  # for when the endpoint refuses the key

    @property
    def endpoint(self) -> str:
        return hosts.public_address(self.client.base_url)

    @property
    def is_platform(self) -> bool:
        return type(self.client) is not anthropic.Anthropic

    @property
    def is_bedrock(self) -> bool:
        return isinstance(self.client, BEDROCK)

    def model_id(self, model: str) -> str:
        """Return the name by which this endpoint knows a model."""
        client: object = self.client
        if isinstance(client, anthropic.AnthropicBedrockMantle) and model.startswith("claude-"):
            return f"anthropic.{model}"
        return bedrock_id(model) if self.is_bedrock else model

    def is_regional(self, model: str) -> bool:
        """Whether requests for this model are held to one region, which costs more."""
        client: object = self.client
        if isinstance(client, anthropic.AnthropicVertex):
            return client.region != "global"
        return self.is_bedrock and "global." not in self.model_id(model)


def access(settings: AgentSettings, client: object = None) -> Access:
    """Set up the client that the settings call for, or use the one that the user gave."""
    try:
        if client is None and settings.provider == "anthropic":
            return _direct(settings.base_url)
        return _platform(settings, client)
    except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError) as error:
        raise AgentError(f"The SDK could not be set up: {error}") from None


def _direct(base_url: str) -> Access:
    http = anthropic.DefaultHttpxClient(event_hooks=hosts.EVENT_HOOKS)
    # Retries are the loop's, so that the wait shows and can be interrupted.
    own = anthropic.Anthropic(max_retries=0, http_client=http)
    url = httpx2.URL(re.sub(r"/v1/*$", "", base_url)) if base_url else own.base_url  # it adds /v1
    hosts.check_address(url, "base_url" if base_url else "ANTHROPIC_BASE_URL")
    variable = hosts.key_variable(url.host)
    key = os.environ.get(variable, "").strip()
    is_paired = hosts.origin(url) == hosts.origin(own.base_url)
    if is_paired and not key and (own.api_key or own.auth_token or own.credentials):
        return Access(own.with_options(base_url=url), "Check ANTHROPIC_API_KEY.")
    if not key and (not base_url or url.host == ANTHROPIC_HOST):
        raise NoKey(NO_KEY)
    names = [] if is_paired else hosts.header_names("ANTHROPIC_CUSTOM_HEADERS")
    withheld = dict.fromkeys(names, anthropic.omit)
    bearer = {"Authorization": f"Bearer {key or hosts.KEYLESS}"}
    client = anthropic.Anthropic(
        api_key=key or hosts.KEYLESS,
        base_url=url,
        max_retries=0,
        http_client=http,
        default_headers=cast("dict[str, str]", withheld | bearer),
    )
    pairing = f"Put its key in {variable}. ANTHROPIC_API_KEY goes only to ANTHROPIC_BASE_URL."
    return Access(client, f"Check {variable}." if key else pairing)


def _platform(settings: AgentSettings, client: object) -> Access:
    if settings.base_url:
        raise AgentError(
            "base_url cannot be combined with a client or a provider, whose key belongs to its own "
            "endpoint. Give the address to the client, or in the SDK's variable for it."
        )
    client = PLATFORMS[settings.provider]() if client is None else client
    if not isinstance(client, ACCEPTED):
        raise AgentError(
            "client must be one of the SDK's synchronous clients, such as AnthropicBedrock(), "
            f"not {type(client).__name__}."
        )
    advice = f"Check the credentials of {type(client).__name__}."
    return Access(cast("anthropic.Anthropic", client).with_options(max_retries=0), advice)
