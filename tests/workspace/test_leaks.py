"""Secrets stay on the machine. Every key here is made up, and assembled as the tests run."""

import base64
import json
import os
import random
import time
import zipfile
from pathlib import Path

import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from ctx_magic import Agent, AgentError
from ctx_magic.execution import sandbox
from ctx_magic.journal.store import Store
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.secrets import redact
from tests.support.endpoint import call, say

BODY = base64.b64encode(random.Random(0).randbytes(1200)).decode()
RANDOM = "".join(filter(str.isalnum, BODY))[:36]
TOKEN = "gh" + "p_" + RANDOM
LINES = [BODY[start : start + 64] for start in range(0, len(BODY), 64)]
PEM = "\n".join(["-----BEGIN PRIVATE" + " KEY-----", *LINES, "-----END PRIVATE" + " KEY-----\n"])
PLAIN = "opensesame"  # Nothing but its file's name shows that this is a secret.


def held_in(folder):
    """The content of every file under a folder, archives unpacked."""
    held = b""
    for path in filter(Path.is_file, folder.rglob("*")):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                held += b"".join(map(archive.read, archive.namelist()))
        held += path.read_bytes()
    return held.decode(errors="replace")


def send_out(shell, folder):
    """Share and export in every way, and return all that was written."""
    out = folder / "out"
    out.mkdir()
    for command in ("share out/a", "export out/a.ipynb", "export out/a.zip"):
        assert not shell.run(f"%agent {command} --allow-secrets").error
    assert len(list(out.iterdir())) == 3
    return held_in(out)


def edit(api, shell, name):
    api.play(call("file_edit", path=name, old="n=1", new="n=2"), say("Done."))
    assert not shell.run("%%agent --approve auto\nRaise it.").error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "secret"),
    [(".env", PLAIN), ("a.txt", TOKEN), ("a.txt", "from-the-environment")],
    ids=["name", "form", "value"],
)
def test_an_edited_secret_is_not_stored_or_shared_and_undo_works(
    api, shell, folder, monkeypatch, name, secret
):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")
    (folder / name).write_text(text := f"door={secret}\nn=1\n")
    edit(api, shell, name)
    assert "n=2" in (folder / name).read_text()
    assert secret not in held_in(folder / "ctx_store")
    assert secret not in send_out(shell, folder)
    shell.run("%agent undo")
    assert (folder / name).read_text() == text


@pytest.mark.parametrize(
    ("name", "secret"), [(".env", PLAIN), ("a.txt", TOKEN)], ids=["name", "form"]
)
def test_a_secret_that_format_1_stored_is_readable_but_not_shared(api, shell, folder, name, secret):
    (folder / name).write_text(text := f"door={secret}\nn=1\n")
    edit(api, shell, name)
    (journal,) = folder.glob("ctx_store/*/journal.jsonl")
    private = Path(os.environ["JUPYTER_DATA_DIR"], "ctx_magic_versions")
    (versions := journal.with_name("versions")).mkdir(exist_ok=True)
    for path in list(private.iterdir()):
        path.rename(versions / path.name)
    assert secret in held_in(versions)
    assert secret not in send_out(shell, folder)
    shell.run("%agent undo")
    assert (folder / name).read_text() == text


def test_a_private_version_stays_private_when_it_is_copied_with_no_name(folder):
    child, home = Store(folder), Store(folder)
    key = child.keep_version(PLAIN.encode(), "deploy/.env")
    assert home.keep_version(child.version(key)) == key
    assert home.has_version(key) and not home.is_shareable(key)
    assert PLAIN not in held_in(folder)
    (path,) = Path(os.environ["JUPYTER_DATA_DIR"]).rglob(key)
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
    assert home.is_shareable(home.keep_version(b"a,b\n", "a.csv"))
    assert not home.is_shareable(home.keep_version(TOKEN.encode("utf-16"), "a.txt"))
    assert not home.is_shareable(digest(b"never kept"))


def test_a_damaged_version_is_refused_until_it_is_kept_again(folder):
    store = Store(folder)
    key = store.keep_version(b"whole")
    (store.folder / "versions" / key).write_bytes(b"wh")
    assert not store.is_shareable(key)
    with pytest.raises(AgentError, match="damaged"):
        store.version(key)
    assert store.version(store.keep_version(b"whole")) == b"whole"


def notebook(source):
    cell = {"cell_type": "code", "id": "a", "metadata": {}, "outputs": [], "source": source}
    cells = [cell | {"execution_count": 1}]
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": cells})


FILES = {
    ".git/config": f"[remote]\n\turl = https://me:{RANDOM}@git.test/a.git\n",
    "account.json": json.dumps({"type": "service_account", "private_key": PEM}),
    "deploy.yaml": f"key: |\n{PEM}",
    "study.ipynb": notebook(f'client = Client(api_key="{RANDOM}")'),
    "notes.txt": f"Use {TOKEN} to push.\n",
}


