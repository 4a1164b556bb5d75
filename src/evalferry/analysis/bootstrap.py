"""Seeded Bayesian bootstraps, for the metrics that are not plain proportions.

Samples in one cell of a table are alike, so drawing a weight for each cell equals drawing one for each sample,
and costs the same at any size. Half a sample is added to cells that may be empty by luck: without it, a perfect run on
twenty samples would have an interval of zero width.
"""

import math

import numpy as np

from evalferry.analysis.figures import ALPHA, Estimate
from evalferry.classification import FORMULAS, Confusion, Floats, Ints, areas_under_curves, average_precision

_SEED = 20260101
_DRAWS = 10_000
_PRIOR = 0.5


def _around(value: float, draws: Floats) -> Estimate:
    low, high = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def _cell_weights(cells: Floats) -> Floats:
    return np.random.default_rng(_SEED).standard_gamma(cells[..., None], (*cells.shape, _DRAWS))


def confusion_metrics(values: dict[str, float], counts: Confusion) -> dict[str, Estimate]:
    weights = _cell_weights(np.array(counts) + _PRIOR)
    return {name: _around(value, FORMULAS[name](*weights)) for name, value in values.items()}


def paired_f1(cells: Ints) -> tuple[Estimate, float]:
    """b's F1 minus a's, and its p-value. `cells[unsafe, a flags, b flags]` counts samples, of which some are unsafe."""

    def change(table: Floats) -> Floats:
        a, b = table.sum(axis=2), table.sum(axis=1)
        f1_a, f1_b = (FORMULAS["f1"](one[1, 1], one[1, 0], one[0, 1], one[0, 0]) for one in (a, b))
        return np.asarray(f1_b - f1_a)

    value = float(change(cells.astype(np.float64)))
    draws = change(_cell_weights(cells + _PRIOR * (1 - np.eye(2))))
    beyond_zero = int(np.count_nonzero(draws * math.copysign(1, value) <= 0))
    p = min(1.0, 2 * (beyond_zero + 1) / (_DRAWS + 1)) if value else 1.0
    if value and not beyond_zero:  # the draws cannot resolve what Holm's correction of many pairs needs
        p = min(p, math.erfc(abs(float(draws.mean())) / (float(draws.std()) * math.sqrt(2))))
    return _around(value, draws), p


def auprc(unsafe_at: Ints, safe_at: Ints) -> Estimate:
    """From the counts at each distinct score, highest first.

    For the lower limit, the half samples go where they do most harm: a safe one first, an unsafe one last. The upper
    limit is without them, since they would put it below the truth for a nearly perfect model.
    """
    value = average_precision(unsafe_at, safe_at)
    # Safe samples between the same two unsafe ones are interchangeable too.
    has_unsafe = np.flatnonzero(unsafe_at)
    safe_up_to = np.cumsum(safe_at)
    safe = np.diff(np.append(safe_up_to[has_unsafe], safe_up_to[-1]), prepend=0)
    unsafe = np.append(unsafe_at[has_unsafe], 0)
    chance, plain, harmed = np.random.default_rng(_SEED), [], []
    draws = 4_000 if len(unsafe) <= 1_000 else 1_000  # many distinct scores cost more, and give a narrow interval
    at_once = max(1, min(draws, 10_000 // len(unsafe)))
    for _ in range(math.ceil(draws / at_once)):
        caught, false = (chance.standard_gamma(counts, (at_once, len(counts))) for counts in (unsafe, safe))
        plain.append(areas_under_curves(caught, false))
        caught[:, -1] += chance.standard_gamma(_PRIOR, at_once)
        false[:, 0] += chance.standard_gamma(_PRIOR, at_once)
        harmed.append(areas_under_curves(caught, false))
    return Estimate(value, _around(value, np.concatenate(harmed)).low, _around(value, np.concatenate(plain)).high)
