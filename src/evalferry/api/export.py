"""`evalferry.export`: the sources' own files to EvalPort."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from evalferry.api.entry import public
from evalferry.api.second_process import LARGE_BYTES, in_second_process
from evalferry.diagnostics import carrying_on, current_log, error, usage_error, warn
from evalferry.evalport.model import SuiteStream
from evalferry.evalport.suite_match import RESULTS_SUFFIX, SUITE_FILE
from evalferry.evalport.writer import save
from evalferry.files.names import Names
from evalferry.files.output import Output, Written
from evalferry.options import DEFAULT_THRESHOLD, FlagMeans, PathLike, Per, ScoreMode
from evalferry.sources.contract import Source, SourceKind
from evalferry.sources.discovery import Inputs, find
from evalferry.sources.inversion import Inversion
from evalferry.sources.registry import Reading
from evalferry.sources.shared_options import DocumentOptions


@public
def export(
    paths: Inputs,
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
    from_: str | None = None,
    **options: Any,
) -> list[Written]:
    """Write `out/<dataset or run>/suite.json` and a result set for each model or run beside it.

    A bad source does not stop the others: they are written, and then `EvalferryError` is raised.
    """
    options |= {"threshold": threshold, "datasets": datasets, "suite_id": suite_id, "started_at": started_at}
    options |= {"score": score, "per": per, "flag_means": flag_means, "rubric_id": rubric_id, "raw": raw}
    reading = Reading(options, "documents", from_)
    found = find(paths, reading, documents=False)
    if suite_id and len(found.sources) > 1:
        raise usage_error(f"--suite-id names one suite, but there are {len(found.sources)} datasets and runs")
    if found.sources:
        reading.warn_of_unused([kind for kind, _ in found.sources])
    inversion = Inversion(reading)
    if inversion.names and found.sources:
        _check_names(inversion, found.sources)
    output, names = Output(path for _, source in found.sources for path in source.inputs()), Names()
    written: list[Written] = []
    starts: set[object] = set()
    while found.sources:
        _, source = found.sources.pop(0)  # so that its index is freed before the next is built
        with carrying_on(source.path):
            folder, suite, of_runs = names.claim(Path(out), source.name, owner=len(found.sources)), source.suite(), []
            is_large = bool(suite) and source.path.is_file() and source.path.stat().st_size > LARGE_BYTES
            with in_second_process(partial(_save_suite, suite, folder, output), is_worth_it=is_large) as of_suite:
                for place, document in enumerate(inversion.result_sets_of(source)):
                    run = document.stream
                    starts.add(run.head.started_at)
                    with carrying_on(run.origin):
                        of_runs.append(save(run, names.claim(folder, run.name, RESULTS_SUFFIX, place), output))
            written += filter(None, [*of_suite, *of_runs])
    if not written and not current_log().errors:
        raise error("NOTHING_FOUND", "nothing to export", next(iter(found.roots), None))
    if started_at and written and DocumentOptions(started_at=started_at).start not in starts:
        warn("NO_EFFECT", "--started-at changes nothing here: it is for runs that record no start")
    return written


def _check_names(inversion: Inversion, sources: list[tuple[SourceKind, Source]]) -> None:
    """Check the names given to --invert before anything is written, so that a misspelt one leaves no wrong files."""
    for _, source in sources:
        with carrying_on(source.path):
            for _ in inversion.result_sets_of(source) if inversion.left_by(source) else ():
                pass
    inversion.check_for_writing([kind for kind, _ in sources])


def _save_suite(suite: SuiteStream | None, folder: Path, output: Output) -> Written | None:
    return save(suite, folder / SUITE_FILE, output) if suite else None
