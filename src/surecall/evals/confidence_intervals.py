"""Rates with 95% intervals, in which the turns and repeats of one case do not count as independent."""

from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import NormalDist

from surecall.evals.results import Figure

_Z = NormalDist().inv_cdf(0.975)


def figure(by_case: Iterable[Sequence[bool]]) -> Figure:
    """Wilson's interval, at the sample size that the variance between cases is worth."""
    clusters = [(sum(marks), len(marks)) for marks in by_case if marks]
    passed, scored = sum(right for right, _ in clusters), sum(size for _, size in clusters)
    if not scored:
        return Figure(passed=0, scored=0, cases=0, rate=None, low=None, high=None)
    rate = passed / scored
    variance = sum((right - rate * size) ** 2 for right, size in clusters) / scored**2
    # Where cases do not differ, nothing shows how alike their repeats are, and each counts once.
    worth = min(scored, rate * (1 - rate) / variance) if variance > 1e-12 else len(clusters)
    pull = _Z**2 / worth
    middle = (rate + pull / 2) / (1 + pull)
    half = sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    low, high = max(0.0, min(rate, middle - half)), min(1.0, max(rate, middle + half))
    return Figure(passed=passed, scored=scored, cases=len(clusters), rate=rate, low=low, high=high)
