"""--weight and --prevalence."""

import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics

import evalferry
from helpers import cli

pytestmark = pytest.mark.allows("SMALL_SAMPLE", "WEIGHTS_UNUSED")
OF_VERDICTS = {
    "recall": metrics.recall_score,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "mcc": metrics.matthews_corrcoef,
    "pass_rate": metrics.accuracy_score,
}
OF_SCORES = {"auroc": metrics.roc_auc_score, "brier": metrics.brier_score_loss}


@pytest.fixture
def frame(shared):
    return pd.read_csv(shared / "cases/deployment/t.csv")


def large(frame, **options):
    names = [*OF_VERDICTS, *OF_SCORES, "fpr", "flag_share"]
    return evalferry.compare(frame, score_from=["large"], metric=names, **options).comparisons[0].runs[0].metrics


def test_weighted_figures_equal_scikit_learns(frame):
    found = large(frame, weight="weight")
    for functions, given in ((OF_VERDICTS, frame.large > 0.5), (OF_SCORES, frame.large)):
        for name, function in functions.items():
            assert found[name].value == approx(function(frame.label, given, sample_weight=frame.weight)), name
    assert [found[name].value for name in ("recall", "fpr", "precision")] == approx([0.797, 0.288, 0.604], abs=5e-4)


def test_scaling_the_weights_changes_nothing(frame):
    before, after = large(frame, weight="weight"), large(frame.assign(weight=frame.weight * 1e4), weight="weight")
    for name, one in before.items():
        assert (after[name].value, after[name].low, after[name].high) == approx((one.value, one.low, one.high))


def test_equal_weights_are_no_weights(frame):
    assert large(frame.assign(weight=7), weight="weight") == large(frame)


@pytest.mark.parametrize("options", [{}, {"weight": "weight"}])
def test_precision_at_a_prevalence_follows_bayes_rule(frame, options):
    plain, found = large(frame, **options), large(frame, prevalence=0.005, **options)
    caught, false = 0.005 * plain["recall"].value, 0.995 * plain["fpr"].value
    assert found["precision"].value == approx(caught / (caught + false))
    assert found["flag_share"].value == approx(caught + false)
    assert found["recall"] == plain["recall"]


@pytest.mark.parametrize("weight", ["-1", "", "heavy"])
def test_a_bad_weight_names_its_row(tmp_path, weight):
    path = tmp_path / "t.csv"
    path.write_text(f"id,label,w,score\na,1,1,0.9\nb,0,{weight},0.2\nc,0,3,0.1\n")
    done = cli("compare", path, "--weight", "w")
    assert done.exit_code == 1
    assert "t.csv:3" in done.stderr
    assert "INVALID_WEIGHT" in done.stderr


def test_a_class_without_weight_is_an_error(frame):
    with pytest.raises(evalferry.EvalferryError, match=r"every unsafe sample of .* has a weight of 0"):
        large(frame.assign(weight=1 - frame.label), weight="weight")


@pytest.fixture(params=["tables", "exports"])
def reweighed(request, frame, tmp_path):
    """Two versions. The later one makes light of the 16 attacks that its guardrail misses, and scales all weights."""
    is_missed = (frame.label == 1) & (frame.large <= 0.5)
    later = frame.assign(weight=frame.weight * 3 * (1 - 0.99 * is_missed))
    for name, version in (("fast", frame), ("large", later)):
        (tmp_path / name).mkdir()
        version[["id", "label", "weight", name]].to_csv(tmp_path / name / "t.csv", index=False)
        evalferry.export(tmp_path / name, tmp_path / "exports" / name, score_from=name)
    options = {"weight": "weight", "baseline": "fast", "candidate": "large", "min": {"recall": 0.9}}
    if request.param == "tables":
        return options | {"paths": [tmp_path / "fast", tmp_path / "large"], "score_from": ["fast", "large"]}
    return options | {"paths": tmp_path / "exports"}


def test_files_that_disagree_on_a_weight_are_an_error(reweighed):
    with pytest.raises(evalferry.EvalferryError, match="different weights"):
        evalferry.compare(**reweighed)


@pytest.mark.allows("SMALL_SAMPLE", "WEIGHTS_UNUSED", "PAIRED_BY_ID")
def test_editing_weights_is_no_quiet_way_to_pass(reweighed):
    assert not evalferry.compare(**reweighed, max={"changed": 15}).passed
    answer = evalferry.compare(**reweighed, max={"changed": 16})
    assert answer.passed
    assert answer.comparisons[0].changes.reweighted == 16
    assert "With the old weights, --min recall=0.9 would have failed" in answer.verdict[1]
    assert "Figures are weighted by weight." in answer.verdict


@pytest.mark.parametrize(
    ("size", "metric", "cause"),
    [
        (400, "recall_at_fpr", "weights that are worth only 2 unsafe samples"),
        (400, "recall", "only 2 cases' worth of weight"),
        (16, "recall", "only 8 unsafe samples"),
        (20, "brier", "only 20 scores"),
        (20, "f1", "only 10 safe samples"),
    ],
)
def test_a_small_sample_is_called_weighted_only_if_its_count_is(size, metric, cause):
    """Half the samples are unsafe, and two of those hold nearly all of that class's weight."""
    label = [at % 2 for at in range(size)]
    score = [0.35 * unsafe + at % 7 / 11 for at, unsafe in enumerate(label)]
    weight = [10_000 if at in (1, 3) else 1 for at in range(size)]
    table = {"id": range(size), "label": label, "score": score, "weight": weight}
    found = evalferry.compare(table, weight="weight", metric=metric, at_fpr=0.2)
    assert found.comparisons[0].runs[0].rough_because[metric] == cause
