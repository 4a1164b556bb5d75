"""In a metric's value, a case with a weight of 2 equals that case twice."""

import numpy as np
import pytest
from pytest import approx

from evalferry.analysis.comparisons import comparisons_of
from evalferry.api.entry import public
from evalferry.api.loading import load
from frames import frame_of, guardrails, table_of

pytestmark = pytest.mark.allows("SMALL_SAMPLE", "UNSCORED")
NAMES = ["f1", "mcc", "auroc", "auprc", "ece", "brier"]


@public
def weighted_table(frame, weight):
    request, _, (table,) = load(frame)
    table.weight = weight.astype(float)
    return comparisons_of([table], request)[0]


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_weight_equals_repeated_cases(attempts):
    label, _, runs = guardrails(40, attempts)
    scores, weight = runs["a"], np.arange(40) % 3 + 1
    scores[:5, 0] = np.nan
    found = weighted_table(frame_of({"a": scores}, "score", label=label), weight).runs[0].metrics
    repeated = table_of({"a": np.repeat(scores, weight, axis=0)}, label=np.repeat(label, weight)).runs[0].metrics
    assert [found[name].value for name in NAMES] == approx([repeated[name].value for name in NAMES])
    for name in ("recall", "f1"):
        assert found[name].bounds == approx(repeated[name].bounds)
