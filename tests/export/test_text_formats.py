"""Exports as a Python script and as a Quarto document."""

import shutil
import subprocess
import sys

import nbformat
import pytest
from markdown_it import MarkdownIt

from ctx_magic import AgentError, export_notebook
from tests.support.command import ctx_magic
from tests.support.endpoint import call, say
from tests.support.rerun import bash, python

ASK = "%%agent --approve auto\nWeigh them."
HALF_DONE = 'notes = """one\n  two"""\nif notes:\n    raise KeyError("mass")'
WRITE = "open('out.txt', 'w').write(f'{sum(masses)} {notes!r}')"
WRITTEN = "7 'one\\n  two'"
TOUCH = "open('planted', 'w')"
ANSWER = f"""They weigh little.\r{TOUCH}

```{{python}}
{TOUCH}
```

Or `{{python}} {TOUCH}`, {{{{< include masses.txt >}}}} and [this]{{onclick=planted()}}.

---
title: planted
---"""


@pytest.fixture
def answered(api, shell, folder):
    (folder / "masses.txt").write_text("3 4")
    (folder / "notes.md").write_text("One fence:\n```\nand no more")
    api.play(call("file_read", path="notes.md"), say("It has\n\n```\nan open fence."))
    shell.run("%%agent\nRead notes.md.")
    api.play(python(HALF_DONE), python("this is no Python"), python(WRITE), say(ANSWER))
    assert not shell.run_all(
        "masses = list(map(int, open('masses.txt').read().split()))", ASK
    ).error
    return shell


def run_elsewhere(folder, name, *command):
    (there := folder.parent / "there").mkdir()
    for needed in ("masses.txt", name):
        shutil.copy(folder / needed, there)
    done = subprocess.run([*command, name], cwd=there, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert (there / "out.txt").read_text() == WRITTEN and not (there / "planted").exists()
    return there


def test_a_script_does_what_the_steps_did_and_no_more(answered, folder):
    assert 'Run it with: python "run.py"' in answered.run("%agent export run.py").text
    assert "# %% [markdown]\n# ### Answer" in (folder / "run.py").read_text()
    run_elsewhere(folder, "run.py", sys.executable)


@pytest.mark.slow
def test_a_script_with_magics_says_that_it_needs_ipython(api, answered, folder):
    api.play(bash("echo made > by_shell.txt"), say("Done."))
    answered.run_all("%time weight = 1", f"{ASK} Again.")
    assert 'Run it with: ipython "run.py"' in answered.run("%agent export run.py").text
    there = run_elsewhere(folder, "run.py", sys.executable, "-m", "IPython")
    assert (there / "by_shell.txt").read_text() == "made\n"


def test_only_the_code_of_a_quarto_document_can_run(answered, folder):
    assert "quarto render" in answered.run("%agent export run.qmd").text
    text = (folder / "run.qmd").read_text()
    chunks = [t.content for t in MarkdownIt().parse(text) if t.info == "{python}"]
    assert chunks[1:] == [
        f"#| error: true\n{HALF_DONE}\n",
        "#| error: true\nthis is no Python\n",
        WRITE + "\n",
    ]
    assert text.count("{python}") == 4 and text.splitlines().count("---") == 2
    assert "{{<" not in text and "{onclick" not in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("quarto"), reason="needs Quarto")
def test_quarto_renders_it(answered, folder, monkeypatch):
    monkeypatch.setenv("QUARTO_PYTHON", sys.executable)
    answered.run("%agent export run.qmd")
    page = (run_elsewhere(folder, "run.qmd", "quarto", "render") / "run.html").read_text()
    assert "They weigh little" in page and "3 4" not in page
    assert 'onclick="planted' not in page and "<title>planted" not in page


@pytest.mark.parametrize("name", ["run.py", "run.qmd"])
def test_only_an_unedited_export_is_replaced(answered, folder, name):
    for _ in range(2):
        assert not answered.run(f"%agent export {name}").error
    edited = (folder / name).read_text().replace("sum(", "max(")
    (folder / name).write_text(edited)
    assert "Choose another name" in answered.run(f"%agent export {name}").error
    assert (folder / name).read_text() == edited


@pytest.mark.slow
def test_a_saved_notebook_is_exported_from_outside_for_free(api, shell, folder):
    sources = ["%load_ext ctx_magic", "masses, notes = [3, 4], 'one\\n  two'", ASK]
    cells = [nbformat.v4.new_markdown_cell("# Birds"), *map(nbformat.v4.new_code_cell, sources)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "a.ipynb")
    (folder / "masses.txt").touch()
    with pytest.raises(AgentError, match=r"(?s)Cell 4 stopped the export.*key"):
        export_notebook("a.ipynb", "run.py")

    api.play(call("file_read", path="masses.txt"), python(WRITE), say("Little."))
    shell.restart("a.ipynb")
    for cell in cells[1:]:
        shell.run(cell.source, cell.id)
    done = ctx_magic("export", "a.ipynb", "my run.py", "--minimal")
    assert done.stdout.startswith("Wrote my run.py, with 1 prompt"), done.stderr
    assert "# # Birds" in (folder / "my run.py").read_text() and len(api.requests) == 3
    run_elsewhere(folder, "my run.py", sys.executable)
