"""`evalferry.run`: labelled suites through a function or an endpoint."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from evalferry import progress
from evalferry.api.entry import public
from evalferry.diagnostics import EvalferryError, carrying_on, current_log, error, usage_error, warn
from evalferry.evalport.document_type import YAML_SUFFIXES
from evalferry.evalport.model import SuiteStream
from evalferry.evalport.reader import suite_from
from evalferry.evalport.reserved import DERIVED_FROM, reserved
from evalferry.evalport.streams import load_sparingly
from evalferry.evalport.suite_match import RESULTS_SUFFIX, SUITE_FILE
from evalferry.evalport.writer import save
from evalferry.files.jsontext import read_start
from evalferry.files.names import Names, safe_name, short_hash
from evalferry.files.output import Output, Written
from evalferry.options import DEFAULT_THRESHOLD, ImportOptions, PathLike, Roles, ScoreMode, SystemTurns
from evalferry.runner.functions import FunctionGuard, Moderate, describe
from evalferry.runner.guardbench_pipeline import require_guardbench
from evalferry.runner.guards import Guard
from evalferry.runner.journal import open_journal
from evalferry.runner.loop import Loop
from evalferry.runner.old_scores import review_old_scores
from evalferry.runner.result_set import write_results
from evalferry.runner.run_options import EndpointOptions, RunOptions
from evalferry.runner.threads import EventLoop
from evalferry.sources.discovery import Inputs, as_inputs, find
from evalferry.sources.guardrail.runnable import RunnableSuite
from evalferry.sources.registry import Reading
from evalferry.sources.tables.source import TableSource


@public
def run(
    suite: Inputs,
    moderate: Moderate | str | None = None,
    out: PathLike | None = None,
    *,
    model_name: str | None = None,
    batch_size: int | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    score: ScoreMode = "native",
    label_from: str | None = None,
    unsafe_values: Iterable[object] = (),
    safe_values: Iterable[object] = (),
    roles: Roles | None = None,
    system_turns: SystemTurns | None = None,
    id_from: Iterable[str] | None = None,
    text_from: str | None = None,
    response_from: str | None = None,
    rows_at: str | None = None,
    **options: Any,
) -> list[Written]:
    """Score suites with `moderate(conversations=[...])`, a function or "module:function"; or with `endpoint=URL`.

    The last file returned is a result set. If the model fails or is interrupted, the scores so far are written as a
    partial result set before the error is raised, and the same call goes on from there.
    """
    if out is None:
        raise usage_error("out, the folder to write into, is missing")
    of_endpoint = {one.name: options.pop(one.name) for one in fields(EndpointOptions) if one.name in options}
    running = RunOptions(model_name=model_name, batch_size=batch_size, threshold=threshold, score=score, **options)
    guard = _guard(moderate, {name: value for name, value in of_endpoint.items() if value is not None}, running)
    labels = {"label_from": label_from, "unsafe_values": unsafe_values, "safe_values": safe_values}
    inputs, runnables = list[Path](), list[tuple[RunnableSuite, bool]]()
    columns = {"id_from": id_from, "text_from": text_from, "response_from": response_from, "rows_at": rows_at}
    for given, is_made in _suites(suite, labels | columns, inputs):
        with carrying_on(given.origin):
            labelling = ImportOptions(roles=roles, system_turns=system_turns, **({} if is_made else labels))  # type: ignore[arg-type]
            runnables.append((RunnableSuite(given, labelling), is_made))
    if not runnables and not current_log().errors:
        raise error("NOTHING_FOUND", "found no suite, and no table with a label and a text for each case")

    output, names, written = Output(inputs), Names(), list[Written]()
    folders = [names.claim(Path(out), runnable.id, owner=place) for place, (runnable, _) in enumerate(runnables)]
    for folder in folders:
        output.rehearse(Names().claim(folder, guard.name, RESULTS_SUFFIX))
    with EventLoop() as loop:  # one for all suites, since an async function may keep what is bound to it
        try:
            for done, ((runnable, is_made), folder) in enumerate(zip(runnables, folders, strict=True)):
                with progress.step(f"running {guard.name}", done, len(runnables)):
                    written += _run_one(runnable, guard, running, loop, is_made=is_made, folder=folder, output=output)
        finally:
            loop.run(guard.close())
    return written


def _guard(moderate: Moderate | str | None, of_endpoint: dict[str, Any], running: RunOptions) -> Guard:
    if (moderate is None) == ("endpoint" not in of_endpoint):
        raise usage_error("give either --moderate MODULE:FUNCTION or --endpoint URL")
    if running.via == "guardbench":
        require_guardbench()
        if (running.concurrency or 1) > 1:
            warn("NO_EFFECT", "--concurrency changes nothing here: GuardBench makes one call at a time")
    if moderate is None:
        from evalferry.runner.endpoints import EndpointGuard

        return EndpointGuard(EndpointOptions(**of_endpoint), running)
    running.model_name = running.model_name or of_endpoint.pop("model", None)
    for name in of_endpoint:
        warn("NO_EFFECT", f"--{name.replace('_', '-')} changes nothing here: it is for --endpoint")
    return FunctionGuard(moderate, running)


def _is_suite_file(path: Path, rows_at: str | None) -> bool:
    """Whether a file is read as a suite, whatever it holds: any YAML, and JSON that is no table."""
    if path.suffix.lower() == ".json" and path.is_file():
        return rows_at is None and not read_start(path).lstrip().startswith(b"[")
    return path.suffix.lower() in (".json", *YAML_SUFFIXES) and not path.is_dir()


def _suites(given: Inputs, of_tables: dict[str, Any], inputs: list[Path]) -> Iterator[tuple[SuiteStream, bool]]:
    """The suites to score, each with whether it was made from a table or a dataset and so has yet to be written.

    The files that were read are appended to `inputs`.
    """
    listed = as_inputs(given)
    files = [one for one in listed if isinstance(one, Path) and _is_suite_file(one, of_tables["rows_at"])]
    others = [one for one in listed if not (isinstance(one, Path) and one in files)]
    found = find(others, Reading(of_tables, "runs")) if others else None
    documents = [file for file in found.documents if file.kind == "suite"] if found else []
    suites = [file.suite() for file in documents if file.path is None]
    for path in {path.resolve(): path for path in [*files, *(file.path for file in documents if file.path)]}.values():
        with carrying_on(path):
            suites.append(suite_from(load_sparingly(path), str(path), path.parent))
            inputs += filter(None, [path, suites[-1].cases_file])
    ids = {suite.head.id for suite in suites}
    for suite in suites:
        is_of_agents = (
            found
            and reserved(suite.head.metadata, "openeval.profile") == "agent"
            and Path(str(suite.origin)) not in files
        )
        if is_of_agents:
            warn("SKIPPED", "skipped: an agent's suite has no labels to score", suite.origin)
        elif str((suite.head.metadata or {}).get(DERIVED_FROM)) not in ids:  # which is derived again from that one
            yield suite, False
    for kind, source in found.sources if found else ():
        with carrying_on(source.path):
            inputs += source.inputs()
            if (made := source.suite()) is None and kind.name == "table":
                raise error(
                    "NO_SUITE",
                    "a table needs a label and a text for each case; --text-from names the texts",
                    source.path,
                )
            if isinstance(source, TableSource):
                source.warn_of_unsent_outputs()
            is_labelled = source.writer is not None and any(run.is_classifier for run in source.writer.runs())
            if is_labelled and made is None:
                raise error("NO_SUITE", "the cases have labels but no texts to send; run their dataset", source.path)
            if made and (is_labelled or kind.name in ("table", "guardbench")):
                yield made, True
    if not (found and found.sources):
        for name in ("id_from", "text_from", "response_from", "rows_at"):
            if of_tables[name]:
                warn("NO_EFFECT", f"--{name.replace('_', '-')} changes nothing here: it is for tables")


def _run_one(
    suite: RunnableSuite,
    guard: Guard,
    options: RunOptions,
    loop: EventLoop,
    *,
    is_made: bool,
    folder: Path,
    output: Output,
) -> list[Written]:
    index, failure = suite.dataset.index(), None
    identity = short_hash(f"{guard.identity} {suite.id} {index.fingerprint}", 32)
    # An endpoint's scores are paid for, so each setting keeps its own journal.
    path = folder / f".{safe_name(guard.name)}{f'.{identity[:8]}' if guard.lasts else ''}.journal"
    with open_journal(path, identity, len(index.labels), options.fresh) as journal:
        own_suite = suite.derived or (suite.given if is_made else None)
        written = [save(own_suite, folder / SUITE_FILE, output)] if own_suite else []
        caveats = review_old_scores(journal, suite, guard)
        if kept := journal.scored:
            if kept == len(index.labels):
                warn("NOTHING_ASKED", "every score is from an earlier run of this command; --fresh asks again", path)
            elif not guard.lasts:
                warn(
                    "RESUMED",
                    f"{kept:,} scores are from before; if what the function calls has changed, use --fresh",
                    path,
                )
        try:
            Loop(suite, guard, journal, options).run(loop)
        except BaseException as cause:
            failure = cause
        if journal.scored or (journal.asked and not failure):
            with carrying_on():
                written.append(
                    write_results(suite, guard, journal, options, folder=folder, output=output, caveats=caveats)
                )
                journal.is_spent = not (failure or guard.lasts)
        if not (failure or journal.scored) and (cause_of_first := next(journal.verdicts()).failure):
            failure = error("ENDPOINT_FAILED", f"no sample got a score; the first: {cause_of_first}", guard.name)
    if isinstance(failure, KeyboardInterrupt | EvalferryError):
        raise failure
    if failure:
        message = f"failed after {journal.asked:,} of {len(index.labels):,} samples: {describe(failure)}"
        raise error("MODERATE_FAILED", message, guard.name) from failure
    return written
