"""What differs on Windows and macOS. `./run windows` runs these too. macOS is only simulated."""

import os
import signal
import sys
import tempfile
import threading
import unicodedata
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from ctx_magic import AgentError
from ctx_magic.execution import processes
from ctx_magic.execution.output import Output
from ctx_magic.export.file_format import read_export
from ctx_magic.replay.comparison.text_output import first_difference
from ctx_magic.workspace.paths import Workspace
from tests.support.endpoint import Fault, say
from tests.support.kernel import wait_for
from tests.support.plots import inline_plots
from tests.support.rerun import Rerun, bash, python

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="Only Windows does this.")


@pytest.fixture
def cell(api, shell):
    with inline_plots():
        yield Rerun(api, shell)


def exported(shell):
    assert not shell.run("%agent export run.zip").error
    return read_export(Path("run.zip"))


@pytest.fixture
def any_spelling(monkeypatch):
    """As on macOS, any case or form of a name finds its file, and `realpath` does not mend it."""
    stat = os.stat

    def folded(name):
        return unicodedata.normalize("NFD", name.casefold())

    def stored(path):
        if os.path.lexists(path):
            return path
        names = os.listdir(parent := stored(path.parent))
        return parent / next((n for n in names if folded(n) == folded(path.name)), path.name)

    def lenient_stat(path, **options):
        return stat(stored(path.absolute()) if isinstance(path, Path) else path, **options)

    monkeypatch.setattr(os, "stat", lenient_stat)


@pytest.mark.parametrize("name", ["ÉTUDE.ipynb", "e\u0301tude.ipynb"])
def test_an_open_notebook_is_spared_in_any_spelling(folder, any_spelling, name):
    (notebook := folder / "étude.ipynb").touch()
    workspace = Workspace(folder)
    workspace.open_notebooks = frozenset([notebook])
    with pytest.raises(AgentError, match="is open"):
        workspace.write_risk(workspace.resolve(name))


def test_private_folders_are_known_in_any_spelling(folder, any_spelling):
    home = Path.home()
    assert Workspace(home.with_name(home.name.upper())).is_broad
    (home / "Library/Mail").mkdir(parents=True)
    workspace = Workspace(folder)
    assert not workspace._is_data_folder(home / "library/mail")
    assert "secrets" in workspace.read_risk(folder / ".ſſh/config")


def test_a_name_from_a_mac_is_read_as_the_model_types_it(use):
    Path("donne\u0301es.txt").write_text("forty")
    assert "forty" in use("file_read", path="données.txt")


@pytest.mark.parametrize("text", [b"a\r\n1\r\n", b"a\n1\n"])
def test_line_ends_are_no_difference_in_an_input_or_an_output(cell, text):
    other = text.replace(b"\r", b"") if b"\r" in text else text.replace(b"\n", b"\r\n")
    Path("in.csv").write_bytes(text)
    cell.record(python("import shutil\nshutil.copyfile('in.csv', 'out.csv')"))
    Path("in.csv").write_bytes(other)
    cell.assert_free()


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (r"data\raw\a.csv ['data\\b.csv']", "data/raw/a.csv ['data/b.csv']", True),
        ("WindowsPath('data/a.csv')", "PosixPath('data/a.csv')", True),
        (r"Saved C:\Users\ann\study\out.png", "Saved /home/bo/work/out.png", True),
        (r"data\a.csv", "data/b.csv", False),
        (r"1 & 2\\", "1 & 2\\", False),
    ],
)
def test_paths_are_compared_across_systems(old, new, is_same):
    assert (first_difference(old, new, root="/home/bo/work") == "") == is_same


def test_a_childs_printing_is_seen_and_its_bytes_leave_pythons_text_alone(use):
    child = "import os; os.write(1, b'caf' + bytes([233]) + b' child')"
    code = (
        f"import subprocess, sys\nprint('Δ = 3')\nsubprocess.run([sys.executable, '-c', {child!r}])"
    )
    seen = use("python_run", code=code)
    assert "Δ = 3" in seen and " child" in seen


