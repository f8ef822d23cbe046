"""Which client of OpenAI's SDK calls an endpoint, and with which key. See `models.hosts`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import cast

import httpx2
import openai

from ctx_magic.errors import AgentError
from ctx_magic.models import hosts
from ctx_magic.models.base import NoKey
from ctx_magic.models.capabilities import claude_name
from ctx_magic.settings import AgentSettings
from ctx_magic.workspace.secrets import guard

OPENAI_HOST = "api.openai.com"
OPENAI_URL = f"https://{OPENAI_HOST}/v1"
GEMINI_HOST = "generativelanguage.googleapis.com"
# The variables in which these services tell their users to keep a key.
USUAL_VARIABLES = {GEMINI_HOST: "GEMINI_API_KEY", "openrouter.ai": "OPENROUTER_API_KEY"}
ACCOUNT_HEADERS = ("OpenAI-Organization", "OpenAI-Project")  # The SDK fills them in by itself.
EXAMPLE_MODEL = "gpt-6.2-sol"
NO_KEY = """\
There is no API key for {host}, so the model cannot be called.
Set {variable} before you start Jupyter, or in a cell: import os, getpass; \
os.environ["{variable}"] = getpass.getpass()"""


@dataclass(frozen=True)
class CompatibleAccess:
    """An SDK client that is set up for one endpoint."""

    client: openai.OpenAI
    key_advice: str  # for when the endpoint refuses the key

    @property
    def endpoint(self) -> str:
        return hosts.public_address(self.client.base_url)

    @property
    def is_openai(self) -> bool:
        return _is_openai(self.client.base_url)

    @property
    def is_azure(self) -> bool:
        is_its_host = self.client.base_url.host.endswith(".openai.azure.com")
        return is_its_host or isinstance(self.client, openai.AzureOpenAI)


def access(settings: AgentSettings, client: object = None) -> CompatibleAccess:
    """Set up the client that the settings call for, or use the one that the user gave."""
    try:
        chosen = _direct(settings.base_url) if client is None else _given(settings, client)
    except (openai.OpenAIError, httpx2.InvalidURL, ValueError) as error:
        raise AgentError(f"The SDK could not be set up: {error}") from None
    if chosen.is_openai and claude_name(settings.model):
        raise AgentError(
            f"OpenAI does not serve {settings.model}. Name one of its models, such as "
            f"--model {EXAMPLE_MODEL}, or go back with --provider anthropic."
        )
    return chosen


def address(base_url: str) -> httpx2.URL:
    """Return the address that this value of the setting stands for. A bare host gets /v1."""
    if not base_url:
        return httpx2.URL(os.environ.get("OPENAI_BASE_URL", OPENAI_URL))
    url = httpx2.URL(re.sub(r"(/chat/completions|/responses)?/*$", "", base_url, count=1))
    return url.copy_with(path="/v1") if url.host and url.path == "/" else url


def _direct(base_url: str) -> CompatibleAccess:
    url = address(base_url)
    hosts.check_address(url, "base_url" if base_url else "OPENAI_BASE_URL")
    is_paired = hosts.origin(url) == hosts.origin(address(""))
    variables = _key_variables(url, is_paired)
    variable = next((name for name in variables if os.environ.get(name, "").strip()), None)
    if variable is None and (_is_openai(url) or url.host in USUAL_VARIABLES):
        raise NoKey(NO_KEY.format(host=url.host, variable=variables[-1]), variables[-1])
    key = os.environ[variable].strip() if variable else hosts.KEYLESS
    headers: dict[str, object] = {}
    if not is_paired:
        withheld = [*ACCOUNT_HEADERS, *hosts.header_names("OPENAI_CUSTOM_HEADERS")]
        headers = {name: openai.omit for name in withheld if name.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {key}"
    client = openai.OpenAI(
        api_key=key,
        base_url=url,
        max_retries=0,  # Retries are the loop's, so that the wait shows and can be interrupted.
        default_headers=cast("dict[str, str]", headers),
        http_client=openai.DefaultHttpxClient(event_hooks=hosts.EVENT_HOOKS),
    )
    pairing = f"Put its key in {variables[-1]}. OPENAI_API_KEY goes only to OPENAI_BASE_URL."
    return CompatibleAccess(client, f"Check {variable}." if variable else pairing)


def _key_variables(url: httpx2.URL, is_paired: bool) -> list[str]:
    """Return the variables that may hold this endpoint's key. The first that is set applies."""
    variables = [hosts.key_variable(url.host)]
    if url.host in USUAL_VARIABLES and hosts.origin(url) == ("https", url.host, None):
        variables.append(USUAL_VARIABLES[url.host])
    if is_paired:
        variables.append("OPENAI_API_KEY")
    return variables


def _given(settings: AgentSettings, client: object) -> CompatibleAccess:
    if not isinstance(client, openai.OpenAI):
        raise AgentError(
            "For OpenAI's API, client must be one of its SDK's synchronous clients, such as "
            f"OpenAI() or AzureOpenAI(), not {type(client).__name__}."
        )
    if settings.base_url:
        raise AgentError(
            "base_url cannot be combined with a client, whose key belongs to its own endpoint. "
            "Give the address to the client."
        )
    guard([client.api_key], "API key")
    advice = f"Check the credentials of {type(client).__name__}."
    return CompatibleAccess(client.with_options(max_retries=0), advice)


def _is_openai(url: httpx2.URL) -> bool:
    """Whether the address is OpenAI's own, or that of one of its regions."""
    return f".{url.host}".endswith(f".{OPENAI_HOST}")
