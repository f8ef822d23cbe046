"""Secrets stay on the machine. Every key here is made up, and assembled as the tests run."""

import base64
import os
import random
import zipfile
from pathlib import Path

import pytest

from ctx_magic import AgentError
from ctx_magic.journal.store import Store
from ctx_magic.workspace.files import digest
from tests.support.endpoint import call, say

BODY = base64.b64encode(random.Random(0).randbytes(1200)).decode()
RANDOM = "".join(filter(str.isalnum, BODY))[:36]
TOKEN = "gh" + "p_" + RANDOM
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


@pytest.mark.parametrize(
    ("name", "secret"), [(".env", PLAIN), ("a.txt", TOKEN), ("a.txt", "from-the-environment")]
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


@pytest.mark.parametrize(("name", "secret"), [(".env", PLAIN), ("a.txt", TOKEN)])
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
