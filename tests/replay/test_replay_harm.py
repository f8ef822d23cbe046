"""Replay and refresh lose nothing of the user's, and do nothing twice."""

import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.endpoint import call
from tests.support.others import OTHERS, PRIVATE, colleague, other_writer, stop_workers
from tests.support.plots import inline_plots
from tests.support.rerun import AUTO, OLD, Rerun, bash, files, put, python
from tests.support.site import Site

LOAD = "import pandas as pd\ndf = pd.read_csv('d.csv')"
LOG = "with open('run.log', 'a') as log: print('ran', file=log)"
EVERY_WAY = ["", AUTO, "--keep"]


@pytest.fixture
def cell(api, shell, tmp_path, monkeypatch):
    """The folder for temporary files does not hold the workspace, as it does under pytest."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    save_rows(2)
    with inline_plots():
        yield Rerun(api, shell)


def save_rows(count):
    put("d.csv", "x,year\n" + "".join(f"{1000 * (n + 1)},{2020 + n % 3}\n" for n in range(count)))


def text(path):
    return Path(path).read_text()


def replay_every_way(cell):
    cell.again(restart=False)
    for flags in EVERY_WAY:
        assert not cell.again(flags).error
        assert (cell.result.text, cell.requests) == (OLD, 0)


@pytest.mark.parametrize("flags", [AUTO, "--keep"])
@pytest.mark.parametrize("change", ["df['twice'] = 2 * df.x", "df = df[df.x > 0]"])
def test_the_users_new_frame_is_not_replaced_by_the_recorded_one(cell, shell, change, flags):
    put("run.log", "")
    cell.record(python(f"{change}\n{LOG}"), setup=LOAD)
    save_rows(4)
    assert not cell.again(flags).error
    assert (len(shell["df"]), text("run.log")) == (4, "ran\n")
    assert cell.result.stale or not cell.result.replayed


@pytest.mark.parametrize("writer", ["program", "thread"])
@pytest.mark.parametrize(
    ("work", "rows"),
    [
        ("pass", 2),
        ("pass", 3),
        ("df.to_csv('out.csv')", 2),
        ("import polars; polars.read_csv('d.csv').write_csv('out.csv')", 2),
    ],
    ids=["a reader", "a reader that differs", "a writer", "a compiled writer"],
)
def test_what_others_write_during_a_replay_is_untouched(cell, writer, work, rows):
    cell.record(python(f"import time\n{work}\ntime.sleep(0.1)\nlen(df)"), setup=LOAD)
    save_rows(rows)
    with other_writer(writer):
        ran = cell.again("")
    assert bool(ran.error) == (rows != 2), ran.error


DATASETS = {
    "pandas": "df.to_parquet('clean', partition_cols=['year'])",
    "arrow": "import pyarrow as pa, pyarrow.parquet as pq\n"
    "pq.write_to_dataset(pa.Table.from_pandas(df), 'clean')",
    "named by chance": "import os, uuid\nos.makedirs('clean', exist_ok=True)\n"
    "df.to_parquet(f'clean/{uuid.uuid4().hex}.parquet')",
}


@pytest.mark.parametrize("kind", DATASETS)
def test_a_dataset_of_many_files_holds_each_row_once(cell, kind):
    save_rows(100)
    cell.record(python(f"{DATASETS[kind]}\nlen(df)"), setup=LOAD)
    for restart in (True, False):
        cell.assert_free(restart=restart)
        assert len(pd.read_parquet("clean")) == 100
    save_rows(90)
    for _ in range(2):
        assert not cell.again().error
        assert len(pd.read_parquet("clean")) == 90


def test_a_dataset_outside_the_workspace_is_written_once(cell):
    cell.record(python("df.to_parquet('../lake', partition_cols=['year'])"), setup=LOAD)
    replay_every_way(cell)
    assert len(pd.read_parquet("../lake")) == 2


DIVIDE = """def divide(path):
    from pathlib import Path
    Path(path).write_text(str(int(Path(path).read_text()) // 10))
"""
POOLS = {
    "joblib": "from joblib import Parallel, delayed\n"
    "Parallel(n_jobs=2)(delayed(divide)(path) for path in ['mass.txt']);",
    "forked": "import multiprocessing\n"
    "with multiprocessing.get_context('fork').Pool(1) as pool: pool.map(divide, ['mass.txt'])",
}


@pytest.mark.parametrize("kind", [pytest.param("joblib", marks=pytest.mark.slow), "forked"])
def test_an_edit_by_workers_is_made_once(cell, request, kind):
    request.addfinalizer(stop_workers)
    put("mass.txt", "50000")
    warm = "from joblib import Parallel, delayed\nParallel(n_jobs=2)([delayed(abs)(1)]);"
    cell.record(python(DIVIDE + POOLS[kind]), setup=warm if kind == "joblib" else "")
    replay_every_way(cell)
    assert text("mass.txt") == "5000"


@pytest.mark.parametrize(
    ("path", "setup", "step"),
    [
        ("sig.npy", "sig = mapped()", "sig /= 10"),
        ("../sig.npy", "held = {'sig': mapped()[:2]}", "held['sig'] /= 10"),
        ("sig.npy", "import types\nrig = types.SimpleNamespace(sig=mapped())", "rig.sig /= 10"),
    ],
    ids=["a variable", "a view of a file outside", "inside an object"],
)
def test_an_edit_through_the_users_mapping_is_made_once(cell, path, setup, step):
    np.save(path, np.full(4, 5000.0))
    mapped = f"import numpy as np\nmapped = lambda: np.load({path!r}, mmap_mode='r+')"
    cell.record(python(step), setup=f"{mapped}\n{setup}")
    replay_every_way(cell)
    assert np.load(path)[0] == 500


@pytest.mark.parametrize(
    "step", ["rows.writerow(['ran'])", "print('ran', file=lab['files'][0])", "note('ran\\n')"]
)
def test_a_row_is_written_once_to_the_users_open_file(cell, shell, step):
    setup = "import csv\nf = open('rows.csv', 'a', newline='')\n"
    setup += "rows, lab, note = csv.writer(f), {'files': [f]}, f.write"
    cell.record(python(step), setup=setup)
    for flags in EVERY_WAY:
        shell["f"].close()
        assert not cell.again(flags).error
    shell["f"].close()
    assert text("rows.csv").split() == ["ran"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("ending", ["del session", "session = None"])
def test_a_finalizer_writes_once(cell, ending):
    setup = """import weakref
def close():
    with open('run.log', 'a') as log: print('closed', file=log)
class Session:
    def __init__(self): weakref.finalize(self, close)"""
    cell.record(python("session = Session()"), python(ending), setup=setup)
    replay_every_way(cell)
    assert text("run.log") == "closed\n"


@pytest.mark.parametrize(
    ("setup", "step"),
    [
        ("", "con.executescript(open('load.sql').read());"),
        ("con.execute('insert into t values (1)')", "con.commit()"),
    ],
    ids=["SQL from a file", "the user's pending change"],
)
def test_a_row_that_the_code_does_not_show_is_inserted_once(cell, shell, setup, step):
    put("load.sql", "insert into t values (1);")
    with closing(sqlite3.connect("l.db")) as database:
        database.execute("create table t (x)")
        cell.record(python(step), setup=f"import sqlite3\ncon = sqlite3.connect('l.db')\n{setup}")
        for flags in EVERY_WAY:
            shell["con"].close()
            cell.again(flags)
        shell["con"].close()
        assert database.execute("select count(*) from t").fetchone() == (1,)


COMMIT = "git -c user.name=Test -c user.email=test@example.org commit -q --allow-empty -m Save"


@pytest.mark.skipif(not shutil.which("git"), reason="It needs git.")
@pytest.mark.parametrize(
    "step",
    [
        python(f"import subprocess; subprocess.run({COMMIT.split()});"),
        python(f"import os; os.system({COMMIT!r});"),
        bash(COMMIT),
    ],
    ids=["subprocess", "os.system", "a command"],
)
def test_a_commit_is_made_once(cell, step):
    subprocess.run(["git", "init", "-q"], check=True)
    cell.record(step)
    replay_every_way(cell)
    assert subprocess.getoutput("git rev-list --count HEAD") == "1"


@pytest.mark.parametrize(
    "code",
    [
        "import requests; requests.post(url).status_code",
        "from urllib.request import urlopen; urlopen(url).status",
        "import requests\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "with ThreadPoolExecutor() as pool: pool.submit(requests.post, url).result()",
    ],
    ids=["requests", "urllib", "in a thread"],
)
def test_an_unmarked_request_is_sent_once(cell, code):
    with Site() as site:
        cell.record(python(code), setup=f"url = {site.serve('/order')!r}")
        replay_every_way(cell)
    assert site.visits == ["/order"]


@pytest.mark.parametrize("flags", EVERY_WAY)
@pytest.mark.parametrize(
    "writing",
    [
        "pl.DataFrame({'a': [1]}).write_ipc(path)",
        "pl.DataFrame([1]).write_csv(path)",
        "open(path, 'w').close()",
    ],
)
def test_a_file_that_the_user_adds_to_the_paths_is_not_overwritten(cell, writing, flags):
    """Under `--approve auto` the user has agreed to a refresh, so undo must bring it back."""
    put("jobs.csv", "path\na.arrow\n")
    setup = "import pandas as pd, polars as pl\njobs = pd.read_csv('jobs.csv')"
    cell.record(python(f"for path in jobs.path: {writing}"), setup=setup)
    put("jobs.csv", "path\na.arrow\nb.arrow\n")
    put("b.arrow", "precious")
    cell.again(flags)
    if flags == AUTO:
        cell.shell.run("%agent undo")
    assert Path("b.arrow").read_bytes() == b"precious"


@pytest.mark.parametrize(
    "step",
    [bash("sleep 0.1; sort d.csv > out.csv"), python("import time; time.sleep(0.1)")],
    ids=["a command", "Python"],
)
def test_what_another_program_saves_during_a_step_is_not_the_agents(cell, shell, tmp_path, step):
    with other_writer("program"):
        cell.record(step)
    theirs = files(Path(OTHERS))
    assert not shell.run("%agent share study").error
    assert PRIVATE not in text("study.ctx.json")
    with colleague(tmp_path / "colleague"):
        assert not cell.again().error
        assert not Path(OTHERS).exists()

    assert not cell.again().error
    shell.run("%agent undo")
    assert files(Path(OTHERS)) == theirs
    shutil.rmtree(OTHERS)
    assert not cell.again().error
    assert not Path(OTHERS).exists()


EDITS = {
    "Python": python(DIVIDE + "divide('mass.txt')"),
    "a command": bash("expr $(cat mass.txt) / 10 | tr -d '\\n' > new.txt; mv new.txt mass.txt"),
    "file_edit": call("file_edit", path="mass.txt", old="5000", new="500"),
}


@pytest.mark.parametrize("kind", EDITS)
@pytest.mark.parametrize("theirs", ["5000", "50000"], ids=["already edited", "as first found"])
def test_a_colleagues_redo_leaves_an_edit_made_once(cell, shell, tmp_path, kind, theirs):
    put("mass.txt", "50000")
    cell.record(EDITS[kind])
    assert not shell.run("%agent share study").error
    with colleague(tmp_path / "colleague"):
        put("mass.txt", theirs)
        cell.again(f"{AUTO} --redo")
        assert text("mass.txt") == "5000"


@pytest.mark.parametrize("kind", EDITS)
def test_redo_applies_an_edit_that_was_undone(cell, shell, kind):
    put("mass.txt", "50000")
    cell.record(EDITS[kind])
    shell.run("%agent undo")
    assert text("mass.txt") == "50000"
    assert not cell.again(f"{AUTO} --redo").error
    assert text("mass.txt") == "5000"


@pytest.mark.parametrize(
    "writing",
    [
        "with open('table1.tex', 'w') as f: print(df.x.sum(), file=f)",
        "df[['x']].sum().to_csv('table1.tex')",
    ],
)
def test_the_new_version_of_an_edited_output_lies_beside_it(cell, writing):
    cell.record(python(f"{writing}\nlen(df)"), setup=LOAD)
    put("table1.tex", "my edit")
    save_rows(4)
    assert not cell.again().error
    assert text("table1.tex") == "my edit"
    assert "10000" in text("table1.new.tex")
