"""A model behind Chat Completions or Responses, called through the official SDK."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import httpx2
import openai

from ctx_magic.context.exchange import tokens
from ctx_magic.context.request import Prices, Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Reply, Usage
from ctx_magic.models import failures, hosts, pricing, third_party, windows
from ctx_magic.models.base import (
    CutOff,
    FeatureDropped,
    Listener,
    Profile,
    ThinkingRefused,
    TooLong,
    Transient,
)
from ctx_magic.models.images import without_images
from ctx_magic.models.openai_api import chat, errors, responses
from ctx_magic.models.openai_api.blocks import PartialReply, StreamError, StreamReader
from ctx_magic.models.openai_api.clients import GEMINI_HOST, CompatibleAccess
from ctx_magic.models.openai_api.errors import ServerError
from ctx_magic.models.openai_api.features import Features
from ctx_magic.models.quota import Quota
from ctx_magic.models.silence import abandonable

LISTED_WINDOW = (
    128_000  # tokens, for a model that is listed or deployed at Azure, with no known window
)
UNKNOWN_WINDOW = 32_000
MAX_OUTPUT = 64_000  # until the server names a lower limit
SHORTEST_CACHED = 1024  # at OpenAI
NO_REASONING = r"(ft:)?(chat)?gpt-[34]"  # OpenAI's models that lose nothing on Chat Completions
BREAKPOINTS_SINCE = (5, 6)  # From this version, GPT caches a prompt only up to a breakpoint.
DONE = "[DONE]"  # the last event of a stream of Chat Completions
ONLY_API_KEY: openai.RequestOptions = {"security": {"bearer_auth": True}}  # never the admin key


class OpenAIModel:
    """A model at an OpenAI-compatible endpoint. It stops using any feature that is refused."""

    def __init__(self, name: str, access: CompatibleAccess, prices: str = "") -> None:
        self._client, self._access = access.client, access
        self.name, self.endpoint = name, access.endpoint
        self._tariff = pricing.compatible_tariff(name, self.endpoint, prices)
        self._refused: set[tuple[str, str]] = set()
        if access.is_openai and not re.match(NO_REASONING, name):
            self._refused.add(("chat", ""))
        if self._client.base_url.host == GEMINI_HOST:
            self._refused.add(("unsigned_calls", ""))
        self._is_open_model = not (access.is_openai or access.is_azure or self._tariff.is_listed)
        self._quota = Quota()
        # Naming the provider makes the context drop another's thinking, even at the same address.
        shaping = ("openai", "cache_breakpoints") if _takes_breakpoints(name) else ("openai",)
        self.profile = Profile(
            self._window(),
            MAX_OUTPUT,
            SHORTEST_CACHED if self._tariff.seller in ("openai", "azure") else 0,
            shaping,
            takes_stale_thinking=True,
        )

    def prices(self, prompt: int) -> Prices:
        return self._tariff.prices(prompt)

    def dollars(self, usage: Usage) -> float | None:
        return self._tariff.dollars(usage)

    def send(self, request: Request, max_tokens: int, effort: str, listener: Listener) -> Reply:
        features = Features(self._refused)
        max_tokens = min(max_tokens, self.profile.max_output, self._quota.reply_cap)
        if not self._access.is_openai:
            request = third_party.with_typed_value(request)
        blind = without_images(request.messages)
        if blind != request.messages and not features.use("images"):
            request = replace(request, messages=blind)
        api = chat if features.use("chat") else responses
        body = api.body(request, max_tokens, effort, features)
        reader = chat.ChatReader() if api is chat else responses.ResponsesReader()
        with self._explained(features, api.PATH, max_tokens):
            answer = self._stream(api.PATH, body, request, reader, listener)
        if answer.stop in (None, "end_turn"):  # LiteLLM can omit the reason, or always say "stop".
            is_full = answer.usage is not None and answer.usage.output == max_tokens
            answer.stop = "max_tokens" if is_full else "end_turn"
        self._learn_deployment(answer.model)
        content, stop = answer.content()
        said = answer.thinking + answer.text + "".join(call["arguments"] for call in answer.calls)
        reply = Reply(
            model=self.name,
            endpoint=self.endpoint,
            message_id=answer.id,
            content=content,
            stop=stop,
            stop_detail=answer.refusal or answer.detail,
            usage=answer.usage or Usage(uncached=request.tokens, output=tokens(said)),
            estimated=answer.usage is None,
        )
        self._quota.note(reply)
        return reply if self._access.is_openai else third_party.mended(reply, request)

    def _stream(
        self, path: str, body: Json, request: Request, reader: StreamReader, listener: Listener
    ) -> PartialReply:
        """Send a request, and pass its reply to the listener as it comes.

        The SDK's plain `post` neither copies a long history nor drops a server's own fields.
        """
        headers = {"X-Session-ID": request.conversation} if request.conversation else {}
        if self._is_open_model:  # llama-server drops some streams on a connection that is reused.
            headers["Connection"] = "close"
        response = self._client.post(
            path,
            body={"model": self.name, "stream": True, **body},
            options=ONLY_API_KEY | {"headers": headers},
            cast_to=httpx2.Response,
            stream=True,
        )
        has_begun = is_whole = False
        with closing(response), abandonable(response, listener):
            for data in _event_data(response):
                if data == DONE:
                    is_whole = True
                    break
                with failures.well_formed(self.endpoint):
                    piece = reader.read(_event(data))
                if piece is None:
                    continue
                if not has_begun:  # Tokens are reported last, so a broken reply has our estimate.
                    has_begun = True
                    listener.began(Usage(uncached=request.tokens))
                listener.heard(*piece)
        with failures.well_formed(self.endpoint):
            answer = reader.answer()
        if answer.stop is None and not (is_whole and has_begun):
            raise CutOff
        return answer

    def _learn_deployment(self, served: str) -> None:
        """Take the price and the window of the model that is behind a deployment's own name."""
        if not self._access.is_azure or self._tariff.is_listed:
            return
        tariff = replace(self._tariff, model=served, seller="azure")
        if tariff.is_listed:
            self.profile = replace(self.profile, window=tariff.window or LISTED_WINDOW)
            self._tariff = self._tariff if tariff.given else tariff

    def _window(self) -> int:
        """Return the model's context window, from the price list or else from the server."""
        if not self._is_open_model:
            return self._tariff.window or LISTED_WINDOW
        with self._explained(Features(set()), "/models", 0):
            return windows.window(self._fetch, self.name) or UNKNOWN_WINDOW

    def _fetch(self, path: str, body: Json | None) -> object:
        """Get a path from the server's root, or post `body` to it, and return the JSON.

        Return None if the server refuses. The root is the base URL without its /v1.
        """
        root = self.endpoint.removesuffix("/v1")
        url = root + (path.removeprefix("/v1") if root == self.endpoint else path)
        try:
            if body is None:
                options = ONLY_API_KEY | {"timeout": windows.TIMEOUT}
                return self._client.get(url, cast_to=object, options=options)
            return self._client.post(url, body=body, cast_to=object, options=ONLY_API_KEY)
        except (openai.APIStatusError, ValueError):
            return None

    @contextmanager
    def _explained(self, features: Features, path: str, max_tokens: int) -> Iterator[None]:
        """Turn the SDK's errors, and those inside a stream, into ours."""
        try:
            yield
        except (openai.APIConnectionError, httpx2.TransportError) as error:
            raise failures.connection_failure(error, self.endpoint) from None
        except (openai.APIError, StreamError) as error:
            status = wait = None
            if isinstance(error, openai.APIStatusError):
                status, wait = error.status_code, failures.retry_after(error.response.headers)
            said = ServerError.of(error.body, status)
            recovery = self._recover(said, features, max_tokens)
            raise recovery or self._explain(said, path, wait) from None
        except openai.OpenAIError as error:
            raise AgentError(f"The SDK could not make the request: {error}") from None

    def _recover(self, error: ServerError, features: Features, asked: int) -> AgentError | None:
        """Return an error that makes the loop retry with a changed request, or None if none helps.

        If the server refused a feature or the reply's length, later requests are changed to match.
        """
        detail = error.message[: failures.MAX_DETAIL]
        if over := self._quota.refusal(self.endpoint, error.status, detail, asked):
            return over
        if error.status == 413 or error.says(errors.TOO_LONG):
            return TooLong(detail)
        refuses_images = error.status == 500 and error.says("image input")  # as llama-server does
        if error.status not in (400, 404, 422) and not refuses_images:
            return None
        if error.says(errors.STALE_REASONING) and not error.says("missing"):
            return ThinkingRefused(detail)
        if limit := error.reply_limit(asked):
            self.profile = replace(self.profile, max_output=limit)
            return FeatureDropped(f"{self.endpoint} allows replies of only {limit:,} tokens.")
        if notice := features.refuse(error.text):
            return FeatureDropped(f"{self.endpoint} refused {notice}.")
        return None

    def _explain(self, error: ServerError, path: str, wait: float | None) -> AgentError:
        """Return the error that tells the loop to wait, or the user what to mend."""
        endpoint, detail = self.endpoint, error.message[: failures.MAX_DETAIL]
        if error.status == 402 or error.says(errors.SPENT):  # OpenAI's is a 429 that will not pass.
            return AgentError(f"{endpoint} says: {detail} Add credit or raise the limit.")
        if failures.is_transient(error.status):
            return Transient(f"{endpoint} says: {detail}", wait, throttled=error.status == 429)
        if error.status in (401, 403) or error.says(errors.BAD_KEY):  # Gemini's is a 400.
            return AgentError(f"{endpoint} refused the key ({detail}). {self._access.key_advice}")
        if self._access.is_azure and error.says("DeploymentNotFound"):
            return AgentError(f"{endpoint} says: {detail} Give your deployment's name as --model.")
        if self._access.is_azure and error.says(errors.OLD_VERSION):
            return AgentError(
                f"{endpoint} says: {detail} Give the client a newer api_version, or use "
                "--base-url https://RESOURCE.openai.azure.com/openai/v1, which needs none."
            )
        if error.status in (404, 405):
            return AgentError(
                f"{endpoint} has no model {self.name!r} at {path} ({detail}). "
                "Check --model, and base_url, which usually ends in /v1."
            )
        return AgentError(f"{endpoint} refused the request: {detail}")


def _event_data(response: httpx2.Response) -> Iterator[str]:
    """Yield the data of each event. A gateway that cannot stream sends the whole reply as one."""
    kind = response.headers.get("content-type", "")
    if "event-stream" in kind:
        events = httpx2.EventSource(response, max_event_size=None)
        yield from (event.data.strip() for event in events if event.data.strip())
    elif "json" in kind:
        yield response.read().decode(errors="replace")
    else:
        raise AgentError(
            f"{hosts.public_address(response.url)} answered with {kind or 'nothing'}, and not with "
            "a reply. Check base_url, which usually ends in /v1."
        )


def _event(data: str) -> Json:
    event: Json = json.loads(data)
    if event.get("error"):
        raise StreamError(event["error"])
    return event


def _takes_breakpoints(model: str) -> bool:
    found = re.match(r"gpt-(\d)(?:\.(\d+))?\b", model)
    return found is not None and (int(found[1]), int(found[2] or 0)) >= BREAKPOINTS_SINCE
