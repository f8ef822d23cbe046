"""The prompt, the parser and the stages of a local model's reply, with no server."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctx_magic import AgentError
from ctx_magic.context.request import Request
from ctx_magic.journal.events import Mask
from ctx_magic.models.local.decoding import MAX_CALLS, Decoding, parse_call
from ctx_magic.models.local.grammar import call_schema
from ctx_magic.models.local.prompt import CALL, Markup, Template, turn
from ctx_magic.models.local.slots import Slots
from ctx_magic.tools import TOOLS
from tests.support.listener import Ears

OPEN = ("file_read", "python_run")
CHATML = Template(*map(Markup, ("<s>system\n", "</s><s>user\n", "</s><s>ai\n", "</s><s>user\n")))

texts = st.text() | st.sampled_from(["</tool_call>", '"}}', "<tool_call>\n{", "</s>", "\\"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
calls = st.fixed_dictionaries(
    {"name": st.sampled_from(OPEN), "arguments": st.dictionaries(texts, values, max_size=3)}
)


def request(messages=(), mode="auto", allowed=OPEN, **more):
    tools = [tool.definition for tool in TOOLS.values()]
    system = [{"type": "text", "text": "Work."}]
    return Request(system, tools, list(messages), Mask(mode=mode, allowed=allowed), **more)


def decode(stages, piece=3, max_tokens=10_000):
    """Play each stage's text and ending. Returns all that came of it, with each stage's prompt."""
    stages, prompts = iter(stages), []

    def complete(so_far, options):
        prompts.append("".join(so_far))
        text, ending = next(stages)
        yield {"prompt_progress": {"total": 100 * len(prompts), "cache": 90, "processed": 95}}
        yield from ({"content": text[i : i + piece]} for i in range(0, len(text), piece))
        yield {"content": "", "stop_type": ending, "tokens_predicted": 5, "truncated": False}

    decoding = Decoding(complete, max_tokens, ears := Ears())
    return decoding.run(request(allowed=(*OPEN, "result_submit"))), decoding, ears.text, prompts


@given(calls, st.sampled_from([None, 2]), st.booleans())
def test_any_call_is_parsed_exactly(call, indent, is_ascii):
    block = parse_call(json.dumps(call, indent=indent, ensure_ascii=is_ascii), OPEN)
    assert (block["name"], block["input"]) == (call["name"], call["arguments"])


@given(calls, st.data())
def test_a_cut_or_closed_call_is_never_parsed(call, data):
    text = json.dumps(call)
    assert parse_call(text[: data.draw(st.integers(0, len(text) - 1))], OPEN) is None
    assert parse_call(text, ("shell_run",)) is None


@given(texts | values.map(json.dumps) | st.just("[" * 100_000))
def test_other_text_is_no_call_and_raises_nothing(text):
    assert parse_call(text, OPEN) is None


@given(st.text(), st.lists(calls, max_size=2, unique_by=lambda c: c["name"]), st.integers(1, 9))
def test_a_reply_is_whole_however_it_streams(prose, made, piece):
    stages = [(prose, "word" if made else "eos")]
    for number, call in enumerate(made, 1):
        stages += [(json.dumps(call), "eos"), (f"\n{CALL}" * (number < len(made)), "eos")]
    stop, decoding, heard, prompts = decode(stages, piece)
    assert stop == ("tool_use" if made else "end_turn")
    assert heard == prose
    blocks = [block for block in decoding.content if block["type"] == "tool_use"]
    assert [{"name": b["name"], "arguments": b["input"]} for b in blocks] == made
    assert (decoding.usage.prompt, decoding.usage.read) == (100, 90)
    assert decoding.usage.output == 5 * len(stages)
    assert all(map("".join(turn(decoding.content)).startswith, prompts))


def test_replies_that_cannot_be_used():
    call = (json.dumps({"name": "file_read", "arguments": {}}), "eos")
    assert decode([("", "word"), ('{"name": "file_', "limit")])[0] == "max_tokens"
    assert decode([("", "word"), call], max_tokens=10)[0] == "max_tokens"
    assert "grammar" in decode([("", "word"), ("Hello", "eos")])[0]


@pytest.mark.parametrize(
    ("name", "lines", "kept"),
    [
        ("file_read", range(99), MAX_CALLS),
        ("file_read", [1, 2, 1], 2),
        ("result_submit", [1, 2], 1),
    ],
)
def test_a_turn_ends_at_a_limit_a_repeat_or_a_delivery(name, lines, kept):
    stages = [("", "word")]
    for line in lines:
        stages += [(json.dumps({"name": name, "arguments": {"line": line}}), "eos"), (CALL, "eos")]
    stop, decoding, *_ = decode(stages)
    assert (stop, len(decoding.content)) == ("tool_use", kept)


@given(st.lists(st.tuples(texts, calls, texts), min_size=1, max_size=4))
def test_each_prompt_extends_the_last_and_only_delimiters_are_markup(exchanges):
    messages = [{"role": "user", "content": [{"type": "text", "text": "Go."}]}]
    before = CHATML.render(request(messages))
    for prose, call, result in exchanges:
        use = {"type": "tool_use", "name": call["name"], "input": call["arguments"]}
        messages += [
            {"role": "assistant", "content": [{"type": "text", "text": prose}, use]},
            {"role": "user", "content": [{"type": "tool_result", "content": result}]},
        ]
        after = CHATML.render(request(messages, "required", (call["name"],)))
        assert after[: len(before)] == before
        assert sum(isinstance(piece, Markup) for piece in after[len(before) :]) == 6
        before = after


def chatml(messages, opening=""):
    turns = "".join(f"<s>{m['role']}\n{m['content']}</s>" for m in messages)
    return f"{turns}<s>assistant\n{opening}"


def system_last(messages):
    system, *turns = (message["content"] for message in messages)
    turns[-1] = f"{system}\n\n{turns[-1]}"
    return "".join(f"{t}</s>" if n % 2 else f"[INST]{t}[/INST]" for n, t in enumerate(turns))


def test_delimiters_are_learnt_from_the_models_template():
    assert Template.learn(chatml).user == "</s><s>user\n"
    thinking = Template.learn(lambda messages: chatml(messages, "<think>\n"))
    assert thinking.assistant == "</s><s>assistant\n<think>\n\n</think>\n\n"
    assert Template.learn(system_last) == Template("[INST]", "\n\n", "[/INST]", "</s>[INST]")
    with pytest.raises(AgentError, match="instruct model"):
        Template.learn(lambda messages: messages[-1]["content"])


@pytest.mark.parametrize(
    ("name", "arguments", "fits"),
    [
        ("file_read", {"path": "a"}, True),
        ("file_read", {}, False),
        ("file_read", {"path": "a", "colour": "red"}, False),
        ("shell_run", {"command": "ls"}, False),
        ("result_submit", {"value": [{"n": 1}]}, True),
        ("result_submit", {"value": [{"n": "one"}]}, False),
    ],
)
def test_the_schema_of_a_call_follows_the_mask_and_the_answer(name, arguments, fits):
    row = {"type": "object", "properties": {"n": {"type": "integer"}}}
    answer = {"type": "array", "items": {"$ref": "#/$defs/Row"}, "$defs": {"Row": row}}
    schema = call_schema(request(allowed=("file_read", "result_submit"), answer_schema=answer))
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid({"name": name, "arguments": arguments}) == fits


def test_a_conversation_keeps_its_slot_until_it_is_the_longest_idle():
    slots = Slots(2)

    def slot_of(conversation):
        with slots.held(conversation, lambda: None) as slot:
            return slot

    assert [slot_of(name) for name in "abbacab"] == [0, 1, 1, 0, 1, 0, 1]


def test_a_slot_has_one_holder_and_a_wait_can_be_stopped():
    slots, locks = Slots(2), [threading.Lock(), threading.Lock()]

    def is_alone(number):
        with slots.held(str(number % 5), lambda: None) as slot:
            was_free = locks[slot].acquire(blocking=False)
            threading.Event().wait(0.001)
            locks[slot].release()
            return was_free

    def stop():
        raise InterruptedError

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_alone, range(100)))
    with slots.held("a", stop), slots.held("b", stop), pytest.raises(InterruptedError):
        slots.held("c", stop).__enter__()
