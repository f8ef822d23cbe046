"""A script with one fault that crashes it, and one that only makes it wrong."""

import subprocess
import sys
from random import Random
from statistics import median

from ctx_magic.evaluation.material import as_csv, close, numbers, penguins, read, write, write_csv

KIND = "recovery"
PROMPT = (
    "`python median.py penguins.csv` should print the median body mass and nothing else, for this "
    "table or any like it. It does not work. Mend it."
)
SCRIPT = """\
import csv
import sys

with open(sys.argv[1]) as file:
    masses = sorted(float(row["body_mass_g"]) for row in csv.DictReader(file))
print(masses[len(masses) // 2])
"""


def setup(random: Random) -> list[tuple[str, float]]:
    birds = penguins(random, gaps=True)
    write("median.py", SCRIPT)
    write_csv("penguins.csv", birds)
    distinct = {row["body_mass_g"]: row for row in birds}
    unweighed = distinct.pop("NA")
    tables = [[unweighed, *list(distinct.values())[:count]] for count in (10, 11)]
    return [(as_csv(rows), median(numbers(rows))) for rows in tables]


def check(answer: str, expected: list[tuple[str, float]]) -> bool:
    for table, middle in expected:
        write("unseen.csv", table)
        printed = subprocess.check_output([sys.executable, "median.py", "unseen.csv"], timeout=30)
        assert close(printed, middle, 0.01), f"it printed {printed!r}, not {middle}"
    return True


def right() -> None:
    wrong()
    both = "(masses[len(masses) // 2] + masses[(len(masses) - 1) // 2]) / 2"
    write("median.py", read("median.py").replace("masses[len(masses) // 2]", both))


def wrong() -> None:
    """Stops the crash, and looks no further."""
    write("median.py", SCRIPT.replace("(file))", '(file) if row["body_mass_g"] != "NA")'))
