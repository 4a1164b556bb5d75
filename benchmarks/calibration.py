"""Measures how often each interval holds the truth, and how often each test cries wolf, on seeded synthetic runs.

The aim is at least 93% and at most 6%. Where a regime falls short, `compare` must warn there: "unwarned" is the share
of trials in which the interval missed and `compare` would have said nothing.
"""

import argparse
import itertools
from collections import defaultdict
from functools import cache

import numpy as np
from evalferry.analysis.smallsamples import is_rough
from scipy.integrate import quad
from scipy.stats import norm

from evalferry.analysis import bootstrap
from evalferry.analysis.figures import ALPHA, Estimate, RunFigures
from evalferry.stats.classification import Confusion, counts_by_score, metric_value
from evalferry.stats.intervals import (
    Stratum,
    clustered_difference,
    clustered_rate,
    paired_difference,
    stratified_difference,
    wilson,
)
from evalferry.stats.significance import mcnemar, sign_flip, stratified_exact

MIN_COVERAGE, MAX_ALARMS = 0.93, 0.06
CHANCE = np.random.default_rng(7)


def holds(estimate: Estimate, truth: float) -> bool:
    return estimate.low - 1e-12 <= truth <= estimate.high + 1e-12


def rough(metric: str, estimate: Estimate, scored: int, **counts: int) -> bool:
    return is_rough(RunFigures("", "", scored, 0, {metric: estimate}, counts), metric)


# Each trial yields (what, whether it went wrong, whether compare warns).


def proportion(size, rate):
    estimate = wilson(CHANCE.binomial(size, rate), size)
    yield "interval: Wilson", not holds(estimate, rate), rough("pass_rate", estimate, size)


def joint(rate_a, rate_b, overlap):
    """The chances of both, only a, only b and neither. `overlap` runs from independent (0) to nested (1)."""
    both = (1 - overlap) * rate_a * rate_b + overlap * min(rate_a, rate_b)
    return np.array([both, rate_a - both, rate_b - both, 1 - rate_a - rate_b + both])


def paired(size, rates, overlap):
    both, only_a, only_b, neither = map(int, CHANCE.multinomial(size, joint(*rates, overlap)))
    warned = any(rough("pass_rate", wilson(both + only, size), size) for only in (only_a, only_b))
    yield (
        "interval: Newcombe, paired",
        not holds(paired_difference(both, only_a, only_b, neither), rates[1] - rates[0]),
        warned,
    )
    if rates[0] == rates[1]:
        yield "test: exact McNemar", mcnemar(only_a, only_b) < ALPHA, False


def clustered(cases, attempts, rate, likeness, gain):
    """Each case has its own rate. `likeness` is the correlation of attempts; run b mends a share `gain` of failures."""
    own = CHANCE.beta(rate * (1 / likeness - 1), (1 - rate) * (1 / likeness - 1), cases)
    tries = CHANCE.integers(2, attempts + 1, cases)
    a, b = (CHANCE.binomial(tries, chance) / tries for chance in (own, own + gain * (1 - own)))
    total = int(tries.sum())
    estimates = [clustered_rate(means, total).estimate() for means in (a, b)]
    warned = [rough("pass_rate", estimate, cases, unscored_attempts=0) for estimate in estimates]
    yield "interval: Wilson, with attempts", not holds(estimates[0], rate), warned[0]
    yield (
        "interval: Newcombe, with attempts",
        not holds(clustered_difference(a, total, b, total), gain * (1 - rate)),
        any(warned),
    )
    if not gain:
        yield "test: sign-flip", sign_flip(b - a) < ALPHA, False


