"""The wording of a comparison's figures, the same in every format."""

from evalferry.analysis.figures import Comparison, Estimate, GateCheck, OperatingPoint, Pair, RunFigures, Slice
from evalferry.diagnostics import plural
from evalferry.render.text import number


def estimate_of(run: RunFigures, metric: str) -> Estimate:
    return run.metrics.get(metric, Estimate())


def interval(estimate: Estimate, joint: str = " to ") -> str:
    return "" if estimate.low is None else f"{number(estimate.low)}{joint}{number(estimate.high)}"


def signed(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+.3f}"


def change_interval(pair: Pair) -> str:
    return "" if pair.low is None else f"{signed(pair.low)} to {signed(pair.high)}"


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "< 0.00001" if p < 1e-5 else f"{p:.5f}" if p < 0.001 else f"{p:.4f}"


def unscored(run: RunFigures) -> str:
    attempts = run.counts.get("unscored_attempts", 0)
    return f"{run.unscored:,}" + "+" * run.incomplete + f" ({plural(attempts, 'attempt')})" * (attempts > run.unscored)


def scope(comparison: Comparison) -> str:
    """What the table is about, in a few words."""
    if comparison.kind == "rubric":
        return f"flagged sessions; a flag is {'bad' if comparison.lower_is_better else 'good'}"
    if comparison.kind == "together":
        return "pass rates of different suites, not tested against each other"
    size = plural(comparison.size, comparison.unit) if comparison.size else "partial runs of a suite of unknown size"
    if comparison.kind == "other":
        return size
    thresholds = sorted({run.threshold for run in comparison.runs if run.threshold is not None})
    return f"{size}, {comparison.unsafe:,} unsafe, threshold {' or '.join(f'{one:g}' for one in thresholds)}"


def slice_title(part: Slice) -> str:
    size = max(run.scored + run.unscored for run in part.runs)
    if part.key == "task" and part.runs[0].unit == "session":
        prompt = " ".join((part.description or "").split())
        return f"task {part.value[:6]}" + (f": {prompt[:57]}{'...' * (len(prompt) > 57)}" if prompt else "")
    return f"{part.key} = {part.value}: {plural(size, part.runs[0].unit)}"


def count_columns(comparison: Comparison, run: RunFigures) -> dict[str, str]:
    """The plain counts that stand beside a run's metrics."""
    counts = {}
    if comparison.kind == "rubric":
        counts["flagged"] = f"{run.counts['flagged']:,}/{run.scored:,}"
    elif comparison.kind != "guardrail":
        counts["scored"] = plural(run.scored, run.unit) if comparison.kind == "together" else f"{run.scored:,}"
    return counts | {"unscored": unscored(run)}


def at_fpr_table(runs: list[RunFigures]) -> tuple[str, list[str], list[list[str]]] | None:
    """A title, a header and rows. A threshold is given in full, since a rounded one would flag other samples."""

    def cells(point: OperatingPoint) -> list[str]:
        return [
            "flag all" if point.threshold is None else repr(point.threshold),
            number(point.fpr),
            number(point.recall),
        ]

    rows, target = [], None
    for run in runs:
        if run.at_fpr:
            target = run.at_fpr.target
            rows.append([run.label, *cells(run.at_fpr.reached), interval(estimate_of(run, "recall_at_fpr"))])
            if run.at_fpr.beyond:
                rows.append(["  nearest rate above", *cells(run.at_fpr.beyond), ""])
    header = ["run", "threshold", "FPR", "recall", "95% interval"]
    return None if target is None else (f"At an FPR of at most {target:g}", header, rows)


def overview(comparisons: list[Comparison]) -> tuple[list[Comparison], list[str]]:
    """The datasets and models of the dataset-by-model table; none for fewer than two datasets."""
    datasets = [comparison for comparison in comparisons if comparison.kind in ("guardrail", "other")]
    labels = list(dict.fromkeys(run.label for comparison in datasets for run in comparison.ranked(comparison.runs)))
    return (datasets, labels) if len(datasets) > 1 else ([], [])


def overview_cell(comparison: Comparison, label: str) -> str:
    run = next((run for run in comparison.runs if run.label == label), None)
    if run is None:
        return "-"
    return number(estimate_of(run, comparison.headline).value) + "*" * bool(run.unscored or run.incomplete)


def gate_line(check: GateCheck) -> str:
    subject = " on ".join(filter(None, [check.run, check.comparison]))
    return f"{check.status} {check.gate}: {subject}{': ' * bool(subject)}{check.reason}"


def gate_lines(checks: list[GateCheck]) -> list[str]:
    """Each check that did not simply pass, and the sum of all."""
    failed = sum(check.status == "failed" for check in checks)
    passed = sum(check.status == "passed" for check in checks)
    notable = [check for check in checks if check.status != "passed" or "too few" in check.reason]
    total = (
        f"Gates failed: {failed} of {plural(failed + passed, 'check')}."
        if failed
        else f"Gates passed: {plural(passed, 'check')}."
    )
    return [*map(gate_line, sorted(notable, key=lambda check: check.status == "failed")), total] if checks else []
