"""`evalferry.report`: one self-contained HTML page."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from evalferry.analysis.details import details_of
from evalferry.analysis.request import By, Request
from evalferry.api.comparing import Comparisons, analyse, loader_for
from evalferry.diagnostics import current_log, public
from evalferry.files.output import Output
from evalferry.options import FlagMeans, PathLike, Paths, as_list
from evalferry.render.page import page


@public
def report(
    paths: Paths,
    out: PathLike,
    *,
    text: bool = True,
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
    """Write the page for what `compare` finds with the same options, and return that.

    Without `text`, the page holds no prompt, conversation, output or reason.
    """
    request = Request(
        baseline, by, slice, threshold, at_fpr, as_list(metric), together, min or {}, max or {}, fail_on_regression
    )
    loader = loader_for(paths, request, dataset, datasets, flag_means, rubric_id)
    tables, found = analyse(loader, request)
    for part in (part for comparison in found.comparisons for part in comparison.slices if not text):
        part.description = None
    details, log = details_of(tables, found.comparisons, text), current_log()
    html = page(found.comparisons, found.gates, details, [*log.errors, *log.warnings], text)
    with Output(loader.inputs()).open(Path(out)) as file:
        file.write(html.encode("utf-8", "replace"))
    return found
