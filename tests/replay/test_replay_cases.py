"""Known ways for a replay to do harm, to show an old answer as current, or to cost money."""

import os
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest

from ctx_magic import Agent
from tests.support.crews import item_of
from tests.support.endpoint import call, say
from tests.support.plots import inline_plots
from tests.support.rerun import (
    AUTO,
    OLD,
    Rerun,
    bash,
    files,
    needs_bubblewrap,
    put,
    python,
    write,
)
from tests.support.studies import save


@pytest.fixture
def cell(api, shell):
    with inline_plots():
        yield Rerun(api, shell)


IMPORTS = """import os, shutil, sqlite3, subprocess, sys
from pathlib import Path
import duckdb, numpy as np, pandas as pd, polars as pl, pyarrow as pa, pyarrow.parquet as pq
import matplotlib.pyplot as plt
CSV, PARQUET, DB, DATA = 'data/t.csv', 'data/t.parquet', 'data/t.db', 'data/parts'
"""
either_kernel = pytest.mark.parametrize("restart", [True, False], ids=["restart", "same kernel"])


def tables(x=1000):
    Path("data/parts").mkdir(parents=True, exist_ok=True)
    for path in ("data/t.csv", "data/t.parquet", "data/t.db", "data/parts"):
        save(path, pd.DataFrame({"x": [x, 2000]}))


# No harm


@pytest.mark.parametrize(
    "code",
    [
        "df.x /= 1000",
        "df = df / 1000",
        "df.loc[:, 'x'] = df.x / 1000",
        "alias = df\nalias['x'] /= 1000",
        "convert()",
    ],
)
def test_a_variable_is_not_edited_twice(cell, shell, code):
    setup = f"{IMPORTS}df = pd.DataFrame({{'x': [3000.0]}})\ndef convert(): df['x'] /= 1000"
    cell.record(python(code), setup=setup)
    for restart in (False, False, True, False):
        cell.assert_free(restart=restart)
        assert list(shell["df"].x) == [3]


EDITS = {
    "pandas": python("(pd.read_parquet(PARQUET) // 10).to_parquet(PARQUET)"),
    "polars": python("(pl.read_parquet(PARQUET) // 10).write_parquet(PARQUET)"),
    "polars, a computed name": python(
        "p = '.'.join(['da' + 'ta/t', 'csv']); (pl.read_csv(p) // 10).write_csv(p)"
    ),
    "Arrow": python("pq.write_table(pa.concat_tables([pq.read_table(PARQUET)] * 2), PARQUET)"),
    "DuckDB": python("duckdb.from_df(duckdb.read_csv(CSV).df() // 10).write_csv(CSV)"),
    "SQLite": python("with sqlite3.connect(DB) as c: c.execute('update t set x = x / 10')"),
    "an append": python("with open(CSV, 'a') as f: f.write('5\\n')"),
    "a memory map": python("m = np.memmap(CSV, mode='r+'); m[2] += 1; m.flush()"),
    "a swap": python("Path('new').write_text(open(CSV).read() + '5\\n'); os.replace('new', CSV)"),
    "a child process": python("subprocess.run(f'echo 5 >> {CSV}', shell=True);"),
    "os.system": python("os.system('echo 5 >> data/t.csv');"),
    "a command": bash("echo 5 >> data/t.csv"),
    "file_edit": call("file_edit", path="data/t.csv", old="x", new="xx"),
}


@pytest.mark.parametrize("kind", EDITS)
def test_a_file_is_not_edited_twice(cell, folder, kind):
    tables()
    original = files(folder)
    cell.record(EDITS[kind], setup=IMPORTS)
    assert (once := files(folder)) != original
    for restart in (True, True, False):
        cell.assert_free(restart=restart)
        assert files(folder) == once


@pytest.mark.parametrize("kind", ["pandas", "polars", "SQLite", "a child process"])
def test_a_read_before_the_agents_own_edit_is_no_change(cell, folder, kind):
    tables()
    read = "open(CSV).read(), pl.read_parquet(PARQUET), pd.read_sql('select * from t', con)"
    cell.record(python(f"con = sqlite3.connect(DB)\n{read}"), EDITS[kind], setup=IMPORTS)
    once = files(folder)
    cell.assert_free()
    assert files(folder) == once


REMAKE = "\nos.makedirs('figs', exist_ok=True); Path('figs/a.txt').write_text('made');"
REMOVE = "rd /s /q" if os.name == "nt" else "rm -rf"
REMOVALS = {
    "rmtree": python("shutil.rmtree('figs', ignore_errors=True)" + REMAKE),
    "a loop": python("for p in Path('fi' + 'gs').glob('*'): p.unlink()" + REMAKE),
    "a move": python("for p in Path('figs').glob('*'): p.rename(p.name + '.old')" + REMAKE),
    "Arrow": python(
        "import pyarrow.fs as fs\n"
        "fs.LocalFileSystem().delete_dir_contents('figs', missing_dir_ok=True)" + REMAKE
    ),
    "a child process": python(f"subprocess.run('{REMOVE} figs', shell=True)" + REMAKE),
    "a command": bash("rm -rf figs; mkdir figs; printf made > figs/a.txt"),
}


