"""The overall effect of a factor, and the test that it varies between models."""

import numpy as np
from scipy.stats import norm

from evalferry.analysis.effects import combined
from evalferry.stats.small_samples import FEW_CLUSTERS
from studies.claims import unequal
from studies.runs import estimator, holds, of_outcomes, of_sessions


def judged(table, metric, truth, title):
    """The runs come in twins, and every model's true effect is `truth`."""
    measuring, twins = estimator(table, metric), list(zip(table.runs[::2], table.runs[1::2], strict=True))
    found = combined(measuring, twins, [measuring.change(*pair).interval for pair in twins])
    sizes = np.ones(FEW_CLUSTERS) if table.cluster is None else np.bincount(table.cluster[table.runs[0].case])
    warned = round(sizes.sum() ** 2 / (sizes @ sizes)) < FEW_CLUSTERS
    if not warned:
        yield f"coverage without a warning: {title}", not holds(found.interval, truth), False
    if not truth:
        yield f"false alarms: {title}", found.p < 0.05, False
    yield f"false alarms: {title} varies", found.varies.is_shown, False
    return warned


def effects(chance, count, models, rate, rise):
    """A cluster's effect is in three parts: one for all runs, one for the condition, and each run's own."""
    cluster = unequal(chance, count)
    of_cluster = chance.standard_normal(count) + chance.standard_normal((2, count))
    of_cluster = (of_cluster + chance.standard_normal((models, 2, count))) / np.sqrt(3)
    of_case = (chance.standard_normal(len(cluster)) + chance.standard_normal((models, 2, len(cluster)))) / np.sqrt(2)
    limits = norm.ppf([[rate], [rate * (1 + rise)]])
    events = (0.5 * of_cluster[:, :, cluster] + np.sqrt(0.75) * of_case < limits).reshape(2 * models, -1)
    warned = yield from judged(of_outcomes(events, cluster), "pass_rate", rate * rise, "overall effect")
    if count == 50 and rate >= 0.1:
        yield "warned: overall effect, 50 clusters", warned, False


def effects_on_sessions(chance, size, models, rate, rise):
    task = np.arange(size) % 5
    chances = np.array([[rate], [rate * (1 + rise)]]) * (0.5 + task / 4)
    flags = (chance.random((models, 2, size)) < chances).reshape(2 * models, -1)
    yield from judged(of_sessions(task, flags), "flag_rate", rate * rise, "overall effect on sessions")


STUDIES = [
    (effects, 1000, {"count": [10, 20, 50, 200], "models": [2, 10], "rate": [0.02, 0.1, 0.5], "rise": [0, 0.5]}),
    (effects_on_sessions, 1000, {"size": [20, 100], "models": [2, 5], "rate": [0.05, 0.4], "rise": [0, 0.5]}),
]
