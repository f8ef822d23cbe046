"""What a cell or a step depends on, followed through the variables that it uses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Work:
    """One run of a cell or a step. The same code on the same inputs counts as the same work."""

    code: str
    uses: Set[str] = frozenset()
    makes: Set[str] = frozenset()
    may_alter: Set[str] = frozenset()  # those that it uses and perhaps changes in place
    files: Set[tuple[str, str]] = frozenset()  # each input file with its state
    replaces: Set[str] = frozenset()  # those that it surely makes anew


def needed_by(wanted: Set[Work], order: Sequence[Work]) -> set[Work]:
    """Return the wanted work, and all the earlier work that shaped a variable which it uses."""
    needed: set[Work] = set()
    names: set[str] = set()
    for work in reversed(order):
        if work in wanted or names & work.makes or names & work.may_alter:
            needed.add(work)
            names -= work.replaces
            names |= work.uses
    return needed


def unexplained(ran: Sequence[Work], order: Sequence[Work]) -> dict[Work, list[str]]:
    """Return the variables that each work of `order` would find otherwise if only `order` ran.

    `ran` is all that did run. Work stands there a second time if its results were found unchanged,
    and it was not done again.
    """
    late, lineages = _made_later(ran, order), _Lineages()
    found, expected = lineages.found_by(ran, late), lineages.found_by(order, late)
    differing = {work: found[work].items() ^ expected[work].items() for work in order}
    return {work: sorted(dict(pairs)) for work, pairs in differing.items() if pairs}


def _made_later(ran: Sequence[Work], order: Sequence[Work]) -> dict[str, set[str]]:
    """Return, by code, the names that it mentions before anything makes them, as a function may.

    They exist when all is run a second time, which does not make that run another.
    """
    when = {work: index for index, work in enumerate(ran)}
    first = {name: work for work in reversed(order) for name in work.makes}
    late: dict[str, set[str]] = {}
    made: set[str] = set()
    for work in order:
        unmade = (name for name in work.uses - made if name in first)
        late.setdefault(work.code, {name for name in unmade if when[first[name]] > when[work]})
        made |= work.makes
    return late


class _Lineages:
    """Numbers the values of variables, so that those which were made alike have the same number."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def found_by(
        self, order: Iterable[Work], ignored: Mapping[str, set[str]]
    ) -> dict[Work, dict[str, int]]:
        """Return the number of each variable that each work finds, if they run in this order."""
        values: dict[str, int] = {}
        found: dict[Work, dict[str, int]] = {}
        for work in order:
            names = (work.uses - ignored.get(work.code, set())) & values.keys()
            used = found.setdefault(work, {name: values[name] for name in names})
            lineage = work.code, frozenset(work.files), frozenset(used.items())
            number = self._numbers.setdefault(lineage, len(self._numbers))
            values |= dict.fromkeys([*work.makes, *(work.may_alter & names)], number)
        return found
