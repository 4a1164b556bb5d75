"""Runs made ready to be compared: grouped, aligned, rescored and pooled, with their slices and clusters."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from evalferry.analysis.alignment import aligned
from evalferry.analysis.combinations import combined_runs
from evalferry.analysis.edits import Edit, aligned_across_versions
from evalferry.analysis.groups import grouped, label_now, may_span_versions
from evalferry.analysis.option_parsers import CHANGED
from evalferry.analysis.pools import pooled, pools_of
from evalferry.analysis.request import EVERY_MODEL, Request
from evalferry.analysis.run_labels import label_at, runs_at
from evalferry.analysis.traffic import weights_of
from evalferry.analysis.twins import Twins, factor_and_value, twins_in
from evalferry.analysis.worst_case import worst_cases
from evalferry.diagnostics import error, plural, show, usage_error, warn, warn_of
from evalferry.model.cases import UNKNOWN, Cases
from evalferry.model.runs import ABSENT, Floats, Ints, Run, classified
from evalferry.options import PairBy

MAX_SLICES = 200
NO_VALUE = "(none)"


@dataclass(eq=False)
class Table:
    """Runs on the same cases. `members` are the runs before pooling.

    `cluster` numbers each case's cluster, and `cluster_names` gives each number's value, or None for a lone case.
    `weight` is what each case counts, if not 1. `slices` lists the cases' positions by key and value.
    `edit` is set if the baseline is from another version of the dataset.
    """

    name: str
    cases: Cases
    runs: list[Run]
    members: list[Run]
    cluster: Ints | None = None
    slices: dict[tuple[str, str], Ints] = field(default_factory=dict)
    pools: dict[str, list[Run]] = field(default_factory=dict)
    cluster_names: list[str | None] = field(default_factory=list)
    weight: Floats | None = None
    twins: Twins | None = None
    edit: Edit | None = None

    @property
    def is_stratified(self) -> bool:
        return self.runs[0].design == "stratified"

    def has_baseline(self, baseline: str | None) -> bool:
        return bool(self.twins.of) if self.twins else any(run.label == baseline for run in self.runs)

    @property
    def beyond(self) -> int:
        """The number of cases whose ids are in no run."""
        return (self.cases.size or len(self.cases.ids)) - len(self.cases.ids)

    @cached_property
    def classes(self) -> tuple[int, int]:
        """The number of safe and of unsafe cases, as far as that is known."""
        truth, stated, size = self.cases.truth, self.cases.positives, len(self.cases.ids) + self.beyond
        if truth is None:
            return 0, 0
        safe, unsafe = self._labelled
        return (
            (safe, unsafe)
            if stated is None or self._is_unlabelled
            else (size - max(stated, unsafe), max(stated, unsafe))
        )

    @cached_property
    def _labelled(self) -> tuple[int, int]:
        return int(np.count_nonzero(self.cases.truth == 0)), int(np.count_nonzero(self.cases.truth == 1))

    @property
    def _is_unlabelled(self) -> bool:
        """Whether the dataset itself lacks labels, so that what is not unsafe need not be safe."""
        return self.cases.listed and sum(self._labelled) < len(self.cases.ids)

    def unplaced(self, among: int | None) -> int:
        """How many cases of unknown label may belong to this class."""
        if among is None:
            return self.beyond
        if self.cases.positives is None or self._is_unlabelled:
            return self.beyond + len(self.cases.ids) - sum(self._labelled)
        return self.classes[among] - self._labelled[among]

    def only(self, positions: Ints) -> "Table":
        """The table restricted to these cases, as for a slice."""
        truth = None if self.cases.truth is None else self.cases.truth[positions]
        ids = [self.cases.ids[position] for position in positions.tolist()]
        cases = Cases(name=self.name, unit=self.cases.unit, ids=ids, size=len(ids), truth=truth)
        every, runs = np.arange(len(ids)), []
        for run in self.runs:
            if run.repeats:
                place = np.full(len(self.cases.ids), -1)
                place[positions] = every
                trials = np.flatnonzero(place[run.case] >= 0)
                runs.append(run.take(trials, cases, place[run.case[trials]]))
            else:
                runs.append(run.take(positions, cases, every))
            runs[-1].lacks = 0
        edit = self.edit and replace(
            self.edit, unchanged=self.edit.unchanged[positions], old_truth=None, old_weight=None
        )
        cluster = None if self.cluster is None else self.cluster[positions]
        weight = None if self.weight is None else self.weight[positions]
        return Table(name=self.name, cases=cases, runs=runs, members=runs, cluster=cluster, edit=edit, weight=weight)


def tables_of(
    runs: Sequence[Run], request: Request, one_truth: bool = True, pair_by: PairBy | None = None
) -> list[Table]:
    across_versions = CHANGED in request.max
    if across_versions and not one_truth:
        raise usage_error(f"--max {CHANGED} is for compare, report and plot; an audit has one version of its labels")
    if across_versions and (request.by or request.worst_over):
        raise usage_error(f"--max {CHANGED} needs a single run as the baseline, so not --by or --worst-over")
    baseline = request.baseline
    by_path = runs_at(baseline, runs) if baseline and _may_be_path(baseline, request, runs) else ()
    groups = grouped(runs, pair_by, across_versions=across_versions, apart=by_path)
    named = [run for _, members in groups for run in members]
    labels = list(dict.fromkeys(run.label for run in named))
    request.baseline = request.baseline and _baseline_label(request.baseline, request, named)
    request.thresholds = {label_now(label, named): value for label, value in request.thresholds.items()}
    for label in request.thresholds.keys() - {EVERY_MODEL, *labels}:
        raise error("NO_SUCH_RUN", f"--threshold: no run is called {show(label)}; there are {_some(labels)}")
    tables = []
    for name, members, edit in (
        aligned_across_versions(groups, request.baseline, pair_by, request.weight)
        if across_versions
        else ((name, aligned(name, members, one_truth), None) for name, members in groups)
    ):
        if members := [_rescored(run, request) for run in members]:
            tables.append(Table(name=name, cases=members[0].cases, runs=members, members=members, edit=edit))
    if request.worst_over is not None:
        for table, worst in zip(tables, worst_cases([one.runs for one in tables], request.worst_over), strict=True):
            table.runs = table.members = worst
    if request.by:
        _pool(tables, request.by)
    if request.combine and tables:
        _combine(tables, request.combine)
    if request.baseline is not None and tables:
        _find_baseline(tables, request.baseline, together=request.together)
        if across_versions and not any(
            table.has_baseline(request.baseline) and not table.twins and may_span_versions(table.runs)
            for table in tables
        ):
            warn("NO_EFFECT", f"--max {CHANGED} changes nothing here: it is not for sessions, samples or twins")
    for key in request.slice_keys:
        for table, values in _columns(tables, key, "--slice"):
            table.slices |= {(key, value): some for value, some in _slices(values, key, table.name).items()}
    for table in tables:
        _weigh(table, request.weight)
    if request.cluster:
        for table, values in _columns(tables, request.cluster, "--cluster"):
            table.cluster, table.cluster_names = _clusters(values, request.cluster, table.name)
    return tables


def _baseline_label(given: str, request: Request, runs: Sequence[Run]) -> str:
    label = label_now(given, runs)
    return (_may_be_path(label, request, runs) and label_at(given, runs)) or label


def _may_be_path(baseline: str, request: Request, runs: Sequence[Run]) -> bool:
    """A path stands for the one run that it holds, but only where the text can't be a label or KEY=VALUE."""
    is_made_later = request.by or request.worst_over or baseline in request.combine
    return not (is_made_later or "=" in baseline or any(run.label == baseline for run in runs))


