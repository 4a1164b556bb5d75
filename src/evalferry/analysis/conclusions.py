"""What the data support, in words."""

from dataclasses import dataclass

from msgspec.structs import replace

from evalferry.analysis.figures import Comparison, Finding, Pair, RunFigures
from evalferry.metricnames import TITLES

_OPPOSITE: dict[Finding, Finding] = {"better": "worse", "worse": "better"}


@dataclass
class Matchup:
    """All tested metrics of two runs, said of `b`."""

    a: str
    b: str
    pairs: list[Pair]
    sentence: str


def matchups(comparison: Comparison, runs: list[RunFigures], pairs: list[Pair]) -> list[Matchup]:
    """From the top of the ranking down. Each is said of the higher-ranked run, unless there is a baseline."""
    rank = {run.label: place for place, run in enumerate(comparison.ranked(runs))}
    by_runs: dict[tuple[str, str], list[Pair]] = {}
    for pair in sorted(pairs, key=lambda pair: list(TITLES).index(pair.metric)):
        if comparison.baseline is None and rank[pair.a] < rank[pair.b]:
            pair = _reversed(pair)
        by_runs.setdefault((pair.a, pair.b), []).append(pair)
    order = sorted(by_runs, key=lambda labels: (rank[labels[1]], rank[labels[0]]))
    return [Matchup(a, b, by_runs[a, b], _sentence(by_runs[a, b], comparison)) for a, b in order]


def _reversed(pair: Pair) -> Pair:
    difference, low, high = (None if value is None else 0.0 - value for value in (pair.difference, pair.high, pair.low))
    finding = _OPPOSITE.get(pair.finding, pair.finding)
    return replace(pair, a=pair.b, b=pair.a, difference=difference, low=low, high=high, finding=finding)


def _sentence(pairs: list[Pair], comparison: Comparison) -> str:
    def titles(*findings: Finding) -> str:
        names = [TITLES[pair.metric] for pair in pairs if pair.finding in findings]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    if not any(pair.shared for pair in pairs):
        return f"no scored {'task' if comparison.kind == 'rubric' else comparison.unit} in common"
    better, worse = titles("better"), titles("worse")
    alike, unsure = titles("no detectable difference"), titles("too few to tell", "untestable")
    parts = [" but ".join(filter(None, [better and f"better {better}", worse and f"worse {worse}"]))]
    if alike:
        parts.append("no detectable difference" + (f" in {alike}" if better or worse or unsure else ""))
    if unsure:
        parts.append(f"too few {comparison.unit}s to tell" + (f" for {unsure}" if better or worse or alike else ""))
    return "; ".join(filter(None, parts))


def leaders(comparison: Comparison, metric: str, runs: list[RunFigures]) -> list[str]:
    """The labels with the best value, if there is anything to be better than."""
    values = {run.label: run.metrics[metric].value for run in comparison.ranked(runs, metric) if metric in run.metrics}
    known = [value for value in values.values() if value is not None]
    if len(known) < 2 or comparison.kind == "together":
        return []
    return [label for label, value in values.items() if value == known[0]]


def set_apart(comparison: Comparison, metric: str, runs: list[RunFigures], pairs: list[Pair]) -> set[str]:
    """The labels that differ significantly from the baseline, or without one from the best run, in this metric."""
    reference = [comparison.baseline] if comparison.baseline else leaders(comparison, metric, runs)[:1]
    differing = [{pair.a, pair.b} for pair in pairs if pair.metric == metric and pair.finding in _OPPOSITE]
    return {label for both in differing if both & set(reference) for label in both - set(reference)}