@pytest.mark.parametrize("was_there", [True, False], ids=["removed then", "harmless then"])
@pytest.mark.parametrize("kind", REMOVALS)
def test_a_removal_spares_the_users_newer_file(cell, folder, kind, was_there):
    if was_there:
        put("figs/old.txt", "old")
    cell.record(REMOVALS[kind], setup=IMPORTS)
    put("figs/drawing.svg", "mine")
    before = files(folder)
    for _ in range(2):
        cell.again()
        assert files(folder) == before


WRITERS = {
    "open": "Path(OUT).write_text('made');",
    "polars": "pl.DataFrame({'x': [1]}).write_csv(OUT)",
    "Arrow": "pq.write_table(pa.table({'x': [1]}), OUT)",
    "DuckDB": "duckdb.sql('select 1').write_csv(OUT)",
    "a child process": "subprocess.run(f'echo made > {OUT}', shell=True);",
}


@pytest.mark.parametrize("where", ["out.csv", "../outside.csv"])
@pytest.mark.parametrize("kind", WRITERS)
def test_an_output_that_the_user_has_edited_is_kept(cell, kind, where):
    cell.record(python(WRITERS[kind]), setup=f"{IMPORTS}OUT = {where!r}")
    put(where, "mine")
    cell.again()
    assert Path(where).read_text() == "mine"


@pytest.mark.parametrize("link", [os.link, os.symlink], ids=["hard", "symbolic"])
@pytest.mark.parametrize("kind", WRITERS)
def test_an_output_that_became_a_link_to_raw_data_harms_none(cell, kind, link):
    put("raw.csv", "raw")
    cell.record(python(WRITERS[kind]), setup=f"{IMPORTS}OUT = 'out.csv'")
    os.remove("out.csv")
    link("raw.csv", "out.csv")
    cell.again()
    assert Path("raw.csv").read_text() == "raw"


@pytest.mark.parametrize("where", ["raw.csv", "../outside.csv"])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_step_that_wrote_nothing_when_recorded_is_guarded_too(cell, monkeypatch, kind, where):
    put(where, "raw")
    cell.record(python(f"if OUT := os.environ.get('TARGET'): {WRITERS[kind]}"), setup=IMPORTS)
    monkeypatch.setenv("TARGET", where)
    cell.again()
    assert Path(where).read_text() == "raw"


@pytest.mark.parametrize("kind", ["pandas", "polars", "SQLite", "an append", "a child process"])
def test_a_file_outside_the_workspace_is_not_edited_twice(cell, folder, kind):
    tables()
    outside = Path(shutil.move("data", folder.parent))
    original = files(outside)
    cell.record(EDITS[kind], setup=IMPORTS.replace("'data/", "'../data/"))
    assert (once := files(outside)) != original
    cell.again()
    assert files(outside) == once


def test_what_another_writer_does_during_a_replay_is_left_alone(cell, shell, folder):
    put("theirs.log", "one")
    started, finished = threading.Event(), threading.Event()

    def other_writer():
        if started.wait(30):
            put(folder / "theirs.log", "two")
            put(folder / "theirs.new", "new")
        finished.set()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "meanwhile", lambda: None, raising=False)
        cell.record(python("os.meanwhile(); print(1)"), setup=IMPORTS)
        patch.setattr(os, "meanwhile", lambda: (started.set(), finished.wait(30)))
        threading.Thread(target=other_writer, daemon=True).start()
        ran = cell.again()
    assert started.is_set()
    assert files(folder) == {"theirs.log": b"two", "theirs.new": b"new"}
    assert (ran.error, cell.result.text, cell.requests) == ("", OLD, 0)


@pytest.mark.parametrize("answer", ["n", "y"])
def test_the_model_is_told_of_an_edited_report_and_replacing_it_asks(api, cell, answer):
    cell.record(write("report.md", "draft\n"), flags="")
    put("report.md", "mine\n")
    api.play(write("report.md", "second draft\n"))
    cell.prompt = "Go, but briefly."
    ran = cell.again("", answers=[answer])
    assert "report.md" in api.seen(-2)
    assert ["report.md" in question for question in ran.questions] == [True]
    assert Path("report.md").read_text() == {"n": "mine\n", "y": "second draft\n"}[answer]


# No lie


