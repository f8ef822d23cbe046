"""Exports, and what `verify` makes of them."""

import os
import shutil
import subprocess
import sys
import time
import zipfile

import nbclient
import nbformat
import pytest

from ctx_magic import AgentError
from ctx_magic.execution.tracing.commands import uses_network
from ctx_magic.export.file_format import read_export
from ctx_magic.export.verify import verify
from tests.replay.test_replay_kernel import AUTO, CELLS, data, notebook, python, script
from tests.support.endpoint import call, say

__all__ = ["data"]  # a fixture
GO, EXPORT = f"{AUTO}\nGo.", "%agent export run.zip"


def bash(command):
    return call("shell_run", command=command)


def inputs(folder, name="run.zip"):
    return sorted(read_export(folder / name).metadata.ctx_magic.inputs)


def verified(folder, said):
    """Verify the bundle away from the workspace, after an export that foresaw no problem."""
    assert not said.error and "will not verify" not in said.text
    return verify(shutil.copy(folder / "run.zip", folder.parent / "run.zip"), 60)


def ctx_magic(*arguments):
    command = [sys.executable, "-m", "ctx_magic", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=250)


@pytest.mark.slow
def test_an_export_verifies_elsewhere_and_fails_on_one_changed_byte(
    api, folder, data, tmp_path, monkeypatch
):
    script(api)
    book = nbclient.execute(notebook(*CELLS, "%agent export run.ipynb", "%agent export my run.zip"))
    assert "data/birds.csv, data/notes.txt" in book.cells[-1].outputs[0].text
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    exported = nbformat.read("run.ipynb", 4)
    nbformat.validate(exported)
    assert not any("%agent" in cell.source or "load_ext" in cell.source for cell in exported.cells)
    assert "pandas" in exported.metadata.ctx_magic.packages

    shutil.copy("my run.zip", tmp_path)
    done = ctx_magic("verify", tmp_path / "my run.zip")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Files made: 3 identical. The agent's plots: 1 with the same data" in done.stdout

    zipfile.ZipFile("my run.zip").extractall(there := tmp_path / "there")
    table = there / "data/birds.csv"
    table.write_text(table.read_text().replace("900", "901"))
    done = ctx_magic("verify", there / "my run.ipynb")
    assert done.returncode == 1
    assert "data/birds.csv differs" in done.stderr


@pytest.mark.slow
def test_verify_names_an_output_or_a_file_that_differs(api, shell, folder, monkeypatch):
    api.play(python("import os; print(os.environ['A'])"), python("b = os.environ['B']"))
    api.play(python("print(b, file=open('b.txt', 'w'))"), say("Done."))
    for name in "AB":
        monkeypatch.setenv(name, "1")
    assert not shell.run_all(f"{AUTO}\nGo.", "%agent export run.ipynb").error
    for name, expected in (
        ("B", "b.txt differs.*\n@@.*\n-1\n[+]2"),
        ("A", "Cell 3.* gives “2” in place of “1”.\n@@"),
    ):
        monkeypatch.setenv(name, "2")
        with pytest.raises(AgentError, match=expected):
            verify(folder / "run.ipynb", 60)


@pytest.mark.slow
def test_verify_compares_plots_and_binary_files_where_the_packages_are_the_same(
    api, folder, monkeypatch
):
    api.play(
        python("import os, numpy, matplotlib.pyplot as plt"),
        python("numpy.save('a.npy', [int(os.environ['A'])])"),
        python("plt.figure(figsize=(30, 2)); plt.plot([0, int(os.environ['B']), 3]); plt.show()"),
        python("plt.plot([1, 2]); plt.savefig('line.png'); plt.savefig('line.pdf')"),
        say("Done."),
    )
    for name in "AB":
        monkeypatch.setenv(name, "1")
    nbclient.execute(notebook("%load_ext ctx_magic", f"{AUTO}\nGo.", "%agent export run.ipynb"))
    export = folder / "run.ipynb"
    assert "1 the same but for dates and ids. The agent's plots: 2 with" in verify(export, 60)
    for name, expected in (("A", "a.npy differs"), ("B", "Cell 5.* another plot")):
        monkeypatch.setenv(name, "2")
        with pytest.raises(AgentError, match=expected):
            verify(export, 60)

    book = nbformat.read(export, 4)
    book.metadata.ctx_magic.packages.matplotlib = "1.0"
    nbformat.write(book, export)
    with pytest.raises(AgentError, match=r"another plot\.\nmatplotlib is"):
        verify(export, 60)
    monkeypatch.setenv("B", "1")
    assert "Not compared, since their bytes can vary: a.npy" in verify(export, 60)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run.ipynb", "run.zip"])
