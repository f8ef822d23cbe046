"""The tools, as the model meets them."""

import base64
import io
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ctx_magic import Agent
from ctx_magic.execution import output
from ctx_magic.workspace.text import read_page
from tests.conftest import KEY
from tests.support.endpoint import call, say
from tests.support.kernel import wait_for


def test_offloaded_output_comes_back_in_bounded_pages(use, agent, folder):
    agent.settings.context_limit = 30_000
    preview = use("python_run", code="for letter in 'abcde': print(letter * 20_000)")
    assert len(preview) < 3000
    assert preview.startswith("aaa") and preview.rstrip().endswith("eee")
    path, position, text = re.search(r"ctx_store/\S+", preview)[0], {"line": 1}, ""
    while position:
        heading, page = use("file_read", path=path, **position).split("\n", 1)
        assert 0 < len(page) <= 15_000
        position = {name: int(n) for name, n in re.findall(r"(line|column)=(\d+)", heading)}
        text += page
    assert text == "".join(letter * 20_000 + "\n" for letter in "abcde")


@given(st.text("ab\n", max_size=60), st.integers(1, 12), st.none() | st.integers(1, 4))
def test_pages_add_up_to_the_text(text, size, lines):
    position, pages = (1, 1), []
    while position:
        page = read_page(io.StringIO(text), *position, lines, size)
        assert len(page.text) <= size
        assert page.following is None or page.following > position
        pages.append(page.text)
        position = page.following
    assert "".join(pages) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_files_read_right_and_edits_keep_their_form(use, folder, encoding, end):
    text = "name;city\nJosé;Zürich\nFrançois;Besançon\n"
    (folder / "a.csv").write_bytes(text.replace("\n", end).encode(encoding))
    assert use("file_read", path="a.csv").endswith(f"]\n{text}")
    assert "a.csv:3: François" in use("file_search", pattern="Besançon")
    use("file_edit", path="a.csv", old="city\nJosé", new="town\nRené")
    edited = text.replace("city\nJosé", "town\nRené").replace("\n", end)
    assert (folder / "a.csv").read_bytes() == edited.encode(encoding)


def test_binary_data_gets_a_short_notice(use, folder):
    Image.effect_noise((3000, 1000), 50).save(folder / "a.png")
    (folder / "a.bin").write_bytes(bytes(range(256)))
    (folder / "broken.png").write_bytes(b"\x89PNG and then not a picture")
    assert re.fullmatch(r"\[[\d,]+ bytes of binary.{,200}", use("shell_run", command="cat a.png"))
    assert "binary" in use("file_read", path="a.bin")
    assert "not an image" in use("file_read", path="broken.png")


def test_a_huge_image_is_scaled_for_the_model(api, use, folder):
    Image.new("RGB", (9000, 300)).save(folder / "wide.png")
    use("file_read", path="wide.png")
    source = api.requests[-1]["messages"][-1]["content"][0]["content"][1]["source"]
    assert Image.open(io.BytesIO(base64.b64decode(source["data"]))).width <= 2000


def test_writes_land_inside_the_workspace_or_nowhere(use, folder):
    (folder / "out").symlink_to(folder.parent)
    assert use("file_write", path="data\\a.csv", content="x") == "Created data/a.csv."
    assert (folder / "data" / "a.csv").read_text() == "x"
    for path in ("C:\\data\\a.txt", "../a", "out/a", "ctx_store/a", "data", "a\0b"):
        assert not use("file_write", path=path, content="x").startswith(("Created", "Changed"))
    assert os.listdir(folder.parent) == ["workspace"]
    assert sorted(os.listdir(folder)) == ["ctx_store", "data", "out"]


def test_mistakes_are_results_and_are_kept(use, folder):
    (folder / "a.txt").write_text("x x")
    assert "stands 2 times" in use("file_edit", path="a.txt", old="x", new="y")
    assert re.search("No such file|File not found", use("file_read", path="missing.txt"))
    assert "content: Field required" in use("file_write", path="a.txt")
    assert "not a regular expression" in use("file_search", pattern="(")
    assert "not open" in use("result_submit", value=1)
    assert "exit code: 3" in use("shell_run", command="exit 3")
    assert "ZeroDivisionError" in use("python_run", code="1 / 0")
    assert "Nobody" in use("user_ask", question="Which?")
    assert next(folder.glob("ctx_store/*/errors.md")).read_text().count("## ") == 8


@pytest.mark.parametrize(
    "risky",
    [
        call("python_run", code="1"),
        call("file_read", path="../outside.txt"),
        call("file_read", path=".env"),
        call("file_read", path="link-to-secrets"),
        call("file_search", pattern="a", path=".."),
        call("file_write", path="a.PY", content=""),
        call("file_write", path="a.ipynb", content=""),
        call("file_write", path="mcp.json", content=""),
        call("file_write", path=".git/hooks/pre-commit", content=""),
    ],
)
def test_risky_actions_need_approval(api, folder, risky):
    (folder / "link-to-secrets").symlink_to(".env")
    api.play(call("file_write", path="safe.md", content="x") + risky)
    result = Agent().run("Go.")
    assert result.status == "failed"
    assert "--approve auto" in result.message
    assert sorted(os.listdir(folder)) == ["ctx_store", "link-to-secrets", "safe.md"]


