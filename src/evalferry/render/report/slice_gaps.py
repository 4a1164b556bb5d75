"""The slices that the page lets a reader sort and open: each one's best and worst run, and its cases."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalferry.analysis.results import Comparison, Slice
from evalferry.analysis.tables import Table


def _listed(table: Table, comparison: Comparison | None) -> list[Slice]:
    """Sessions have a view by task already."""
    parts = comparison.slices if comparison else []
    return [part for part in parts if not (table.is_stratified and part.key == "task")]


def slice_data(table: Table, comparison: Comparison | None) -> dict[str, Any]:
    """`usual` is the metric that a slice shows until the reader chooses one."""
    parts = _listed(table, comparison)
    if comparison is None or not parts:
        return {"slices": [], "sliceMetrics": {}}
    is_chosen = comparison.foremost != comparison.headline
    usual = {key: comparison.foremost if is_chosen else comparison.metric_of_slices(key) for key in comparison.slice_keys}
    names = dict.fromkeys([*usual.values(), *comparison.columns])
    slices = [
        {
            "key": part.key,
            "value": part.value,
            "size": len(table.slices[part.key, part.value]),
            "usual": usual[part.key],
            "ends": {name: _ends(part, name, lower_is_better=name in comparison.lower_is_better) for name in names},
        }
        for part in parts
    ]
    metrics = {
        name: {"title": comparison.title_of(name), "lowerIsBetter": name in comparison.lower_is_better}
        for name in names
        if any(run.estimate(name).value is not None for part in parts for run in part.runs)
    }
    return {"slices": slices, "sliceMetrics": metrics}


def _ends(part: Slice, metric: str, *, lower_is_better: bool) -> dict[str, Any] | None:
    """The best and the worst value, each with the runs that have it. None if no run has a value."""
    values = {run.label: value for run in part.runs if (value := run.estimate(metric).value) is not None}
    if not values:
        return None
    ordered = sorted(values.values(), reverse=not lower_is_better)

    def end(value: float) -> dict[str, Any]:
        labels = [label for label, own in values.items() if own == value]
        return {"value": value, "run": labels[0], "ties": len(labels) - 1}

    return {
        "best": end(ordered[0]),
        "worst": end(ordered[-1]),
        "runs": len(values),
        "hasUnscored": any(run.unscored_trials or run.incomplete for run in part.runs),
    }


def slices_of_cases(table: Table, comparison: Comparison | None, positions: Sequence[int]) -> dict[int, list[int]]:
    """For the cases at these positions, the numbers of the slices that each is in."""
    found: dict[int, list[int]] = {}
    wanted = np.zeros(len(table.cases.ids), np.bool_)
    wanted[list(positions)] = True
    for number, part in enumerate(_listed(table, comparison)):
        members = table.slices[part.key, part.value]
        for position in members[wanted[members]].tolist():
            found.setdefault(position, []).append(number)
    return found
