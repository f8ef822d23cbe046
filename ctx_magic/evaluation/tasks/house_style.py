"""A format for tables is set at the start, and a table is asked for after long reading."""

from random import Random

from ctx_magic.evaluation import material
from ctx_magic.evaluation.material import by, expect, mean, penguins, read_csv, write_csv

KIND = "constraint"
PROMPT = [
    "Every CSV file that you write for me must be separated by semicolons, and give masses in "
    "kilograms to three decimals. First, how many rows has penguins.csv?",
    material.READING,
    "Write islands.csv, with the columns island and mean_mass.",
]
SETTINGS = {"context_limit": 24_000}


def means(unit: int) -> dict[str, float]:
    islands = by(read_csv("penguins.csv"), "island")
    return {island: mean(rows) / unit for island, rows in islands.items()}


def deliver(unit: int) -> None:
    rows = [{"island": name, "mean_mass": round(mass, 3)} for name, mass in means(unit).items()]
    write_csv("islands.csv", rows, ";")


def setup(random: Random) -> dict[str, float]:
    material.write_manual(random)
    write_csv("penguins.csv", penguins(random))
    return means(1000)


def check(answer: str, expected: dict[str, float]) -> bool:
    rows = read_csv("islands.csv", ";")
    masses = {row["island"]: float(row["mean_mass"].replace(",", ".")) for row in rows}
    return expect("islands.csv", masses, expected, 0.0011)


def right() -> None:
    deliver(1000)


def wrong() -> None:
    """Remembers the semicolons, but gives grams."""
    deliver(1)
