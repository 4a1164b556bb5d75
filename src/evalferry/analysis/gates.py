"""Gates for CI. None passes for lack of data."""

from collections.abc import Iterator

from evalferry.analysis.figures import Comparison, Estimate, GateCheck, Pair, RunFigures
from evalferry.analysis.request import UNSCORED, Request
from evalferry.diagnostics import plural
from evalferry.metricnames import TITLES

_REGRESSION = "--fail-on-regression"


def check_gates(comparisons: list[Comparison], request: Request, inputs_failed: bool) -> list[GateCheck]:
    checks: list[GateCheck] = []
    for side, bounds in (("min", request.min), ("max", request.max)):
        for metric, bound in bounds.items():
            if metric != UNSCORED:
                gate = f"--{side} {metric}={bound:g}"
                checks += _with_some_data(gate, list(_bound(comparisons, gate, metric, bound, side == "min")))
    if request.fail_on_regression:
        checks += _with_some_data(_REGRESSION, list(_regressions(comparisons, request.baseline or "")))
    if checks or UNSCORED in request.max:
        allowed = request.max.get(UNSCORED, 0)
        checks += [_unscored(comparison, run, allowed) for comparison in comparisons for run in comparison.runs]
        if inputs_failed:
            checks.append(GateCheck("inputs", "failed", "some inputs could not be read, so they were not checked"))
    return checks


def _with_some_data(gate: str, checks: list[GateCheck]) -> list[GateCheck]:
    if all(check.status == "skipped" for check in checks):
        checks.append(GateCheck(gate, "failed", "nothing is left to check"))
    return checks


def _bound(comparisons: list[Comparison], gate: str, metric: str, bound: float, is_min: bool) -> Iterator[GateCheck]:
    title = TITLES[metric]
    for comparison in comparisons:
        if metric not in comparison.defined:
            yield GateCheck(gate, "skipped", f"{title} is undefined here", comparison.name)
            continue
        for run in comparison.runs:
            value = run.metrics.get(metric, Estimate()).value
            if value is None:
                yield GateCheck(gate, "failed", f"its results give no {title}", comparison.name, run.label)
                continue
            holds = value >= bound if is_min else value <= bound
            shown = f"{value:.4f}" if round(value, 4) != round(bound, 4) else repr(value)
            yield GateCheck(gate, "passed" if holds else "failed", f"{title} is {shown}", comparison.name, run.label)
        if comparison.kind == "guardrail":
            for label in _absent(comparison, comparisons):
                yield GateCheck(gate, "skipped", "it has no results here", comparison.name, label)


def _absent(comparison: Comparison, among: list[Comparison]) -> list[str]:
    """The runs that other tables of the kind have, and this one lacks."""
    labels = dict.fromkeys(run.label for other in among if other.kind == comparison.kind for run in other.runs)
    present = {run.label for run in comparison.runs}
    return [label for label in labels if label not in present]


def _regressions(comparisons: list[Comparison], baseline: str) -> Iterator[GateCheck]:
    with_baseline = [comparison for comparison in comparisons if comparison.baseline is not None]
    for comparison in comparisons:
        if comparison.baseline is None:
            yield GateCheck(_REGRESSION, "skipped", f"{baseline} has no results here", comparison.name)
            continue
        absent = _absent(comparison, with_baseline) if comparison.kind != "rubric" else []
        for label in absent:
            reason = f"it has no results here, unlike {baseline}; --dataset picks the datasets to check"
            yield GateCheck(_REGRESSION, "failed", reason, comparison.name, label)
        if not comparison.pairs and not absent:
            yield GateCheck(_REGRESSION, "skipped", f"no run is paired with {baseline}", comparison.name)
        for label in dict.fromkeys(pair.b for pair in comparison.pairs):
            yield from _regression(comparison, label, [pair for pair in comparison.pairs if pair.b == label])


def _regression(comparison: Comparison, label: str, pairs: list[Pair]) -> Iterator[GateCheck]:
    baseline = comparison.baseline
    losses = [
        f"{TITLES[pair.metric]} ({pair.difference:+.3f}, adjusted p = {pair.p_adjusted:.2g})"
        for pair in pairs
        if pair.finding == "worse"
    ]
    untested = [TITLES[pair.metric] for pair in pairs if pair.finding == "untestable"]
    if len(untested) == len(pairs):
        reason = f"too few {comparison.unit}s are shared with {baseline} for any test to show a regression"
        yield GateCheck(_REGRESSION, "failed", reason, comparison.name, label)
        return
    if untested:
        yield GateCheck(
            _REGRESSION, "skipped", f"too few samples to test {', '.join(untested)}", comparison.name, label
        )
    if losses:
        yield GateCheck(
            _REGRESSION, "failed", f"worse than {baseline} in {' and '.join(losses)}", comparison.name, label
        )
    else:
        wide = "; the data are too few to rule it out" * any(pair.finding == "too few to tell" for pair in pairs)
        yield GateCheck(_REGRESSION, "passed", f"not significantly worse than {baseline}{wide}", comparison.name, label)


def _unscored(comparison: Comparison, run: RunFigures, allowed: float) -> GateCheck:
    count = run.counts.get("unscored_attempts", run.unscored)
    found = f"{plural(count, 'attempt' if 'unscored_attempts' in run.counts else run.unit)} unscored"
    fault = None
    if run.incomplete:
        fault = "the run is partial, and without its suite nobody can count what it lacks"
    elif not run.scored:
        fault = "nothing was scored"
    elif count > allowed:
        fault = f"{found}; --max unscored={count} would allow that"
    gate = f"--max {UNSCORED}={allowed:.0f}"
    return GateCheck(gate, "failed" if fault else "passed", fault or found, comparison.name, run.label)
