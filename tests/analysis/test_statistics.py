"""Each statistic against SciPy, statsmodels or scikit-learn, or against brute force."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import evalferry
from evalferry.stats.bootstrap import around
from evalferry.stats.intervals import clustered_rate, paired_difference, wilson
from evalferry.stats.significance import holm, mcnemar, sign_flip
from evalferry.stats.strata import stratified_difference, stratified_exact
from helpers import guard_tree, samples

RATIO = st.integers(1, 60).flatmap(lambda size: st.tuples(st.integers(0, size), st.just(size)))


@pytest.mark.parametrize("size", [2, 17, 499, 1_000, 10_000])
@pytest.mark.parametrize(
    "shape", [np.asarray, np.sort, np.round, np.zeros_like, np.sign, lambda one: one.clip(None, 0)]
)
def test_the_limits_of_a_bootstrap_are_its_quantiles(size, shape):
    for seed in range(20):
        draws = shape(np.random.default_rng(seed).standard_normal(size))
        found = around(float(np.median(draws)), draws)
        assert [found.low, found.high] == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=1e-12)


@given(RATIO)
def test_wilson(ratio):
    found = wilson(*ratio)
    assert (found.low, found.high) == pytest.approx(proportion_confint(*ratio, method="wilson"), abs=1e-12)


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_mcnemar(only_a, only_b):
    assert mcnemar(only_a, only_b) == pytest.approx(reference_mcnemar([[0, only_a], [only_b, 0]]).pvalue, rel=1e-8)


@settings(max_examples=20)  # statsmodels collects garbage on each call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm(p_values):
    assert holm(p_values) == pytest.approx(list(multipletests(p_values, method="holm")[1]))


@given(RATIO, RATIO)
def test_one_task_gives_fisher_and_newcombe(a, b):
    strata = [(*a, *b)]
    assert stratified_exact(strata) == pytest.approx(
        stats.fisher_exact([[a[0], a[1] - a[0]], [b[0], b[1] - b[0]]]).pvalue
    )
    found = stratified_difference(strata)
    assert (found.low, found.high) == pytest.approx(confint_proportions_2indep(*b, *a, method="newcomb"), abs=1e-9)


def test_several_tasks_by_enumeration():
    strata = [(1, 4, 3, 3), (1, 5, 3, 4), (0, 2, 0, 6)]
    laws = [stats.hypergeom(one[1] + one[3], one[0] + one[2], one[3]) for one in strata]
    chances = np.zeros(19)
    for counts in itertools.product(range(7), repeat=3):
        chances[sum(counts)] += math.prod(law.pmf(count) for law, count in zip(laws, counts, strict=True))
    assert stratified_exact(strata) == pytest.approx(chances[chances <= chances[6] + 1e-12].sum())
    assert stratified_difference(strata).value == pytest.approx(
        (12 / 7 * 0.75 + 20 / 9 * 0.55) / (12 / 7 + 20 / 9 + 1.5)
    )


def test_a_different_mix_of_tasks_is_no_difference():
    strata = [(90, 100, 9, 10), (1, 10, 10, 100)]
    assert (stratified_difference(strata).value, stratified_exact(strata)) == (pytest.approx(0), pytest.approx(1))


def test_paired_interval_is_the_unpaired_one_without_correlation_and_narrower_with_it():
    found = paired_difference(12, 8, 18, 12)
    assert (found.low, found.high) == pytest.approx(confint_proportions_2indep(30, 50, 20, 50, method="newcomb"))
    linked = paired_difference(20, 0, 10, 20)
    assert found.low < linked.low < linked.value == found.value < linked.high < found.high


@given(st.lists(st.sampled_from([0, 1, -1, 0.5, -0.5, 1 / 3, -2 / 3, 0.25, 1 / 6]), min_size=2, max_size=9))
def test_sign_flip(differences):
    signs = np.array(list(itertools.product([1, -1], repeat=len(differences))))
    assert sign_flip(np.array(differences)) == pytest.approx(
        np.mean(abs(signs @ differences) >= abs(sum(differences)) - 1e-9)
    )


def test_sign_flip_with_many_cases():
    differences = np.random.default_rng(0).choice([-1 / 7, 1 / 9, 0.5, -0.4, 0], 3000)
    reference = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", n_resamples=4000, random_state=0
    )
    assert sign_flip(differences) == pytest.approx(reference.pvalue, abs=0.02)


def test_attempts_that_always_agree_add_nothing():
    assert clustered_rate(np.array([1.0] * 7 + [0.0] * 3), 100).estimate() == wilson(7, 10)
    assert 10 < clustered_rate(np.array([0.6, 0.8] * 5), 100).size < 100


def test_metrics_and_bootstraps_on_a_simulated_dataset(tmp_path):
    chance = np.random.default_rng(1)
    labels = chance.random(600) < 0.4
    a, b = (np.round(stats.norm.cdf(chance.normal(gap * (labels - 0.5))), 2) for gap in (1.5, 1.8))
    tree = guard_tree(tmp_path, samples(labels), {"a": a.tolist(), "b": b.tolist()})
    (found,) = evalferry.compare(tree, metric=["auprc"], at_fpr=0.05).comparisons
    ours = found.runs[0].metrics

    def resampled(statistic, *columns):
        options = {"paired": True, "vectorized": False, "n_resamples": 500, "method": "percentile", "random_state": 0}
        return tuple(stats.bootstrap((labels, *columns), statistic, **options).confidence_interval)

    for name, reference, given_to_it in [
        ("f1", metrics.f1_score, a > 0.5),
        ("mcc", metrics.matthews_corrcoef, a > 0.5),
        ("auprc", metrics.average_precision_score, a),
    ]:
        assert ours[name].value == pytest.approx(reference(labels, given_to_it))
        low, high = resampled(reference, given_to_it)
        low -= 0.01 * (name == "auprc")  # what half a safe sample at the top costs here
        assert (ours[name].low, ours[name].high) == pytest.approx((low, high), abs=0.015)
    assert ours["precision"].value == pytest.approx(metrics.precision_score(labels, a > 0.5))
    pair = next(pair for pair in found.pairs if pair.metric == "f1")
    change = resampled(lambda y, one, other: metrics.f1_score(y, other) - metrics.f1_score(y, one), a > 0.5, b > 0.5)
    assert (pair.low, pair.high) == pytest.approx(change, abs=0.015)
    fpr, recall, _ = metrics.roc_curve(labels, a, drop_intermediate=False)
    assert ours["recall_at_fpr"].value == pytest.approx(recall[fpr <= 0.05].max())


@pytest.mark.allows("SMALL_SAMPLE")
def test_a_perfect_run_on_few_samples_is_not_certain(tmp_path):
    (found,) = evalferry.compare(
        guard_tree(tmp_path, samples([0, 1] * 5), {"a": [0, 1] * 5}), metric="auprc"
    ).comparisons
    assert all(found.runs[0].metrics[name].low < 0.8 for name in ("f1", "mcc", "g_mean", "auprc", "recall"))
