"""How well `%agent check` finds planted errors, how fast it rechecks, and what it costs.

    python -m benchmarks.manuscripts check OUT [STUDY ...]   ask your own endpoint, at your cost
    python -m benchmarks.manuscripts score OUT [--seeds N]   score what it bound, with no request
    python -m benchmarks.manuscripts cost [--words N]        time and bill one long paper

The model never sees a result, so its bindings also serve for errors that other seeds plant.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import tempfile
import time
from argparse import RawTextHelpFormatter
from collections import Counter
from inspect import ismodule
from itertools import cycle
from pathlib import Path

import pypandoc

from benchmarks.manuscripts.planting import ERRORS, STUDIES, Study
from ctx_magic import check
from ctx_magic.evidence import expressions
from ctx_magic.evidence.numbers import figures, figures_of
from ctx_magic.workspace.text import counted
from tests.support.endpoint import Endpoint, say
from tests.support.shell import Shell

MARK = 7_000_000.5  # A result that is written as this plus its index can be found again.
MODEL = "claude-opus-5-5"


def first_check(name, out):
    """Run the analysis as a notebook, and check its manuscript with the magic."""
    study, folder = Study(name), out / name
    folder.mkdir(parents=True, exist_ok=True)
    path = study.write(folder, [result.text for result in study.results(seed=0)])
    with contextlib.chdir(folder), contextlib.closing(Shell().restart()) as shell:
        flags = f"--fresh --update --approve auto --model {MODEL} --to outcome"
        if error := shell.run_all(*study.cells, f"%agent check {path.name} {flags}").error:
            raise SystemExit(f"{name}: {error}")
        outcome = shell["outcome"]
    bill = {"requests": outcome.requests, "dollars": outcome.cost}
    (folder / "bill.json").write_text(json.dumps(bill))
    print(name, bill, flush=True)


def places(write, results):
    """Return where each result stands among all the numbers of a manuscript."""
    with tempfile.TemporaryDirectory() as scratch, Endpoint(lambda *_: say("1-9999 given")) as api:
        marks = (f"{'= ' * (r.style in 'PQ')}{MARK + i}" for i, r in enumerate(results))
        path = write(Path(scratch), list(marks))
        numbers = scripted(api, path, {"x": 0}).all
    found = {number.text: place for place, number in enumerate(numbers)}
    return [found[str(MARK + index)] for index in range(len(results))], len(numbers)


def scripted(api, path, variables, **options):
    os.environ.update(ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="benchmark")
    settings = {"workspace": path.parent, "model": MODEL, "approve": "auto"}
    return check(path, namespace=variables, **settings, **options)


def stand_in(results, where, total, variables):
    """Return a script that knows each result's true expression. It says nothing of a model."""
    lines, computed = [], []
    for result, place in zip(results, where, strict=True):
        try:
            expressions.evaluate(expressions.parse(result.expression), variables)
            expression = result.expression
        except expressions.Refused:
            expression = f"made[{len(computed)}]"
            computed.append(result.expression)
        lines.append(f"{place + 1} {'about' if '~' in result.style else '='} {expression}")
    lines.append(",".join(str(p + 1) for p in range(total) if p not in where) + " given")
    code, bound = f"made = [{', '.join(computed)}]", "\n".join(lines)
    return lambda *_: say(f"```python\n{code}\n```\n```bindings\n{bound}\n```")


def is_found(text, values):
    """Whether a search by value passes a result: some printed number rounds to it, or is below."""
    figure = figures_of(text)[0]
    if "<" in text:
        return any(0 <= value < figure.value for value in values)
    return any(figure.is_rounding_of(value * scale) for value in values for scale in (1, 100))


def score(out, seeds):
    tallies = {}
    for name in (name for name in STUDIES if (out / name / "bill.json").exists()):
        study = Study(name)
        tally = tallies[name] = Counter(json.loads((out / name / "bill.json").read_text()))
        where, total = places(study.write, study.results())
        printed = {figure.value for figure in figures(study.printed)}
        for seed in range(seeds):
            results = study.results(seed)
            numbers = recheck(study, results, out / name).all
            assert len(numbers) == total, f"{name}: a number was not read"
            for result, place in zip(results, where, strict=True):
                number, side = numbers[place], "planted" if result.error else "right"
                tally.update([side, result.error])
                if number.kind == "wrong":
                    tally.update([f"{side} flagged", f"{result.error} flagged"])
                tally[f"{side} unchecked"] += number.kind in ("unchecked", "given")
                tally[f"{side} searched"] += not is_found(result.text, printed)
                if not seed and number.kind != ("wrong" if result.error else "computed"):
                    print(
                        f"{name}: {result} is {number.kind}: {number.expression} {number.problem}"
                    )
            others = (number for place, number in enumerate(numbers) if place not in where)
            tally["others flagged"] += sum(number.kind == "wrong" for number in others)
    tallies["all"] = whole = sum(tallies.values(), Counter())
    print("| | Caught | by search | Right, flagged | by search | Right, unchecked | Requests | $ |")
    for name, tally in tallies.items():
        caught = [share(tally, "planted", how) for how in ("flagged", "searched")]
        right = [share(tally, "right", how) for how in ("flagged", "searched", "unchecked")]
        print("|", " | ".join([name, *caught, *right]), f"| {tally['requests']}", end=" ")
        print(f"| {tally['dollars']:.2f} |")
    print("Caught, by kind:", ", ".join(f"{e} {share(whole, e, 'flagged')}" for e in ERRORS))
    print("Numbers that are no results, but were flagged:", whole["others flagged"])


