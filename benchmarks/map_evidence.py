"""The evidence check on real models' extractions from trial reports.

    python -m benchmarks.map_evidence CHECKOUT   # of hyesunyun/llm-meta-analysis

Those outputs hold numbers and no quotations. So a number is flagged here if no words of the paper
state it. A real map looks only in the quoted words, and passes a number derived from them.
"""

import json
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from ctx_magic.evidence.fields import stated_in
from ctx_magic.journal.events import Citation

FIELD = re.compile(
    r"(?P<arm>intervention|comparator):"
    r"|(?P<name>events|group_size|mean|standard_deviation): *(?P<number>-?\d+(?:\.\d+)?) *$",
    re.MULTILINE,
)


def numbers_in(output):
    """Return the first plain number that the output gives for each field."""
    found, arm = {}, None
    for match in FIELD.finditer(str(output)):
        arm = match["arm"] or arm
        if arm and match["name"]:
            found.setdefault(f"{arm}_{match['name']}", float(match["number"]))
    return found


def main(checkout):
    root = Path(checkout, "evaluation")

    @cache
    def stated(paper):
        text = (root / f"data/no_attributes_markdown_files/PMC{paper}.md").read_text("utf-8")
        return set(map(float, stated_in(Citation(source="", quote=text))))

    counts = Counter()
    for path in sorted(root.glob("outputs/*_outcomes/*_test_output.json")):
        for row in json.loads(path.read_text("utf-8")):
            for field, number in numbers_in(row["output"]).items():
                truth = str(row.get(field, "")).replace(",", "")
                is_right = bool(re.fullmatch(r"-?\d*\.?\d+", truth)) and float(truth) == number
                for model in (path.name.partition("_")[0], "all"):
                    counts[model, is_right, number not in stated(row["pmcid"])] += 1
    for model in sorted({key[0] for key in counts}):
        for is_right, word in ((False, "wrong"), (True, "right")):
            flagged = counts[model, is_right, True]
            total = flagged + counts[model, is_right, False]
            print(f"{model}: {flagged} of {total} {word} flagged ({flagged / max(total, 1):.0%})")


if __name__ == "__main__":
    main(sys.argv[1])
