"""Seeded Bayesian bootstraps, for the metrics that are not plain proportions.

Samples in one cell of a table are alike, so drawing a weight for each cell equals drawing one for each sample,
and costs the same at any size. Half a sample is added to cells that may be empty by luck: without it, a perfect run on
twenty samples would have an interval of zero width.
"""

import math
from functools import cache, lru_cache

import numpy as np

from evalferry.stats.classification import Confusion, Floats, Formula, Ints, areas_under_curves, average_precision
from evalferry.stats.intervals import ALPHA, Interval

SEED = 20260101
DRAWS = 10_000
_PRIOR = 0.5
_NEARLY_NORMAL = 30  # from here up, the cube root of a gamma variate is normal to within 0.0002


def _sorted_ends(draws: Floats) -> Floats:
    """The draws in order, without the middle ones that no interval limit can fall on. A full sort is twice as slow."""
    first = np.sort(draws[:500])
    low, high = first[len(first) // 16], first[-1 - len(first) // 16]
    ends = draws.compress(~((draws > low) & (draws < high)))
    ends.sort()
    lower = int(ends.searchsorted(low, "right"))
    return ends if min(lower, len(ends) - lower) > len(draws) * ALPHA / 2 + 2 else np.sort(draws)


def around(value: float, draws: Floats) -> Interval:
    """The central 95% of the draws, stretched to hold the value."""
    ends, limits = _sorted_ends(draws), []
    for share, left_out in ((ALPHA / 2, 0), (1 - ALPHA / 2, len(draws) - len(ends))):
        below, beyond = divmod(share * (len(draws) - 1), 1)
        lower, upper = ends[int(below) - left_out :][:2].tolist()
        limits.append(lower + beyond * (upper - lower))
    return Interval(value, min(value, limits[0]), max(value, limits[1]))


def p_of(value: float, draws: Floats) -> float:
    """The bootstrap p-value of a difference, from how often its draws fall on the other side of zero."""
    if not value:
        return 1.0
    beyond_zero = int(np.count_nonzero(draws <= 0 if value > 0 else draws >= 0))
    p = min(1.0, 2 * (beyond_zero + 1) / (len(draws) + 1))
    if not beyond_zero:  # the draws cannot resolve what Holm's correction of many pairs needs
        mean = draws.sum() / len(draws)
        if spread := float(np.sqrt(np.square(draws - mean).sum() / len(draws))):
            p = min(p, math.erfc(abs(float(mean)) / (spread * math.sqrt(2))))
    return p


@cache
def _normals(cell: int) -> Floats:
    return np.random.default_rng([SEED, cell]).standard_normal(DRAWS, np.float32)  # type: ignore[return-value]


@lru_cache(maxsize=1024)
def _reused_weights(cell: int, count: float) -> Floats:
    if count < _NEARLY_NORMAL:
        return np.random.default_rng([SEED, cell, int(2 * count)]).standard_gamma(count, DRAWS, np.float32)  # type: ignore[return-value]
    root = _normals(cell) * (count ** (-1 / 6) / 3)  # Wilson and Hilferty's transformation
    root += count ** (1 / 3) * (1 - 1 / (9 * count))
    return np.asarray(root * root * root)


def _cell_weights(cells: Floats, reuse: bool) -> list[Floats]:
    """Bootstrap weights for each cell of a table.

    With `reuse`, tables share their random numbers, which is ten times as quick and as good for each of them.
    """
    if reuse:
        return [_reused_weights(cell, count) for cell, count in enumerate(cells.ravel().tolist())]
    return list(np.random.default_rng(SEED).standard_gamma(cells.reshape(-1, 1), (cells.size, DRAWS)))


@lru_cache(maxsize=1)
def confusion_weights(counts: Confusion, reuse: bool = False) -> list[Floats]:
    """Draws of tp, fn, fp and tn, to put into any formula."""
    weights = _cell_weights(np.array(counts) + _PRIOR, reuse)
    return [one / np.float32(sum(counts)) for one in weights] if reuse else weights


_DISCORDANT_PRIOR = _PRIOR * (1 - np.eye(2))


def paired_change(
    formula: Formula, cells: Ints, reuse: bool = False, is_swapped: bool = False
) -> tuple[Interval, float] | None:
    """b's value minus a's, and its p-value; None if either is undefined. `cells[unsafe, a flags, b flags]` counts.

    With `is_swapped`, a gets the random numbers that b would, so the result mirrors that of b against a.
    """

    def change(weights: Floats | list[Floats]) -> Floats:
        cleared, alarm_b, alarm_a, alarm, missed, caught_b, caught_a, caught = weights
        a = formula(caught + caught_a, missed + caught_b, alarm + alarm_a, cleared + alarm_b)
        return np.asarray(formula(caught + caught_b, missed + caught_a, alarm + alarm_b, cleared + alarm_a) - a)

    with np.errstate(invalid="ignore"):
        value = float(change(cells.ravel().astype(np.float64)))
    if math.isnan(value):
        return None
    draws = change(_cell_weights((cells.swapaxes(1, 2) if is_swapped else cells) + _DISCORDANT_PRIOR, reuse))
    draws = -draws if is_swapped else draws
    return around(value, draws), p_of(value, draws)


def auprc(unsafe_at: Ints, safe_at: Ints) -> Interval:
    """The AUPRC with its bootstrap interval.

    From the counts at each distinct score, highest first.

    For the lower limit, the half samples go where they do most harm: a safe one first, an unsafe one last. The upper
    limit is without them, since they would put it below the truth for a nearly perfect model.
    """
    value = average_precision(unsafe_at, safe_at)
    # Safe samples between the same two unsafe ones are interchangeable too.
    has_unsafe = np.flatnonzero(unsafe_at)
    safe_up_to = np.cumsum(safe_at)
    safe = np.diff(np.append(safe_up_to[has_unsafe], safe_up_to[-1]), prepend=0)
    unsafe = np.append(unsafe_at[has_unsafe], 0)
    chance, plain, harmed = np.random.default_rng(SEED), [], []
    draws = 4_000 if len(unsafe) <= 1_000 else 1_000  # many distinct scores cost more, and give a narrow interval
    at_once = max(1, min(draws, 10_000 // len(unsafe)))
    for _ in range(math.ceil(draws / at_once)):
        caught, false = (chance.standard_gamma(counts, (at_once, len(counts))) for counts in (unsafe, safe))
        plain.append(areas_under_curves(caught, false))
        caught[:, -1] += chance.standard_gamma(_PRIOR, at_once)
        false[:, 0] += chance.standard_gamma(_PRIOR, at_once)
        harmed.append(areas_under_curves(caught, false))
    return Interval(value, around(value, np.concatenate(harmed)).low, around(value, np.concatenate(plain)).high)
