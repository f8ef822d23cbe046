"""The loopback endpoint, with the Message Batches API as well."""

import json
import threading
from datetime import UTC, datetime

from tests.support.endpoint import Endpoint, Fault, _error, _Handler
from tests.support.rules import Refused

PATH = "/v1/messages/batches"
KINDS = ("processing", "succeeded", "errored", "canceled", "expired")


class BatchEndpoint(Endpoint):
    """A batch is answered when it is first looked at, unless `is_held` is set."""

    def __init__(self, script=None):
        super().__init__(script)
        self.RequestHandlerClass = _BatchHandler
        self.batches = {}  # id -> its requests
        self.ended = {}  # id -> its results
        self.batched = []  # the bills that are halved
        self.is_held = False
        self.results_host = ""  # as a gateway passes on the address that it was given
        self.has_batches = True
        self.fate = lambda request: ""  # or: expired, canceled
        self.on_stage = lambda stage: None  # arriving, created, polled or results; it may raise
        self._ending = threading.Lock()

    @property
    def dollars(self):
        halved = sum(bill.dollars for bill in self.batched) / 2
        return sum(bill.dollars for bill in self.bills) - halved

    def status(self, name):
        kinds = [line["result"]["type"] for line in self.ended.get(name, ())]
        kinds = kinds or ["processing" for _ in self.batches[name]]
        return {
            "id": name,
            "type": "message_batch",
            "processing_status": "ended" if name in self.ended else "in_progress",
            "request_counts": {kind: kinds.count(kind) for kind in KINDS},
            "results_url": f"{self.results_host or self.url}{PATH}/{name}/results",
            "created_at": datetime.now(UTC).isoformat(),
        }

    def end(self, name, answered=None):
        """End a batch. Requests past the first `answered` are cancelled."""
        with self._ending:
            if name not in self.ended:
                self.ended[name] = [
                    {
                        "custom_id": each["custom_id"],
                        "result": self._result(each, answered is not None and i >= answered),
                    }
                    for i, each in enumerate(self.batches[name])
                ][::-1]

    def _result(self, each, is_cancelled):
        if fate := "canceled" if is_cancelled else self.fate(each["params"]):
            return {"type": fate}
        try:
            message, _ = self.answer(each["params"], each["betas"])
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return {"type": "errored", "error": _error("invalid_request_error", str(refusal))}
        except Fault as fault:
            return {"type": "errored", "error": _error(fault.kind, fault.message)}
        self.batched.append(self.bills[-1])
        return {"type": "succeeded", "message": message}


class _BatchHandler(_Handler):
    def do_GET(self):
        api, path = self.server, self.path.split("?")[0]
        if not path.startswith(PATH):
            return super().do_GET()
        name, _, part = path.removeprefix(PATH).strip("/").partition("/")
        if not name:
            listed = [api.status(name) for name in reversed(api.batches)]
            return self._send(200, json.dumps({"data": listed, "has_more": False}))
        api.on_stage(part or "polled")
        if not api.is_held:
            api.end(name)
        lines = api.ended[name] if part else [api.status(name)]
        return self._send(200, "\n".join(map(json.dumps, lines)))

    def do_POST(self):
        api, path = self.server, self.path.split("?")[0]
        if not path.startswith(PATH):
            return super().do_POST()
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if not api.has_batches:
            return self._fail(404, "not_found_error", path)
        if path.endswith("/cancel"):
            api.end(name := path.split("/")[-2], answered=1)
        else:
            api.on_stage("arriving")
            betas = {"betas": self.headers.get("anthropic-beta", "")}
            name = f"msgbatch_{len(api.batches)}"
            api.batches[name] = [each | betas for each in json.loads(body)["requests"]]
            api.on_stage("created")
        return self._send(200, json.dumps(api.status(name)))
