"""The Messages API, through the official SDK: Claude, and any server that speaks that API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import anthropic
import httpx2
from anthropic.lib.streaming import BetaMessageStream, ParsedBetaMessageStreamEvent
from anthropic.resources.beta.messages import Batches
from anthropic.types.beta import BetaMessage, BetaUsage
from anthropic.types.beta.messages import BetaMessageBatchIndividualResponse

from ctx_magic.context.request import Prices, Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Reply, Usage
from ctx_magic.models import failures, features, pricing, third_party, windows
from ctx_magic.models.base import (
    CutOff,
    FeatureDropped,
    Listener,
    Profile,
    ThinkingRefused,
    TooLong,
    Transient,
)
from ctx_magic.models.capabilities import DEPLOYMENT, NO_RETENTION, claude_name, named_like, row_for
from ctx_magic.models.clients import ANTHROPIC_HOST, Access
from ctx_magic.models.images import without_images
from ctx_magic.models.quota import Quota
from ctx_magic.models.request_body import messages_arguments
from ctx_magic.models.silence import abandonable

THROTTLING_TYPES = ("rate_limit_error", "throttlingException")  # The capitals are Bedrock's.
TRANSIENT_TYPES = (
    *THROTTLING_TYPES,
    *("overloaded_error", "api_error", "timeout_error"),
    *("serviceUnavailableException", "internalServerException"),
    *("modelStreamErrorException", "modelTimeoutException"),
)
RETENTION = r"(?i)retention|data.sharing"
STALE_THINKING = r"signature|different conversation|cannot be modified"
DIAGNOSES = {
    "model_changed": "the API reports that the model changed",
    "system_changed": "the API reports that the prefix differs at the system prompt",
    "tools_changed": "the API reports that the prefix differs at the tools",
    "messages_changed": "the API reports that the prefix differs at an earlier message",
}


class Claude:
    """A model behind the Messages API. It stops using any optional feature that is refused."""

    def __init__(self, name: str, access: Access, prices: str = "") -> None:
        self._client, self._access = access.client, access
        self.name, self.endpoint = name, access.endpoint
        priced_as = claude_name(name) or name
        self._tariff = pricing.Tariff(priced_as, pricing.parse(prices), access.is_regional(name))
        self._is_deployment = access.is_platform and not claude_name(name)
        row = DEPLOYMENT if self._is_deployment else row_for(name)
        self._binds_thinking = "binding" in row.features
        self._features = set(row.features) - ({"diagnostics"} if access.is_platform else set())
        self._is_open_model = not (
            claude_name(name) or access.is_platform or self._client.base_url.host == ANTHROPIC_HOST
        )
        self._token_was_refused = False
        self._quota = Quota()
        with self._explained([]):
            window = windows.window(self._fetch, name) if self._is_open_model else None
        searches = bool(claude_name(name)) and not access.is_bedrock
        self.profile = Profile(
            window or row.window, row.max_output, row.shortest_cached, searches=searches
        )
        self._update_profile()

    def prices(self, prompt: int) -> Prices:
        return self._tariff.prices(prompt)

    def dollars(self, usage: Usage) -> float | None:
        return self._tariff.dollars(usage)

    def send(self, request: Request, max_tokens: int, effort: str, listener: Listener) -> Reply:
        max_tokens = min(max_tokens, self._quota.reply_cap)
        if self._is_open_model:
            request = third_party.with_typed_value(request)
        used = features.used(self._features, request, effort)
        sees = self._is_open_model and "images" in self._features
        if sees and without_images(request.messages) != request.messages:
            used.insert(0, "images")
        headers = {"X-Session-ID": request.conversation} if request.conversation else {}
        if self._is_open_model:  # llama-server drops some streams on a connection that is reused
            headers["Connection"] = "close"
        is_blind = self._is_open_model and "images" not in self._features
        messages = without_images(request.messages) if is_blind else request.messages
        arguments: dict[str, Any] = {
            "model": self._access.model_id(self.name),
            "max_tokens": max_tokens,
            "system": request.system,
            "tools": request.tools or anthropic.omit,
            **messages_arguments(messages),
            "extra_headers": headers,
            **features.arguments(used, request, effort),
        }
        with self._explained(used, max_tokens):
            if max_tokens == 0:
                return self.reply_from(self._client.beta.messages.create(**arguments))
            has_notes = "notes" in used
            reply = self.reply_from(self._stream(arguments, listener, has_notes))
        self._quota.note(reply)
        if self._is_open_model:
            return third_party.mended(reply, request)
        thoughts = (block.get("thinking", "").strip() for block in reply.content if has_notes)
        return reply.model_copy(update={"notes": "\n\n".join(filter(None, thoughts))})

    @property
    def batches(self) -> Batches | None:
        """The SDK's Message Batches API, or None if this endpoint cannot have one."""
        if self._access.is_platform or self._is_open_model:
            return None
        return self._client.beta.messages.batches

    def batch_results(self, batch: str) -> list[BetaMessageBatchIndividualResponse]:
        """Fetch the results of a batch from this endpoint.

        The SDK would take our key to the batch's `results_url`, which may name another host.
        """
        lines = self._client.get(
            f"/v1/messages/batches/{batch}/results", cast_to=bytes
        ).splitlines()
        with failures.well_formed(self.endpoint):
            return [BetaMessageBatchIndividualResponse.construct(**json.loads(x)) for x in lines]

    @property
    def optional_features(self) -> set[str]:
        """The names of the features that this model has, less those that were refused."""
        return set(self._features)

    def _fetch(self, path: str, body: Json | None) -> object:
        try:
            if body is None:
                return self._client.get(path, cast_to=object, options={"timeout": windows.TIMEOUT})
            return self._client.post(path, body=body, cast_to=object)
        except (anthropic.APIStatusError, ValueError):
            return None

    def _stream(
        self, arguments: dict[str, Any], listener: Listener, has_notes: bool
    ) -> BetaMessage:
        """Stream a reply. With `has_notes`, the text of its thinking is meant for the user."""
        message: BetaMessage | None = None
        with self._client.beta.messages.stream(**arguments) as stream, ExitStack() as watch:
            for event in self._events(stream):
                if event.type == "message_start":
                    self._learn_price(event.message)
                    listener.began(_usage(event.message.usage))
                    watch.enter_context(abandonable(stream.response, listener))
                elif event.type == "message_stop":
                    message = getattr(event, "message", None)  # absent if none was started
                else:
                    listener.heard(*_pieces(event, has_notes))
        if message is None or message.stop_reason is None:
            raise CutOff
        self._token_was_refused = False
        return message

    def _events(
        self, stream: BetaMessageStream[Any]
    ) -> Iterator[ParsedBetaMessageStreamEvent[Any]]:
        with failures.well_formed(self.endpoint):
            yield from stream

    def _learn_price(self, message: BetaMessage) -> None:
        """Update the tariff from a reply: the model behind a deployment, and any regional price."""
        if self._is_deployment and (served := claude_name(message.model or "")):
            self._tariff.model = served
        if getattr(message.usage, "inference_geo", None) == "us":
            self._tariff.is_regional = True

    @contextmanager
    def _explained(self, used: list[str], asked: int = 0) -> Iterator[None]:
        """Turn the SDK's errors into ours. A refusal may be about a feature in `used`."""
        try:
            yield
        except anthropic.APIStatusError as error:
            raise self._explain(error, used, asked) from None
        except (anthropic.APIConnectionError, httpx2.TransportError) as error:
            raise failures.connection_failure(error, self.endpoint) from None
        except anthropic.AnthropicError as error:
            raise AgentError(f"The SDK could not make the request: {error}") from None
        except Exception as error:  # the platforms' sign-in libraries raise their own
            if not self._access.is_platform or isinstance(error, AgentError | OSError):
                raise
            advice = self._access.key_advice
            raise AgentError(f"The SDK could not make the request: {error!r}. {advice}") from None

    def reply_from(self, message: BetaMessage) -> Reply:
        """Return one of the SDK's messages as the event that the journal holds."""
        diagnosis = message.diagnostics and message.diagnostics.cache_miss_reason
        return Reply(
            model=self.name,
            endpoint=self.endpoint,
            message_id=message.id,
            content=[block.to_dict(exclude_none=True) for block in message.content],
            stop=message.stop_reason,
            stop_detail=getattr(message.stop_details, "explanation", None) or "",
            usage=_usage(message.usage),
            miss=DIAGNOSES.get(diagnosis.type, "") if diagnosis else "",
        )

    def _explain(self, error: anthropic.APIStatusError, used: list[str], asked: int) -> AgentError:
        """Return the error of ours that tells the loop, or the user, what to do about this one."""
        status, detail = (
            error.status_code,
            (error.api_message or error.message)[: failures.MAX_DETAIL],
        )
        refused = features.refused(used, detail)
        if refused == "images":  # llama-server gives 500
            return self._drop("images")
        if (error.error_code or "").endswith("spend_limit_reached"):  # a 429 that will not pass
            return AgentError(f"{self.endpoint} says: {detail} Raise the limit, then go on.")
        counts_cap = self._client.base_url.host != ANTHROPIC_HOST  # Anthropic counts real output.
        if counts_cap and (over := self._quota.refusal(self.endpoint, status, detail, asked)):
            return over
        # An error inside a stream has status 200, so its type has to decide.
        if failures.is_transient(status) or error.type in TRANSIENT_TYPES:
            wait = failures.retry_after(error.response.headers)
            throttled = status == 429 or error.type in THROTTLING_TYPES
            return Transient(f"{self.endpoint} says: {detail}", wait, throttled)
        if status in (400, 403) and re.search(RETENTION, detail):
            return AgentError(
                f"{self.name} needs 30-day data retention, which this account has not turned on "
                f"({detail}). Use --model {named_like(self.name, NO_RETENTION)}, which needs none."
            )
        if status == 401 and self._renews_its_token():
            return Transient(f"{self.endpoint} refused the token ({detail}).", wait=0)
        if status in (401, 403):
            advice = self._access.key_advice
            return AgentError(f"{self.endpoint} refused the key ({detail}). {advice}")
        if status == 404:
            advice = (
                "Check the name, and that the server has the Messages API at /v1/messages."
                if self._is_open_model
                else "Check the name and base_url, or try --model claude-opus-5-6."
            )
            return AgentError(f"{self.endpoint} has no model {self.name!r} ({detail}). {advice}")
        if status == 413 or re.search(r"too long|context (size|length|window)", detail):
            return TooLong(detail)
        if "thinking" in detail and re.search(STALE_THINKING, detail):
            return ThinkingRefused(detail)
        if refused:
            return self._drop(refused)
        return AgentError(f"{self.endpoint} refused the request: {detail}")

    def _drop(self, feature: str) -> FeatureDropped:
        self._features.discard(feature)
        self._update_profile()
        return FeatureDropped(f"{self.endpoint} refused {feature}; going on without.")

    def _update_profile(self) -> None:
        can_drop = {"thinking", "binding"} <= self._features
        self.profile = replace(
            self.profile,
            features=tuple(name for name in features.SHAPING if name in self._features),
            takes_stale_thinking=can_drop or not self._binds_thinking,
        )

    def _renews_its_token(self) -> bool:
        """Record a 401, and return whether to retry with a new token.

        After a 401 the SDK fetches a new token for a profile, but leaves the one retry to us.
        """
        was_refused, self._token_was_refused = self._token_was_refused, True
        return not (self._access.is_platform or was_refused or self._client.credentials is None)


def _pieces(event: ParsedBetaMessageStreamEvent[Any], has_notes: bool) -> tuple[str, str]:
    """Return the text of a stream's event that is for the user, and the text that is not."""
    if event.type == "text":
        return event.text, ""
    if event.type == "thinking":
        return (event.thinking, "") if has_notes else ("", event.thinking)
    if event.type == "content_block_stop" and has_notes:
        return "\n\n" if getattr(event.content_block, "thinking", "") else "", ""
    return "", event.partial_json if event.type == "input_json" else ""


def _usage(usage: BetaUsage | None) -> Usage:
    if usage is None:  # the SDK does not check that a server sent what the API requires
        return Usage()
    return Usage(
        uncached=usage.input_tokens or 0,
        read=usage.cache_read_input_tokens,
        written=usage.cache_creation_input_tokens,
        written_1h=usage.cache_creation.ephemeral_1h_input_tokens if usage.cache_creation else 0,
        output=usage.output_tokens or 0,
        searches=usage.server_tool_use.web_search_requests if usage.server_tool_use else 0,
    )