def test_the_same_words_twice_are_two_turns(api, shell):
    code = "%%agent --approve auto --to r\ntry again"
    api.play(python("a = 1"), say("First."), python("b = a + 1; b"), say("Second."))
    shell.restart("a.ipynb").run_all(code, code, ids=True)
    assert (shell["r"].text, len(api.requests)) == ("Second.", 4)

    ran = shell.restart("a.ipynb").run(code.replace(AUTO, ""), "cell-1")
    assert ran.error or (shell["r"].text == "Second." and shell["b"] == 2)
    assert "First." not in ran.text
    assert not shell.restart("a.ipynb").run_all(code, code, ids=True).error
    assert (shell["r"].text, shell["b"], len(api.requests)) == ("Second.", 2, 4)


READS = {
    "DuckDB": "duckdb.sql(f\"select max(x), min(x) from '{CSV}'\").fetchall()",
    "DuckDB, a wildcard": "duckdb.sql(\"select min(x) from 'data/parts/*.parquet'\").fetchall()",
    "polars": "pl.scan_parquet(PARQUET).collect()['x'].min()",
    "a Parquet folder": "pd.read_parquet(DATA).x.min()",
    "SQLite": "sqlite3.connect(DB).execute('select min(x) from t').fetchall()",
    "a child process": "subprocess.getoutput('cat data/*.c' + 'sv')",
}


@either_kernel
@pytest.mark.parametrize("kind", READS)
def test_changed_data_is_noticed_whatever_read_it(api, cell, kind, restart):
    tables()
    cell.record(python(READS[kind]), setup=IMPORTS)
    cell.assert_free(restart=restart)
    tables(1234)
    cell.assert_refreshed(restart)
    if kind != "a child process":  # That is an action, so the model decides whether to repeat it.
        assert "1234" in api.results()[0]


@either_kernel
@pytest.mark.parametrize(
    "code",
    ["sorted(os.listdir(DATA))", "len(list(os.scandir(DATA)))", "len(pd.read_parquet(DATA))"],
)
def test_a_new_file_in_a_folder_is_noticed(cell, code, restart):
    tables()
    cell.record(python(code), setup=IMPORTS)
    shutil.copy("data/parts/0.parquet", "data/parts/1.parquet")
    cell.assert_refreshed(restart)


@pytest.mark.parametrize(
    "step",
    [python("open('now.txt').read()"), call("file_read", path="now.txt"), bash("cat now.txt")],
)
def test_a_link_that_points_elsewhere_is_noticed(cell, step):
    put("a.txt", "owl")
    put("b.txt", "emu")
    os.symlink("a.txt", "now.txt")
    cell.record(step)
    os.remove("now.txt")
    os.symlink("b.txt", "now.txt")
    cell.assert_refreshed()


@pytest.mark.slow
@either_kernel
@pytest.mark.parametrize(
    "plot", ["plot(x)", "scatter(x, x)", "bar([0, 1], x)", "hist(x)", "imshow([x])", "title(x[0])"]
)
def test_a_change_that_only_a_plot_shows_is_noticed(api, cell, plot, restart):
    tables()
    cell.record(python(f"x = pl.read_csv(CSV)['x'].to_list(); plt.{plot};"), setup=IMPORTS)
    assert "image/png" in str(api.requests[-1])
    cell.assert_free(restart=restart)
    tables(1001)
    cell.assert_refreshed(restart)


@pytest.mark.parametrize("prompt", ["How big is df?", "How big is `df`?"])
def test_an_answer_from_the_briefing_alone_is_checked(cell, prompt):
    cell.record(setup=f"{IMPORTS}df = pd.DataFrame({{'x': range(17)}})", prompt=prompt)
    cell.assert_free()
    cell.setup = cell.setup.replace("17", "23")
    cell.assert_refreshed()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2024-01-05 2024-02-06 2024-01-05", "2024-01-05 2024-02-06 2024-02-06"),
        ("2024-01-05 10:30:00", "2024-01-05 10:45:00"),
        ("{'a': 1.5, 'b': 2.5}", "{'a': 2.5, 'b': 1.5}"),
        ("['a', 'b']", "['b', 'a']"),
        ("/data/run1/m.pt", "/data/run7/m.pt"),
        ("lap 12.5 s", "lap 13.5 s"),
        ("0x7f3a5c001000", "0x7f3a5c002000"),
        ("p = 1e-15", "p = 3e-12"),
    ],
)
def test_data_that_looks_like_noise_is_compared(cell, monkeypatch, old, new):
    monkeypatch.setenv("READING", old)
    cell.record(python("global_means = os.environ['READING']; print(global_means)"), setup=IMPORTS)
    monkeypatch.setenv("READING", new)
    cell.assert_refreshed()


