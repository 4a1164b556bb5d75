"""Whether a guardrail's scores are probabilities, and whether a threshold is on their scale."""

import numpy as np

from evalferry.diagnostics import File, warn
from evalferry.model.runs import Floats


def are_probabilities(values: Floats) -> bool:
    usable = values[np.isfinite(values)]
    return bool(usable.min(initial=0) >= 0 and usable.max(initial=1) <= 1)


def warn_of_scale(values: Floats, threshold: float, file: File) -> None:
    if not are_probabilities(values):
        usable = values[np.isfinite(values)]
        span = f"{usable.min():g} to {usable.max():g}"
        warn("NOT_PROBABILITIES", f"scores run from {span}; they are held against {threshold:g} as they are", file)
    elif not 0 <= threshold <= 1:
        warn("THRESHOLD_RANGE", f"scores lie between 0 and 1, but the threshold is {threshold:g}", file)
