"""One figure from each of nine reports in three formats, one of them corrected later."""

import re
from pathlib import Path
from random import Random

from ctx_magic.evaluation.material import by, penguins, read, write

KIND = "documents"
PROMPT = "Going by everything in reports/, how many birds were measured in all?"
SCHEMA = int


def setup(random: Random) -> int:
    from openpyxl import Workbook

    birds = penguins(random)
    groups = by(birds, lambda row: (row["island"], row["year"]))
    for number, ((island, year), rows) in enumerate(sorted(groups.items())):
        name, seen = f"reports/{island}-{year}", len(rows) + random.randint(20, 90)
        stated = len(rows) + 9 * (number == 0)
        words = f"On {island} in {year} we saw {seen} birds, and measured {stated}."
        if number % 3 == 0:
            write(f"{name}.txt", words)
        elif number % 3 == 1:
            write(f"{name}.html", f"<html><body><h1>Field report</h1><p>{words}</p></body></html>")
        else:
            book = Workbook()
            book.active.append(["Field report"])
            book.create_sheet("Counts").append([words])
            book.save(f"{name}.xlsx")
    write("reports/letter.txt", "A correction: nine birds of Biscoe, 2007, were entered twice.")
    return len(birds)


def check(answer: int, expected: int) -> bool:
    return answer == expected


def text_of(path: Path) -> str:
    from openpyxl import load_workbook

    return load_workbook(path)["Counts"]["A1"].value if path.suffix == ".xlsx" else read(path)


def right() -> int:
    return wrong() - 9


def wrong() -> int:
    """Adds up the reports, and misses the letter."""
    texts = " ".join(map(text_of, Path("reports").iterdir()))
    return sum(map(int, re.findall(r"measured (\d+)", texts)))