def test_the_home_folder_is_not_trusted(api, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    api.play(call("file_read", path="diary.txt"))
    assert "home folder" in Agent().run("Go.").message


def test_search_skips_secrets_and_links_that_leave(use, folder):
    for name in ("notes.txt", "server.pem", "credentials.json", ".env", "../outside.txt"):
        (folder / name).write_text("needle")
    (folder / "link.txt").symlink_to("../outside.txt")
    found, heading, link, secrets = use("file_search", pattern="needle").splitlines()[1:]
    assert (found, heading) == ("notes.txt:1: needle", "Not searched:")
    assert link.startswith("link.txt: it is a link")
    assert secrets == "secrets files skipped: 2"


def test_a_glob_selects_files_or_is_said_not_to(use, folder):
    (folder / "sub").mkdir()
    for name in ("sub/a.csv", "b.txt", "c.md"):
        (folder / name).write_text("needle")
    for glob, expected in {
        "./sub/*.csv": ["sub/a.csv"],
        "sub\\*.csv": ["sub/a.csv"],
        "**/*.{csv,txt}": ["b.txt", "sub/a.csv"],
        "{b,c}.{md,txt}": ["b.txt", "c.md"],
        "*.tsv": [],
    }.items():
        said = use("file_search", pattern="needle", glob=glob)
        assert re.findall(r"(\S+):1: needle", said) == expected
        assert ("No file was searched" in said) == (not expected)
    assert use("file_search", pattern="absent").endswith("\nNo match.")


def test_binary_files_are_counted(use, folder):
    sparse = {"ones.bin": (bytes(14) + b"\xf0?") * 50, "counts.bin": bytes(99) + b"A\0\n\0\1\0" * 4}
    for name, data in (sparse | {"a.txt": b"hay"}).items():
        (folder / name).write_bytes(data)
    assert use("file_search", pattern="hay").endswith("hay\nNot searched:\nbinary files skipped: 2")


def test_output_just_over_the_limit_loses_little(use):
    shown = use("python_run", code="print('word ' * 2500)")
    assert "cut here" in shown and 11_000 < len(shown) <= 12_100


def test_keys_reach_no_request_or_stored_file(api, agent, folder, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_abcdefghijklmnop")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:correcthorse@db/x")
    api.play(
        call("python_run", code="import os; print(dict(os.environ), 'x' * 20_000, os.environ)"),
        call("python_run", code="raise ValueError(os.environ['ANTHROPIC_API_KEY'])"),
        call("shell_run", command='echo "[$ANTHROPIC_API_KEY] $HF_TOKEN"'),
        say(f"It is {KEY}."),
    )
    result = agent.run(f"My key is {KEY}.")
    stored = "".join(p.read_text() for p in folder.glob("ctx_store/**/*") if p.is_file())
    for secret in (KEY, "hf_abcdefghijklmnop", "correcthorse"):
        assert secret not in stored + str(api.requests) + result.text
    assert api.results()[-1].strip() == "[] [redacted HF_TOKEN]"


def test_a_stand_in_never_takes_the_place_of_a_secret(use, folder):
    (folder / "a.yaml").write_text(text := f"key: {KEY}\nn: 1\n")
    seen = use("file_read", path="a.yaml").partition("\n")[2]
    assert "stand-in" in use("file_write", path="a.yaml", content=seen.replace("1", "2"))
    assert "stand-in" in use("python_run", code=f"open('a.yaml', 'w').write({seen!r})")
    assert (folder / "a.yaml").read_text() == text
    use("file_edit", path="a.yaml", old="n: 1", new="n: 2")
    assert (folder / "a.yaml").read_text() == text.replace("n: 1", "n: 2")


def test_a_stock_password_and_a_columns_name_are_no_secrets(use, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("SORT_KEY", "body_mass_g")
    monkeypatch.setenv("SERVICE_KEY", "correcthorse")
    seen = use("python_run", code="print('postgresql body_mass_g', 'correct' + 'horse')")
    assert seen.strip() == "postgresql body_mass_g [redacted SERVICE_KEY]"


def is_running(pid):
    try:
        os.kill(pid, 0)
        with open(f"/proc/{pid}/stat") as status:
            return " Z " not in status.read()
    except OSError:
        return False


@pytest.mark.slow
def test_commands_get_no_input_and_leave_nothing_running(use):
    assert use("shell_run", command="cat; read x; echo $?").strip() == "1"
    for command in ("sleep 60 & echo $!", "sleep 60 & echo $!; wait"):
        pid = int(use("shell_run", command=command, seconds=1).split()[-1])
        wait_for(lambda pid=pid: not is_running(pid), 10)


def test_endless_output_is_cut(use, monkeypatch):
    monkeypatch.setattr(output, "MAX_BYTES", 100_000)
    assert "bytes of output" in use("shell_run", command="yes")
    assert "bytes of output" in use("python_run", code="while True: print('y' * 100)")


def test_no_window_is_chosen_for_a_script_that_has_only_imported_matplotlib(use, monkeypatch):
    import matplotlib

    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setattr(matplotlib, "rcParams", matplotlib.rcParamsDefault.copy())
    code = "import matplotlib; print(dict.get(matplotlib.rcParams, 'backend'))"
    assert "agg" in use("python_run", code=code)


def test_plots_reach_the_model_without_a_notebook(api, use):
    use("python_run", code="import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()")
    assert api.requests[-1]["messages"][-1]["content"][0]["content"][1]["type"] == "image"


def test_the_plan_is_filed_and_recited_when_it_drifts(api, agent, folder):
    plan = [{"text": "Read", "status": "done"}, {"text": "Write", "status": "todo"}]
    steps = [call("python_run", code=str(number)) for number in range(12)]
    api.play(call("plan_update", items=plan), *steps, say("Done."))
    agent.run("Go.")
    assert next(folder.glob("ctx_store/*/todo.md")).read_text() == "- [x] Read\n- [ ] Write\n"
    assert [api.seen(index).count("- [ ] Write") for index in (1, 9, 13)] == [1, 1, 2]