@pytest.mark.slow
@pytest.mark.parametrize("through", ["a cell", "Agent.map"])
@pytest.mark.parametrize(
    "read", ["open('rate.txt').read()", "__import__('polars').read_csv('ra' + 'te.txt').columns"]
)
def test_map_items_whose_python_read_a_changed_file_are_redone(api, shell, read, through):
    def worker(request, blocks):
        if results := [block.text for block in blocks if block.kind == "tool_result"]:
            return say(results[-1])
        return python(read if item_of(blocks) == "priced" else "'gratis'")

    def run():
        if through == "Agent.map":
            return Agent(approve="auto", noise=0).map("Price it.", ["priced", "free"])
        code = f"%%agent {AUTO} --map items --to r\nPrice it."
        assert not shell.restart().run_all("items = ['priced', 'free']", code).error
        return shell["r"]

    api.script = worker
    put("rate.txt", "0.25")
    assert "0.25" in run()[0].text
    put("rate.txt", "0.75")
    priced, free = run()
    assert ("0.75" in priced.text, priced.replayed, free.replayed) == (True, False, True)


# No needless bill


def test_scratch_cells_and_unrelated_variables_are_free(cell):
    cell.record(python("n + 1"), setup="n = 1", prompt="Add one to `n`.")
    cell.setup += "\nscratch = list(range(9))\nimport json"
    cell.assert_free()


UNRELATED = {
    "a new file": lambda: put("new.csv", "new"),
    "a new file beside the data": lambda: put("data/new.txt", "new"),
    "a changed file": lambda: put("other.txt", "changed"),
    "a missing file": lambda: os.remove("other.txt"),
    "a figure": lambda: pd.Series([1]).plot().figure.savefig("f.pdf"),
    "the same data, saved again": tables,
}


@pytest.mark.parametrize("flags", [AUTO, pytest.param("", marks=needs_bubblewrap, id="confined")])
@pytest.mark.parametrize("kind", UNRELATED)
def test_a_command_is_not_paid_for_again_over_an_unrelated_file(cell, kind, flags):
    tables()
    put("other.txt", "other")
    cell.record(bash("wc -l data/t.csv"), flags=flags)
    UNRELATED[kind]()
    cell.assert_free(flags)


def test_a_colleague_who_lacks_an_unrelated_file_needs_no_key(cell, shell, folder, monkeypatch):
    tables()
    put("other.txt", "other")
    cell.record(bash("wc -l data/t.csv"))
    assert not shell.run("%agent share").error
    there = folder.with_name("colleague")
    shutil.copytree(folder, there, ignore=shutil.ignore_patterns("ctx_store", "other.txt"))
    monkeypatch.chdir(there)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(folder.with_name("their-data")))
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    cell.assert_free()


TRIAL = f"{IMPORTS}df = pd.DataFrame({{'arm': [0, 0, 1, 1], 'y': [1.0, 2, 4, 6]}})\n"
UNSEEN = {
    "a fitted vectorizer": (
        "from sklearn.feature_extraction.text import TfidfVectorizer\n"
        "v = TfidfVectorizer(stop_words='english').fit(['the owl hunts', 'a wren sings'])",
        "v.transform(['owl']).sum()",
        "v.transform(['wren'])",
    ),
    "a cached property": (
        "import statsmodels.formula.api as smf\nfit = smf.ols('y ~ arm', df).fit()",
        "fit.params.round(6)",
        "fit.rsquared",
    ),
    "a loop variable named as a column": ("", "df.groupby('arm').y.mean()", "for arm in 'ab': 0"),
    "a column that nobody looked at": ("df['z'] = 1", "df.y.sum()", "df['z'] = 2"),
}


@either_kernel
@pytest.mark.parametrize("kind", UNSEEN)
def test_a_difference_that_the_model_would_not_see_is_free(cell, shell, kind, restart):
    setup, code, scratch = UNSEEN[kind]
    cell.record(python(code), setup=TRIAL + setup, prompt="Compare by `arm`.")
    assert not shell.run(scratch, "scratch").error
    cell.setup += f"\n{scratch}"
    cell.assert_free(restart=restart)


CHATTER = """import logging, sys, threading
go, done = threading.Event(), threading.Event()
def chatter():
    go.wait(30)
    try:
        {}
    finally:
        done.set()
threading.Thread(target=chatter, daemon=True).start()
"""


@pytest.mark.parametrize(
    "noise", ["print('private')", "sys.stderr.write('private')", "display('private')"]
)
def test_the_users_background_thread_is_not_sent(api, kernel, noise):
    assert kernel.run(CHATTER.format(noise)).status == "ok"
    api.play(python("go.set(); print('waited', done.wait(30))"), say(OLD))
    assert kernel.run(f"%%agent {AUTO}\nGo.").status == "ok"
    assert "waited True" in api.results()[0]
    assert "private" not in api.seen()
