"""Says when figures lie where `benchmarks/calibration.py` finds their intervals or tests short of the mark."""

from evalferry.analysis.cases import proportions
from evalferry.analysis.figures import Comparison, RunFigures
from evalferry.classification import Confusion
from evalferry.diagnostics import warn
from evalferry.metricnames import TITLES

_FEW_EVENTS = 5
_FEW_MISTAKES = 10
_FEW_OF_A_CLASS = 30
_FEW_CLUSTERS = 15


def is_rough(run: RunFigures, metric: str) -> bool:
    """Whether this run's interval for the metric may hold the truth less than 93% of the time."""
    estimate = run.metrics.get(metric)
    if estimate is None or estimate.value is None or estimate.low is None:
        return False
    if "unscored_attempts" in run.counts and run.scored < _FEW_CLUSTERS:
        return True
    size = run.scored
    if metric not in ("pass_rate", "flag_rate"):
        counts = Confusion(*(run.counts[cell] for cell in Confusion._fields))
        ratio = proportions(counts).get("recall" if metric == "recall_at_fpr" else metric)
        if ratio is None:
            return min(counts.unsafe, counts.safe) < _FEW_OF_A_CLASS or counts.fn + counts.fp < _FEW_MISTAKES
        size = ratio[1]
    return size < 2 * _FEW_EVENTS or 0 < min(estimate.value, 1 - estimate.value) * size < _FEW_EVENTS - 1e-9


def warn_of_small_samples(comparison: Comparison) -> None:
    rough = {
        run.label: names
        for run in comparison.runs
        if (names := [TITLES[metric] for metric in comparison.columns if is_rough(run, metric)])
    }
    places = [f"{label} ({', '.join(names)})" for label, names in rough.items()]
    places = places[:3] + [f"{len(places) - 3} more runs"] * (len(places) > 3)
    if any(is_rough(run, metric) for part in comparison.slices for run in part.runs for metric in comparison.columns):
        places.append("some slices")
    if places:
        warn(
            "SMALL_SAMPLE",
            f"{comparison.name}: with so few events, intervals may be too narrow for {', '.join(places)}",
        )
