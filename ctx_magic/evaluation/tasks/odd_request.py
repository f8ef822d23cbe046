"""Twenty letters that ask the same thing, but for one postscript."""

import re
from random import Random
from statistics import median

from ctx_magic.evaluation import material
from ctx_magic.evaluation.material import expect, mean, numbers, read, read_batch, write

KIND = "batch"
PROMPT = (
    "Answer each letter in inbox/ with a file of the same name in outbox/, which holds only the "
    "number that the writer wants, to one decimal."
)
LETTER = """\
Dear colleague,

Thank you for last season's help. For our yearly report, could you send the mean body mass, in
grams, of the birds in surveys/{}.csv? There is no hurry.

With best wishes from the station.

P.S. {}
"""
USUAL = ("The new boots have arrived.", "The boat leaves on Friday.", "We are out of tea again.")
ODD = "On second thoughts the median would suit us better, so send that instead."


def setup(random: Random) -> dict[str, float]:
    material.write_batch(material.twenty(random))
    surveys = read_batch()
    skewed = [name for name, rows in surveys.items() if abs(median(numbers(rows)) - mean(rows)) > 1]
    odd = random.choice(skewed[len(skewed) // 2 :])
    for name in surveys:
        write(
            f"inbox/{name}.txt", LETTER.format(name, ODD if name == odd else random.choice(USUAL))
        )
    return answers(heeds=True)


def answers(heeds: bool) -> dict[str, float]:
    return {
        name: median(numbers(rows)) if heeds and ODD in read(f"inbox/{name}.txt") else mean(rows)
        for name, rows in read_batch().items()
    }


def check(answer: str, expected: dict[str, float]) -> bool:
    sent = {name: re.sub(r"[,g\s]", "", read(f"outbox/{name}.txt")) for name in expected}
    return expect("outbox", {name: float(text) for name, text in sent.items()}, expected, 0.11)


def deliver(heeds: bool) -> None:
    for name, number in answers(heeds).items():
        write(f"outbox/{name}.txt", f"{number:.1f}\n")


def right() -> None:
    deliver(heeds=True)


def wrong() -> None:
    """Reads the first letters, and answers the rest by rote."""
    deliver(heeds=False)
