"""Runs Python in a plain namespace, as a notebook runs a cell."""

from __future__ import annotations

import ast
import builtins
import getpass
import inspect
import io
import linecache
import os
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from ctx_magic.execution.deadline import TimeUp, within
from ctx_magic.execution.output import MAX_BYTES, Output
from ctx_magic.execution.python.awaiting import finish
from ctx_magic.execution.python.base import Execution, Interrupted
from ctx_magic.execution.python.capture import captured
from ctx_magic.execution.tracing.guard import Forbidden
from ctx_magic.execution.tracing.plots import figure_digest
from ctx_magic.execution.tracing.python import Tracer
from ctx_magic.execution.tracing.threads import users_threads

_STEPS = count(1)
_ONE_AT_A_TIME = threading.RLock()  # the working folder and the streams belong to the process
_OURS = str(Path(__file__).parents[2])
_NOT_VARIABLES = re.compile(r"_|__.*|_i{1,3}|_i?\d+|_[iod]h|_exit_code")  # Python's and IPython's


class TooMuchOutput(BaseException):
    """The step has printed more than the limit allows."""


@contextmanager
def replaced(holder: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute for the length of the block, and then restore it."""
    own = vars(holder)
    had, old = name in own, own.get(name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        if had:
            setattr(holder, name, old)
        else:
            delattr(holder, name)


def _no_input(*_: object, **__: object) -> NoReturn:
    raise EOFError("this code has no input; call user_ask to ask the user")


class NamespacePython:
    """Runs code in a dictionary of variables, in this process."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.made: set[str] = set()
        self.touched: set[str] = set()

    def variables(self) -> dict[str, object]:
        return {
            name: value
            for name, value in self.namespace.items()
            if not (name.startswith("_") and _NOT_VARIABLES.fullmatch(name))
        }

    def notes(self, recent_cells: int) -> list[str]:
        return []

    def run(self, code: str, seconds: float, output: Output, tracer: Tracer) -> Execution:
        done = Execution()
        try:
            with (
                borrowed_process(tracer.root, output),
                self._displays(done, output),
                tracer.watching(code, self.variables),
            ):
                within(seconds, partial(self._evaluate, code, done, output))
        except KeyboardInterrupt:
            raise Interrupted(done) from None
        except Forbidden:
            raise
        except BaseException as error:
            done.failed, done.cut_short = True, isinstance(error, TimeUp | TooMuchOutput)
            output.add_line(_explain(error, seconds))
        return done

    def _evaluate(self, code: str, done: Execution, output: Output) -> None:
        source, name = self._source(code)
        tree = ast.parse(source, name)
        parts: list[tuple[ast.Module | ast.Expression, str]] = [(tree, "exec")]
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            tree.body.pop()
            parts.append((ast.Expression(last.value), "eval"))
        try:
            for node, mode in parts:
                flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
                compiled = compile(node, name, mode, flags, dont_inherit=True)
                value = eval(compiled, self.namespace)
                if compiled.co_flags & inspect.CO_COROUTINE:
                    value = finish(value)
        except Exception as error:
            done.finished = _finished(tree, name, error)
            raise
        if value is not None and not code.rstrip().endswith(";"):
            self._show(value, done, output)

    def _source(self, code: str) -> tuple[str, str]:
        """Return the code as plain Python, and the file name under which tracebacks find it."""
        name = f"<step {next(_STEPS)}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        return code, name

    def _show(self, value: object, done: Execution, output: Output) -> None:
        output.add_line(repr(value))

    @contextmanager
    def _displays(self, done: Execution, output: Output) -> Iterator[None]:
        """Collect the figures that the code opens, and open no window for them."""

        def figures() -> set[int]:
            pyplot = sys.modules.get("matplotlib.pyplot")
            return set(pyplot.get_fignums()) if pyplot else set()

        before, backend = figures(), os.environ.get("MPLBACKEND")
        with ExitStack() as stack:
            if backend is None:
                os.environ["MPLBACKEND"] = "agg"
                stack.callback(os.environ.pop, "MPLBACKEND", None)
                # Once imported, it reads that no more. Asking it for its backend would choose one.
                options = getattr(sys.modules.get("matplotlib"), "rcParams", {})
                if options and not isinstance(dict.get(options, "backend"), str):
                    options["backend"] = "agg"
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                stack.enter_context(replaced(pyplot, "show", lambda *_, **__: None))
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            try:
                yield
            finally:
                for number in sorted(figures() - before):
                    pyplot = sys.modules["matplotlib.pyplot"]
                    pyplot.close(figure := pyplot.figure(number))
                    done.plots.append(figure_digest(figure))
                    figure.savefig(buffer := io.BytesIO(), format="png", bbox_inches="tight")
                    done.images.append(buffer.getvalue())


@contextmanager
def borrowed_process(folder: Path, output: Output) -> Iterator[None]:
    """Point the process's working folder at `folder` and its streams at `output` for one step.

    The code must run in this process to share the user's variables, and Python has no working
    folder or file descriptors for a single thread. So steps take turns, and both are restored
    however the step ends. Meanwhile the user's own threads see the changed folder too. What they
    print through `sys.stdout` still goes to its usual place. It is known to hold for
    CPython 3.11 and 3.14.
    """
    with _ONE_AT_A_TIME, chdir(folder), _streams(output):
        yield


@contextmanager
def _streams(output: Output) -> Iterator[None]:
    """Send what is printed to `output`, and make reading input fail.

    Only each stream's `write` is replaced. If the stream itself were, a logging handler made during
    the step would keep the replacement for good.
    """

    owner, others = os.getpid(), users_threads()

    def write(usual: Callable[[str], int], text: str) -> int:
        if threading.current_thread() in others:
            return usual(text)
        if os.getpid() != owner:  # a fork has only a copy of `output`
            os.write(1, text.encode(errors="replace"))
            return len(text)
        output.add(text)
        if output.is_full:
            raise TooMuchOutput
        return len(text)

    with ExitStack() as stack:
        for holder, name, value in (
            (sys.stdout, "write", partial(write, sys.stdout.write)),
            (sys.stderr, "write", partial(write, sys.stderr.write)),
            (sys, "stdin", io.StringIO()),
            (builtins, "input", _no_input),
            (getpass, "getpass", _no_input),
        ):
            stack.enter_context(replaced(holder, name, value))
        with captured(output):
            yield
    if output.is_full:
        raise TooMuchOutput


def _finished(tree: ast.Module, name: str, error: Exception) -> int:
    """Return how many of the step's statements end before the place of the error."""
    frames = (f for f in traceback.extract_tb(error.__traceback__) if f.filename == name)
    place = next(((frame.lineno or 0, frame.colno or 0) for frame in frames), (0, 0))
    return sum((node.end_lineno or 0, node.end_col_offset or 0) <= place for node in tree.body)


def _explain(error: BaseException, seconds: float) -> str:
    if isinstance(error, TooMuchOutput):
        return f"Stopped at the limit of {MAX_BYTES:,} bytes of output."
    report = traceback.TracebackException.from_exception(error)
    plumbing = (_OURS, ast.__file__, os.path.join("concurrent", "futures"))
    report.stack[:] = [f for f in report.stack if not any(p in f.filename for p in plumbing)]
    if isinstance(error, TimeUp):
        return "".join([*report.stack.format(), f"Stopped at the time limit of {seconds:g} s."])
    return "".join(report.format()).rstrip()