def recheck(study, results, played):
    """Check these results with the bindings that a model gave, and let no request be answered."""
    with tempfile.TemporaryDirectory() as scratch, Endpoint() as api:
        path = study.write(Path(scratch), [result.text for result in results])
        shutil.copy(played / f"{path.name}.bindings.json", scratch)
        outcome = scripted(api, path, study.variables)
        if api.bills:
            print(f"{study.name}: an error changed a sentence's key, so that is unchecked")
    return outcome


def share(tally, whole, part):
    count = tally[f"{whole} {part}"]
    return f"{count}/{tally[whole]} ({count / max(1, tally[whole]):.1%})"


def cost(words):
    """Repeat the manuscripts in one Word file of this length, bind it by script, and recheck it."""
    studies, parts, variables = cycle([Study(name) for name in STUDIES]), [], {}
    while sum(words_in(text) for _, text, _ in parts) < words:
        study = next(studies)
        results = study.results(seed=0)
        # Each part has variables of its own, so that no value is worked out only once for two.
        own = [n for n, value in study.variables.items() if not ismodule(value) and n[0] != "_"]
        variables |= study.variables | {f"{n}_{len(parts)}": study.variables[n] for n in own}
        for result in results:
            names = rf"(?<![\w.\"])({'|'.join(own)})\b(?!\")"
            result.expression = re.sub(names, rf"\g<1>_{len(parts)}", result.expression)
        parts.append((study, as_markdown(study, [result.text for result in results]), results))
    results = [result for *_, some in parts for result in some]
    code = "\n\n".join(cell for study, *_ in parts for cell in study.cells)

    def write(folder, written):
        texts = iter(written)
        sections = [as_markdown(study, [next(texts) for _ in some]) for study, _, some in parts]
        sections = [text.replace("[^", f"[^{i}-") for i, text in enumerate(sections)]
        path = folder / "paper.docx"
        pypandoc.convert_text("\n\n".join(sections), "docx", "markdown", outputfile=path)
        return path

    script = stand_in(results, *places(write, results), variables)
    with tempfile.TemporaryDirectory() as scratch, Endpoint(script) as api:
        path = write(Path(scratch), [result.text for result in results])
        first = scripted(api, path, variables, code=code, update=True)
        length = words_in(pypandoc.convert_file(path, "plain"))
        print(f"{length:,} words and {len(first.all):,} numbers. {first.summary}")
        print(f"{sum(bool(result.error) for result in results)} errors were planted.")
        print(f"First: {counted(len(api.bills), 'request')}, ${first.cost:.2f} with no thinking.")
        times = []
        for _ in range(5):
            began = time.process_time()
            requests = scripted(api, path, variables, update=True).requests
            times.append(time.process_time() - began)
        print(f"A recheck: {requests} requests, {statistics.median(times):.2f} s of CPU.")


def words_in(text):
    return len(re.findall(r"\w\S*", text))


def as_markdown(study, written):
    """Return a manuscript as a section of a longer one, with its abstract as plain text."""
    text = study.text(written)
    if study.source == ".tex":
        text = re.sub(r"\\(begin|end)\{abstract\}", "", text)
        return pypandoc.convert_text(text, "markdown-simple_tables-multiline_tables", "latex")
    return re.sub(r"(?m)^(---|format:(?s:.*?)\n---)$", "", text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("verb", choices=("check", "score", "cost"))
    parser.add_argument("out", nargs="?", type=Path, default=Path("checked"))
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--words", type=int, default=6000)
    options = parser.parse_args()
    if options.verb == "check":
        for name in options.studies:
            first_check(name, options.out.resolve())
    elif options.verb == "score":
        score(options.out.resolve(), options.seeds)
    else:
        cost(options.words)


if __name__ == "__main__":
    main()
