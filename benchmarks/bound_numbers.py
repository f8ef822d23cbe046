"""The kinds that a played model's numbers get, and how many planted errors keep their mark.

python -m benchmarks.bound_numbers plant QUESTIONS.jsonl REPLIES > planted.jsonl
python -m benchmarks.bound_numbers score planted.jsonl [--unbound]

A question has an `id`, a `folder` and a `prompt`. REPLIES/ID.jsonl has the model's replies, each a
list of texts and calls. `--unbound` takes the bindings out, and then also runs on older releases.
A result is any number but a year, a level of confidence, or the number of a table or the like.
No error is planted in a bound such as "p < 0.001", which would mostly stay true.
"""

import argparse
import json
import os
import random
import re
import shutil
import tempfile
from collections import Counter
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path

from ctx_magic import Agent
from tests.support.endpoint import Endpoint, Reply, call, say

BOUND = re.compile(r"[<>≤≥] ?\Z")
LABEL = re.compile(r"(?i)(?:tab\w*|fig\w*|chart|page|seite|section|abschnitt|Q|表|第)\W{0,2}\Z")


def is_result(text, start, written):
    is_level = written in ("90", "95", "99") and re.match(r"\d+[ -]?[%％]", text[start:])
    is_year = re.fullmatch(r"(19|20)\d\d", written)
    return not (is_level or is_year or LABEL.search(text, max(0, start - 14), start))


def with_error(kind, written, others, rng):
    """Return the number with one error in it. A wrong digit is never the last of several."""
    places = [found.start() for found in re.finditer(r"\d", re.split(r"[e×]", written)[0])]
    places = [at for at in places if written[: at + 1].strip("-−0.,")] or places
    if kind == "sign":
        return written[1:] if written[0] in "-−" else f"−{written}"
    if kind == "swap":
        return rng.choice([other for other in others if other != written] or [written])
    if kind == "scale":  # Ten times as much.
        moved = re.sub(r"([.,])(\d)(\d{0,1}|\d{3,})\Z", r"\2\1\3", written).rstrip(".,")
        if moved == written:  # A zero at the end of decimals would change nothing.
            moved = re.sub(r"([.,])(\d)(\d\d)\Z", r"\2\1\g<3>0", written)
        return re.sub(r"^([-−]?)0(?=\d)", r"\1", moved if moved != written else f"{written}0")
    at = places[0] if kind == "digit" else places[min(1, len(places) - 1)]  # or a stale value
    digit = (int(written[at]) + rng.choice([2, 3, 7, 8])) % 10 or 5
    return f"{written[:at]}{digit}{written[at + 1 :]}"


def plant(questions, replies):
    from ctx_magic.evidence.bindings import split
    from ctx_magic.evidence.numbers import figures

    rng = random.Random(0)
    for question in map(json.loads, Path(questions).read_text("utf-8").splitlines()):
        lines = Path(replies, f"{question['id']}.jsonl").read_text("utf-8").splitlines()
        turns = list(map(json.loads, lines))
        last = next(n for n, turn in enumerate(turns) if all(isinstance(p, str) for p in turn))
        text, spans = split("".join(turns[last]))
        results = [f for f in figures(text) if is_result(text, f.start, f.text)]
        exact = [f for f in results if not BOUND.search(text, max(0, f.start - 2), f.start)]
        variants = []
        for kind in ("none", "digit", "sign", "scale", "swap", "stale"):
            pieces = list(text)
            for span in spans:
                pieces[span.start] = "\1" + pieces[span.start]
            chosen = results if kind == "none" else rng.sample(exact, (len(exact) + 1) // 2)
            shift, places = 0, []
            for figure in sorted(chosen, key=lambda figure: figure.start):
                new = figure.text
                if kind != "none":
                    new = with_error(kind, new, [other.text for other in results], rng)
                opening = "\1" if pieces[figure.start].startswith("\1") else ""
                pieces[figure.start : figure.end] = [opening + new, *[""] * (len(figure.text) - 1)]
                is_bound = any(span.start < figure.end <= span.end for span in spans)
                shift += len(new) - len(figure.text)
                if kind == "none" or new != figure.text:
                    places.append([figure.end + shift, is_bound, figure.text, new])
            for span in spans:
                pieces[span.end - 1] += f"\2{span.expression}\3"
            variants.append({"kind": kind, "text": "".join(pieces), "places": places})
        print(json.dumps(question | {"steps": turns[:last], "variants": variants}))


def reply_of(turn):
    parts = (say(p) if isinstance(p, str) else call(*p, **next(iter(p.values()))) for p in turn)
    return sum(parts, Reply([]))


def numbers_of(question, text):
    """Return the answer's numbers by where they end, and whether the answer was sent back."""
    with Endpoint() as api:
        api.play(*map(reply_of, question["steps"]), say(text), say(text))
        os.environ.update(ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="loopback-key-0123")
        agent = Agent(approve="auto", namespace={})
        with redirect_stderr(StringIO()):
            result = agent.run(question["prompt"])
    own = (number for number in result.numbers if not number.report)
    return {n.start + len(n.text): n for n in own}, len(api.requests) > len(question["steps"]) + 1


def each_in_its_folder(planted):
    for question in map(json.loads, Path(planted).read_text("utf-8").splitlines()):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            shutil.copytree(question["folder"], folder, dirs_exist_ok=True)
            yield question


def score(planted, is_unbound):
    counts, kinds = Counter(), Counter()
    for question in each_in_its_folder(planted):
        for variant in question["variants"]:
            form = r"\1" if is_unbound else r"{{\1 = \2}}"
            text = re.sub("\1(.*?)\2(.*?)\3", form, variant["text"])
            numbers, was_sent_back = numbers_of(question, text)
            if variant["kind"] == "none":
                counts["answers"] += 1
                counts["answers sent back"] += was_sent_back
            for end, is_bound, right, written in variant["places"]:
                number = numbers.get(end)
                is_marked = bool(number and number.traced)
                if variant["kind"] == "none":
                    kinds[getattr(number, "kind", "traced" if is_marked else "untraced")] += 1
                elif not (is_marked and number.text != written):  # Its last digit was mended.
                    for group in ("errors", *["errors in bound numbers"] * is_bound):
                        counts[group] += 1
                        counts[f"{group} that keep their mark"] += is_marked
                    if is_marked and not is_unbound:
                        print(question["id"], variant["kind"], right, "as", written, number.kind)
    print("Results:", dict(kinds.most_common()), dict(counts), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["plant", "score"])
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--unbound", action="store_true")
    options = parser.parse_args()
    if options.verb == "plant":
        plant(*options.paths)
    else:
        score(*options.paths, options.unbound)
