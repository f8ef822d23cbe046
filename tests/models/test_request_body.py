"""The shortcut past the SDK's copying relies on behaviour that the SDK does not promise."""

import json

import anthropic
import httpx2

from ctx_magic.models.request_body import messages_arguments

RESULT = {"type": "tool_result", "tool_use_id": "a", "content": 'é "<\n', "is_error": True}
CALL = {"type": "tool_use", "id": "a", "name": "f", "input": {"x": None, "y": [1.5, {}]}}
MESSAGES = [{"role": "assistant", "content": [CALL]}, {"role": "user", "content": [RESULT]}]


def body_sent(**arguments):
    bodies = []

    def respond(request):
        bodies.append(request.read())
        return httpx2.Response(200, text="", headers={"content-type": "text/event-stream"})

    with httpx2.Client(transport=httpx2.MockTransport(respond)) as http:
        client = anthropic.Anthropic(api_key="none", base_url="http://localhost", http_client=http)
        with client.beta.messages.stream(model="m", max_tokens=1, **arguments):
            return bodies[0]


def test_the_same_bytes_are_sent_as_without_the_shortcut():
    body = body_sent(**messages_arguments(MESSAGES))
    assert body == body_sent(messages=MESSAGES)
    assert json.loads(body)["messages"] == MESSAGES


def test_the_shortcut_spares_a_pass_over_the_messages():
    passes = []

    class Counted(dict):
        def items(self):
            passes.append(1)
            return super().items()

    messages = [{"role": "user", "content": [Counted(RESULT)]}]
    body_sent(**messages_arguments(messages))
    assert len(passes) == 1, "only the JSON encoder should read the blocks"