def ways_to_read(name):
    yield call("file_read", path=name)
    yield call("file_read", path=name, raw=True)
    yield call("file_search", pattern=".", path=name)
    yield call("python_run", code=f"print(text := open({name!r}).read()); [text]")
    yield call("shell_run", command=f"cat -n {name}")


def assert_nothing_left(api, folder):
    out = str(api.requests) + held_in(folder / "ctx_store")
    assert not [part for part in (RANDOM, *LINES) if part in out]


@pytest.mark.parametrize("name", [name for name in FILES if name != "deploy.yaml"])
def test_a_secret_in_an_ordinary_file_is_redacted_however_it_is_read(api, agent, folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(FILES[name])
    for step in ways_to_read(name):
        api.play(step, say("Done."))
        agent.run("Look.")
        assert "[redacted " in api.results()[-1]
    assert_nothing_left(api, folder)


@pytest.mark.parametrize("name", [".env_prod", ".env-2", "a.env.local", ".netrc~", "deploy.yaml"])
def test_a_secrets_file_is_not_read_unasked(api, shell, folder, name):
    (folder / name).write_text(FILES.get(name, f"door\n{RANDOM}\n"))
    api.play(call("file_search", pattern="."))
    if not sandbox.probe():
        api.play(call("shell_run", command=f"sed -n 2,5p {name}"))
    api.play(call("file_read", path=name, line=2, lines=4))
    assert "--approve auto" in shell.run("%%agent\nLook.").error
    assert_nothing_left(api, folder)


def test_a_file_that_comes_to_hold_a_key_is_no_longer_searched(use, folder):
    for text, is_found in (("hay\n" + "x" * len(PEM), True), ("hay\n" + PEM, False)):
        (folder / "a.txt").write_text(text)
        with time_machine.travel(time.time() + 60):  # The verdict on an older file is cached.
            assert ("a.txt:1" in use("file_search", pattern="hay")) == is_found
            assert ("a.txt:1" in use("file_search", pattern="hay")) == is_found


def test_the_items_of_a_map_are_redacted(api, folder):
    (folder / "notes.txt").write_text(FILES["notes.txt"])
    for items in ([FILES["account.json"]], [{"token": TOKEN}], "*.txt"):
        api.play(say("Fine."))
        Agent(noise=0).map("Describe it.", items)
        assert "[redacted " in str(api.requests[-1])
    assert_nothing_left(api, folder)


def test_a_stand_in_is_never_written_over_a_recognised_secret(use, folder):
    (folder / "a.txt").write_text(text := "".join(FILES.values()) + "n=1\n")
    for kind in ("private key", "API key", "access token", "password"):
        assert (stand_in := f"[redacted {kind}]") in use("file_read", path="a.txt")
        assert "stand-in" in use("file_write", path="a.txt", content=stand_in)
        assert "stand-in" in use("shell_run", command=f"echo '{stand_in}' > a.txt")
    assert "stand-in" in use("file_write", path="a.txt", content="[redacted UNSET_TOKEN]")
    use("file_edit", path="a.txt", old="n=1", new="n=2")
    assert (folder / "a.txt").read_text() == text.replace("n=1", "n=2")


def test_what_the_model_makes_up_is_written_and_its_thinking_is_untouched(use, folder):
    use("file_write", path="a.txt", content=(text := "postgres://app:localdev123@db/app"))
    assert (folder / "a.txt").read_text() == text
    block = {"type": "thinking", "thinking": f"Such as {TOKEN}.", "signature": TOKEN}
    assert redact([block]) == [block]


@pytest.mark.parametrize(
    "part",
    [PEM[:700], PEM[-700:], repr(PEM), json.dumps(PEM.splitlines(True), indent=1)],
    ids=["head", "tail", "repr", "lines"],
)
def test_a_private_key_is_redacted_when_cut_or_quoted(part):
    cleaned = redact(f"before {part} after")
    assert not [line for line in LINES if line in cleaned]
    assert cleaned.startswith("before ") and cleaned.endswith(" after")


@pytest.mark.parametrize(
    "text",
    [
        "sk-learn-pipelines-for-the-2020-season",
        "api_key = os.environ['SERVICE_API_KEY_2']",
        "secret = load_secret_from_the_vault_v2(name)",
        "postgres://user:password@localhost/db, f'https://{user}:{password}@host'",
        "http://localhost:8888/files/someone@home.test",
        "Authorization: Bearer YOUR_TOKEN_GOES_RIGHT_HERE",
        f"next_page_token: {RANDOM}, sha256: {digest(b'')}",
        "ASIAPACIFICREGIONSUM 12",
    ],
    ids=lambda text: text[:8],  # The whole would be in the environment, as the test's name.
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@given(st.binary(max_size=90), st.sampled_from(["+", "/", "9"]), st.binary(max_size=90))
def test_base64_is_never_changed(before, edge, after):
    for lookalike in ("AK" + "IA" + "B2" * 8, "AI" + "za" + RANDOM[:35]):
        start, end = (base64.b64encode(part).decode().rstrip("=") for part in (before, after))
        assert redact(text := start + edge + lookalike + edge + end) == text
