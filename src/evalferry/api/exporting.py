"""`evalferry.export`: the tools' files to EvalPort."""

from datetime import datetime
from pathlib import Path

from evalferry.diagnostics import carrying_on, current_log, error, public, usage_error
from evalferry.evalport.model import ResultStream, SuiteStream
from evalferry.evalport.writing import write_document
from evalferry.files.names import Names
from evalferry.files.output import Output, Written
from evalferry.options import DEFAULT_THRESHOLD, ExportOptions, FlagMeans, PathLike, Paths, Per, ScoreMode, as_paths
from evalferry.sources import find

SUITE_FILE = "suite.json"
RESULTS_SUFFIX = ".results.json"


def save(document: SuiteStream | ResultStream, path: Path, output: Output) -> Written:
    with output.open(path) as file:
        count = write_document(document, file)
    if isinstance(document, SuiteStream):
        return Written(path, "suite", document.head.id, count)
    return Written(path, "resultset", document.name, count, document.figures)


@public
def export(
    paths: Paths,
    out: PathLike,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    datasets: PathLike | None = None,
    suite_id: str | None = None,
    started_at: str | datetime | None = None,
    score: ScoreMode = "native",
    per: Per = "turn",
    flag_means: FlagMeans = "bad",
    rubric_id: str | None = None,
    raw: bool = True,
) -> list[Written]:
    """Write `out/<dataset or run>/suite.json` and a result set for each model or run beside it.

    A bad source does not stop the others: they are written, and then `EvalferryError` is raised.
    """
    options = ExportOptions(threshold, datasets, suite_id, started_at, score, per, flag_means, rubric_id, raw)
    found = find(as_paths(paths), options, documents=False)
    if suite_id and len(found.sources) > 1:
        raise usage_error(f"--suite-id names one suite, but there are {len(found.sources)} datasets and runs")
    output, names = Output(path for source in found.sources for path in source.inputs()), Names()
    written = []
    while found.sources:
        source = found.sources.pop(0)  # so that its index is freed before the next is built
        with carrying_on(source.path):
            folder = names.claim(Path(out), source.name, owner=source.path)
            if suite := source.suite():
                written.append(save(suite, folder / SUITE_FILE, output))
            for run in source.result_sets():
                with carrying_on(run.origin):
                    written.append(save(run, names.claim(folder, run.name, RESULTS_SUFFIX, run.origin), output))
    if not written and not current_log().errors:
        raise error("NOTHING_FOUND", "nothing to export", as_paths(paths)[0])
    return written
