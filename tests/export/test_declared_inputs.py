"""A comment can name an input that neither Python's hook nor the code's strings reveal."""

import time
import zipfile
from pathlib import Path

import pytest

from tests.support.endpoint import say

CELL = """# reads 'data/*.csv' and "z.csv"
# polars.read_csv('private.csv')
import polars
print(polars.read_csv(bytes([122, 46, 99, 115, 118]).decode()).height)"""


@pytest.mark.slow
def test_a_bundle_holds_declared_inputs_but_not_those_of_commented_code(api, shell):
    Path("data").mkdir()
    for name in ("data/a.csv", "z.csv", "private.csv"):
        Path(name).write_text("x\n1\n")
    time.sleep(0.1)  # A file that is as new as the cell counts as its output.
    api.play(say("Done."))
    assert not shell.run_all(CELL, "%%agent\nGo.", "%agent export run.zip").error
    tables = {name for name in zipfile.ZipFile("run.zip").namelist() if name.endswith(".csv")}
    assert tables == {"data/a.csv", "z.csv"}
