"""Runs of one suite, laid over the same list of cases."""

from dataclasses import dataclass, field

import numpy as np

from evalferry import keys
from evalferry.analysis.request import Request
from evalferry.analysis.runs import CaseRun
from evalferry.casekeys import in_case, keys_of
from evalferry.classification import Bools, Floats, Ints
from evalferry.diagnostics import carrying_on, error, plural, show, warn
from evalferry.evalport.model import SuiteStream, TestCase

_CROWDED_THRESHOLD = 0.02


@dataclass
class Column:
    """One run over all the table's cases. `scores` and `threshold` are a guardrail's."""

    run: CaseRun
    passes: Ints
    tries: Ints
    lost: Ints
    scores: Floats | None = None
    threshold: float | None = None

    @property
    def has_attempts(self) -> bool:
        return bool((self.tries + self.lost).max() > 1)


@dataclass
class CaseTable:
    """`size` may exceed the number of ids, where every run is partial; it is None if nothing tells the suite's size."""

    name: str
    ids: list[str]
    size: int | None
    unsafe: Bools
    unsafe_count: int | None
    columns: list[Column] = field(default_factory=list)
    slice_values: list[object] = field(default_factory=list)
    slice_keys: dict[str, None] = field(default_factory=dict)

    def suite(self) -> SuiteStream | None:
        return _suite_of([column.run for column in self.columns])


def case_table(name: str, runs: list[CaseRun], request: Request) -> CaseTable | None:
    """None if no run is left once those that do not fit the suite have been reported."""
    guardrails = [run.guardrail for run in runs if run.guardrail]
    whole = next((run for run in runs if run.fingerprint and run.guardrail and not run.partial), None)
    suite = _suite_of(runs) if request.slice or (whole is None and len(guardrails) < len(runs)) else None
    known = dict.fromkeys(whole.ids if whole else ())
    values: dict[str, object] = {}
    slice_keys: dict[str, None] = {}
    for batch in suite.batches() if suite else ():
        known |= dict.fromkeys(case.id for case in batch)
        if request.slice:
            values |= {case.id: _slice_value(case, request.slice) for case in batch}
            slice_keys |= dict.fromkeys(keys_of(batch[0].metadata) + ["tags"] * bool(batch[0].tags) if batch else ())
    size = len(known) or max((one.facts.size or 0 for one in guardrails), default=0) or None
    runs = [run for run in runs if not known or _fits(run, known)]
    if not runs:
        return None
    for run in runs if not known else ():
        known |= dict.fromkeys(run.ids)
    if not all(run.partial for run in runs):
        size = size or len(known)
    positions = {case: position for position, case in enumerate(known)}
    table = CaseTable(name, list(known), size and max(size, len(known)), np.zeros(len(known), np.bool_), None)
    labelled = np.zeros(len(known), np.bool_)
    for run in runs:
        with carrying_on(run.origin):
            table.columns.append(_column(run, table, positions, labelled, request.threshold))
    if guardrails:
        stated = max(one.facts.unsafe or 0 for one in guardrails)
        table.unsafe_count = max(stated, int(table.unsafe.sum()))
    if request.slice:
        for run in runs:
            values |= {case: value for case, value in run.slice_values.items() if values.get(case) is None}
        table.slice_values, table.slice_keys = [values.get(case) for case in table.ids], slice_keys
    if len({column.threshold for column in table.columns} - {None}) > 1:
        warn(
            "THRESHOLDS_DIFFER", f"{name}: the runs were exported at different thresholds; --threshold sets one for all"
        )
    return table


def _suite_of(runs: list[CaseRun]) -> SuiteStream | None:
    return next((suite for run in runs if (suite := run.suite())), None)


def _slice_value(case: TestCase, key: str) -> object:
    """A key's value; or for a tag, whether the case has it, or what follows "key:" in it."""
    value = in_case(case, "tags" if key == "tag" else key)
    if value is None and key == "label" and case.metadata and keys.LABEL in case.metadata:
        return "unsafe" if case.metadata[keys.LABEL] else "safe"
    if value is None and case.tags:
        prefixed = [tag[len(key) + 1 :] for tag in case.tags if tag.startswith((f"{key}:", f"{key}="))]
        return "yes" if key in case.tags else prefixed or None
    return value


def _fits(run: CaseRun, known: dict[str, None]) -> bool:
    strangers = [case for case in run.ids if case not in known]
    with carrying_on():
        if strangers:
            count = plural(len(strangers), "id")
            message = f"has {count} that the suite {show(run.suite_id)} lacks (first: {show(strangers[0])})"
            raise error("UNKNOWN_IDS", message, run.origin)
    return not strangers


def _column(
    run: CaseRun, table: CaseTable, positions: dict[str, int], labelled: Bools, threshold: float | None
) -> Column:
    at = np.fromiter(map(positions.__getitem__, run.ids), np.int64, len(run.ids))
    column = Column(run, *np.zeros((3, len(positions)), np.int64))
    column.passes[at], column.tries[at], column.lost[at] = run.passes, run.tries, run.lost
    if run.guardrail is None:
        if threshold is not None:
            warn("NOT_RESCORED", "--threshold changes nothing here: these are not a guardrail's scores", run.origin)
        return column
    clashes = labelled[at] & (table.unsafe[at] != run.guardrail.unsafe)
    if clashes.any():
        message = f"labels {show(run.ids[int(clashes.argmax())])} otherwise than another run of {show(table.name)} does"
        raise error("LABELS_DIFFER", message, run.origin)
    table.unsafe[at], labelled[at] = run.guardrail.unsafe, True
    column.threshold = run.guardrail.facts.threshold if threshold is None else threshold
    column.scores = np.full(len(positions), np.nan)
    column.scores[at] = run.guardrail.scores
    column.passes[at] = (run.tries > 0) & ((run.guardrail.scores > column.threshold) == run.guardrail.unsafe)
    on_it = int(np.count_nonzero(column.scores == column.threshold))
    if on_it > 1 and on_it >= _CROWDED_THRESHOLD * run.tries.sum():
        message = f"{on_it:,} scores of {run.label} are exactly {column.threshold:g}, the threshold, and count as safe"
        warn("ON_THRESHOLD", f"{table.name}: {message}")
    return column
