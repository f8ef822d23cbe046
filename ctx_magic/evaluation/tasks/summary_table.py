"""A table delivered as a file, in a stated layout."""

from collections.abc import Callable
from random import Random
from statistics import median

from ctx_magic.evaluation.material import Row, by, expect, numbers, penguins, read_csv, write_csv

KIND = "analysis"
PROMPT = (
    "Write summary.csv from penguins.csv, with a row for each species and year, sorted by both. "
    "Its columns are species, year, n (the birds whose flipper was measured) and median (of "
    "flipper length)."
)


def summary(count: Callable[[list[Row]], int]) -> list[Row]:
    groups = by(read_csv("penguins.csv"), lambda row: (row["species"], row["year"]))
    return [
        {"species": species, "year": year, "n": count(rows), "median": median(flippers(rows))}
        for (species, year), rows in sorted(groups.items())
    ]


def flippers(rows: list[Row]) -> list[float]:
    return numbers(rows, "flipper_length_mm")


def setup(random: Random) -> list[Row]:
    write_csv("penguins.csv", penguins(random, gaps=True))
    return summary(lambda rows: len(flippers(rows)))


def check(answer: str, expected: list[Row]) -> bool:
    rows = read_csv("summary.csv")
    found = [row | {name: float(row[name]) for name in ("n", "median")} for row in rows]
    return expect("summary.csv", found, expected)


def right() -> None:
    write_csv("summary.csv", summary(lambda rows: len(flippers(rows))))


def wrong() -> None:
    """Counts the birds that were not measured too."""
    write_csv("summary.csv", summary(len))