def _weigh(table: Table, key: str | None) -> None:
    if key is None:
        if table.cases.fields.has_weights():
            message = (
                'the column "weight" is not used, so each case counts the same; --weight weight uses it in compare'
            )
            warn_of(table.name, "WEIGHTS_UNUSED", message)
    elif table.is_stratified:
        raise error(
            "INVALID_WEIGHT", f"--weight: the sessions of {table.name} can't be weighted; --dataset leaves them out"
        )
    else:
        table.weight = weights_of(table.cases, key, table.cases.fields.column(key))


def _combine(tables: list[Table], rules: Sequence[str]) -> None:
    added = combined_runs(rules, {table.name: table.runs for table in tables})
    for table in tables:
        runs = added[table.name]
        table.runs, table.members = [*table.runs, *runs], [*table.members, *runs]
        if table.pools:
            table.pools |= {run.label: [run] for run in runs}


def _find_baseline(tables: list[Table], baseline: str, *, together: bool) -> None:
    """It is a run's label; or else KEY=VALUE, which gives each table its twins."""
    runs = [run for table in tables for run in table.runs]
    labels = list(dict.fromkeys(run.label for run in runs))
    if baseline in labels:
        return
    if "=" not in baseline or together:
        raise error("NO_SUCH_RUN", f"--baseline: no run is called {show(baseline)}; there are {_some(labels)}")
    factor, value = factor_and_value(baseline, runs)
    for table in tables:
        table.twins = twins_in(table.name, table.runs, factor, value)


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(show, names[:30])) + (", ..." if len(names) > 30 else "")


