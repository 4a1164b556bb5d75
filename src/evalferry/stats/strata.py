"""Stratified comparison of two unpaired runs, such as sessions at the same tasks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from evalferry.stats.classification import Floats
from evalferry.stats.intervals import Interval, Rate, difference

Stratum = tuple[int, int, int, int]  # a's events and trials, then b's


def weight_of(size_a: int, size_b: int) -> float:
    """The Mantel-Haenszel weight of a stratum."""
    return size_a * size_b / (size_a + size_b)


def stratified_difference(strata: Sequence[Stratum]) -> Interval:
    """The Mantel-Haenszel difference, with Newcombe's interval on the weighted rates, which never has zero width."""
    total = rate_a = rate_b = noise_a = noise_b = 0.0
    for events_a, size_a, events_b, size_b in strata:
        total += (weight := weight_of(size_a, size_b))
        rate_a, noise_a = rate_a + weight * events_a / size_a, noise_a + weight**2 / size_a
        rate_b, noise_b = rate_b + weight * events_b / size_b, noise_b + weight**2 / size_b
    a, b = Rate(min(rate_a / total, 1.0), total**2 / noise_a), Rate(min(rate_b / total, 1.0), total**2 / noise_b)
    return difference(a.estimate(), b.estimate())


@lru_cache(maxsize=1 << 15)
def _law(margins: tuple[tuple[int, int, int], ...]) -> Floats:
    """The null distribution of b's total of events over the strata, from the lowest possible total up."""
    if len(margins) > 1:
        half = len(margins) // 2
        return np.convolve(_law(margins[:half]), _law(margins[half:]))
    events, size_a, size_b = margins[0]
    in_b = np.arange(max(0, events - size_a), min(events, size_b))
    steps = np.log((size_b - in_b) * (events - in_b) / ((in_b + 1.0) * (size_a - events + in_b + 1)))
    logs = np.concatenate([[0], np.cumsum(steps)])
    weights = np.exp(logs - np.max(logs))
    return np.asarray(weights / weights.sum())


@lru_cache(maxsize=1 << 15)
def _p(margins: tuple[tuple[int, int, int], ...], seen: int) -> float:
    chances = _law(margins)
    return min(1.0, float(chances[chances <= chances[seen] * (1 + 1e-7)].sum()))


def stratified_exact(strata: Sequence[Stratum]) -> float:
    """The p-value of the exact stratified test, conditional on each stratum's number of events.

    It sums the chances of the totals for b that are no likelier than the one seen. With one stratum this is Fisher's
    exact test.
    """
    margins, seen = [], 0
    for events_a, size_a, events_b, size_b in strata:
        events = events_a + events_b
        if 0 < events < size_a + size_b:
            margins.append((events, size_a, size_b))
            seen += events_b - max(0, events - size_a)
    return _p(tuple(sorted(margins)), seen) if margins else 1.0


@lru_cache(maxsize=1 << 12)
def smallest_p(sizes: tuple[tuple[int, int], ...]) -> float:
    """The p of the most lopsided outcome that strata of these sizes can have."""
    return stratified_exact([(0, size_a, size_b, size_b) for size_a, size_b in sizes])
