"""The judgements under replay: the names in code, secrets, and the journal."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctx_magic import AgentError
from ctx_magic.execution.tracing.names import variables_in
from ctx_magic.journal.events import Note, Start
from ctx_magic.journal.file import Journal
from ctx_magic.journal.store import Store
from ctx_magic.loop.conversation import Conversation
from ctx_magic.workspace import secret_check
from tests.support.endpoint import say

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("x = 1; y = x + z", "z"),
        ("x = x + 1", "x"),
        ("x += 1", "x"),
        ("x.a = y; del z", "x y z"),
        ("for i in x: y = i", "x"),
        ("[i * j for i in x]; i", "i j x"),
        ("import numpy as x; from os import y; x, y", ""),
        ("def f(a, b=x):\n    c = a\n    return c + y + g()\ndef g(): pass", "x y"),
        ("x.apply(lambda r: r + y); y = 1", "x y"),
        ("with x as y: z = y", "x"),
        ("class A(x):\n    b = y\n    def f(self): return A, z", "x y z"),
        ("%time x.y", "time x"),
        ("x.query(f'mass > @y and n < {z}')", "x y z"),
        ("x.sql('from y')", "x y from"),
    ],
)
def test_code_needs_only_what_it_reads_before_binding(code, needed):
    assert variables_in(code)[0] == set(needed.split())


@given(st.text())
def test_any_text_can_be_read_as_code(code):
    needed, bound = variables_in(code)
    assert all(isinstance(name, str) for name in needed | bound)


@pytest.mark.parametrize(
    ("text", "looks_secret"),
    [
        ("db_password = 'correct-horse'", True),
        ("API_KEY=abc123def456", True),
        ("postgres://me:hunter22@db/x", True),
        ("-----BEGIN RSA PRIVATE KEY-----", True),
        ("password = getpass()", False),
        ("token = os.environ['TOKEN']", False),
        ("max_tokens = 100000000", False),
        ("a task-based-analysis-of-2020-results", False),
    ],
)
def test_what_looks_like_a_secret(text, looks_secret):
    try:
        secret_check.refuse([("here", text)], allows_lookalikes=False)
    except AgentError:
        assert looks_secret
    else:
        assert not looks_secret


@given(st.lists(st.text(max_size=5), max_size=4), st.floats(0, 1))
def test_a_journal_cut_at_any_byte_keeps_every_whole_line(tmp_path_factory, texts, share):
    journal = Journal(tmp_path_factory.mktemp("journal") / "journal.jsonl")
    with journal.locked():
        for number, event in enumerate(
            [Start(system="", tools=[]), *(Note(topic="user", text=t) for t in texts)]
        ):
            journal.append(event, number - 1 if number else None)
    whole = journal.path.read_bytes()
    journal.path.write_bytes(kept := whole[: round(share * len(whole))])
    with (reopened := Journal(journal.path)).locked():
        assert reopened.events == journal.events[: kept.count(b"\n")]
    assert reopened.foreign == set()
    assert (
        journal.path.read_bytes() + (reopened.torn.read_bytes() if reopened.torn else b"") == kept
    )


@given(
    st.floats(0, 1),
    st.integers(0, 20),
    st.binary(max_size=8) | st.sampled_from([b"null", b"[", b"9"]),
)
def test_a_journal_with_any_damage_opens_or_is_refused_by_name(tmp_path_factory, share, gone, put):
    whole = (ROOT / "tests/fixtures/journal-1/journal.jsonl").read_bytes()
    at, store = round(share * len(whole)), Store(tmp_path_factory.mktemp("damaged"))
    store.create()
    (path := store.folder / "journal.jsonl").write_bytes(
        damaged := whole[:at] + put + whole[at + gone :]
    )
    try:
        with Conversation(store).writing():
            assert damaged.startswith(path.read_bytes()) or b"\n" not in damaged
    except AgentError as error:
        assert str(path) in str(error)
        assert path.read_bytes() == damaged


def test_a_version_1_journal_still_replays_and_goes_on(api, shell, folder):
    shutil.copytree(ROOT / "tests/fixtures/journal-1", folder / "ctx_store/journal-1")
    (folder / "masses.csv").write_bytes(b"mass\n1\n3\n")
    assert not shell.run_all(
        "scale = 2", "%%agent --approve auto --to r\nScale the mean by `scale`."
    ).error
    assert (shell["mean"], shell["r"].replayed, (folder / "mean.txt").read_text()) == (4, True, "4")
    api.play(say("Yes."))
    assert not shell.run("%%agent\nAre you sure?").error
    assert "The scaled mean is 4." in api.seen()