def test_an_export_finds_modules_and_data_outside_its_folder(api, folder, name):
    (folder.parent / "above.txt").write_text("1")
    (folder.parent / "linked.txt").write_text("2")
    (folder / "data").symlink_to(folder.parent)
    (folder / "helpers.py").write_text("three = 3")
    api.play(python("open('data/linked.txt').read(), above, helpers.three"), say("Done."))
    first = "%load_ext ctx_magic\nimport helpers\nabove = open('../above.txt').read()"
    nbclient.execute(notebook(first, f"{AUTO}\nGo.", f"%agent export {name}"))
    assert "Input files: 3 with the same hash" in verify(folder / name, 60)


@pytest.mark.slow
def test_export_and_verify_refuse_what_is_not_theirs(api, shell, folder):
    api.play(say("Hello."))
    shell.run(f"import os\nos.environ['ANTHROPIC_API_KEY'] = {os.environ['ANTHROPIC_API_KEY']!r}")
    shell.run("%%agent\nHi.")
    nbformat.write(notebook("precious = 1"), "mine.ipynb")
    assert "not an unedited export" in shell.run("%agent export mine.ipynb").error
    assert "end in .ipynb" in shell.run("%agent export").error
    assert not shell.run_all("%agent export a.ipynb", "%agent export a.ipynb").error
    assert "ANTHROPIC" not in (folder / "a.ipynb").read_text()
    (folder / "junk.ipynb").write_bytes(b"\xff\x00")
    for name, expected in (
        ("mine", "not an export"),
        ("junk", "not an export"),
        ("no", "Cannot read"),
    ):
        with pytest.raises(AgentError, match=expected):
            verify(folder / f"{name}.ipynb", 60)


