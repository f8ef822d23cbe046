"""A loopback server with Chat Completions and Responses, in the manner of one of several services.

It checks each request, caches prompts and signs reasoning. Replies are scripted with `say`, `call`
and `Fault`, as for the Messages endpoint.
"""

import json
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support import openai_rules as rules
from tests.support.endpoint import Fault

MARK = "prompt_cache_breakpoint"
IMAGE_TOKENS = 500


class OpenAIEndpoint(ThreadingHTTPServer):
    """`service` is openai, gemini, openrouter or deepseek. A script gets the request."""

    daemon_threads = True

    def __init__(self, service="openai"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.service, self.window = service, 10**6
        self.requests, self.usages = [], []  # of the requests that were valid
        self.headers, self.refusals, self.unsupported = [], [], []
        self.queue = deque()
        self.script = lambda request: self.queue.popleft()
        self._numbers, self._signed, self._cached = count(1), {}, set()

    def play(self, *replies):
        self.queue.extend(replies)

    def seen(self, index=-1):
        """One request's history, as JSON."""
        request = self.requests[index]
        return json.dumps(request.get("messages") or request["input"])

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, request):
        """Return the events of the reply, and the scripted reply itself."""
        is_chat = path == "/v1/chat/completions"
        if is_chat:
            rules.check_chat(request, self.service, self._signed)
        elif path == "/v1/responses" and self.service == "openai":
            rules.check_responses(request, self._signed)
        else:
            raise Fault(404, "not_found", f"Unknown path {path}")
        usage = self._bill(request)
        self.requests.append(request)
        reply = self.script(request)
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Fault):
            raise reply
        self.usages.append(usage)
        name = f"{self.server_port}x{next(self._numbers)}"
        text = "".join(block.get("text", "") for block in reply.content)
        calls = [
            (f"call_{name}_{n}", block["name"], block.get("raw") or json.dumps(block["input"]))
            for n, block in enumerate(block for block in reply.content if "input" in block)
        ]
        events = self._chunks if is_chat else self._events
        return list(events(name, text, calls, reply.stop_reason, usage)), reply

    def _bill(self, request):
        """Return the tokens of the prompt, those read from the cache and those written to it.

        On Responses, only prefixes that end at a breakpoint are kept. Without explicit ones, the
        only breakpoint is at the end of the prompt.
        """
        is_responses = "input" in request
        prefix, size, read, written = request["model"], 0, 0, 0
        parts = list(_parts([request["tools"], *(request.get("messages") or request["input"])]))
        is_explicit = "prompt_cache_options" in request
        for part in parts:
            text = json.dumps({k: v for k, v in part.items() if k != MARK})
            prefix = hash((prefix, text))
            size += IMAGE_TOKENS if "image_url" in part else len(text) // 4
            if prefix in self._cached and (MARK in part or not is_explicit):
                read = size
            if not is_responses or (MARK in part if is_explicit else part is parts[-1]):
                written = size
                self._cached.add(prefix)
        if size > self.window:
            raise Fault(400, "context_length_exceeded", "Your input is over the model's limit.")
        return size, read, written - read if is_responses else 0

    def _chunks(self, name, text, calls, stop, usage):
        signature, is_gemini = f"signed-{name}", self.service == "gemini"
        deltas = [{"role": "assistant"}]
        if self.service == "deepseek":
            deltas += [{"reasoning_content": words} for words in ("Let me ", f"think {signature}")]
        if self.service == "openrouter":
            whole, encrypted = rules.details_for(signature)
            first = whole | {"text": "Let me ", "signature": None}
            for piece in (first, first | {"text": "think."}, whole | {"text": ""}, encrypted):
                deltas.append({"reasoning": piece.get("text"), "reasoning_details": [piece]})
        deltas += [{"content": half} for half in _halves(text) if half]
        pieces = []
        for index, (key, tool, arguments) in enumerate(calls):
            if is_gemini:  # Its calls come whole and with no index, and only the first is signed.
                pieces.append({"id": key, "function": {"name": tool, "arguments": arguments}})
                pieces[0]["extra_content"] = {"google": {"thought_signature": signature}}
            else:  # All the calls open first, so that their arguments are interleaved.
                pieces.insert(index, {"index": index, "id": key, "function": {"name": tool}})
                pieces += [
                    {"index": index, "function": {"arguments": h}} for h in _halves(arguments)
                ]
            self._signed[key] = signature
        deltas += [{"tool_calls": [piece]} for piece in pieces]
        yield from ({"id": name, "choices": [{"index": 0, "delta": delta}]} for delta in deltas)
        usual = "tool_calls" if calls and not is_gemini else "stop"
        finish = {"max_tokens": "length", "refusal": "content_filter"}.get(stop, usual)
        yield {"id": name, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        prompt, read, _ = usage
        counts = {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": read}}
        output = {"completion_tokens": 20 if is_gemini else 50, "total_tokens": prompt + 50}
        yield {"id": name, "choices": [], "usage": counts | output}

    def _events(self, name, text, calls, stop, usage):
        thought = {"summary": [], "encrypted_content": f"signed-{name}", "status": None}
        items = [{"type": "reasoning", "id": f"rs_{name}", **thought}]
        if text:
            part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
            phase = "commentary" if calls or stop == "pause_turn" else "final_answer"
            message = {"role": "assistant", "status": "completed", "content": [part]}
            items.append({"type": "message", "id": f"msg_{name}", "phase": phase, **message})
        for key, tool, arguments in calls:
            call = {"call_id": key, "name": tool, "arguments": arguments}
            items.append({"type": "function_call", "id": f"fc_{key}", **call})
        self._signed[items[0]["id"]] = items
        yield {"type": "response.created", "response": {"id": name}}
        for item in items:
            yield {"type": "response.output_item.added", "item": item | {"encrypted_content": "si"}}
            for half in _halves(text) if item["type"] == "message" else ():
                yield {"type": "response.output_text.delta", "delta": half}
            yield {"type": "response.output_item.done", "item": item}
        prompt, read, written = usage
        details = {"cached_tokens": read, "cache_write_tokens": written}
        counts = {"input_tokens": prompt, "input_tokens_details": details, "output_tokens": 50}
        reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(stop)
        status = "incomplete" if reason else "completed"
        ending = {"status": status, "incomplete_details": reason and {"reason": reason}}
        yield {"type": f"response.{status}", "response": {"id": name, "usage": counts, **ending}}


def _parts(items):
    for item in items:
        inner = item if isinstance(item, list) else item.get("content") or item.get("output")
        yield from inner if isinstance(inner, list) else [item]


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        self._fail(Fault(404, "not_found", "Unknown path"))

    def do_POST(self):
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            events, reply = self.server.answer(self.path, request)
        except rules.Refused as refusal:
            is_lesson = isinstance(refusal, rules.Unsupported)
            (self.server.unsupported if is_lesson else self.server.refusals).append(str(refusal))
            return self._fail(Fault(400, "invalid_request_error", str(refusal)))
        except Fault as fault:
            return self._fail(fault)
        lines = list(map(json.dumps, events[:-2] if reply.cut else events))
        if reply.cut == "overloaded":
            error = {"code": "server_error", "message": "Overloaded."}
            failed = {"type": "response.failed", "response": {"error": error}}
            lines.append(json.dumps(failed if "input" in request else {"error": error}))
        elif "messages" in request and not reply.cut:
            lines.append("[DONE]")
        self._open(200, "text/event-stream")
        try:
            for line in lines:
                self.wfile.write(f"data: {line}\n\n".encode())
                time.sleep(reply.pause)
        except ConnectionError:  # A client that is stopped hangs up.
            pass
        return None

    def _fail(self, fault):
        error = {"error": {"message": fault.message, "code": fault.kind, "param": None}}
        self._open(fault.status, "application/json", fault.retry_after)
        self.wfile.write(json.dumps([error] if self.server.service == "gemini" else error).encode())

    def _open(self, status, kind, retry_after=None):
        self.send_response(status)
        self.send_header("content-type", kind)
        if retry_after:
            self.send_header("retry-after", retry_after)
        self.end_headers()

    def log_message(self, *_):
        pass
