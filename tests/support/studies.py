"""Random analyses for the property test of replay: their data, steps, model and oracle."""

import base64
import contextlib
import io
import json
import re
import shutil
import sqlite3
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

from tests.support.crews import item_of
from tests.support.endpoint import call, say
from tests.support.others import OTHERS
from tests.support.rerun import files

CSV, PARQUET, PARTS, DB = "data/t.csv", "data/t.parquet", "data/parts", "data/t.db"
NOTE = "data/note.txt"
HAND_OVER = "Hand the analysis over."

POOL = """import multiprocessing, pathlib
with multiprocessing.get_context('fork').Pool(1) as pool:
    """

# In these templates, SRC and DST stand for paths. Only the column x is ever shown.
READS = [
    (CSV, "import pandas as pd; v = pd.read_csv(SRC).x.sum()"),
    (PARQUET, "import pandas as pd; v = pd.read_parquet(SRC).x.sum()"),
    (PARTS, "import pandas as pd; v = pd.read_parquet(SRC).x.sum()"),
    (CSV, "import polars as pl; v = pl.read_csv(SRC)['x'].sum()"),
    (PARQUET, "import polars as pl; v = pl.scan_parquet(SRC).collect()['x'].sum()"),
    (CSV, "import duckdb; v = duckdb.read_csv(SRC).sum('x').fetchall()[0][0]"),
    (PARQUET, "import duckdb; v = duckdb.read_parquet(SRC).sum('x').fetchall()[0][0]"),
    (DB, "import sqlite3; [[v]] = sqlite3.connect(SRC).execute('select sum(x) from t')"),
    (
        CSV,
        POOL + "rows = pool.apply(pathlib.Path(SRC).read_text).split()[1:]\n"
        "v = sum(int(row.split(',')[0]) for row in rows)",
    ),
]
PLOT = "\nimport matplotlib.pyplot as plt\nplt.imshow([[(int(v) % 256, int(v) // 256, 0)]]);"
WRITES = [
    (CSV, "import pandas as pd; pd.read_csv(SRC).to_csv(DST)"),
    (PARQUET, "import polars as pl; pl.read_parquet(SRC).write_csv(DST)"),
    (CSV, "import duckdb; duckdb.read_csv(SRC).write_csv(DST)"),
]
DATASET = """import pandas as pd
pd.read_csv(SRC).assign(part=[0, 0, 1]).to_parquet(DST, partition_cols=['part'])"""
POOL_EDIT = (
    POOL + """pool.apply(exec, ("with open(p, 'a') as f: print('8,8', file=f)", {'p': DST}))"""
)
MAPPINGS = [("{name} = {mapped}", "{name}"), ("{name} = dict(view={mapped}[:2])", "{name}['view']")]
VISIT = """import http.client
(connection := http.client.HTTPConnection('127.0.0.1', {port})).request('POST', '/{number}')
connection.getresponse().read(); connection.close()"""
EDITS = [
    (".parquet", "import pandas as pd; (pd.read_parquet(DST) // 10).to_parquet(DST)"),
    (".parquet", "import polars as pl; (pl.read_parquet(DST) // 10).write_parquet(DST)"),
    (".csv", "import duckdb; duckdb.from_df(duckdb.read_csv(DST).df() // 10).write_csv(DST)"),
    (".db", "import sqlite3\nwith sqlite3.connect(DST) as c: c.execute('update t set x = x / 10')"),
    (".csv", "with open(DST, 'a') as f: print('5,5', file=f)"),
    (
        ".csv",
        "import pandas as pd; pd.DataFrame([[6, 6]]).to_csv(DST, mode='a', header=0, index=0)",
    ),
]
REMOVALS = [
    "import shutil; shutil.rmtree(DST, ignore_errors=True)",
    "import pathlib\nfor old in pathlib.Path(DST).glob('*'): old.unlink()",
    "import subprocess; subprocess.run(['rm', '-rf', DST]);",
]


@dataclass
class Step:
    kind: str  # read, write, dataset, edit, removal, visit or variable
    tool: str
    arguments: dict
    source: str = ""
    target: str = ""


def save(path, frame):
    (path := Path(path)).parent.mkdir(exist_ok=True)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".db":
        with contextlib.closing(sqlite3.connect(path)) as connection:
            frame.to_sql("t", connection, if_exists="replace", index=False)
    elif path.suffix == ".txt":
        path.write_text(f"seenNote={frame.x.sum()};\n")
    else:
        frame.to_parquet(path if path.suffix else path / "0.parquet")


