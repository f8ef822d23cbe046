"""Bad input is a result that the model can act on, and a bug of ours is raised."""

import sys
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter, ValidationError

from ctx_magic.journal.events import Call, Mask, Trace
from ctx_magic.tools import files
from ctx_magic.tools.dispatch import dispatch

LONG = "a" * 5000
TOO_LONG = "aaa: " if sys.platform == "win32" else "too long"  # Windows has other words.


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("file_read", {"path": "a\0b"}, "`path` holds a NUL"),
        ("file_search", {"pattern": "a", "glob": "\0"}, "`glob` holds a NUL"),
        ("shell_run", {"command": "echo \0"}, "`command` holds a NUL"),
        ("python_run", {"code": "1\0"}, "`code` holds a NUL"),
        ("agent_map", {"prompt": "Go.", "over": "\0"}, "`over` holds a NUL"),
        ("file_read", {"path": LONG}, TOO_LONG),
        ("file_write", {"path": LONG, "content": ""}, TOO_LONG),
        ("file_search", {"pattern": "(?a)(?u)a"}, "not a regular expression"),
        ("file_search", {"pattern": "a{99999999999}"}, "not a regular expression"),
        ("file_read", {"path": "a.txt", "line": 10**30}, "ends before that"),
        ("file_read", {"path": "a.txt", "column": 10**30}, "ends before that"),
        ("file_read", {"path": "a.txt", "lines": 10**30}, "text"),
        ("file_read", {"path": "a.txt", "line": 0}, "Wrong arguments"),
        ("browser_fetch", {"url": "http://[oops/"}, "not a valid web address"),
        ("browser_fetch", {"url": "http://localhost:port/"}, "not a valid web address"),
        ("browser_fetch", {"url": "http://localhost:99999/"}, "not a valid web address"),
    ],
)
def test_bad_input_is_explained(use, folder, name, arguments, expected):
    (folder / "a.txt").write_text("text")
    assert expected in use(name, **arguments)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("file_read", {"path": "\ud800"}),
        ("file_write", {"path": "a.txt", "content": "\ud800"}),
        ("shell_run", {"command": "echo \ud800"}),
    ],
)
def test_a_lone_surrogate_is_refused(name, arguments):
    call = Call(id="1", name=name, input=arguments)
    outcome = dispatch(SimpleNamespace(call=call, trace=Trace()), Mask(allowed=(name,)))
    assert outcome.failed and "lone surrogate" in outcome.text


def test_content_may_hold_a_nul(use, folder):
    use("file_write", path="a.txt", content="a\0b")
    assert (folder / "a.txt").read_bytes() == b"a\0b"


@pytest.mark.parametrize(
    ("bug", "error"), [(int, ValueError), (TypeAdapter(int).validate_python, ValidationError)]
)
def test_a_bug_in_a_tool_is_raised(use, monkeypatch, bug, error):
    monkeypatch.setattr(files, "readable", lambda step, path: bug(path))
    with pytest.raises(error):
        use("file_read", path="a.txt")
