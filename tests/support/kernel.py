"""A real ipykernel, driven as a front end drives it."""

import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty

from jupyter_client.manager import start_new_kernel


@dataclass
class Ran:
    status: str = ""
    outputs: list = field(default_factory=list)  # as they would be saved
    updates: list = field(default_factory=list)  # every version of every display, in order
    questions: list = field(default_factory=list)

    def shown(self, kind="text/plain"):
        return "\n".join(o["data"][kind] for o in self.outputs if kind in o.get("data", {}))

    @property
    def printed(self):
        return "".join(output.get("text", "") for output in self.outputs)

    @property
    def error(self):
        return "\n".join(line for output in self.outputs for line in output.get("traceback", ()))


class Kernel:
    def __init__(self, folder, **environment):
        start = partial(start_new_kernel, cwd=str(folder), env=os.environ | environment)
        try:
            self.manager, self.client = start()
        except RuntimeError:  # Another test can take a port between its choice and its use.
            self.manager, self.client = start()

    def run(self, code, answers=None, metadata=None):
        """Run a cell. With no `answers` there is no standard input, as under nbclient."""
        return self.finish(self.start(code, answers is not None, metadata), answers)

    def start(self, code, stdin=False, metadata=None):
        content = {"code": code, "silent": False, "allow_stdin": stdin, "stop_on_error": False}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def finish(self, request, answers=None):
        ran, answers, displays = Ran(), list(answers or ()), {}
        while True:
            with suppress(Empty):
                ran.questions.append(self.client.get_stdin_msg(timeout=0)["content"]["prompt"])
                self.client.input(answers.pop(0))
            try:
                message = self.client.get_iopub_msg(timeout=0.02)
            except Empty:
                continue
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request:
                continue
            if content.get("execution_state") == "idle":
                break
            display = content.get("transient", {}).get("display_id")
            if kind == "update_display_data":
                ran.updates.append(content["data"])
                displays.get(display, {})["data"] = content["data"]
            elif kind in ("display_data", "execute_result", "stream", "error"):
                ran.outputs.append(displays.setdefault(display or id(content), content))
        while (reply := self.client.get_shell_msg())["parent_header"]["msg_id"] != request:
            pass
        ran.status = reply["content"]["status"]
        return ran

    def value(self, expression):
        """The expression's repr."""
        ran = self.run(expression)
        assert ran.status == "ok", ran.error
        return ran.shown()

    def interrupt(self):
        self.manager.interrupt_kernel()

    def kill(self):
        os.kill(self.manager.provisioner.pid, signal.SIGKILL)
        self.close()

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)


def interrupt():
    """Interrupt this process. On Windows, `os.kill` would end it."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
