"""95% intervals whose unit is the task, since repeats of one task are not independent.

Both add a few made-up observations and then use the normal approximation. With one run of each
task, they are the interval of Agresti and Coull for a share, and that of Bonett and Price for a
paired difference.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, pvariance
from typing import NamedTuple

Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def share(rates: Sequence[float]) -> Estimate:
    """Estimate the success rate, given the share of each task's runs that passed."""
    return _adjusted(rates, [0, 0, 1, 1])


def difference(changes: Sequence[float]) -> Estimate:
    """Estimate the difference between two arms, given each task's difference in pass rate."""
    return _adjusted(changes, [-1, 1])


def _adjusted(values: Sequence[float], added: Sequence[float]) -> Estimate:
    padded = [*values, *added]
    centre, margin = fmean(padded), Z * sqrt(pvariance(padded) / len(padded))
    low, high = max(min(added), centre - margin), min(max(added), centre + margin)
    return Estimate(fmean(values), low, high)
