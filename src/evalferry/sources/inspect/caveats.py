"""Warnings about a run's logs that affect how its figures should be read. An export keeps them."""

from collections import Counter
from collections.abc import Callable, Iterator

from evalferry.diagnostics import joined, plural, show, some_of
from evalferry.evalport.reserved import UNSURE_VERSION
from evalferry.sources.inspect.log_samples import Sample
from evalferry.sources.inspect.scorers import Scorer
from evalferry.sources.inspect.settings import scorers_in
from evalferry.sources.inspect.shards import LoggedRun
from evalferry.sources.inspect.twins import described, twins_in

Caveat = tuple[str, str]  # a warning's code and message


def caveats_of(run: LoggedRun, scorers: list[Scorer], has_failed: Callable[[Sample], bool]) -> Iterator[Caveat]:
    yield from _of_logs(run)
    yield from _of_samples(run, has_failed)
    for twins in twins_in(scorers_in(run.first)).values():
        yield "TWIN_SCORERS", f"scorers share a name: {described(twins)}"
    for scorer in scorers:
        if scorer.unnamed:
            yield "OWN_VALUES", _own_values(run, scorer)


def _of_logs(run: LoggedRun) -> Iterator[Caveat]:
    if len(run.logs) > 1:
        depth = 1 if len({log.path.name for log in run.logs}) == len(run.logs) else 2
        names = some_of(["/".join(log.path.parts[-depth:]) for log in run.logs])
        yield "SHARDS_MERGED", f"{names} are one run of {len(run.ids):,} samples: they differ only in which they ran"
    for log in run.logs:
        if log.doubt:
            yield UNSURE_VERSION, f"this may not be the latest version of the log, so gates fail: {log.doubt}"
        if log.header.status != "success":
            yield "PARTIAL", f"the run's status is {show(log.header.status)}; what it did not finish is unscored"
    reducers = run.first.header.eval.config.epochs_reducer
    if reducers and "mean" not in reducers:
        yield "OTHER_REDUCER", f"epochs are averaged here, where Inspect reduced them by {', '.join(reducers)}"


def _of_samples(run: LoggedRun, has_failed: Callable[[Sample], bool]) -> Iterator[Caveat]:
    unit = "attempt" if run.first.epochs > 1 else "sample"
    valid = [sample for sample in run.samples if not sample.invalidation]
    if invalidated := len(run.samples) - len(valid):
        yield "INVALIDATED", f"{plural(invalidated, unit)} invalidated in Inspect, and so unscored"
    if stops := Counter(name for log in run.logs for name, _ in log.stopped_early):
        wholly = sum(count == run.first.epochs for count in stops.values())
        skipped = f"{plural(stops.total(), 'attempt')}, {plural(wholly, 'sample')} wholly"
        yield "EARLY_STOPPING", f"early stopping skipped {skipped}; these are no errors, but they stay unscored"
    if scored := sum(bool(sample.error and sample.scores) for sample in valid):
        yield "SCORED_ON_ERROR", f"{plural(scored, 'sample')} failed, yet got scores, which count as in Inspect"
    if limited := [sample for sample in valid if sample.limit]:
        kinds = Counter(str(one.limit.get("type") if isinstance(one.limit, dict) else one.limit) for one in limited)
        listed = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
        message = f"{plural(len(limited), unit)} hit a limit ({listed}), and each counts as it was scored"
        if failed := sum(map(has_failed, limited)):
            message += f"; that is {failed:,} of the run's {plural(sum(map(has_failed, valid)), 'failure')}"
        yield "LIMIT_HIT", message


def _own_values(run: LoggedRun, scorer: Scorer) -> str:
    figures = [
        f"{metric} {figure.value:.4g}"
        for log in run.logs
        for entry in log.header.results.scores
        if scorer.name in (key := log.renamed.get(entry.scorer, entry.scorer), f"{key}.{entry.name}")
        for metric, figure in list(entry.metrics.items())[:1]
        if isinstance(figure.value, int | float)
    ]
    return (
        f"{show(scorer.name)} has its own values, and the log does not say which pass, so it is unscored"
        + (f" (Inspect's figure: {joined(figures)})" if figures else "")
        + f". Name {some_of(list(map(show, scorer.unnamed)), 5)} with --positive, --negative or --missing"
    )
