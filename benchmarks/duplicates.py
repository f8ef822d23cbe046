"""How many duplicates are found, and how many records are wrongly merged.

    python -m benchmarks.duplicates FOLDER [--show]

The folder has pairs of files as bib-dedupe keeps them: NAME-records.csv, with a column ID, and
NAME-groups.csv, in which each line joins the IDs of one report with semicolons. The last line times
10,000 records, which are those of the folder, repeated.
"""

import sys
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

from ctx_magic.sources.records.duplicates import duplicates
from ctx_magic.sources.records.exports import read_export
from ctx_magic.sources.records.reference import Reference


def score(references: list[Reference], truth: list[str], show: bool = False) -> str:
    """`truth` names each record's report. Each further report in a group is one false merge."""
    found = duplicates(references)
    kept = [found[p].of if p in found else p for p in range(len(references))]
    parts = {(group, report): p for p, (group, report) in enumerate(zip(kept, truth, strict=True))}
    if show:
        for side, word in enumerate(("merged", "missed")):
            members = defaultdict(list)
            for key, position in parts.items():
                members[key[side]].append(references[position])
            for group in (each for each in members.values() if len(each) > 1):
                print(word)
                for r in group:
                    place = f"{r.journal:.35} {r.volume}({r.issue}) {r.pages} {r.doi}"
                    print(f"  {r.title:.150} | {'; '.join(r.authors):.40} {r.year} | {place}")
    right, total = len(truth) - len(parts), len(truth) - len(set(truth))
    return (
        f"{len(truth):,} records, {right} of {total} duplicates found ({right / total:.1%}), "
        f"{len(parts) - len(set(kept))} false merges"
    )


def main(folder: Path, show: bool) -> None:
    everything = []
    for path in sorted(folder.glob("*-records.csv")):
        name = path.name.removesuffix("-records.csv")
        groups = [row["merged_ids"] for row in read_export(folder / f"{name}-groups.csv").records]
        reports = {each: group for group in groups for each in group.split(";")}
        records = read_export(path).records
        references = [Reference.of(record) for record in records]
        truth = [reports.get(record["ID"], record["ID"]) for record in records]
        print(f"{name}: {score(references, truth, show)}")
        everything += records
    started = time.process_time()
    duplicates([Reference.of(record) for record in islice(cycle(everything), 10_000)])
    print(f"10,000 records: {time.process_time() - started:.1f} s of CPU time")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--show" in sys.argv)
