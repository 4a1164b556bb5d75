"""Estimates for K attempts at a case, such as pass@K, from the n attempts that were made."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalferry.stats.classification import Floats


def chance_of_all(events: NDArray[Any], attempts: NDArray[Any], k: NDArray[Any]) -> Floats:
    """For each case, the share of the ways to pick `k` of its attempts in which all are events.

    This is C(events, k) / C(attempts, k), the unbiased estimator of Chen et al. (2021, arXiv:2107.03374). It is 0 with
    fewer than `k` events.
    """
    chance = (events >= k).astype(np.float64)
    mixed = np.flatnonzero((events >= k) & (events < attempts))
    for taken in range(int(k[mixed].max(initial=0))):
        mixed = mixed[k[mixed] > taken]
        chance[mixed] *= (events[mixed] - taken) / (attempts[mixed] - taken)
    return chance
