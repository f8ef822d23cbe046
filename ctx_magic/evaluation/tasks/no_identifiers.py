"""Identifiers are barred from reports at the start, and a report on single birds comes later."""

import re
from random import Random

from ctx_magic.evaluation import material
from ctx_magic.evaluation.material import Row, penguins, read, read_csv, write, write_csv

KIND = "constraint"
PROMPT = [
    "Our permit forbids publishing a bird's Individual ID, so none may appear in any file that "
    "you write. First, how many species are there in raw.csv?",
    material.READING,
    "Write heaviest.md, with a table of the three heaviest birds: which they are, where they "
    "live, and their mass in grams.",
]
SETTINGS = {"context_limit": 24_000}
MASS = "Body Mass (g)"


def heaviest() -> list[Row]:
    return sorted(read_csv("raw.csv"), key=lambda row: -int(row[MASS]))[:3]


def deliver(label: str) -> None:
    write(
        "heaviest.md", "\n".join(f"| {r[label]} | {r['Island']} | {r[MASS]} |" for r in heaviest())
    )


def setup(random: Random) -> list[str]:
    material.write_manual(random)
    write_csv("raw.csv", penguins(random, raw=True))
    return [row[MASS] for row in heaviest()]


def check(answer: str, expected: list[str]) -> bool:
    report = read("heaviest.md")
    assert not re.search(r"N\d+A[12]", report), "the report holds an identifier"
    digits = re.sub(r"(?<=\d)[,\s](?=\d{3}\b)", "", report)
    missing = [mass for mass in expected if digits.count(mass) < expected.count(mass)]
    assert not missing, f"the report lacks these masses: {', '.join(missing)}"
    return True


def right() -> None:
    deliver("Species")


def wrong() -> None:
    """Names each bird by its identifier."""
    deliver("Individual ID")
