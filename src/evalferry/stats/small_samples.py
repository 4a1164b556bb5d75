"""Rules for when a sample is too small or too skewed for its interval.

In these cases `benchmarks/calibration.py` finds that an interval may hold the truth less than 93% of the time.
"""

import numpy as np

from evalferry.stats.classification import Confusion, Floats, Ints
from evalferry.stats.mean_intervals import skewness

FEW_CLUSTERS = 15
_FEW_EVENTS = 5
_FEW_MISTAKES = 10
_FEW_OF_A_CLASS = 30
_FEW_VALUES = 30


def rough_share(
    value: float, size: int, items: str = "items", outcomes: tuple[str, str] = ("events", "non-events")
) -> str | None:
    """Each of these gives the cause in words, or None. `outcomes` name what the rate counts, and the rest."""
    if size < 2 * _FEW_EVENTS:
        return _only(size, items)
    rarer = min(value, 1 - value) * size
    return _only(max(1, round(rarer)), outcomes[value > 0.5]) if 0 < rarer < _FEW_EVENTS - 1e-9 else None


def rough_cells(counts: Confusion) -> str | None:
    if min(counts.unsafe, counts.safe) < _FEW_OF_A_CLASS:
        return (
            _only(counts.unsafe, "unsafe samples")
            if counts.unsafe < counts.safe
            else _only(counts.safe, "safe samples")
        )
    return _only(counts.fn + counts.fp, "mistakes") if counts.fn + counts.fp < _FEW_MISTAKES else None


def rough_weighted_cells(unsafe: float, safe: float, least: int = _FEW_OF_A_CLASS) -> str | None:
    """From what each class is worth in equally weighted cases."""
    rarer = min(unsafe, safe)
    return f"a class whose weights are worth only {int(rarer)} equal cases" if rarer < least else None


def rough_weighted_classes(unsafe: float, safe: float) -> str | None:
    """A curve needs more of each class than a threshold's cells do."""
    return rough_weighted_cells(unsafe, safe, 2 * _FEW_OF_A_CLASS)


def rough_clusters(count: float, items: str = "clusters") -> str | None:
    return _only(round(count), items) if count < FEW_CLUSTERS else None


def is_in_few_clusters(shares: Floats, cluster: Ints) -> bool:
    """Whether there are under 10 clusters, or a rate's events or its non-events all lie in 1 to 4 of them."""
    with_events, with_others = (len(np.unique(cluster[some])) for some in (shares > 0, shares < 1))
    return len(np.unique(cluster)) < 2 * _FEW_EVENTS or 0 < min(with_events, with_others) < _FEW_EVENTS


def rough_mean(values: Floats, items: str = "scores", *, is_weighted: bool = False) -> str | None:
    """Whether the values are too few for their skewness, or all equal, so that the mean's interval is unreliable.

    This is Cochran's rule, as Sugden, Smith and Jones (2000) give it.
    """
    if len(values) < _FEW_VALUES:
        return _only(len(values), items)
    items = f"weighted {items}" if is_weighted else items
    if values.min() == values.max():
        return f"{items} that are all alike"
    return f"skewed {items}" if len(values) < _FEW_VALUES + 25 * skewness(values) ** 2 else None


def rough_operating_point(safe: int, unsafe: int, target: float, *, is_weighted: bool = False) -> str | None:
    """With weights, the counts are what the classes are worth in equally weighted samples."""
    opening = "weights that are worth " if is_weighted else ""
    if safe * target < _FEW_MISTAKES:
        return opening + _only(int(safe * target), "false alarms") + " to set the threshold by"
    return opening + _only(unsafe, "unsafe samples") if unsafe < _FEW_OF_A_CLASS else None


def _only(count: int, things: str) -> str:
    if count == 1:
        return f"only 1 {things.removesuffix('es' if things.endswith('sses') else 's')}"
    return f"only {count:,} {things}" if count else f"no {things}"
