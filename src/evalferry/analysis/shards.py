"""Merges a run that is split over several files, and keeps only the latest of its versions.

A run is a model, a task and its settings, however many files hold it.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from evalferry.analysis.alignment import on_shared_cases
from evalferry.analysis.pools import concatenated
from evalferry.diagnostics import plural, show, warn
from evalferry.model.runs import Run


def whole_runs(name: str, runs: list[Run], apart: Collection[Run] = ()) -> list[Run]:
    """The runs with their shards merged. Runs of one name stay separate if they differ in a setting or share a case.

    Those in `apart` merge only with each other.
    """
    alike: dict[object, list[Run]] = {}
    for run in runs:
        alike.setdefault((_identity(run), run in apart), []).append(run)
    whole = []
    for members in alike.values():
        latest = _latest_versions(members) if len(members) > 1 else members
        whole += _merged(name, latest) if len(latest) > 1 and _are_shards(latest) else latest
    places = {run.origin: place for place, run in reversed(list(enumerate(runs)))}
    places_of_runs = {run: place for place, run in enumerate(runs)}
    return sorted(whole, key=lambda run: places_of_runs.get(run, places[run.origin]))


def _identity(run: Run) -> object:
    factors = {name: value for name, value in run.factors.items() if "shard" not in name.casefold()}
    return run.label, run.variant, run.overall.threshold, frozenset(factors.items()), frozenset(run.controls.items())


def _ids(run: Run) -> set[str]:
    return {run.cases.ids[case] for case in np.unique(run.case).tolist()}


def _are_shards(runs: list[Run]) -> bool:
    ids = [_ids(run) for run in runs]
    has_same_graders = len({frozenset(run.measures) for run in runs if run.measures}) <= 1
    return has_same_graders and len(set().union(*ids)) == sum(map(len, ids))


def _merged(name: str, shards: list[Run]) -> list[Run]:
    laid = on_shared_cases(name, sorted(shards, key=lambda run: (run.run_id, run.origin)))
    if not laid:
        return []
    first = laid[0]
    message = f"{plural(len(laid), 'result set')} of {show(first.label)} have its settings and no case in common"
    warn("SHARDS_MERGED", f"{message}, so they are one run", first.origin)
    attempts = [np.ones(len(run.case), np.int64) if run.attempt is None else run.attempt for run in laid]
    merged = replace(
        concatenated(laid),
        run_id=" ".join(dict.fromkeys(run.run_id for run in laid)),
        attempt=np.concatenate(attempts) if any(run.attempt is not None for run in laid) else None,
        resumed=True,
        factors={
            key: value for key, value in first.factors.items() if all(run.factors.get(key) == value for run in laid)
        },
        source_ids={case: run.source_id(case) for run in laid for case in _ids(run)},
        rival_version=next(filter(None, (run.rival_version for run in laid)), None),
    )
    if first.is_classifier:  # whose overall measure is its grader's
        merged.measures |= {key: merged.overall for key, one in first.measures.items() if one is first.overall}
        merged.cases.listed |= merged.cases.size == len(merged.cases.ids)
    return [merged]


def _latest_versions(runs: list[Run]) -> list[Run]:
    """The runs without their outdated versions. Versions share an id and a start time, but differ in their results."""
    kept: list[Run] = []
    for run in runs:
        other = next((one for one in kept if _are_versions(one, run)), None)
        if other is None:
            kept.append(run)
            continue
        ours, theirs = run.finished(), other.finished()
        if ours is None or theirs is None or ours == theirs:
            run.rival_version = other.origin
            message = f"{other.origin} has other results for the run {show(run.run_id)}"
            warn(
                "UNSURE_VERSION",
                f"{message}, and completed_at does not tell which is later; name only one",
                run.origin,
            )
            kept.append(run)
            continue
        earlier, later = (other, run) if ours > theirs else (run, other)
        message = f"left out: {later.origin} is a later version of {show(run.label)}, by its completed_at"
        warn("SUPERSEDED", message, earlier.origin)
        kept[kept.index(other)] = later
    return kept


def _are_versions(one: Run, other: Run) -> bool:
    if not (one.started and one.run_id) or (one.run_id, one.started) != (other.run_id, other.started):
        return False
    return _ids(one) == _ids(other) and _results(one) != _results(other)


def _results(run: Run) -> dict[str, list[tuple[str, int, str]]]:
    """A run's results by case, in a form that does not depend on their order."""
    ids = run.case_ids()
    found = {}
    for name, measure in {"": run.overall, **run.measures}.items():
        values = [""] * len(ids) if measure.value is None else list(map(repr, measure.value.tolist()))
        found[name] = sorted(zip(ids, measure.outcome.tolist(), values, strict=True))
    return found
