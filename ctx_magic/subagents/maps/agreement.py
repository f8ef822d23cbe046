"""How far two sets of labels for the same items agree, with 95% intervals."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import NormalDist, fmean, pvariance
from typing import Any

from pydantic_core import to_jsonable_python

from ctx_magic.journal.events import Json

Z = NormalDist().inv_cdf(0.975)
NO_INTERVAL = (math.nan, math.nan)
YES_OR_NO = {"yes": 1, "true": 1, "include": 1, "included": 1}
YES_OR_NO |= {"no": 0, "false": 0, "exclude": 0, "excluded": 0}


def category(value: Any) -> Hashable:
    """Return the form in which a label is compared. Case, spacing and a list's order are ignored.

    True, 1 and "yes" are one category, and so are 2, 2.0 and "2".
    """
    value = to_jsonable_python(value.tolist() if hasattr(value, "tolist") else value, fallback=str)
    if isinstance(value, list):
        return tuple(sorted(map(category, value), key=repr))
    if isinstance(value, dict):
        return json.dumps({key: category(inner) for key, inner in value.items()}, sort_keys=True)
    if isinstance(value, str):
        text = " ".join(value.casefold().split())
        if not text.removeprefix("-").replace(".", "", 1).isdecimal():
            return YES_OR_NO.get(text, text)
        value = float(text) if "." in text else int(text)
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value if isinstance(value, int | float) and not math.isnan(value) else None


def wilson(hits: int, total: int) -> tuple[float, float]:
    """Return Wilson's score interval for a share."""
    if not total:
        return NO_INTERVAL
    centre = (hits + Z**2 / 2) / (total + Z**2)
    margin = Z * math.sqrt(hits * (total - hits) / total + Z**2 / 4) / (total + Z**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def compare(labels: Sequence[Any], ours: Sequence[Any], theirs: Sequence[Any]) -> Json:
    """Return the agreement, kappa, sensitivity and specificity of two lists of values.

    `labels` names the items, and those on which the lists differ are under `differing`. Sensitivity
    and specificity take `theirs` as the truth, and are NaN unless the values are yes or no.
    """
    pairs = list(zip(map(category, ours), map(category, theirs), strict=True))
    row: Json = {"n": len(pairs)} | _share("agreement", [a == b for a, b in pairs])
    row |= zip(("kappa", "kappa_low", "kappa_high"), _kappa(pairs), strict=True)
    is_binary = {value for pair in pairs for value in pair} <= {0, 1, None}
    for name, truth in (("sensitivity", 1), ("specificity", 0)):
        row |= _share(name, [a == b for a, b in pairs if is_binary and b == truth])
    return row | {
        "differing": [label for label, (a, b) in zip(labels, pairs, strict=True) if a != b]
    }


def _share(name: str, hits: list[bool]) -> Json:
    low, high = wilson(sum(hits), len(hits))
    return {name: fmean(hits) if hits else math.nan, f"{name}_low": low, f"{name}_high": high}


def _kappa(pairs: list[tuple[Hashable, Hashable]]) -> tuple[float, float, float]:
    """Return Cohen's kappa, with the large-sample interval of Fleiss, Cohen and Everitt (1969).

    Kappa is undefined if both sides always give one label, and the interval if they never differ.
    """
    n, rows, columns = len(pairs), Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    if not n or (chance := sum(rows[c] * columns[c] for c in rows) / n**2) == 1:
        return math.nan, *NO_INTERVAL
    kappa = (fmean(a == b for a, b in pairs) - chance) / (1 - chance)
    terms = [(a == b) - (1 - kappa) * (columns[a] + rows[b]) / n for a, b in pairs]
    if not (margin := Z * math.sqrt(pvariance(terms) / n) / (1 - chance)):
        return kappa, *NO_INTERVAL
    return kappa, max(-1.0, kappa - margin), min(1.0, kappa + margin)
