"""Where `benchmarks/calibration.py` finds that an interval may hold the truth less than 93% of the time."""

from evalferry.stats.classification import Confusion, Floats
from evalferry.stats.mean_intervals import skewness

FEW_CLUSTERS = 15
_FEW_EVENTS = 5
_FEW_MISTAKES = 10
_FEW_OF_A_CLASS = 30
_FEW_VALUES = 30


def rough_share(value: float, size: int) -> bool:
    return size < 2 * _FEW_EVENTS or 0 < min(value, 1 - value) * size < _FEW_EVENTS - 1e-9


def rough_cells(counts: Confusion) -> bool:
    return min(counts.unsafe, counts.safe) < _FEW_OF_A_CLASS or counts.fn + counts.fp < _FEW_MISTAKES


def rough_mean(values: Floats) -> bool:
    """Cochran's rule, as Sugden, Smith and Jones (2000) give it; and values that show no spread."""
    return len(values) < _FEW_VALUES + 25 * skewness(values) ** 2 or values.min() == values.max()


def rough_operating_point(safe: int, unsafe: int, target: float) -> bool:
    return safe * target < _FEW_MISTAKES or unsafe < _FEW_OF_A_CLASS
