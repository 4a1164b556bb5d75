"""Rates and the confusion matrix, on independent cases, with attempts, and by task."""

import numpy as np

from evalferry.model.metrics import METRICS
from evalferry.stats import bootstrap
from evalferry.stats.classification import Confusion, value_of
from evalferry.stats.intervals import ALPHA, clustered_difference, clustered_rate, paired_difference, wilson
from evalferry.stats.significance import mcnemar, sign_flip
from evalferry.stats.small_samples import FEW_CLUSTERS, rough_cells, rough_share
from evalferry.stats.strata import stratified_difference, stratified_exact
from studies.runs import holds, joint


def proportion(chance, size, rate):
    found = wilson(chance.binomial(size, rate), size)
    yield "coverage: rate", not holds(found, rate), rough_share(found.value, size)


def paired(chance, size, rates, overlap):
    both, only_a, only_b, neither = map(int, chance.multinomial(size, joint(*rates, overlap)))
    warned = any(rough_share((both + only) / size, size) for only in (only_a, only_b))
    yield (
        "coverage: rate, difference",
        not holds(paired_difference(both, only_a, only_b, neither), rates[1] - rates[0]),
        warned,
    )
    if rates[0] == rates[1]:
        yield "false alarms: rate", mcnemar(only_a, only_b) < ALPHA, False


def attempts(chance, cases, most, rate, likeness, gain):
    """Each case has its own rate. `likeness` is the correlation of attempts; run b mends a share `gain` of failures."""
    own = chance.beta(rate * (1 / likeness - 1), (1 - rate) * (1 / likeness - 1), cases)
    tries = chance.integers(2, most + 1, cases)
    a, b = (chance.binomial(tries, one) / tries for one in (own, own + gain * (1 - own)))
    total = int(tries.sum())
    found = [clustered_rate(means, total).estimate() for means in (a, b)]
    warned = [cases < FEW_CLUSTERS or rough_share(one.value, cases) for one in found]
    yield "coverage: rate with attempts", not holds(found[0], rate), warned[0]
    missed = not holds(clustered_difference(a, total, b, total), gain * (1 - rate))
    yield "coverage: rate with attempts, difference", missed, any(warned)
    if not gain:
        yield "false alarms: rate with attempts", sign_flip(b - a) < ALPHA, False


def sessions(chance, tasks, replicates, rates, gain):
    own = np.linspace(*rates, tasks) * (1 - gain)
    sizes = chance.integers(max(1, replicates // 2), replicates + 1, (2, tasks))
    flags = chance.binomial(sizes, [own, own + gain])
    strata = [tuple(map(int, one)) for one in zip(flags[0], sizes[0], flags[1], sizes[1], strict=True)]
    found = [wilson(int(flags[run].sum()), int(sizes[run].sum())) for run in (0, 1)]
    warned = [rough_share(found[run].value, int(sizes[run].sum())) for run in (0, 1)]
    yield "coverage: flag rate", not holds(found[0], np.average(own, weights=sizes[0])), warned[0]
    yield "coverage: flag rate, difference", not holds(stratified_difference(strata), gain), any(warned)
    if not gain:
        yield "false alarms: flag rate", stratified_exact(strata) < ALPHA, False


def guardrails(chance, size, share, quality, loss, reuse):
    """Two models with this recall and FPR, except that b's recall is lower by `loss`."""
    recall, fpr = quality
    chances = np.array([joint(fpr, fpr, 0.6) * (1 - share), joint(recall, recall - loss, 0.6) * share])
    chances = chances[:, ::-1].reshape(2, 2, 2)  # unsafe, a flags, b flags
    cells = chance.multinomial(size, chances.ravel()).reshape(2, 2, 2)
    if not (cells[0].any() and cells[1].any()):
        return

    def confusions(table):
        return [Confusion(one[1, 1], one[1, 0], one[0, 1], one[0, 0]) for one in (table.sum(2), table.sum(1))]

    seen, true = confusions(cells), confusions(chances)
    for name in ("f1", "mcc", "g_mean"):
        formula = METRICS[name].formula
        if (value := value_of(formula, seen[0])) is not None:
            found = bootstrap.around(value, formula(*bootstrap.confusion_weights(seen[0], reuse)))
            yield "coverage: F1, MCC and G-mean", not holds(found, value_of(formula, true[0])), rough_cells(seen[0])
    for name in ("f1", "precision", "mcc", "g_mean") if reuse else ("f1",):
        formula, warned = METRICS[name].formula, any(map(rough_cells, seen))
        if tested := bootstrap.paired_change(formula, cells, reuse):
            missed = not holds(tested[0], value_of(formula, true[1]) - value_of(formula, true[0]))
            title = "F1" if name == "f1" else "precision, MCC and G-mean"
            yield f"coverage: {title}, difference", missed, warned
            if not loss:
                yield f"false alarms: {title}", tested[1] < ALPHA, warned


STUDIES = [
    (proportion, 10_000, {"size": [8, 20, 50, 450, 5000], "rate": [0.02, 0.1, 0.3, 0.5]}),
    (paired, 10_000, {"size": [10, 30, 100, 450], "rates": [(0.5, 0.5), (0.9, 0.9), (0.8, 0.9)], "overlap": [0, 0.8]}),
    (
        attempts,
        2000,
        {"cases": [5, 15, 60], "most": [3, 10], "rate": [0.5, 0.9], "likeness": [0.1, 0.7], "gain": [0, 0.3]},
    ),
    (
        sessions,
        3000,
        {"tasks": [1, 3, 12], "replicates": [4, 20], "rates": [(0.1, 0.1), (0.3, 0.7), (0.05, 0.95)], "gain": [0, 0.2]},
    ),
    (
        guardrails,
        1500,
        {
            "size": [20, 100, 450],
            "share": [0.15, 0.5],
            "quality": [(0.7, 0.2), (0.95, 0.03)],
            "loss": [0, 0.1],
            "reuse": [False, True],
        },
    ),
]
