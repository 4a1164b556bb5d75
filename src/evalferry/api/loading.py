"""From the inputs of a question to its tables of aligned runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evalferry import progress
from evalferry.analysis.option_parsers import CHANGED
from evalferry.analysis.request import EVERY_MODEL, Request, split_options
from evalferry.analysis.tables import Table, tables_of
from evalferry.diagnostics import EvalferryError, current_log, error, show, warn
from evalferry.evalport.suite_match import RESULTS_SUFFIX
from evalferry.pair_limit import check_pairs
from evalferry.sources.discovery import Inputs
from evalferry.sources.loader import Loader
from evalferry.sources.registry import Reading


class Loaded(NamedTuple):
    request: Request
    loader: Loader
    tables: list[Table]


def load(paths: Inputs, **keywords: Any) -> Loaded:
    """Load the inputs, given any of `compare`'s keywords."""
    request, source_options = split_options("compare", keywords)
    return load_tables(paths, request, source_options, tests_pairs=True)


def load_tables(
    paths: Inputs,
    request: Request,
    source_options: Mapping[str, Any],
    *,
    labellers: Sequence[str] | None = None,
    tests_pairs: bool = False,
) -> Loaded:
    """Read the runs and align them by case. A keyword in `source_options` that no source declares is a TypeError.

    `labellers` are an audit's columns of labels, if any. In an audit, runs and attempts need not agree on a label.
    With `tests_pairs`, a table with too many pairs of runs is refused, by its source if that can tell early.
    """
    options = dict(source_options)
    if request.weight == "weight":
        current_log().answered.add("WEIGHTS_UNUSED")
    only_source = options.pop("from_", None)
    ambient: dict[str, object] = {
        "raw": False,
        "pair_by": request.pair_by,
        "threshold": request.thresholds.get(EVERY_MODEL),
    }
    ambient["versions"] = _versions_to_keep_apart(request) if labellers is None else None
    all_pairs = tests_pairs and request.baseline is None and not request.together
    ambient["pairs"] = "all" if all_pairs and not (request.by or request.worst_over) else "some"
    one_truth = labellers is None
    reading = Reading(options, scope="runs", only=only_source, ambient=ambient | {"labellers": labellers})
    loader = Loader(paths, reading, request.dataset, EVERY_MODEL in request.thresholds)
    _check_baseline(loader, request)
    with progress.step("reading", 0, 2):
        tables = tables_of(loader.runs(), request, one_truth=one_truth, pair_by=request.pair_by)
    if not tables:  # the errors so far say why
        raise EvalferryError()
    _warn_of_unfinished_runs(loader.inputs())
    for table in tables if all_pairs else ():
        check_pairs(table.name, runs=len(table.runs), slices=len(table.slices))
    warn_if_nothing_pooled(tables, request.by)
    return Loaded(request=request, loader=loader, tables=tables)


def _warn_of_unfinished_runs(inputs: Sequence[Path]) -> None:
    """`run` removes a function's journal when it finishes, and a kill leaves the results of the run before."""
    for path in (path for path in inputs if path.name.endswith(RESULTS_SUFFIX)):
        if os.path.exists(journal := path.with_name(f".{path.name.removesuffix(RESULTS_SUFFIX)}.journal")):
            warn(
                "RUN_UNFINISHED", f"these may not be the latest results: the run in {journal.name} is unfinished", path
            )


def _versions_to_keep_apart(request: Request) -> str | None:
    """Tables whose labels differ cannot be joined. Kept apart, they fail a gate that then names --max changed."""
    if CHANGED in request.max:
        return "any"
    return "relabelled" if request.gates_on_baseline else None


def warn_if_nothing_pooled(tables: list[Table], by: str | None) -> None:
    """Warn if --by neither pools nor renames, because each value has one run, which is already named after it."""
    if by and all(run.factors.get(by) == run.label for table in tables for run in table.members):
        warn("NO_EFFECT", f"--by changes nothing here: each {by} has only one run")


def _check_baseline(loader: Loader, request: Request) -> None:
    """Refuse a misspelt baseline before the runs are read, where their labels are known that early."""
    baseline = request.baseline
    if baseline is None or "=" in baseline or request.by or request.worst_over or request.together:
        return
    if baseline in request.combine or os.path.exists(str(baseline)):
        return
    labels = loader.labels()
    if labels and not any(baseline == label or str(baseline).startswith(f"{label} ") for label in labels):
        known = ", ".join(map(show, labels[:30]))
        raise error("NO_SUCH_RUN", f"--baseline: no run is called {show(baseline)}; there are {known}")
