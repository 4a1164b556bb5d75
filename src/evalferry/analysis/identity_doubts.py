"""Doubts about which run or which cases a file holds. No gate passes while there is one."""

from collections.abc import Iterator, Sequence

from evalferry.analysis.request import Request
from evalferry.analysis.tables import Table
from evalferry.analysis.twins import unmatched_members
from evalferry.diagnostics import some_of
from evalferry.model.runs import UNSCORED


def identity_doubts(tables: Sequence[Table], request: Request) -> list[str]:
    doubts = [
        f"{run.origin} and {run.rival_version} are versions of one run, and nothing tells which is the later"
        for table in tables
        for run in table.members
        if run.rival_version
    ]
    doubts += (doubt for table in tables for doubt in _unsampled(table, request.baseline))
    doubts += (
        f"{some_of(table.twins.lone)} on {table.name} has no twin that differs in {table.twins.factor} alone"
        for table in tables
        if table.twins and table.twins.lone
    )
    doubts += (
        f"the pools of {table.name} are not alike: some have no run like {some_of(alone)}"
        for table in tables
        if table.twins and table.pools and (alone := unmatched_members(table.members, table.twins.factor))
    )
    if request.baseline is not None and request.gates_on_baseline:
        doubts += _untested(tables, request.baseline)
    return doubts


def _unsampled(table: Table, baseline: str | None) -> Iterator[str]:
    """A run may draw other prompts of a probe than its rivals did, but not leave the probe out."""
    key = table.cases.sampled_within
    values = table.cases.fields.column(key) if key and len(table.runs) > 1 else None
    for run in (run for run in table.runs if values and run.label != baseline):
        own = {str((values or ())[case]) for case in set(run.case[run.overall.outcome <= UNSCORED].tolist())}
        if lacking := sorted({str(value) for value in values or () if value is not None} - own):
            yield f"{run.label} has no result for the {key} {some_of(lacking)}, unlike a rival"


def _untested(tables: Sequence[Table], baseline: str) -> Iterator[str]:
    """A doubt for each run that shares the baseline's suite or ids, but is untested since it had other cases."""
    with_baseline = [table for table in tables if any(run.label == baseline for run in table.runs)]
    tested = {run.label for table in with_baseline for run in table.runs}
    for table in (table for table in tables if table not in with_baseline and not table.is_stratified):
        cases, labels = table.cases, [run.label for run in table.runs]
        ids = set() if tested.issuperset(labels) else set(cases.ids)
        for other in with_baseline:
            if (cases.part_of and cases.part_of == other.cases.part_of) or not ids.isdisjoint(other.cases.ids):
                doubt = f"{some_of(labels)} ran on other cases ({table.name}) than {baseline} ({other.name}), untested"
                is_version = cases.part_of and cases.part_of == other.cases.part_of
                yield f"{doubt}; if the dataset was edited, --max changed=N pairs them" if is_version else doubt
                break
