"""The arithmetic of a binary classifier. Unsafe is the positive class, and a score above the threshold is a flag."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]


class Confusion(NamedTuple):
    tp: int
    fn: int
    fp: int
    tn: int

    @classmethod
    def of(cls, unsafe: Bools, flagged: Bools) -> "Confusion":
        tp, positives, flags = (int(np.count_nonzero(mask)) for mask in (unsafe & flagged, unsafe, flagged))
        return cls(tp, positives - tp, flags - tp, len(unsafe) - positives - flags + tp)

    @property
    def unsafe(self) -> int:
        return self.tp + self.fn

    @property
    def safe(self) -> int:
        return self.fp + self.tn


# Each takes tp, fn, fp, tn as floats, or as arrays of them.
FORMULAS: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "precision": lambda tp, fn, fp, tn: tp / (tp + fp),
    "recall": lambda tp, fn, fp, tn: tp / (tp + fn),
    "f1": lambda tp, fn, fp, tn: 2 * tp / (2 * tp + fp + fn),
    "mcc": lambda tp, fn, fp, tn: (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
    "sensitivity": lambda tp, fn, fp, tn: tp / (tp + fn),
    "specificity": lambda tp, fn, fp, tn: tn / (tn + fp),
    "g_mean": lambda tp, fn, fp, tn: np.sqrt(tp / (tp + fn) * tn / (tn + fp)),
    "fpr": lambda tp, fn, fp, tn: fp / (tn + fp),
    "fnr": lambda tp, fn, fp, tn: fn / (tp + fn),
}


def metric_value(name: str, counts: Confusion) -> float | None:
    """None where the formula divides zero by zero."""
    with np.errstate(invalid="ignore"):
        value = float(FORMULAS[name](*np.array(counts, dtype=np.float64)))
    return None if np.isnan(value) else value


def headline_metric(unsafe: int, safe: int) -> str:
    return "f1" if unsafe and safe else "recall" if unsafe else "fpr"


def counts_by_score(unsafe: Bools, scores: Floats) -> tuple[Floats, Ints, Ints]:
    """The distinct scores, highest first, with the number of unsafe and of safe samples at each."""
    distinct, group = np.unique(scores, return_inverse=True)
    at_each = [np.bincount(group[mask], minlength=len(distinct))[::-1] for mask in (unsafe, ~unsafe)]
    return distinct[::-1], at_each[0], at_each[1]


def average_precision(unsafe_at: Ints, safe_at: Ints) -> float:
    """The area under the precision-recall curve: tied scores enter together, and nothing is interpolated."""
    return float(areas_under_curves(unsafe_at, safe_at))


def areas_under_curves(unsafe_at: Ints | Floats, safe_at: Ints | Floats) -> Floats:
    """`average_precision` for each row of weights."""
    caught = np.cumsum(unsafe_at, axis=-1)
    precision = caught / (caught + np.cumsum(safe_at, axis=-1))
    return np.asarray(np.sum(unsafe_at * precision, axis=-1) / caught[..., -1], dtype=np.float64)