@pytest.mark.slow
@pytest.mark.parametrize("again", ["twice", "restarted", "edited", "refreshed"])
def test_outputs_of_an_earlier_run_are_no_inputs(api, shell, folder, again):
    (folder / "a.txt").write_text("1")
    (folder / "out").mkdir()
    steps = [
        python("target = 'out/b.txt'" + ("; print(n)" if again == "restarted" else "")),
        python("print(n * 2, file=open(target, 'w')); n"),
        bash("cat a.txt out/b.txt > c.txt"),
        python("print('x', file=open('log', 'a'))") if again == "twice" else python("pass"),
    ]
    api.play(*steps, say("Done."))
    cells = ["mine = 'mine.txt'", "n = int(open('a.txt').read()); open(mine, 'w').close()", GO]
    shell.run_all(*cells)
    if again != "twice":
        shell.restart()
    if again in ("edited", "refreshed"):
        (folder / "a.txt").write_text("22")
        api.play(*steps[0 if again == "edited" else 2 :], say("Done again."))
    if again == "edited":
        cells[-1] += " Please."
    assert "identical" in verified(folder, shell.run_all(*cells, EXPORT))
    assert inputs(folder) == ["a.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["pass", "text = open('a.txt').read()"])
def test_an_input_that_was_edited_in_place_is_bundled_as_it_was(api, shell, folder, first):
    (folder / "a.txt").write_text("100")
    edit = python("n = int(open('a.txt').read()) // 10; print(n, file=open('a.txt', 'w'))")
    api.play(edit, python("n"), say("Done."))
    said = shell.run_all(first, GO, "%agent export run.ipynb").text
    assert "will not verify" in said and "A .zip would hold the earlier version" in said
    verified(folder, shell.run(EXPORT))
    assert zipfile.ZipFile("run.zip").read("a.txt") == b"100"
    verified(folder, shell.restart().run_all(first, GO, EXPORT))
    assert (folder / "a.txt").read_text() == "10\n"


def test_a_kept_answer_is_named_as_a_reason(api, shell, folder):
    api.play(python("n + 1"), say("Two."))
    shell.run_all("n = 1", GO)
    said = shell.restart().run_all("n = 5", f"{AUTO} --keep\nGo.", EXPORT).text
    assert "will not verify if" in said and "out of date" in said
    assert "This answer may be out of date" in str(read_export(folder / "run.zip").cells)


def test_the_users_cells_are_traced_and_secrets_files_stay_out(api, shell, folder):
    for name in ("a.csv", "b.csv", ".env"):
        (folder / name).write_text("x")
    api.play(say("Done."))
    cell = "for n in ('vsc.a', 'vne.'): open(n[::-1]).close()"
    said = shell.run_all(cell, GO, EXPORT).text
    assert "bundled: a.csv\n" in said and "Left out .env" in said
    assert zipfile.ZipFile("run.zip").namelist() == ["run.ipynb", "a.csv"]


@pytest.mark.slow
def test_a_step_marked_once_is_recorded_data(api, shell, folder, tmp_path):
    code = f"n = 41; print('sent', file=open({str(tmp_path / 'outbox')!r}, 'a'))"
    api.play(call("python_run", code=code, once=True), python("n + 1"), say("Sent."))
    assert "outputs of 1 compared" in verified(folder, shell.run_all(GO, EXPORT))
    assert (tmp_path / "outbox").read_text() == "sent\n"


@pytest.mark.slow
def test_clock_times_caches_and_listings_verify(api, shell, folder, monkeypatch):
    (folder / "a.log").write_text("curl\n")
    (folder / "unrelated.txt").touch()
    (cache := folder / "fonts").mkdir()
    (cache / "list.json").write_text("{}")
    monkeypatch.setenv("MPLCONFIGDIR", str(cache))
    table = "time.strftime('Date:   %a, %d %b %Y   AIC:  1.5%nTime:   %H:%M:%S   BIC:  2.5')"
    api.play(
        python("import os, time; open(os.environ['MPLCONFIGDIR'] + '/list.json').close()"),
        python(f"print({table}, file=open('fit.txt', 'w'))"),
        bash("grep -c curl a.log") + bash("ls"),
        say("Done."),
    )
    assert "will not" not in shell.run_all(GO, "%agent export run.ipynb").text
    assert inputs(folder, "run.ipynb") == ["a.log"]
    (folder / "fit.txt").unlink()
    time.sleep(1)
    assert "4 compared. Files made: 1 the same but for" in verify(folder / "run.ipynb", 60)


@pytest.mark.slow
def test_a_search_counts_its_hits_and_names_its_corpus(api, shell, folder):
    (folder / "papers").mkdir()
    for number in range(20):
        (folder / f"papers/{number}.txt").write_text("owls" if number == 7 else "wrens")
    api.play(call("file_search", pattern="owls", path="papers"), say("Found."))
    said = shell.run_all(GO, EXPORT)
    assert "Searched as a whole, and not needed to run it: papers/" in said.text
    assert "searched in vain" in verified(folder, said)
    assert inputs(folder) == ["papers/7.txt"]


def test_only_a_command_that_starts_a_network_program_uses_the_network():
    online = ["curl x", "cd a && /bin/wget x", "A=1 timeout 5 curl x", 'echo "$(curl x)"']
    online += ["bash -c 'curl x'", "python -m pip install x", "cat a | xargs -n1 curl"]
    offline = ["grep -c curl a.log", "echo 'a; curl x'", "cat curl.txt", "ls # ; curl x", "git log"]
    assert [command for command in online + offline if uses_network(command)] == online


@pytest.mark.slow
def test_verify_says_so_when_no_kernel_starts(api, shell, folder, monkeypatch):
    api.play(python("print(1)"), say("Done."))
    assert not shell.run_all(f"{AUTO}\nGo.", "%agent export run.ipynb").error
    (folder / "broken").mkdir()
    (folder / "broken" / "ipykernel_launcher.py").write_text("raise SystemExit(1)")
    monkeypatch.setenv("PYTHONPATH", str(folder / "broken"))
    with pytest.raises(AgentError, match="No kernel could be started"):
        verify(folder / "run.ipynb", 60)