def test_the_children_of_a_command_end_with_it(folder):
    child = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
    words = [sys.executable, "-c", f"import subprocess, sys; print({child}.pid)"]
    output = Output()
    assert processes.run_process(words, folder, 120, output, threading.Event()) == 0
    pid = int(output.text())
    wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")


@pytest.mark.parametrize(
    "answer",
    [Fault(429, retry_after="250"), replace(say("Slow."), pause=250)],
    ids=["wait", "silence"],
)
@pytest.mark.timeout(200)
def test_an_interrupt_ends_a_wait_for_the_server(api, shell, answer):
    def interrupt_soon(*_):
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        return answer

    api.play(interrupt_soon)
    assert "Interrupted" in shell.run("%%agent\nHi.").error


@on_windows
def test_a_path_in_another_case_is_exported_as_one_inside(cell, shell, folder):
    Path("data.csv").write_text("a")
    cell.record(python(f"open({str(folder).lower() + '/data.csv'!r}).read()"))
    assert list(exported(shell).metadata.ctx_magic.inputs) == ["data.csv"]


@on_windows
def test_a_file_that_another_program_holds_is_named(use):
    with open("table.csv", "w"):
        assert "Close it" in use("file_write", path="table.csv", content="a")


@pytest.mark.parametrize(
    "event", ["'_winapi.CopyFile2', 'new.csv', 'data.csv', 0", "'os.startfile', 'data.csv', 'open'"]
)
def test_what_only_windows_reports_is_not_repeated(cell, event):
    """Wine has neither call, so the step raises the event that Python would."""
    for name in ("new.csv", "data.csv"):
        Path(name).write_text("a")
    cell.record(
        python(f"import sys\nsys.audit({event})\nsys.ctx_runs.append(1)"),
        setup="import sys; sys.ctx_runs = []",
    )
    cell.again()
    assert vars(sys).pop("ctx_runs") == []


def test_a_powershell_step_is_neither_repeated_nor_exported_as_bash(cell, shell, monkeypatch):
    commands = []
    monkeypatch.setattr("ctx_magic.tools.shell.SHELL", "powershell")
    monkeypatch.setattr("ctx_magic.tools.shell.run_process", lambda *a: commands.append(a) or 0)
    cell.record(bash("Get-ChildItem"))
    cell.assert_free()
    assert len(commands) == 1
    cells = [c for c in exported(shell).cells if "Get-ChildItem" in c.source]
    assert [c.cell_type for c in cells] == ["markdown"]


def test_a_document_that_is_open_in_word_is_no_new_item(api, shell):
    for name in ("trial.txt", "~$trial.txt"):
        Path(name).write_text("We enrolled 40 women.")
    api.play(say("Forty."))
    assert not shell.run("%%agent --map *.txt --to out\nSize?").error
    assert len(shell["out"]) == 1


def test_a_temporary_folder_behind_a_link_is_still_temporary(cell, tmp_path, monkeypatch):
    (tmp_path / "private").mkdir()
    (tmp_path / "var").symlink_to(tmp_path / "private")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "var"))
    scratch = "Path(tempfile.mkdtemp(), 'a.txt').resolve().write_text('a')"
    cell.record(
        python(f"import tempfile\nfrom pathlib import Path\n{scratch}\nruns.append(1)"),
        setup="runs = []",
    )
    cell.assert_free()
    assert cell.shell["runs"] == [1]


@pytest.mark.slow
@pytest.mark.portable
def test_a_step_whose_workers_are_spawned_is_replayed(cell):
    code = "with get_context('spawn').Pool(1) as pool:\n    runs += pool.map(abs, [-1])"
    cell.record(python(code), setup="from multiprocessing import get_context; runs = []")
    cell.assert_free()
    assert cell.shell["runs"] == [1]