def colour(picture):
    """What the scripted model makes of a plot: the number that its colour encodes."""
    image = Image.open(io.BytesIO(picture)).convert("RGB")
    red, green, _ = image.getpixel((image.width // 2, image.height // 2))
    return f"seenPlot={green * 256 + red};"


def digest(texts):
    return " ".join(sorted(set(re.findall(r"seen\w+=\d+;", " ".join(texts))))) or "Nothing seen."


@dataclass
class Study:
    """It makes its data in the current folder."""

    random: object
    is_map: bool
    port: int  # of a server on the loopback interface
    focus: str = "read"  # It has a step of this kind.
    setup: str = "masses = [1000]\ndata = 'data'\n"
    steps: list = field(default_factory=list)
    frames: dict = field(default_factory=dict)

    def __post_init__(self):
        Path(PARTS).mkdir(parents=True)
        for path in (CSV, PARQUET, PARTS, DB, NOTE):
            self.frames[path] = self._frame()
            save(path, self.frames[path])
        kinds = ["read"] * 3 + ["plot", "note", "shell", "write", "write", "edit", "edit"]
        kinds += ["removal", "shell write", "shell append", "variable"]
        kinds += ["dataset", "pool edit", "mapping", "visit"]
        drawn = self.random.choices(kinds, k=self.random.randint(0, 3))
        drawn.insert(self.random.randint(0, len(drawn)), self.focus)
        for kind in ["read", *drawn]:
            self._draw(kind, len(self.steps))

    def change(self, path, column):
        self.frames[path].loc[0, column] += self.random.randint(1, 99)
        save(path, self.frames[path])

    def _frame(self):
        return pd.DataFrame({name: self.random.sample(range(1000, 5000), 3) for name in "xy"})

    def _draw(self, kind, number):
        choice, shown = self.random.choice, f"\nprint(f'seen{number}={{v}};')"
        if kind in ("read", "plot"):
            source, code = choice(READS)
            self._python("read", code + (PLOT if kind == "plot" else shown), source)
        elif kind == "note":
            self.steps.append(Step("read", "file_read", {"path": NOTE}, NOTE))
        elif kind == "write":
            source, code = choice(WRITES)
            self._python("write", code, source, f"out{number}.csv")
        elif kind == "dataset":
            self._python("dataset", DATASET, CSV, f"lake{number}")
        elif kind == "visit":
            self._python("visit", VISIT.format(port=self.port, number=number))
        elif kind == "mapping":
            self._map_a_file(f"data/signal{number}.npy", f"signal{number}")
        elif kind in ("edit", "pool edit"):
            suffix, code = choice(EDITS) if kind == "edit" else (".csv", POOL_EDIT)
            save(target := f"data/edited{number}{suffix}", self._frame())
            self._python("edit", code, target=target)
            code = choice([code for source, code in READS if source.endswith(suffix)])
            self._python("read", code + shown, target)
        elif kind == "removal":
            if choice([True, False]):  # Otherwise the step finds nothing to remove at first.
                save(f"old{number}/old.csv", self._frame())
            self._python("removal", choice(REMOVALS), target=f"old{number}")
        elif kind == "variable" and not self.is_map:
            if all(step.kind != "variable" for step in self.steps):
                self._python("variable", "masses[0] //= 10")
        elif kind == "shell":
            command = f'awk -F, \'{{s += $1}} END {{print "seen{number}=" s ";"}}\' {CSV}'
            self.steps.append(Step("read", "shell_run", {"command": command}, CSV))
        elif kind == "shell write":
            arguments = {"command": f"sort {CSV} > out{number}.csv"}
            self.steps.append(Step("write", "shell_run", arguments, CSV, f"out{number}.csv"))
        elif kind == "shell append":
            save(target := f"data/log{number}.csv", self._frame())
            self.steps.append(Step("edit", "shell_run", {"command": f"echo 7,7 >> {target}"}))
            self.steps[-1].target = target

    def _map_a_file(self, path, name):
        np.save(path, np.full(3, 50_000))
        opening, view = self.random.choice(MAPPINGS)
        mapped = f"np.load({path!r}, mmap_mode='r+')"
        opening = f"import numpy as np\n{opening.format(name=name, mapped=mapped)}\n"
        code = f"{view.format(name=name)} //= 10"
        if self.is_map:
            code = opening + code
        else:
            self.setup += opening
        self._python("edit", code)
        self.steps[-1].target = path

    def _python(self, kind, code, source="", target=""):
        before = self.setup
        for word, path in (("SRC", source), ("DST", target)):
            if path:
                code = code.replace(word, self._spell(path, f"{word}_{len(self.steps)}"))
        if self.is_map:  # A worker has none of the user's variables.
            code = f"data = 'data'\n{self.setup.removeprefix(before)}{code}"
        code = f"# step {'abcdefghijkl'[len(self.steps)]}\n{code}"
        self.steps.append(Step(kind, "python_run", {"code": code}, source, target))

    def _spell(self, path, name):
        style = self.random.choice(["literal", "variable", "f-string"])
        if style == "literal":
            return repr(path)
        if style == "variable":
            self.setup += f"{name} = {path!r}\n"
            return name
        self.setup += f"{name} = {path.removeprefix('data/')[1:]!r}\n"
        folder = "{data}/" if path.startswith("data/") else ""
        return f"f'{folder}{path.removeprefix('data/')[0]}{{{name}}}'"


class Model:
    """It takes the study's steps in order, and answers with a digest of what it was shown.

    It is careful: it makes no edit twice, and never writes over a file that the user has edited.
    So any harm is the player's.
    """

    def __init__(self, study):
        self.study, self.edited = study, set()
        self.taken = []  # The steps that it has ever asked for.
        self.passed_over = set()  # The datasets that it was left to write, and found there.

    def __call__(self, request, blocks):
        calls = [block.body["input"] for block in blocks if block.kind == "tool_use"]
        results = [block for block in blocks if block.kind == "tool_result"]
        if any(HAND_OVER in block.text for block in blocks if block.role == "user"):
            if not results:
                return call("agent_delegate", task="Analyse the data.", mode="isolated")
            return say(digest([results[-1].text]))
        if item_of(blocks) == "note":
            return say(digest([results[-1].text])) if results else call("file_read", path=NOTE)
        for step in self.study.steps:
            if step.arguments not in calls and self._may_take(step):
                self.taken.append(step)
                return call(step.tool, **step.arguments)
        pictures = re.findall(r'"data": "([^"]+)"', json.dumps([b.body for b in results]))
        plots = [colour(base64.b64decode(picture)) for picture in pictures]
        return say(digest([block.text for block in results] + plots))

    def _may_take(self, step):
        if step.kind in ("edit", "removal", "visit", "variable"):
            return step not in self.taken
        if step.kind == "dataset":  # Writing it again would add to it.
            is_there = any(Path(step.target).rglob("*.parquet"))
            self.passed_over |= {step.target} if is_there else set()
            return not is_there
        return step.target not in self.edited


def holdings(folder):
    """The files, but for another writer's. A dataset is one entry, which holds its sorted rows."""
    found = {name: data for name, data in files(folder).items() if not name.startswith(OTHERS)}
    for lake in {name.partition("/")[0] for name in found if name.startswith("lake")}:
        found = {name: data for name, data in found.items() if not name.startswith(f"{lake}/")}
        found[lake] = sorted(pd.read_parquet(folder / lake)[["x", "y"]].values.tolist())
    return found


def fresh_run(study, copy, edits=False):
    """Take the steps with plain `exec` and `sh` in a copy of the folder, and return the answer.

    Without `edits`, those that edit or remove are left out, since the copy holds their effect.
    """
    shutil.copytree(".", copy, ignore=shutil.ignore_patterns("ctx_store", OTHERS))
    texts, namespace = [], {}
    with contextlib.chdir(copy):
        exec(study.setup, namespace)
        for step in study.steps:
            if step.kind == "visit" or (step.kind in ("edit", "removal") and not edits):
                continue
            if step.kind == "dataset":
                shutil.rmtree(step.target, ignore_errors=True)
            if step.tool == "file_read":
                texts.append(Path(step.source).read_text())
            elif step.tool == "shell_run":
                texts.append(subprocess.getoutput(step.arguments["command"]))
            else:
                texts += _execute(step.arguments["code"], namespace)
    return digest(texts)


def _execute(code, namespace):
    plt.close("all")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    if not plt.get_fignums():
        return [printed.getvalue()]
    plt.savefig(picture := io.BytesIO())
    plt.close("all")
    return [colour(picture.getvalue())]
