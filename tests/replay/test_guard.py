"""The guard where copies alone do not serve: large files, no room, and a kernel that dies."""

import os
import sys
from pathlib import Path

import pytest

from ctx_magic.execution.tracing import backups
from ctx_magic.replay import guard
from tests.support.endpoint import call, say
from tests.support.kernel import wait_for

CELL = "%%agent --approve auto --to r\nGo."
LARGE = backups.MAX_COPIED_BYTES + 1
WRITERS = {
    "in place": "import polars; polars.DataFrame([1]).write_parquet('big.parquet')",
    "by a rename": "import duckdb; duckdb.sql(\"copy (select 1) to 'big.parquet'\")",
    "by a removal": "import subprocess; subprocess.run(['rm', 'big.parquet']);",
}


def record(api, shell, code):
    """Record a step that does nothing until the file `go` exists."""
    step = f"import os\nif os.path.exists('go'):\n    {code}"
    api.play(call("python_run", code=step), say("Done."))
    assert not shell.run(CELL).error


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has leases.")
@pytest.mark.parametrize("kind", WRITERS)
def test_a_large_file_is_copied_only_when_compiled_code_changes_it(api, shell, monkeypatch, kind):
    (big := Path("big.parquet")).write_bytes(content := os.urandom(LARGE))
    record(api, shell, WRITERS[kind])
    copied, copy = [], backups.shutil.copy2
    monkeypatch.setattr(backups.shutil, "copy2", lambda *a, **k: copied.append(a) or copy(*a, **k))
    shell.restart().run(CELL)
    assert (shell["r"].replayed, shell["r"].stale) == (True, [])
    Path("go").touch()
    shell.restart().run(CELL)
    assert (big.read_bytes() == content, copied) == (True, [])
    assert "big.parquet" in " ".join(shell["r"].stale)


def test_a_step_whose_files_cannot_be_backed_up_is_not_run(api, shell, monkeypatch):
    Path("raw.txt").write_text("raw")
    record(api, shell, "open('raw.txt', 'w').write('lost')")
    Path("go").touch()

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(backups.shutil, "copy2", full)
    shell.restart().run(CELL.replace("--to", "--keep --to"))
    assert Path("raw.txt").read_text() == "raw"
    assert "cannot be backed up" in " ".join(shell["r"].unchecked)


@pytest.mark.slow
def test_files_come_back_when_the_kernel_is_killed_during_a_replay(api, new_kernel, folder):
    code = "import os, time\nopen('out.txt', 'w').write('made')\nwhile os.path.exists('go'): pass"
    api.play(call("python_run", code=code), say("Done."))
    kernel = new_kernel()
    assert kernel.run(CELL).status == "ok"
    (out := folder / "out.txt").write_text("mine")
    (folder / "go").touch()
    kernel.start(CELL)
    wait_for(lambda: out.read_text() == "made")
    kernel.kill()
    wait_for(lambda: not any((folder / guard.FOLDER).iterdir()))
    assert out.read_text() == "mine"


def test_a_backup_that_nothing_put_back_is_named_and_not_applied(api, shell, folder):
    (raw := folder / "raw.txt").write_text("raw")
    backups.Backups(folder / guard.FOLDER / "99999999-dead").keep(str(raw))
    raw.write_text("changed")
    api.play(say("Done."))
    assert "What it held before is in" in shell.run(CELL).text
    assert raw.read_text() == "changed"
