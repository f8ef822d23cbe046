"""Connect to a model, through Anthropic's or OpenAI's API or on this machine."""

from __future__ import annotations

import os
import threading

from ctx_magic.models import openai_api
from ctx_magic.models.base import KEY_PREFIX, Model, NoKey, NoUser, User
from ctx_magic.models.local import DEFAULT_DESCRIBED, HOW_TO_INSTALL, LOCAL, is_local, runtime
from ctx_magic.settings import AgentSettings

__all__ = ["LOCAL", "Connection", "endpoint_of"]

OFFER = f"There is no API key. Run a small model on this machine instead ({DEFAULT_DESCRIBED})?"
NO_KEY_NEEDED = f"Or run a small model on this machine, with --model local ({DEFAULT_DESCRIBED})."
SDK_VARIABLES = ("ANTHROPIC_", "AWS_", "CLOUD_ML_", "OPENAI_", "GEMINI_", "OPENROUTER_", KEY_PREFIX)


class Connection:
    """Keeps a model open, and reuses it until the settings or credentials that select it change."""

    def __init__(self, client: object = None) -> None:
        self.client = client  # one of an SDK's, set up by the user
        self._held: tuple[object, Model] | None = None
        self._lock = threading.Lock()

    def settle(self, settings: AgentSettings, user: User, need: str = "") -> AgentSettings:
        """Connect, and return the settings that were used.

        If there is no API key, the user is offered the local model. `need` says why a model is
        wanted, and is shown before that offer.
        """
        try:
            self.to(settings, user)
        except NoKey as missing:
            if not (runtime() and user.confirm(f"{need} {OFFER}".strip())):
                install = "" if runtime() else f" It needs llama.cpp. {HOW_TO_INSTALL}"
                raise NoKey(f"{missing}\n{NO_KEY_NEEDED}{install}", missing.variable) from None
            settings = settings.replace(model=LOCAL)
            self.to(settings.replace(approve="auto"), user)  # the offer named the download
        return settings

    def to(self, settings: AgentSettings, user: User | None = None) -> Model:
        """Return the model that the settings select, opening it if necessary."""
        with self._lock:
            route = _route(settings)
            if self._held is None or self._held[0] != route:
                self._held = None  # so that two local models are not in memory at once
                self._held = (route, self._open(settings, user or NoUser()))
            return self._held[1]

    def _open(self, settings: AgentSettings, user: User) -> Model:
        """Open the model. The imports are here because the SDK takes a second or two to load."""
        if is_local(settings.model):
            from ctx_magic.models.local.model import LocalModel

            return LocalModel(settings, user)
        if openai_api.is_chosen(settings, self.client):
            openai_api.require_sdk()
            from ctx_magic.models.openai_api import clients
            from ctx_magic.models.openai_api.model import OpenAIModel

            access_to_it = clients.access(settings, self.client)
            return OpenAIModel(settings.model, access_to_it, settings.prices)
        from ctx_magic.models.claude import Claude
        from ctx_magic.models.clients import access

        return Claude(settings.model, access(settings, self.client), settings.prices)


def endpoint_of(settings: AgentSettings) -> str:
    """Return the address at which a remote model would be called. Nothing is sent."""
    if openai_api.is_chosen(settings):
        openai_api.require_sdk()
        from ctx_magic.models.openai_api import clients

        return clients.access(settings).endpoint
    from ctx_magic.models.clients import access

    return access(settings).endpoint


def _route(settings: AgentSettings) -> object:
    """Return a value that changes whenever the model has to be opened again."""
    if is_local(settings.model):
        return settings.model, settings.local_window, settings.local_slots, settings.local_threads
    environment = {k: v for k, v in os.environ.items() if k.startswith(SDK_VARIABLES)}
    return settings.model, settings.base_url, settings.provider, settings.prices, environment
