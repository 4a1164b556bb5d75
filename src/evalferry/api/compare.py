"""`evalferry.compare`: rates, intervals, paired tests and gates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from evalferry import progress
from evalferry.analysis import changed_cases
from evalferry.analysis.comparisons import comparisons_of, pairings
from evalferry.analysis.edit_gates import edit_checks
from evalferry.analysis.effects import Effect, effects_of
from evalferry.analysis.gates import absences, check_gates
from evalferry.analysis.identity_doubts import identity_doubts
from evalferry.analysis.leaderboard import Leaderboard, leaderboard_of
from evalferry.analysis.request import GateOn, Request
from evalferry.analysis.results import Comparison, GateCheck, Standing
from evalferry.api.answers import Answer, Detail
from evalferry.api.configuration import with_config
from evalferry.api.entry import public
from evalferry.api.keywords import keywords_of
from evalferry.api.loading import Loaded, load
from evalferry.api.provenance import Provenance, provenance_of
from evalferry.api.second_process import in_halves
from evalferry.diagnostics import Diagnostic, current_log, plural
from evalferry.options import FlagMeans, Format, PairBy, PathLike
from evalferry.render.blocks import Block
from evalferry.render.changed_case_blocks import newly_failing_blocks, newly_failing_lines
from evalferry.render.changes import change_findings, traffic_lines
from evalferry.render.comparison_blocks import layout, tidy_rows
from evalferry.render.leads import doubt_of, findings_of
from evalferry.render.methods import comparison_methods
from evalferry.sources.discovery import Inputs

_MANY_PAIRS = 1000  # fewer take less time than a second process saves


@dataclass(frozen=True, repr=False)
class Comparisons(Answer):
    """What `compare` found. `comparisons`, `gates` and `leaderboard` have the JSON output's fields as attributes."""

    comparisons: list[Comparison]
    gates: list[GateCheck]
    warnings: list[Diagnostic] = field(default_factory=list, compare=False)
    _board: Leaderboard = field(default_factory=Leaderboard)
    _asked: Sequence[str] = ()
    effects: list[Effect] = field(default_factory=list)
    _request: Request = field(default_factory=Request, compare=False)
    _provenance: Provenance | None = field(default=None, compare=False)
    _inputs: changed_cases.Inputs | None = None

    @property
    def methods(self) -> str:
        return comparison_methods(self.comparisons, self._request, self._board, self.effects)

    @property
    def leaderboard(self) -> list[Standing]:
        return self._board.standings

    def rows(self) -> list[dict[str, Any]]:
        return list(tidy_rows(self.comparisons, self._board, self.effects))

    def _gates(self) -> Sequence[GateCheck]:
        return self.gates

    def _findings(self) -> Sequence[str]:
        return [*change_findings(self.comparisons), *findings_of(self.comparisons, self._board, self.effects)]

    def _doubt(self) -> str | None:
        return doubt_of(self.comparisons)

    def _details(self) -> Sequence[str]:
        return [*traffic_lines(self.comparisons), *newly_failing_lines(self.comparisons, self._inputs)]

    def _has_baseline(self) -> bool:
        return any(one.baseline for one in self.comparisons)

    def _case_blocks(self, format: Format) -> Iterable[Block]:
        is_shown = format == "markdown" or self._inputs is not None
        return newly_failing_blocks(self.comparisons, self._inputs) if is_shown else ()

    def _fields(self) -> dict[str, Any]:
        board = {"leaderboard": self.leaderboard, "leaderboard_datasets": self._board.averaged}
        shared = {"leaderboards_on_shared_datasets": self._board.shared, "effects": self.effects}
        return {"comparisons": self.comparisons, "gates": self.gates, "passed": self.passed, **board, **shared}

    def _blocks(self, detail: Detail) -> Iterable[Block]:
        return layout(
            self.comparisons,
            self._board,
            self._asked,
            brief=detail == "brief",
            every_slice=detail == "full",
            effects=self.effects,
        )


@public
def compare(
    paths: Inputs,
    *,
    baseline: str | None = None,
    by: str | None = None,
    worst_over: str | None = None,
    slice: str | Iterable[str] | None = None,
    cluster: str | None = None,
    weight: str | None = None,
    prevalence: float | None = None,
    pair_by: PairBy | None = None,
    threshold: float | Mapping[str, float] | None = None,
    combine: str | Iterable[str] = (),
    at_fpr: float | Iterable[float] | None = None,
    metric: str | Iterable[str] = (),
    invert: str | Iterable[str] = (),
    lower_is_better: str | Iterable[str] = (),
    dataset: str | Iterable[str] = (),
    together: bool = False,
    min: Mapping[str, float] | None = None,
    max: Mapping[str, float] | None = None,
    tolerance: Mapping[str, float] | None = None,
    fail_on_regression: bool = False,
    gate_on: GateOn | None = None,
    gate_slices: bool = False,
    candidate: str | Iterable[str] = (),
    config: PathLike | None = None,
    show_inputs: bool = False,
    from_: str | None = None,
    datasets: PathLike | None = None,
    flag_means: FlagMeans | None = None,
    rubric_id: str | None = None,
    **options: Any,
) -> Comparisons:
    """Compare the runs in files, folders, EvalPort documents and data frames.

    The keywords are the command's options: `min={"f1": 0.85}` is `--min f1=0.85`. The other `options` say how to read
    a source, such as `score_from` for a table. A failed gate raises nothing: see `passed` on the result.
    """
    return answer(load(paths, **with_config(keywords_of(locals(), without=("paths",)))))


def answer(loaded: Loaded) -> Comparisons:
    """Estimate the metrics, test the pairs and check the gates."""
    request, loader, tables = loaded
    is_long = sum(len(pairings(table, request)) * (1 + len(table.slices)) for table in tables) > _MANY_PAIRS
    with progress.step("comparing", 1, 2):
        comparisons = comparisons_of(tables, request, partial(in_halves, is_worth_it=is_long))
    board = leaderboard_of(comparisons, request.metrics, tables)
    inputs = changed_cases.inputs_of_newly_failing(tables, comparisons) if request.show_inputs else None
    gates = gate_checks(comparisons, loaded, absences(tables, request))
    return Comparisons(
        comparisons=comparisons,
        gates=gates,
        warnings=current_log().so_far(),
        _board=board,
        _request=request,
        _provenance=provenance_of(loader, request),
        _asked=request.metrics,
        _inputs=inputs,
        effects=effects_of(tables, comparisons, request),
    )


def gate_checks(comparisons: list[Comparison], loaded: Loaded, absent: list[tuple[str, str, str]]) -> list[GateCheck]:
    """Check the request's gates, if it has any. `absent` is what `absences` found."""
    request, loader, tables = loaded
    if not request.gated:
        return strict_check(False)
    gaps = loader.gaps() + identity_doubts(tables, request)
    gates = check_gates(comparisons, request, absent, gaps)
    gates += edit_checks(tables, comparisons, request, gates)
    return gates + strict_check(bool(gates))


def strict_check(wanted: bool) -> list[GateCheck]:
    """A failed check if `wanted` and --strict has met a warning, so that no output says that the gates passed."""
    log = current_log()
    log.count_repeats()
    if not (wanted and log.strict and log.warnings):
        return []
    count = len(log.warnings)
    reason = f"there {'is' if count == 1 else 'are'} {plural(count, 'warning')}"
    return [GateCheck(gate="--strict", status="failed", reason=reason)]
