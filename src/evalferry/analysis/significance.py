"""Two-sided tests of whether two runs differ, and the correction for asking many times."""

import math
from collections.abc import Sequence

import numpy as np

from evalferry.analysis.intervals import Stratum
from evalferry.classification import Floats

_LATTICE = 2520  # every mean of up to ten attempts is a multiple of its inverse
_EXACT_WORK = 2e8


def mcnemar(only_a: int, only_b: int) -> float:
    """Exact: with no difference, each discordant item is a fair coin. 1 when there is none."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5))) if only_a != only_b else 1.0


def sign_flip(differences: Floats) -> float:
    """Assumes that each case's difference is as likely to have either sign. Exact, or normal for hundreds of cases."""
    steps = np.rint(differences * _LATTICE).astype(np.int64)
    steps = steps[steps != 0]
    if not steps.sum():
        return 1.0
    steps //= np.gcd.reduce(steps)
    sizes = np.abs(steps)
    if len(sizes) * float(sizes.sum()) > _EXACT_WORK:
        return math.erfc(abs(float(steps.sum())) / math.sqrt(2 * float(np.sum(sizes**2))))
    smaller_side = int(min(steps[steps > 0].sum(), -steps[steps < 0].sum()))
    chances = np.zeros(smaller_side + 1)
    chances[0] = 1.0
    for size in sizes:
        chances[size:] += chances[: max(0, len(chances) - size)].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def stratified_exact(strata: Sequence[Stratum]) -> float:
    """Given each task's number of events, sums the totals for b that are no likelier than the one seen.

    With one task this is Fisher's exact test.
    """
    from scipy.special import gammaln

    chances, seen = np.ones(1), 0
    for events_a, size_a, events_b, size_b in strata:
        events = events_a + events_b
        in_b = np.arange(max(0, events - size_a), min(events, size_b) + 1)
        cells = (in_b, size_b - in_b, events - in_b, size_a - events + in_b)
        logs = -sum(gammaln(cell + 1) for cell in cells)
        weights = np.exp(logs - np.max(logs))
        chances = np.convolve(chances, weights / weights.sum())
        seen += events_b - int(in_b[0])
    return min(1.0, float(chances[chances <= chances[seen] * (1 + 1e-7)].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Keeps the chance of any false alarm among the tests at the level asked for, however they depend on each other."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
