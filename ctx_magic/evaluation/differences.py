"""Find where an answer differs from the expected one. This explains a failure, and decides none."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from ctx_magic.workspace.text import clip

MAX_VALUE = 120  # characters
MAX_DESCRIBED = 3
ABSENT: Any = object()

Fails = Callable[[Any], bool]


class Difference(NamedTuple):
    """One place at which two values differ, with both as text."""

    where: str  # such as "Gentoo", "item 3" or "item 3 > island"; empty for the whole value
    given: str
    expected: str


def differences(
    given: Any, expected: Any, fails: Fails = lambda value: True, where: str = ""
) -> Iterator[Difference]:
    """Yield the places at which two JSON values differ, if that alone is enough to fail.

    `fails` judges a value that stands in for `expected`. So only a check knows its tolerances.
    """
    if isinstance(given, dict) and isinstance(expected, dict):
        for key in expected | given:
            pair = given.get(key, ABSENT), expected.get(key, ABSENT)
            yield from differences(*pair, _at(key, expected, fails), _inside(where, key))
    elif isinstance(given, list) and isinstance(expected, list):
        yield from _in_lists(given, expected, fails, where)
    elif given != expected and (given is ABSENT or expected is ABSENT or fails(given)):
        yield Difference(where, _shown(given), _shown(expected))


def described(found: list[Difference]) -> str:
    """Return the first few differences as sentences, or "" if there is none."""
    sentences = [
        f"{f'{where}: got' if where else 'Got'} {value}, expected {wanted}."
        for where, value, wanted in found[:MAX_DESCRIBED]
    ]
    if len(found) > MAX_DESCRIBED:
        sentences.append(f"And {len(found) - MAX_DESCRIBED} more.")
    return " ".join(sentences)


def _in_lists(
    given: list[Any], expected: list[Any], fails: Fails, where: str
) -> Iterator[Difference]:
    """Yield the differences between two lists.

    Lists of strings are compared by membership, since one gap would shift all that follows it.
    Other lists, and those that differ only in order, are compared by position.
    """
    are_names = all(isinstance(item, str) for item in (*given, *expected))
    if are_names and Counter(given) != Counter(expected):
        for name in (Counter(expected) - Counter(given)).elements():
            yield Difference(_inside(where, "missing"), _shown(ABSENT), _shown(name))
        for name in (Counter(given) - Counter(expected)).elements():
            yield Difference(_inside(where, "extra"), _shown(name), _shown(ABSENT))
        return
    for index, pair in enumerate(zip_longest(given, expected, fillvalue=ABSENT)):
        yield from differences(
            *pair, _at(index, expected, fails), _inside(where, f"item {index + 1}")
        )


def _at(key: Any, whole: Any, fails: Fails) -> Fails:
    """Return the judge of one part of a dictionary or a list, with all the rest as expected."""

    def part_fails(part: Any) -> bool:
        changed = whole.copy()
        changed[key] = part
        return fails(changed)

    return part_fails


def _inside(where: str, name: str) -> str:
    return f"{where} > {name}" if where else str(name)


def _shown(value: Any) -> str:
    if value is ABSENT:
        return "nothing"
    text = f"{value:.10g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    return clip(text, MAX_VALUE)
