"""Keeping a bare `except:` from swallowing an interrupt or a time limit.

A loop around such a clause would otherwise run on after Stop. A step's own code is rewritten, which
works on any thread. The functions that it calls are not ours to rewrite, so for those the signal is
sent again. A clause that names `KeyboardInterrupt` catches it on purpose, and is left to do so.
"""

from __future__ import annotations

import ast
import linecache
import signal
import threading
from _thread import interrupt_main
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from traceback import walk_stack
from types import FrameType

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGALRM") if hasattr(signal, name)]


def make_stoppable(tree: ast.Module) -> None:
    """Rewrite each catch-all `except` in the tree to let interrupts and time limits through.

    A clause that ends by raising the exception again is left as it is.
    """
    for node in ast.walk(tree):
        if isinstance(node, ast.ExceptHandler) and _swallows_everything(node):
            names: list[ast.expr] = [
                ast.Name(name, ast.Load()) for name in ("Exception", "SystemExit", "GeneratorExit")
            ]
            node.type = ast.Tuple(names, ast.Load())
            ast.fix_missing_locations(node)


def resending_signals(work: Callable[[], None]) -> None:
    """Do the work, and send a signal again each time that a bare `except:` drops its exception.

    The exception carries a token, whose finalizer sends the signal. CPython frees the token as the
    clause ends, and runs the handler at the next call or jump back, which is outside the `try`.
    The finalizer must be a C function, since the handler would run inside a Python one.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    handling: set[int] = set()

    def handle(usual: Callable[..., object], token: type, number: int, frame: FrameType) -> None:
        if number in handling:  # The time limit's signal repeats faster than a file may parse.
            return
        try:
            handling.add(number)
            usual(number, frame)
        except BaseException as error:
            if _will_be_swallowed(error, frame):
                vars(error)["_resend"] = token()
            raise
        finally:
            handling.discard(number)

    with ExitStack() as stack:
        for number in SIGNALS:
            if callable(usual := signal.getsignal(number)):
                finalizer = staticmethod(partial(interrupt_main, number))
                token = type("Resend", (), {"__del__": finalizer})
                stack.callback(signal.signal, number, usual)
                stack.callback(delattr, token, "__del__")  # No signal may come after the work.
                signal.signal(number, partial(handle, usual, token))
        return work()


def _will_be_swallowed(error: BaseException, frame: FrameType) -> bool:
    """Whether the error, raised in this frame, will end in a catch-all `except` clause.

    Clauses that raise it again are passed over, and one that names its type gives False.
    """
    frames = takewhile(lambda at: at[0].f_code is not resending_signals.__code__, walk_stack(frame))
    for caller, line in frames:
        for handler in _handlers_around(caller.f_code.co_filename, line or 0):
            if type(error).__name__ in _caught(handler) and not _raises_again(handler):
                return False
            if _swallows_everything(handler):
                return True
    return False


def _handlers_around(filename: str, line: int) -> list[ast.ExceptHandler]:
    """Return the clauses of each `try` whose body holds the line, the innermost first.

    The list is empty if nothing in the file could catch an interrupt.
    """
    source = "".join(linecache.getlines(filename))
    if not any(words in source for words in ("except:", "BaseException", "KeyboardInterrupt")):
        return []  # Parsing a library's large files would hold up every Stop.
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # The file may have been edited since it was imported.
        return []
    return [
        handler
        for node in reversed(nodes)
        if isinstance(node, ast.Try) and node.lineno <= line <= (node.body[-1].end_lineno or 0)
        for handler in node.handlers
    ]


def _swallows_everything(handler: ast.ExceptHandler) -> bool:
    return "BaseException" in _caught(handler) and not _raises_again(handler)


def _caught(handler: ast.ExceptHandler) -> list[str]:
    """Return the names of the exceptions that the clause catches."""
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return [ast.unparse(kind) if kind else "BaseException" for kind in kinds]


def _raises_again(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) and last.exc is None
