"""A comparison in 80 columns."""

from collections.abc import Iterator, Sequence

from evalferry.analysis.conclusions import Matchup, matchups
from evalferry.analysis.figures import Comparison, Pair, RunFigures
from evalferry.metricnames import TITLES
from evalferry.render import phrases
from evalferry.render.text import grid, number, wrapped

_DETAILED_RUNS = 3
_METRICS_ACROSS = 4
_MODELS_ACROSS = 6


def view(comparisons: list[Comparison], all_pairs: bool) -> str:
    blocks = list(_overview(comparisons))
    with_numbers = all_pairs or not blocks
    for comparison in comparisons:
        blocks.append(wrapped(f"== {comparison.name}: {phrases.scope(comparison)}"))
        blocks += _section(comparison, comparison.runs, comparison.pairs, all_pairs, with_numbers)
        for part in comparison.slices:
            blocks.append(wrapped(f"-- {phrases.slice_title(part)}"))
            blocks += _section(comparison, part.runs, part.pairs, all_pairs, all_pairs)
    note = "Intervals are 95%." + " p is Holm-adjusted." * any(comparison.pairs for comparison in comparisons)
    if not all_pairs and any(
        comparison.pairs and (not with_numbers or _is_cut(comparison)) for comparison in comparisons
    ):
        note += " --all-pairs gives every pair in full."
    blocks.append(wrapped(note))
    return "\n\n".join(blocks)


def _is_cut(comparison: Comparison) -> bool:
    return comparison.baseline is None and len(comparison.runs) > _DETAILED_RUNS


def _overview(comparisons: list[Comparison]) -> Iterator[str]:
    """Models whose names do not fit over their columns are numbered."""
    datasets, labels = phrases.overview(comparisons)
    if not datasets:
        return
    yield "== Overview"
    titles = labels
    if sum(max(len(label), 6) + 2 for label in labels) > _MODELS_ACROSS * 8:
        titles = [f"[{place}]" for place in range(1, len(labels) + 1)]
        yield "\n".join(wrapped(f"{title} {label}") for title, label in zip(titles, labels, strict=True))
    for start in range(0, len(labels), _MODELS_ACROSS):
        some = slice(start, start + _MODELS_ACROSS)
        rows = [
            [one.name, TITLES[one.headline], *(phrases.overview_cell(one, label) for label in labels[some])]
            for one in datasets
        ]
        yield grid(["dataset", "metric", *titles[some]], rows, 2)
    if any(phrases.overview_cell(one, label).endswith("*") for one in datasets for label in labels):
        yield "* some are unscored"


def _section(
    comparison: Comparison, runs: list[RunFigures], pairs: list[Pair], all_pairs: bool, with_numbers: bool
) -> Iterator[str]:
    ranked = comparison.ranked(runs)
    for start in range(0, len(comparison.columns), _METRICS_ACROSS):
        yield _runs_table(comparison, ranked, comparison.columns[start : start + _METRICS_ACROSS])
    if at_fpr := phrases.at_fpr_table(ranked):
        yield f"{at_fpr[0]}:\n{grid(at_fpr[1], at_fpr[2])}"
    found = matchups(comparison, runs, pairs)
    top = {run.label for run in (ranked[:_DETAILED_RUNS] if _is_cut(comparison) and not all_pairs else ranked)}
    detailed = [matchup for matchup in found if matchup.a in top and matchup.b in top]
    lines = ["\n".join(_matchup(matchup, with_numbers)) for matchup in detailed]
    rest = [matchup for matchup in found if matchup.b == ranked[0].label and matchup.a not in top]
    by_sentence: dict[str, list[str]] = {}
    for matchup in rest:
        by_sentence.setdefault(matchup.sentence, []).append(matchup.a)
    lines += [
        wrapped(f"{ranked[0].label} against {', '.join(others)}: {sentence}.")
        for sentence, others in by_sentence.items()
    ]
    if lines:
        yield "\n".join(lines)


def _runs_table(comparison: Comparison, runs: list[RunFigures], metrics: list[str]) -> str:
    """Intervals go under their values where they would not fit beside them."""
    beside = len(metrics) == 1
    header = ["run", *(TITLES[metric] for metric in metrics), *["95% interval"] * beside]
    rows = []
    for run in runs:
        row: list[str | Sequence[str]] = [run.label]
        for estimate in (phrases.estimate_of(run, metric) for metric in metrics):
            under = phrases.interval(estimate, "-").replace("0.", ".")
            row += [number(estimate.value), phrases.interval(estimate)] if beside else [[number(estimate.value), under]]
        rows.append([*row, *phrases.count_columns(comparison, run).values()])
    return grid([*header, *phrases.count_columns(comparison, runs[0])], rows)


def _matchup(matchup: Matchup, with_numbers: bool) -> Iterator[str]:
    yield wrapped(f"{matchup.b} against {matchup.a}: {matchup.sentence}.")
    for pair in matchup.pairs if with_numbers else ():
        if pair.difference is not None:
            p = phrases.p_value(pair.p_adjusted)
            change = f"{phrases.signed(pair.difference)}  ({phrases.change_interval(pair)})"
            yield f"    {TITLES[pair.metric]:<10} {change}  p {'' if '<' in p else '= '}{p}"
