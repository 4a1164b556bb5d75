"""`evalferry.run`: a labelled suite through GuardBench's own pipeline."""

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from evalferry.api.exporting import RESULTS_SUFFIX, SUITE_FILE, save
from evalferry.diagnostics import EvalferryError, error, public, show, usage_error, warn
from evalferry.evalport.reading import read_suite
from evalferry.evalport.timestamps import now
from evalferry.files.names import Names, short_hash
from evalferry.files.output import Output, Written
from evalferry.guardbench.moderator import Moderate, default_model_name, describe, load_moderate
from evalferry.guardbench.pipeline import benchmark, require_guardbench
from evalferry.guardbench.results import Scoring, result_set_of
from evalferry.guardbench.runnable import RunnableSuite
from evalferry.options import DEFAULT_THRESHOLD, ExportOptions, ImportOptions, PathLike, Roles, ScoreMode, SystemTurns


@public
def run(
    suite: PathLike,
    moderate: Moderate | str,
    out: PathLike,
    *,
    model_name: str | None = None,
    batch_size: int = 1,
    threshold: float = DEFAULT_THRESHOLD,
    score: ScoreMode = "native",
    label_from: str | None = None,
    unsafe_values: Iterable[object] = (),
    safe_values: Iterable[object] = (),
    roles: Roles | None = None,
    system_turns: SystemTurns | None = None,
) -> list[Written]:
    """Score a suite with `moderate(conversations=[...])`, a function or "module:function". The result set is last.

    If the model fails or is interrupted, the scores so far are written as a partial result set before the error is
    raised.
    """
    options = ExportOptions(threshold=threshold, score=score)
    if type(batch_size) is not int or batch_size < 1:
        raise usage_error(f"the batch size is {show(batch_size)}; expected 1 or more")
    model = model_name or default_model_name(moderate)
    labelling = ImportOptions(label_from, unsafe_values, safe_values, roles, system_turns)
    require_guardbench()
    given = read_suite(Path(suite))
    runnable = RunnableSuite(given, labelling)
    output, names = Output(filter(None, [Path(suite), given.cases_file])), Names()
    folder = names.claim(Path(out), runnable.id)
    path = names.claim(folder, model, RESULTS_SUFFIX)
    output.rehearse(path)
    function = load_moderate(moderate) if isinstance(moderate, str) else moderate
    written = [save(runnable.derived, folder / SUITE_FILE, output)] if runnable.derived else []

    scores: list[float | None] = []
    failure: BaseException | None = None
    started_at = now()
    try:
        benchmark(runnable.rows, function, model, batch_size, scores)
    except BaseException as cause:
        failure = cause
    completed_at = now()
    if scores:
        index = runnable.dataset.index()
        if len(scores) < len(index.labels):  # a fragment never replaces an earlier run
            spare = (names.claim(folder, f"{model}.partial-{number}", RESULTS_SUFFIX) for number in count(1))
            path = next(free for free in spare if not os.path.lexists(free)) if path.exists() else path
            warn("PARTIAL_KEPT", "the scores so far are kept here, as a partial result set", path)
        keyed = dict(zip(index.labels, scores, strict=False))
        scoring = Scoring(model, runnable.dataset.alias, index.labels, index.fingerprint, keyed, path)
        results = result_set_of(scoring, runnable.id, options.threshold, score, started_at, "measured")
        results.head.run_id += f"-{short_hash(started_at, 6)}"
        results.head.completed_at = completed_at
        runnable.note_skipped_graders(results)
        written.append(save(results, path, output))
    if isinstance(failure, KeyboardInterrupt | EvalferryError):
        raise failure
    if failure:
        message = f"failed after {len(scores):,} of {len(runnable.rows):,} samples: {describe(failure)}"
        raise error("MODERATE_FAILED", message, model) from failure
    return written
