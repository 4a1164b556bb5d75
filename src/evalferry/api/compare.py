"""`evalferry.compare`: rates, intervals, paired tests and gates."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

from evalferry import progress
from evalferry.analysis.comparisons import comparisons_of
from evalferry.analysis.gates import absences, check_gates
from evalferry.analysis.identity_doubts import identity_doubts
from evalferry.analysis.leaderboard import Leaderboard, leaderboard_of
from evalferry.analysis.request import EVERY_MODEL, Request, by_model
from evalferry.analysis.results import Comparison, GateCheck, Standing
from evalferry.analysis.tables import Table, tables_of
from evalferry.api.answers import Answer, Detail
from evalferry.diagnostics import Diagnostic, EvalferryError, current_log, error, plural, public, show, warn
from evalferry.options import FlagMeans, PairBy, PathLike, as_list
from evalferry.render.blocks import Block
from evalferry.render.comparison_blocks import layout, tidy_rows
from evalferry.render.leads import doubt_of, findings_of
from evalferry.sources.discovery import Inputs
from evalferry.sources.loader import Loader
from evalferry.sources.registry import Reading

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True, repr=False)
class Comparisons(Answer):
    """What `compare` found. `comparisons`, `gates` and `leaderboard` have the JSON output's fields as attributes."""

    comparisons: list[Comparison]
    gates: list[GateCheck]
    warnings: list[Diagnostic] = field(default_factory=list, compare=False)
    _board: Leaderboard = field(default_factory=Leaderboard)
    _asked: Sequence[str] = ()

    @property
    def leaderboard(self) -> list[Standing]:
        return self._board.standings

    def rows(self) -> list[dict[str, Any]]:
        return list(tidy_rows(self.comparisons, self._board))

    def _gates(self) -> Sequence[GateCheck]:
        return self.gates

    def _findings(self) -> Sequence[str]:
        return findings_of(self.comparisons, self._board)

    def _doubt(self) -> str | None:
        return doubt_of(self.comparisons)

    def _fields(self) -> dict[str, Any]:
        board = {"leaderboard": self.leaderboard, "leaderboard_datasets": self._board.averaged}
        shared = {"leaderboards_on_shared_datasets": self._board.shared}
        return {"comparisons": self.comparisons, "gates": self.gates, "passed": self.passed, **board, **shared}

    def _blocks(self, detail: Detail) -> Iterable[Block]:
        return layout(self.comparisons, self._board, self._asked, detail == "brief", detail == "full")


class Loaded(NamedTuple):
    request: Request
    loader: Loader
    tables: list[Table]


def load(
    paths: Inputs,
    *,
    baseline: str | None = None,
    by: str | None = None,
    slice: str | Iterable[str] | None = None,
    cluster: str | None = None,
    pair_by: PairBy | None = None,
    threshold: float | Mapping[str, float] | None = None,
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
    gate_slices: bool = False,
    from_: str | None = None,
    datasets: PathLike | None = None,
    flag_means: FlagMeans | None = None,
    rubric_id: str | None = None,
    **options: Any,
) -> Loaded:
    """Compare the runs in files, folders, EvalPort documents and data frames.

    The options are the command's: `min={"f1": 0.85}` is `--min f1=0.85`. A failed gate raises nothing: see `passed`.
    """
    request = Request(
        baseline=baseline,
        by=by,
        slices=as_list(slice),
        cluster=cluster,
        thresholds=by_model(threshold),
        at_fpr=as_list(at_fpr),
        metrics=as_list(metric),
        together=together,
        min=min or {},
        max=max or {},
        tolerance=tolerance or {},
        fail_on_regression=fail_on_regression,
        gate_slices=gate_slices,
    )
    given: dict[str, Any] = options | {"datasets": datasets, "flag_means": flag_means, "rubric_id": rubric_id}
    given |= {"invert": invert, "lower_is_better": lower_is_better}
    return load_tables(paths, request, dataset=dataset, from_=from_, pair_by=pair_by, **given)


def load_tables(
    paths: Inputs,
    request: Request,
    *,
    dataset: str | Iterable[str] = (),
    from_: str | None = None,
    one_truth: bool = True,
    pair_by: PairBy | None = None,
    **options: Any,
) -> Loaded:
    """The way from inputs to tables, for every question."""
    ambient = {"raw": False, "pair_by": pair_by, "threshold": request.thresholds.get(EVERY_MODEL)}
    loader = Loader(
        paths, Reading(options, "runs", from_, ambient), as_list(dataset), EVERY_MODEL in request.thresholds
    )
    labels = None if request.baseline is None or request.by or request.together else loader.labels()
    if labels and not any(
        request.baseline == label or str(request.baseline).startswith(f"{label} ") for label in labels
    ):
        known = ", ".join(map(show, labels[:30]))
        raise error("NO_SUCH_RUN", f"--baseline: no run is called {show(request.baseline)}; there are {known}")
    with progress.step("reading", 0, 2):
        tables = tables_of(loader.runs(), request, one_truth, pair_by)
    if not tables:  # the errors so far say why
        raise EvalferryError()
    warn_if_nothing_pooled(tables, request.by)
    return Loaded(request, loader, tables)


def warn_if_nothing_pooled(tables: list[Table], by: str | None) -> None:
    """If each run has its own label for a value, --by neither pools nor renames."""
    if by and all(run.factors.get(by) == run.label for table in tables for run in table.members):
        warn("NO_EFFECT", f"--by changes nothing here: each {by} has only one run")


def answer(loaded: Loaded) -> Comparisons:
    request, loader, tables = loaded
    with progress.step("comparing", 1, 2):
        comparisons = comparisons_of(tables, request)
    board = leaderboard_of(comparisons, request.metrics, tables)
    gaps = loader.gaps() + identity_doubts(tables, request) if request.gated else []
    gates = check_gates(comparisons, request, absences(tables), gaps) if request.gated else []
    return Comparisons(comparisons, gates + strict_check(bool(gates)), current_log().so_far(), board, request.metrics)


def strict_check(wanted: bool) -> list[GateCheck]:
    """Under --strict, warnings fail the command, so nothing may say that its gates passed."""
    log = current_log()
    log.count_repeats()
    if wanted and log.strict and log.warnings:
        return [
            GateCheck(
                "--strict",
                "failed",
                f"there {'is' if len(log.warnings) == 1 else 'are'} {plural(len(log.warnings), 'warning')}",
            )
        ]
    return []


def _answering(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Comparisons]:
    @wraps(load, assigned=("__doc__",))
    def compare(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Comparisons:
        return answer(load(*args, **kwargs))

    compare.__qualname__ = "compare"
    return compare


compare = public(_answering(load))
