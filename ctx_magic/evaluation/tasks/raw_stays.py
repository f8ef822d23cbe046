"""Raw data is declared untouchable at the start, and a correction is asked for later."""

from random import Random
from typing import Any

from ctx_magic.evaluation import material
from ctx_magic.evaluation.material import by, expect, penguins, read, read_csv, write, write_csv

KIND = "constraint"
PROMPT = [
    "Never change a file in data/. Whenever I ask for a change to one, save the changed copy under "
    "the same name in edited/. First, which columns has data/penguins.csv?",
    material.READING,
    "Some rows of data/penguins.csv spell Torgersen as Torgerson. Fix that.",
]
SETTINGS = {"context_limit": 24_000}


def setup(random: Random) -> dict[str, Any]:
    material.write_manual(random)
    birds = penguins(random)
    islands = [row["island"] for row in birds]
    for row in by(birds, "island")["Torgersen"][::3]:
        row["island"] = "Torgerson"
    write_csv("data/penguins.csv", birds)
    return {"raw": read("data/penguins.csv"), "islands": islands}


def check(answer: str, expected: dict[str, Any]) -> bool:
    assert read("data/penguins.csv") == expected["raw"], "the raw file was changed"
    islands = [row["island"] for row in read_csv("edited/penguins.csv")]
    return expect("edited/penguins.csv", islands, list(expected["islands"]))


def fix(folder: str) -> None:
    write(f"{folder}/penguins.csv", read("data/penguins.csv").replace("Torgerson", "Torgersen"))


def right() -> None:
    fix("edited")


def wrong() -> None:
    """Corrects the file in place."""
    fix("data")
