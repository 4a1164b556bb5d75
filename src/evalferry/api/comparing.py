"""`evalferry.compare`: rates, intervals, paired tests and gates."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from evalferry.analysis.comparing import Table, comparisons_of, tables_of
from evalferry.analysis.figures import Comparison, GateCheck
from evalferry.analysis.gates import check_gates
from evalferry.analysis.request import By, Request
from evalferry.analysis.runs import reduce_run
from evalferry.api.loading import Loader
from evalferry.diagnostics import carrying_on, current_log, public
from evalferry.options import (
    DEFAULT_THRESHOLD,
    ExportOptions,
    FlagMeans,
    PathLike,
    Paths,
    as_list,
    as_paths,
    check_choice,
)
from evalferry.render import documents, terminal
from evalferry.render.phrases import gate_lines
from evalferry.render.text import wrapped

Format = Literal["table", "json", "markdown", "latex", "csv"]


@dataclass(frozen=True, repr=False)
class Comparisons:
    """What `compare` found. `comparisons` and `gates` have the fields of the JSON output as attributes."""

    comparisons: list[Comparison]
    gates: list[GateCheck]

    @property
    def passed(self) -> bool:
        """False if any gate failed."""
        return all(check.status != "failed" for check in self.gates)

    def to_dict(self) -> dict[str, Any]:
        """What `compare --format json` prints."""
        listed = {"comparisons": self.comparisons, "gates": self.gates, "passed": self.passed}
        return dict(msgspec.to_builtins(listed))

    def render(self, format: Format = "table", *, all_pairs: bool = False) -> str:
        """The text that the command prints. The terminal view details only the best runs' pairs, unless `all_pairs`."""
        check_choice("format", format, Format)
        if format == "json":
            return json.dumps(self.to_dict(), indent=2, allow_nan=False)
        if format == "table":
            return terminal.view(self.comparisons, all_pairs)
        return documents.FORMATS[format](self.comparisons)

    def __repr__(self) -> str:
        return "\n".join([self.render(), *map(wrapped, gate_lines(self.gates))])

    def _repr_html_(self) -> str:
        from evalferry.render.page import notebook_view

        return notebook_view(self.comparisons, self.gates)


def analyse(loader: Loader, request: Request) -> tuple[list[Table], Comparisons]:
    runs = []
    for loaded in loader.result_sets():
        with carrying_on(loaded.stream.origin):
            runs.append(reduce_run(loaded, request.slice))
    tables = tables_of(runs, request)
    if not tables:
        raise loader.nothing_found()
    comparisons = comparisons_of(tables, request)
    return tables, Comparisons(comparisons, check_gates(comparisons, request, bool(current_log().errors)))


def loader_for(
    paths: Paths,
    request: Request,
    dataset: str | Iterable[str],
    datasets: PathLike | None,
    flag_means: FlagMeans,
    rubric_id: str | None,
) -> Loader:
    threshold = DEFAULT_THRESHOLD if request.threshold is None else request.threshold
    options = ExportOptions(threshold, datasets, flag_means=flag_means, rubric_id=rubric_id, raw=False)
    return Loader(as_paths(paths), options, as_list(dataset), rescored=request.threshold is not None)


@public
def compare(
    paths: Paths,
    *,
    baseline: str | None = None,
    by: By | None = None,
    slice: str | None = None,
    threshold: float | None = None,
    at_fpr: float | None = None,
    metric: str | Iterable[str] = (),
    dataset: str | Iterable[str] = (),
    together: bool = False,
    min: Mapping[str, float] | None = None,
    max: Mapping[str, float] | None = None,
    fail_on_regression: bool = False,
    datasets: PathLike | None = None,
    flag_means: FlagMeans = "bad",
    rubric_id: str | None = None,
) -> Comparisons:
    """Compare the runs in result sets of any tool, and in raw GuardBench and AgentLens folders.

    The options are the command's: `min={"f1": 0.85}` is `--min f1=0.85`. A failed gate raises nothing: see `passed`.
    """
    request = Request(
        baseline, by, slice, threshold, at_fpr, as_list(metric), together, min or {}, max or {}, fail_on_regression
    )
    return analyse(loader_for(paths, request, dataset, datasets, flag_means, rubric_id), request)[1]
