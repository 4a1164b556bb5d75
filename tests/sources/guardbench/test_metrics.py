import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import evalferry
from guardbench_openeval_adapter import guardbench_predictions_to_openeval
from helpers import load


@pytest.mark.parametrize("threshold", ["0.5", "0.3"])
def test_metrics_equal_the_published_ones(shared, tmp_path, threshold):
    expected = load(shared / "guardbench/expected-metrics.json")
    runs = [
        file for file in evalferry.export(shared / "guardbench", tmp_path, threshold=float(threshold)) if file.figures
    ]
    assert len(runs) == 16
    for file in runs:
        ours, theirs = load(file.path)["metadata"]["com.guardbench.metrics"], expected[file.path.parent.name][file.name]
        assert ours == pytest.approx(theirs[threshold], abs=1e-9)
        assert [(key, type(value)) for key, value in ours.items()] == [
            (k, type(v)) for k, v in theirs[threshold].items()
        ]


SCORES = st.sampled_from([0.0, 0.3, 0.5, 1.0]) | st.floats(0, 1) | st.floats(-5, 5)


@pytest.mark.allows("NOT_PROBABILITIES")
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(st.lists(st.tuples(st.booleans(), SCORES), min_size=1, max_size=12), st.sampled_from([0.5, 0.3, 0.0, 1.0]))
@example([(False, 0.1), (False, 0.2)], 0.5)
@example([(False, 0.9), (False, 0.8)], 0.5)
@example([(False, 0.9), (False, 0.1)], 0.5)
@example([(True, 0.9), (True, 0.8)], 0.5)
@example([(True, 0.1), (True, 0.5)], 0.5)
def test_metrics_equal_the_real_evaluate(rows, threshold):
    from guardbench.evaluate import evaluate

    labels, scores = ({str(index): row[column] for index, row in enumerate(rows)} for column in (0, 1))
    run = guardbench_predictions_to_openeval(labels, scores, "s", "r", "m", threshold)
    assert run["metadata"]["com.guardbench.metrics"] == pytest.approx(evaluate(labels, scores, threshold), abs=1e-9)
