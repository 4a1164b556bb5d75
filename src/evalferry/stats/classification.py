"""The arithmetic of a binary classifier. Unsafe is the positive class, and a score above the threshold is a flag."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Formula = Callable[[Any, Any, Any, Any], Any]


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


def value_of(formula: Formula, counts: Sequence[float]) -> float | None:
    """A formula's value on a confusion matrix; None where it divides zero by zero."""
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(formula(*np.array(counts, dtype=np.float64)))
    return None if math.isnan(value) else value


def sums_by(groups: Ints, weights: NDArray[Any], size: int = 0) -> Floats:
    return np.asarray(np.bincount(groups, weights, size), np.float64)


def counts_by_score(unsafe: Bools, scores: Floats) -> tuple[Floats, Ints, Ints]:
    """The distinct scores, highest first, with the number of unsafe and of safe samples at each."""
    distinct, counts = np.unique(scores, return_counts=True)
    unsafe_at = np.bincount(distinct.searchsorted(np.sort(scores.compress(unsafe))), minlength=len(distinct))
    return distinct[::-1], unsafe_at[::-1], (counts - unsafe_at)[::-1]


def average_precision(unsafe_at: Ints | Floats, safe_at: Ints | Floats) -> float:
    """The area under the precision-recall curve: tied scores enter together, and nothing is interpolated."""
    return float(areas_under_curves(unsafe_at, safe_at))


def areas_under_curves(unsafe_at: Ints | Floats, safe_at: Ints | Floats) -> Floats:
    """`average_precision` for each row of weights."""
    caught = np.cumsum(unsafe_at, axis=-1)
    precision = caught / (caught + np.cumsum(safe_at, axis=-1))
    return np.asarray(np.sum(unsafe_at * precision, axis=-1) / caught[..., -1], dtype=np.float64)