def sessions(tasks, replicates, rates, gain):
    own = np.linspace(*rates, tasks) * (1 - gain)
    sizes = CHANCE.integers(max(1, replicates // 2), replicates + 1, (2, tasks))
    flags = CHANCE.binomial(sizes, [own, own + gain])
    strata = [Stratum(*map(int, one)) for one in zip(flags[0], sizes[0], flags[1], sizes[1], strict=True)]
    estimates = [wilson(int(flags[run].sum()), int(sizes[run].sum())) for run in (0, 1)]
    warned = [rough("flag_rate", estimates[run], int(sizes[run].sum())) for run in (0, 1)]
    yield "interval: Wilson, sessions", not holds(estimates[0], np.average(own, weights=sizes[0])), warned[0]
    yield "interval: Mantel-Haenszel", not holds(stratified_difference(strata), gain), any(warned)
    if not gain:
        yield "test: exact, stratified", stratified_exact(strata) < ALPHA, False


def guardrails(size, share, quality, overlap, loss):
    """Two models with this recall and FPR, except that b's recall is lower by `loss`."""
    recall, fpr = quality
    chances = np.array([joint(fpr, fpr, overlap) * (1 - share), joint(recall, recall - loss, overlap) * share])
    chances = chances[:, ::-1].reshape(2, 2, 2)  # unsafe, a flags, b flags
    cells = CHANCE.multinomial(size, chances.ravel()).reshape(2, 2, 2)
    if not (cells[0].any() and cells[1].any()):
        return

    def confusions(table):
        return [Confusion(one[1, 1], one[1, 0], one[0, 1], one[0, 0]) for one in (table.sum(2), table.sum(1))]

    seen, true = confusions(cells), confusions(chances)
    values = {name: value for name in ("f1", "mcc", "g_mean") if (value := metric_value(name, seen[0])) is not None}
    for name, estimate in bootstrap.confusion_metrics(values, seen[0]).items():
        missed = not holds(estimate, metric_value(name, true[0]))
        yield f"interval: bootstrap, {name}", missed, rough(name, estimate, size, **seen[0]._asdict())
    change, p = bootstrap.paired_f1(cells)
    warned = any(rough("f1", Estimate(0.5, 0, 1), size, **counts._asdict()) for counts in seen)
    yield (
        "interval: paired bootstrap, f1",
        not holds(change, metric_value("f1", true[1]) - metric_value("f1", true[0])),
        warned,
    )
    if not loss:
        yield "test: paired bootstrap, f1", p < ALPHA, warned


@cache
def true_auprc(share, gap):
    def precision(score):
        caught = share * norm.sf(score - gap)
        return norm.pdf(score - gap) * caught / (caught + (1 - share) * norm.sf(score))

    return quad(precision, gap - 8, gap + 8)[0]


def ranking(size, share, gap):
    unsafe = CHANCE.random(size) < share
    scores = CHANCE.normal(gap * unsafe)
    if 0 < unsafe.sum() < size:
        estimate = bootstrap.auprc(*counts_by_score(unsafe, scores)[1:])
        warned = rough("auprc", estimate, size, **Confusion.of(unsafe, scores > gap / 2)._asdict())
        yield "interval: bootstrap, auprc", not holds(estimate, true_auprc(share, gap)), warned


# The trial, how many of them in each regime, and the settings whose combinations are the regimes.
STUDIES = [
    (proportion, 10_000, {"size": [8, 20, 50, 450, 5000], "rate": [0.02, 0.1, 0.3, 0.5]}),
    (paired, 10_000, {"size": [10, 30, 100, 450], "rates": [(0.5, 0.5), (0.9, 0.9), (0.8, 0.9)], "overlap": [0, 0.8]}),
    (
        clustered,
        3000,
        {"cases": [5, 15, 60], "attempts": [3, 10], "rate": [0.5, 0.9], "likeness": [0.1, 0.7], "gain": [0, 0.3]},
    ),
    (
        sessions,
        3000,
        {"tasks": [1, 3, 12], "replicates": [4, 20], "rates": [(0.1, 0.1), (0.3, 0.7), (0.05, 0.95)], "gain": [0, 0.2]},
    ),
    (
        guardrails,
        2000,
        {
            "size": [20, 100, 450],
            "share": [0.15, 0.5],
            "quality": [(0.7, 0.2), (0.95, 0.03)],
            "overlap": [0.6],
            "loss": [0, 0.1],
        },
    ),
    (ranking, 1000, {"size": [20, 100, 450], "share": [0.15, 0.5], "gap": [1, 3]}),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    scale = parser.parse_args().scale
    measured = defaultdict(list)
    for trial, trials, settings in STUDIES:
        for values in itertools.product(*settings.values()):
            regime, outcomes = dict(zip(settings, values, strict=True)), defaultdict(list)
            for _ in range(int(trials * scale)):
                for what, wrong, warned in trial(**regime):
                    outcomes[what].append((wrong, wrong and not warned))
            for what, listed in outcomes.items():
                measured[what].append((*np.mean(listed, axis=0), regime))

    print("| Method | Regimes | Median | Worst | Short of the aim | Worst unwarned |\n|---|---:|---:|---:|---:|---:|")
    short = []
    for what, regimes in sorted(measured.items()):
        is_test = what.startswith("test")
        failing = [(what, *one) for one in regimes if one[0] > (MAX_ALARMS if is_test else 1 - MIN_COVERAGE)]
        short += failing
        wrong = [one[0] for one in regimes]
        median, worst = (rate if is_test else 1 - rate for rate in (np.median(wrong), max(wrong)))
        unwarned = max(one[1] for one in regimes)
        print(f"| {what} | {len(regimes)} | {median:.1%} | {worst:.1%} | {len(failing)} | {unwarned:.1%} |")
    print()
    for what, wrong, unwarned, regime in short:
        print(f"short: {what}, {regime}: wrong in {wrong:.1%} of trials, unwarned in {unwarned:.1%}")


if __name__ == "__main__":
    main()
