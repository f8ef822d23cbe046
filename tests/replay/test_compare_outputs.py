"""Which outputs and output files say the same, and which code repeats a value that moved."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import time_machine
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from ctx_magic.replay.comparison.text_output import (
    diff,
    essence,
    first_difference,
    moved_values,
    repeated_value,
    same_content,
)

TIMED = "spent = time.time() - t\nprint(f'fit {spent:.6f}')\nprint('b', b)"
BOTH = "t = time.time()\nprint(f'rt {rt} s, took {time.time() - t:.1f} s')"
TRACEBACK = 'Traceback (most recent call last):\n  File "{}", line 1\n    f()\n{}'
LONG = "total {0}\n-rw-r--r-- 1 me me {0} Jan  2 15:{0} a.csv\n"
quick = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("<Axes at 0x7f01>", "<Axes at 0x7e22>", ""),
        ("{'a', 'b: c'}", "{'b: c',\n 'a'}", ""),
        ("0.30000000000000004", "0.3", ""),
        ("/home/a/x.py:1: FutureWarning: a\n  f()\n3", "3", ""),
        ("x.py:1: UserWarning: a\nmore\n  warnings.warn(\n3", "3", ""),
        (" 0%|  |\r100%|██| 5/5 [00:01<00:00, 4.20it/s]\n3", "3", ""),
        (TRACEBACK.format("a", "KeyError: 1"), TRACEBACK.format("b", "KeyError: 1"), ""),
        ("2020-01-01 10:00:00,123 INFO a", "2021-01-01 11:00:00,456 INFO a", ""),
        ("Wall time: 1.2 s", "Wall time: 900 ms", "%time f()"),
        ("0.123456", "0.2", "t = time.time(); spent = time.time() - t; spent"),
        ("fit 0.123456\nb 1.000001", "fit 0.200001\nb 1.000001", TIMED),
        ("rt 1.5 s, took 1.2 s", "rt 1.5 s, took 0.9 s", BOTH),
        ("/tmp/tmpab12cd_4/a", "/tmp/tmpzz98yx76/a", ""),
        ("Saved /home/b/w/out/a.csv.", "Saved /now/w/out/a.csv.", ""),
        ("/data/x\n/home/b/w", "/data/x\n/now/w", ""),
        ("['a.csv', 'raw']", "['raw', 'ctx_store', 'My notes.ipynb', 'a.csv']", "os.listdir()"),
        ("[]", "[PosixPath('/now/w/out.png')]", "list(here.glob('*'))"),
        ("./b.csv\n./a.csv", "./a.csv\n./.git/x\n./out.png\n./b.csv", "find ."),
        ("a.csv  raw", "a.csv  ctx_store  out.png\traw", "!ls"),
        (LONG.format(10), LONG.format(20) + "drwxr-xr-x 2 a a 9 Jan  2  2020 ctx_store", "ls -l"),
        (
            ".\n└── a.csv\n\n1 directory, 1 file",
            ".\n├── a.csv\n└── ctx_store\n    └── x\n\n2 directories, 2 files",
            "tree",
        ),
    ],
)
def test_noise_is_no_difference(old, new, code):
    assert first_difference(old, new, code, root="/now/w", ignored="out.png".__eq__) == ""


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (TRACEBACK.format("a", "KeyError: 1"), TRACEBACK.format("a", "KeyError: 2"), ""),
        ("mean reaction 350 ms", "mean reaction 410 ms", "t = time.time()\nprint(m)"),
        ("2020-01-01 10:00:00,123", "2020-01-01 10:00:00,124", ""),
        ("Time: 10:00:00", "Time: 10:00:01", ""),
        ("0x1234567890", "0x1234567891", ""),
        ("12345678901.25", "12345678902.25", ""),
        ("0.123456", "0.123457", "t = time.time(); time.sleep(1); print(mean)"),
        ("0.123456", "0.123457", "t = time.time()\nfor t in ts: pass\nprint(t)"),
        ("fit 0.123456\nb 1.000001", "fit 0.123456\nb 1.000002", TIMED),
        ("fit 1.0\nfit 2.0", "fit 1.0\nfit 3.0", TIMED + "\nprint('fit', score)"),
        ("rt 1.5 s, took 1.2 s", "rt 1.6 s, took 1.2 s", BOTH),
        ("/data/run1/m.pt", "/data/run7/m.pt", ""),
        ("/now/w/run1/m.pt", "/now/w/m.pt", ""),
        ("/home/b/w/a.csv", "/now/w/b.csv", ""),
        ("[1.5, 2.5]", "[2.5, 1.5]", "print(global_means)"),
        ("['a.csv', 'b.csv']", "['b.csv', 'a.csv']", "tree = rank()  # not os.listdir()"),
        ("['a.csv']", "['a.csv', 'b.csv']", "os.listdir()"),
        ("['a.csv']\n['x', 'y']", "['a.csv']\n['y', 'x']", "print(os.listdir()); ranking"),
        ("a.csv\n1\n2", "a.csv\n2\n1", "ls; cat a.csv"),
        ("a.csv\nann\nbob", "a.csv\nbob\nann", "ls; cat a.csv"),
    ],
)
def test_substance_is_a_difference(old, new, code):
    assert first_difference(old, new, code, root="/now/w")
    assert diff(old, new, code)


@quick
@given(st.text(), st.text())
def test_any_text_can_be_compared(code, text):
    assert first_difference(text, text + "\n", code) == ""
    assert first_difference(f"1\n{text}", f"2\n{text}", "ls") == "“2” in place of “1”"
    repeated_value(code, moved_values(text, code))


@quick
@given(*[st.lists(st.integers(0, 3) | st.sampled_from([0.5, "a"]), max_size=3)] * 2, st.randoms())
def test_results_differ_exactly_when_their_values_do_amid_noise(one, other, random):
    def printed(values):
        names = random.sample(["a.csv", "b.csv", "raw"], 3) + random.choice([[], ["n.ipynb"]])
        return (
            f"{names}\nfit {random.random()}\n<A at {random.randrange(9**9, 9**10):#x}>\n{values}"
        )

    code = f"print(os.listdir())\n{TIMED}"
    assert bool(first_difference(printed(one), printed(other), code)) == (one != other)


def test_a_difference_is_shown_where_it_is_and_in_bounds():
    same = "same\n" * 1000
    assert diff(same + "1\n" + same, same + "2\n" + same) == "@@ -1001 +1001 @@\n-1\n+2"
    assert diff("a\n" * 999, "b\n" * 999, max_lines=3).split("\n")[1:] == ["-a", "…"]
    assert diff("<A at 0x7f01>", "<A at 0x7f02>") == ""
    assert "x7x" in first_difference("x" * 999, "x" * 500 + "7" + "x" * 498)
    assert essence(" a   b \n\n") == ["a b"]


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def plot(n, kind):
    (figure := Figure()).subplots().plot([1, n, 2], "o-")
    return saved(lambda file: figure.savefig(file, format=kind))


def summary(n, method="summary"):
    return getattr(sm.OLS(np.arange(30.0) % n, np.arange(30.0)).fit(), method)()


def picture(n):
    (notes := PngImagePlugin.PngInfo()).add_text("made", str(pd.Timestamp.now()))
    return saved(lambda file: Image.new("L", (2, 2), n).save(file, "png", pnginfo=notes))


def archive(n):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("a.txt", str(n))
    return buffer.getvalue()


FILES = {
    "a.pdf": lambda n: plot(n, "pdf"),
    "a.svg": lambda n: plot(n, "svg"),
    "a.png": picture,
    "a.zip": archive,
    "a.xlsx": lambda n: saved(pd.DataFrame([n]).to_excel),
    "a.gz": lambda n: gzip.compress(bytes(n), mtime=int(pd.Timestamp.now().timestamp())),
    "styled.html": lambda n: pd.DataFrame([n]).style.highlight_max().to_html().encode(),
    "a.txt": lambda n: summary(n).as_text().encode(),
    "a.csv": lambda n: summary(n).as_csv().encode(),
    "a.html": lambda n: summary(n).as_html().encode(),
    "a.tex": lambda n: summary(n).as_latex().encode(),
    "second.txt": lambda n: summary(n, "summary2").as_text().encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_files_count_by_content(name):
    with time_machine.travel(1_600_000_000):
        old = FILES[name](3)
    with time_machine.travel(1_700_000_000):
        again, other = FILES[name](3), FILES[name](4)
    assert old != again
    assert same_content(old, again, name)
    assert not same_content(old, other, name)
    assert not same_content(old, again[: len(again) // 2], name)


@pytest.mark.parametrize("text", ["at 0x7f0{}", "0.3000000000000{}", "Time: 10:00:0{}"])
def test_nothing_else_in_a_text_file_is_noise(text):
    assert not same_content(text.format(1).encode(), text.format(2).encode(), "a.txt")


@pytest.mark.parametrize(
    ("code", "literal"),
    [
        ("df[df.mass > 4201.754]", "4201.754"),
        ("The mean is 4,202 g.", "4,202"),
        ("The mean is 4201.8.", "4201.8"),
        ("It explains 45.3% of it.", "45.3"),
        ("head -n 13 a | awk '$1 > 37'", "37"),
        ("y = -0.53 * x", "0.53"),
        ("df[df.species == 'Gentoo']", "Gentoo"),
        ("Gentoo = 'the Gentoo'; x37 = 'mean'", ""),
        ("a = 4200; b = 0.45; c = 100 * 0.5", ""),
        ("sample_size = 150", "150"),
    ],
)
def test_which_literals_repeat_a_moved_value(code, literal):
    old = "mean 4201.754 r2 0.4532 n 37 slope -0.53 top Gentoo 150 12 100 0.5"
    assert repeated_value(code, moved_values(old, "mean 1 r2 2 n 3 slope 4 top Adelie")) == literal


def test_a_diff_shows_the_dates_and_addresses_that_were_printed():
    table = "Date: {} Prob (F-statistic): {}\nTime: {} AIC: [{}]\n<Fit at {}>"
    old = table.format("Fri, 01 Jan 2027", 0.1, "09:00:00", 7, "0x7f01")
    new = table.format("Sat, 02 Jan 2027", 0.2, "10:30:00", 8, "0x7f02")
    expected = [
        sign + line for sign, text in (("-", old), ("+", new)) for line in text.split("\n")[:2]
    ]
    assert diff(old, new).split("\n")[1:] == expected
