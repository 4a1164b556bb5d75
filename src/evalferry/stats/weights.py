"""Arithmetic for cases that stand for unequal amounts of traffic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalferry.stats.bootstrap import DRAWS, SEED
from evalferry.stats.classification import Floats


def effective_size(weights: NDArray[Any]) -> float:
    """Kish's: the number of equally weighted items that these are worth."""
    return round(float(weights.sum() ** 2 / (weights @ weights)), 9) if weights.any() else 0.0


def cell_draws(shares: Sequence[NDArray[Any]], weights: Floats, unseen: Sequence[float]) -> list[Floats]:
    """Bayesian bootstrap draws of each cell's total weight. `shares` say how much of each case is in each cell.

    A cell's total is a gamma variate with the mean and variance of a sum of weighted exponentials. Each cell also
    gets half a case of its `unseen` weight, since it may be empty by luck.
    """
    chance, draws = np.random.default_rng(SEED), []
    for share, extra in zip(shares, unseen, strict=True):
        mean, variance = round(weights @ share + extra / 2, 9), round(weights**2 @ share + extra**2 / 2, 9)
        draws.append(chance.gamma(mean**2 / variance, variance / mean, DRAWS) if variance else np.zeros(DRAWS))
    return draws