def _rescored(run: Run, request: Request) -> Run:
    threshold, old = request.thresholds.get(run.label, request.thresholds.get(EVERY_MODEL)), run.overall
    if threshold is None:
        return run
    if not (run.is_classifier and old.meaning == "positive score" and old.value is not None):
        what = "hard labels" if old.meaning == "verdict" else "not a guardrail's scores"
        warn("NOT_RESCORED", f"--threshold changes nothing here: these are {what}", run.origin)
        return run
    new = classified(old.value, np.asarray(run.cases.truth)[run.case], threshold)
    new.outcome[old.outcome == ABSENT] = ABSENT
    return replace(run, overall=new, measures={name: new if one is old else one for name, one in run.measures.items()})


def _pool(tables: list[Table], by: str) -> None:
    having = [table for table in tables if any(by in run.factors for run in table.members)]
    if not having:
        known = list(dict.fromkeys(name for table in tables for run in table.members for name in run.factors))
        if by not in ("engine", "model"):
            raise error("NO_SUCH_KEY", f"--by: no run has the key {show(by)}; there are {_some(known) or 'none'}")
        warn("NO_EFFECT", f"--by: no run records its {by}, so none is pooled")
    for table in having:
        pool(table, by)


def pool(table: Table, by: str) -> None:
    table.pools = pools_of(table.members, by)
    table.runs = [pooled(label, members, by) for label, members in table.pools.items()]


def _columns(tables: list[Table], key: str, flag: str) -> list[tuple[Table, Sequence[object]]]:
    """The key's values in each table that has it."""
    found = []
    for table in tables:
        values, truth = table.cases.fields.column(key), table.cases.truth
        if values is None and key == "label" and truth is not None:
            values = [None if label == UNKNOWN else "unsafe" if label else "safe" for label in truth.tolist()]
        if values is None and key in ("id", "case"):
            values = table.cases.ids
        if values is not None:
            found.append((table, values))
    if tables and not found:
        known = list(dict.fromkeys(name for table in tables for name in table.cases.fields.names()))
        hint = f"there are {_some(known)}" if known else "are the suites among the paths?"
        raise error("NO_SUCH_KEY", f"{flag}: no case has the key or tag {show(key)}; {hint}")
    having = {table for table, _ in found}
    for table in tables:
        if table not in having:
            warn_of(table.name, "NO_EFFECT", f"{flag} changes nothing here, since no case has {show(key)}")
    return found


def _spelled(value: object) -> str:
    return NO_VALUE if value in (None, "", []) else value if isinstance(value, str) else json.dumps(value, default=str)


def _warn_of_lookalikes(values: Iterable[str], key: str, name: str) -> None:
    """Warns of values that look alike. They may be one value spelt in two ways, or really two."""
    seen: dict[str, str] = {}
    for value in values:
        first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().strip().rstrip("."), value)
        if first != value:
            warn_of(name, "VALUES_ALIKE", f"{show(key)} has both {show(first)} and {show(value)}, which are kept apart")
            return


def _slices(values: Sequence[object], key: str, name: str) -> dict[str, Ints]:
    """The cases' positions for each value. A case with a list of values is in several slices."""
    positions: dict[str, list[int]] = {}
    for position, value in enumerate(values):
        for spelled in dict.fromkeys(map(_spelled, value)) if isinstance(value, list) and value else [_spelled(value)]:
            positions.setdefault(spelled, []).append(position)
    if len(positions) > MAX_SLICES:
        raise error("LIMIT", f"--slice: {show(key)} has {len(positions):,} values in {name}; the limit is {MAX_SLICES}")
    _warn_of_lookalikes(positions, key, name)
    order = positions if key == "task" else sorted(positions, key=lambda value: (value == NO_VALUE, value))
    return {value: np.array(positions[value]) for value in order}


def _clusters(values: Sequence[object], key: str, name: str) -> tuple[Ints, list[str | None]]:
    """Each case's cluster number, and each cluster's name. A case without a value is a cluster of its own."""
    numbers: dict[object, int] = {}
    names = [_spelled(value) for value in values]
    _warn_of_lookalikes(dict.fromkeys(names), key, name)
    if alone := names.count(NO_VALUE):
        warn_of(name, "NO_CLUSTER", f"{plural(alone, 'case')} without {show(key)}, each taken as a cluster of its own")
    cluster = [numbers.setdefault(at if one == NO_VALUE else one, len(numbers)) for at, one in enumerate(names)]
    return np.array(cluster), [one if isinstance(one, str) else None for one in numbers]
