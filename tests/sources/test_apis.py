"""Registered functions and clients."""

import json
from dataclasses import dataclass
from functools import cache, lru_cache, partial, wraps
from types import ModuleType

import pytest
from pydantic import BaseModel, SecretStr

from ctx_magic import AgentError, apis
from ctx_magic.workspace import secrets
from tests.support.crews import results_of, several, task_of
from tests.support.endpoint import call, say

TOKEN = "tok-91c2e7a40b"


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(apis, "_entries", {})
    monkeypatch.setattr(secrets, "_guarded", {})


def geocode(city: str) -> tuple[float, float]:
    """The latitude and longitude of a city.

    Only Oslo is known.
    """
    return (59.9, 10.7)


class Stations:
    async def nearest(self, latitude):
        """The closest weather station."""


class Weather:
    api_key: "str | None"

    def __init__(self):
        self._session = {"headers": {"Authorization": f"Bearer {TOKEN}"}}
        self.sort_key = "temperature"
        self.stations = Stations()

    @property
    def quota(self):
        raise AssertionError("a listing must not run properties")

    def forecast(self, latitude, longitude, days=1):
        """The temperature at a place."""
        return {"temperature": latitude - 55, "sent": self._session}


def test_the_model_is_told_names_finds_the_rest_and_chains_calls(api, agent, folder):
    assert apis.register(geocode) is geocode
    apis.register(Weather())
    api.play(
        call("python_run", code="from ctx_magic import apis\napis.find('temperature of city')"),
        call("python_run", code="apis.weather.forecast(*apis.geocode('Oslo'))"),
        say("Done."),
    )
    agent.run("Go.")
    assert "geocode, weather" in api.seen(0) and "latitude" not in api.seen(0)
    listing, forecast = api.results()
    assert "apis.geocode(city: str) -> tuple[float, float]\n    The latitude" in listing
    assert "apis.weather.forecast(latitude, longitude, days=1)" in listing
    assert "'temperature': 4.8" in forecast and "[redacted credential of weather]" in forecast
    stored = "".join(p.read_text() for p in folder.glob("ctx_store/**/*") if p.is_file())
    assert TOKEN not in stored + str(api.requests)


def test_with_nothing_registered_nothing_is_said(api, agent, monkeypatch):
    monkeypatch.setattr("ctx_magic.loop.prompts.SHELL", "bash")
    api.play(say("Done."))
    agent.run("Go.")
    assert "API" not in api.seen() and api.seen().count("\n") == 1


def test_parts_of_clients_and_modules_are_found():
    apis.register(Weather(), "met")
    apis.register(json)
    assert apis.find("station").startswith("await apis.met.stations.nearest(latitude)")
    assert apis.find("json.loads").count("apis.") == 1
    assert apis.find("zzz") == "No match. Registered APIs: met, json."
    apis.unregister("json")
    assert "json" not in apis.find()


def test_credentials_are_found_wherever_a_function_keeps_them():
    def lookup(name, api_key="default-key-1", password=None):
        return name, access_token

    access_token = "closure-key-2"
    apis.register(lookup)
    apis.register(partial(lookup, password="partialword"), "bound", secrets=["unnamed-key-4"])
    held = "default-key-1 closure-key-2 partialword unnamed-key-4"
    assert secrets.redact(held).count("[redacted") == 4
    assert not any(secret in apis.find() for secret in held.split())


SERVICE_API_KEY = "glob-5d1e08c3"
config = ModuleType("config")
config.API_KEY = SERVICE_API_KEY


def refuse(key):
    raise OSError(f"404 for /x?api_key={key}")


def fetch(page=1):
    refuse(SERVICE_API_KEY)


def logged(function):
    return wraps(function)(lambda: function())


def layered(function, times):
    return layered(lambda: function(), times - 1) if times else function


class Global:
    def __call__(self):
        refuse(SERVICE_API_KEY)


class Inherits(Global):
    pass


class Computed:
    @property
    def _signature(self):
        return SERVICE_API_KEY

    def __call__(self):
        refuse(self._signature)


@dataclass(slots=True)
class Slotted:
    api_key: str

    def __call__(self):
        refuse(self.api_key)


class Model(BaseModel):
    api_key: SecretStr

    def __call__(self):
        refuse(self.api_key.get_secret_value())


HOLDERS = {
    "cached": lru_cache(fetch),
    "partial of cached": partial(cache(fetch), 2),
    "decorated": logged(cache(fetch)),
    "helpers": layered(fetch, 6),
    "method": Global(),
    "inherited": Inherits(),
    "property": Computed(),
    "comprehension": lambda: [[refuse(SERVICE_API_KEY) for _ in "a"] for _ in "a"],
    "module": lambda: refuse(config.API_KEY),
    "rotated": partial(lambda api_keys: refuse(api_keys[0]), [SERVICE_API_KEY]),
    "slots": Slotted(SERVICE_API_KEY),
    "bound": Slotted(SERVICE_API_KEY).__call__,
    "pydantic": Model(api_key=SERVICE_API_KEY),
}


@pytest.mark.parametrize("kind", HOLDERS)
def test_a_key_in_an_error_is_neither_sent_nor_stored(api, use, folder, kind):
    apis.register(HOLDERS[kind], "service")
    shown = use("python_run", code="from ctx_magic import apis; apis.service()")
    assert "api_key=[redacted credential of service]" in shown
    stored = "".join(p.read_text() for p in folder.glob("ctx_store/**/*") if p.is_file())
    assert SERVICE_API_KEY not in stored + str(api.requests)


def test_mistakes_name_their_mend():
    with pytest.raises(AgentError, match="Give another"):
        apis.register(lambda: 1)
    with pytest.raises(AgentError, match="8 characters"):
        apis.register(geocode, secrets=["1234"])
    apis.register(geocode)
    with pytest.raises(AttributeError, match="Did you mean geocode"):
        apis.geocod("Oslo")


def test_a_real_client_is_explored_and_its_key_is_guarded():
    import anthropic

    apis.register(anthropic.Anthropic(api_key="0-never-sent-key"), "sdk")
    assert "find('sdk.models') looks inside" in apis.find("models")
    assert "apis.sdk.models.retrieve(" in apis.find("sdk.models")
    assert secrets.redact("0-never-sent-key") == "[redacted credential of sdk]"


def test_ordinary_values_are_not_taken_for_credentials():
    apis.register(lambda primary_key="CustomerID", pad_token="<|endoftext|>": None, "table")
    apis.register(lambda env_api_key="SERVICE_API_KEY": None, "named")
    apis.register(Weather())
    text = "CustomerID <|endoftext|> temperature str | None SERVICE_API_KEY"
    assert secrets.redact(text) == text


def test_a_sub_agent_with_its_own_process_is_told_why_it_has_no_apis(api, agent):
    def script(request, blocks):
        if results := results_of(blocks):
            return say("\n".join(results))
        if (task := task_of(blocks)).isdigit():
            return several([call("agent_delegate", task="Locate") for _ in range(int(task))])
        code = "from ctx_magic import apis; print(apis.find('city')); apis.geocode('Oslo')"
        return call("python_run", code=code)

    api.script = script
    apis.register(geocode)
    for result in (agent.map("Locate", ["Oslo"])[0], agent.run("2")):
        assert "'geocode' is not here. This is a sub-agent's own process" in result.text
        assert "none. This is a sub-agent's" in result.text and "lone delegate" in result.text
    assert "(59.9, 10.7)" in agent.run("1").text
