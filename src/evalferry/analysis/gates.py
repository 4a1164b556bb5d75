"""Gates for CI: which tables, slices and runs each one covers. A gate that covers nothing fails."""

from collections.abc import Iterable, Iterator, Sequence

from evalferry.analysis.gate_checks import Part, check_bound, check_regressions, check_tolerance, check_unscored
from evalferry.analysis.gate_rules import GateRule, matches
from evalferry.analysis.request import UNSCORED, Request
from evalferry.analysis.results import Comparison, GateCheck
from evalferry.analysis.tables import Table
from evalferry.diagnostics import some_of

_REGRESSION = "--fail-on-regression"


def _needed(labels: Iterable[str], twins: dict[str, str], request: Request) -> set[str]:
    """The runs whose data must be whole: the candidates, and the baselines that a gate tests them against."""
    held = set(filter(request.is_candidate, labels))
    if not (request.gates_on_baseline and request.baseline):
        return held
    return held | {request.baseline} | {twins[label] for label in held if label in twins}


def absences(tables: Sequence[Table], request: Request | None = None) -> list[tuple[str, str, str]]:
    """Runs that lack a table which a rival has, as (table, run, rival). Rivals are runs that share some table."""
    needed: set[str] = set()
    for table in tables:
        labels = _needed((run.label for run in table.runs), table.twins.of if table.twins else {}, request or Request())
        needed |= {run.rival or run.label for run in table.runs if run.label in labels}
    present = {table: dict.fromkeys(run.rival or run.label for run in table.runs) for table in tables}
    rivals: dict[str, set[str]] = {}
    for members in present.values():
        for member in members:
            rivals.setdefault(member, set()).update(members)
    return [
        (table.name, who, rival)
        for table, members in present.items()
        if not (table.runs[0].group and table.runs[0].group.optional)
        for who, theirs in rivals.items()
        if who in needed
        and who not in members
        and (rival := next((member for member in members if member in theirs), None))
    ]


def check_gates(
    comparisons: list[Comparison],
    request: Request,
    lacking: Sequence[tuple[str, str, str]] = (),
    gaps: Sequence[str] = (),
) -> list[GateCheck]:
    """`lacking` are the `absences`, and `gaps` say what is wrong with the inputs."""
    if not request.gated:
        return []
    labels = list(dict.fromkeys(run.label for comparison in comparisons for run in comparison.runs))
    checks = [
        GateCheck(f"--candidate {pattern}", "failed", f"no run matches; there are {some_of(labels, 10)}")
        for pattern in request.candidates
        if not any(matches(label, pattern) for label in labels)
    ]
    gates: list[tuple[str, GateRule | None]] = [(rule.name, rule) for rule in request.rules]
    gates += [(_REGRESSION, None)] if request.fail_on_regression else []
    for gate, rule in gates:
        found = [one for comparison in comparisons for one in _checks(gate, rule, comparison, request)]
        if all(one.status == "skipped" for one in found):
            found.append(GateCheck(gate, "failed", _why_unchecked(rule, comparisons, request)))
        checks += found
    allowance = f"--max {UNSCORED}={request.max.get(UNSCORED, 0):.0f}"
    for table, who, rival in lacking:
        reason = f"it has no results here, unlike {rival}; --dataset picks the datasets to check"
        checks.append(GateCheck(gates[0][0] if gates else allowance, "failed", reason, table, who))
    for comparison in comparisons:
        needed = _needed((run.label for run in comparison.runs), comparison.twins, request)
        checks += [
            check_unscored(allowance, comparison, run, request) for run in comparison.runs if run.label in needed
        ]
    return checks + [GateCheck("inputs", "failed", gap) for gap in gaps]


def _checks(gate: str, rule: GateRule | None, comparison: Comparison, request: Request) -> Iterator[GateCheck]:
    """One gate's checks of one comparison. The gate without a rule is --fail-on-regression."""
    held = [run.label for run in comparison.runs if request.is_candidate(run.label)]
    held = list(filter(rule.covers_run, held)) if rule else held
    if not held or (rule and not rule.covers_dataset(comparison.name)):
        return
    whole = Part(gate, comparison, comparison.runs, comparison.pairs, comparison.defined, held)
    slices = [
        Part(gate, comparison, one.runs, one.pairs, one.defined, held, slice=(one.key, one.value))
        for one in comparison.slices
    ]
    if rule and rule.slice:
        parts = [part for part in slices if part.slice == rule.slice]
        if not parts:
            yield whole.skipped(f"no case here has {'='.join(rule.slice)}")
        elif rule.metric not in parts[0].defined:
            yield parts[0].skipped(f"{comparison.title_of(rule.metric)} is undefined here")
    else:
        parts = [whole, *(part for part in slices if _is_gated_slice(part, request))]
    for part in parts:
        if rule is None:
            yield from check_regressions(part, request)
        elif rule.limit == "tolerance":
            yield from check_tolerance(part, rule.metric, allowed=rule.value)
        else:
            yield from check_bound(part, rule.metric, rule.value, is_min=rule.limit == "min", gate_on=request.gate_on)


def _is_gated_slice(part: Part, request: Request) -> bool:
    return request.gate_slices and part.slice is not None and part.slice[0] in request.slices


def _why_unchecked(rule: GateRule | None, comparisons: list[Comparison], request: Request) -> str:
    """The reason that a gate fails which has checked nothing."""
    if rule is not None:
        covered = [one for one in comparisons if rule.covers_dataset(one.name)]
        if not covered:
            return f"no dataset matches; there are {some_of([one.name for one in comparisons], 10)}"
        labels = list(
            dict.fromkeys(run.label for one in covered for run in one.runs if request.is_candidate(run.label))
        )
        if labels and not any(map(rule.covers_run, labels)):
            return f"no run matches, among {some_of(labels, 10)}"
        slices = dict.fromkeys((part.key, part.value) for one in covered for part in one.slices)
        if rule.slice and rule.slice not in slices:
            values = [value for key, value in slices if key == rule.slice[0]]
            return f"no slice matches; {rule.slice[0]} has {some_of(values, 10) or 'no value there'}"
    return "nothing is left to check"
