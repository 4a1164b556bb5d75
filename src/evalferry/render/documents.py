"""A comparison as Markdown, LaTeX or CSV."""

import re
from collections.abc import Callable, Iterator

from evalferry.analysis.conclusions import leaders, matchups, set_apart
from evalferry.analysis.figures import Comparison, Pair, RunFigures
from evalferry.metricnames import TITLES
from evalferry.render import phrases
from evalferry.render.text import number, printable
from evalferry.render.tidy import csv_text

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "[": "{[}",  # at the start of a row, these two would be read as part of the line break before it
    "*": "{*}",
}


def _sections(comparisons: list[Comparison]) -> Iterator[tuple[Comparison, str, list[RunFigures], list[Pair]]]:
    for comparison in comparisons:
        yield comparison, f"{comparison.name}: {phrases.scope(comparison)}", comparison.runs, comparison.pairs
        for part in comparison.slices:
            yield comparison, f"{comparison.name}, {phrases.slice_title(part)}", part.runs, part.pairs


def _markdown_text(text: str) -> str:
    """A dot or colon is escaped only where it could make a link."""
    escaped = re.sub(r"[\\`*_\[\]|~$#!@]|:(?=\S)|(?<=www)\.", lambda match: f"\\{match[0]}", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_table(header: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---" if index < text_columns else "---:" for index in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def markdown(comparisons: list[Comparison]) -> str:
    text, blocks = _markdown_text, []
    datasets, labels = phrases.overview(comparisons)
    if datasets:
        rows = [
            [
                text(one.name),
                TITLES[one.headline],
                *(text(phrases.overview_cell(one, label)) for label in labels),
            ]
            for one in datasets
        ]
        blocks += ["## Overview", _markdown_table(["dataset", "metric", *map(text, labels)], rows, 2)]
        blocks += ["\\* some are unscored"] * any(cell.endswith("*") for row in rows for cell in row[2:])
    for comparison, title, runs, pairs in _sections(comparisons):
        rows = []
        for run in comparison.ranked(runs):
            cells = []
            for metric in comparison.columns:
                estimate, bold = (
                    phrases.estimate_of(run, metric),
                    "**" * (run.label in leaders(comparison, metric, runs)),
                )
                cells.append(f"{bold}{number(estimate.value)}{bold} ({phrases.interval(estimate)})".removesuffix(" ()"))
            rows.append([text(run.label), *cells, *phrases.count_columns(comparison, run).values()])
        header = [
            "run",
            *(TITLES[metric] for metric in comparison.columns),
            *phrases.count_columns(comparison, runs[0]),
        ]
        blocks += [f"## {text(title)}", _markdown_table(header, rows)]
        if at_fpr := phrases.at_fpr_table(comparison.ranked(runs)):
            blocks += [f"{at_fpr[0]}:", _markdown_table(at_fpr[1], [[text(row[0]), *row[1:]] for row in at_fpr[2]])]
        rows = [
            [
                *(text(pair.b), text(pair.a), TITLES[pair.metric], pair.finding),
                *(
                    phrases.signed(pair.difference),
                    phrases.change_interval(pair),
                    text(phrases.p_value(pair.p_adjusted)),
                ),
            ]
            for matchup in matchups(comparison, runs, pairs)
            for pair in matchup.pairs
        ]
        if rows:
            header = ["run", "against", "metric", "finding", "difference", "95% interval", "adjusted p"]
            blocks.append(_markdown_table(header, rows, 4))
    return "\n\n".join([*blocks, "Intervals are 95%, and p-values Holm-adjusted. The best value is in bold."])


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(char, char) for char in printable(text)))


def _latex_table(caption: str, header: list[str], rows: list[list[str]]) -> str:
    head, *body = (" & ".join(row) + r" \\" + "[3pt]" * (not row[0]) for row in [header, *rows])
    opening = [r"\begin{table}", r"\centering\small\setlength{\tabcolsep}{4pt}", rf"\caption{{{caption}}}\smallskip"]
    opening += [rf"\begin{{tabular}}{{@{{}}l{'c' * (len(header) - 1)}@{{}}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def latex(comparisons: list[Comparison]) -> str:
    """Each run takes two rows, values above intervals, so that four metrics fit a page."""
    tables = [r"% Needs \usepackage{booktabs}"]
    for comparison, title, runs, pairs in _sections(comparisons):
        best = {metric: leaders(comparison, metric, runs) for metric in comparison.columns}
        marked = {metric: set_apart(comparison, metric, runs, pairs) for metric in comparison.columns}
        rows = []
        for run in comparison.ranked(runs):
            values, intervals, counts = [], [], list(phrases.count_columns(comparison, run).values())
            for metric in comparison.columns:
                estimate = phrases.estimate_of(run, metric)
                value = number(estimate.value).replace("-", "$-$")
                value = rf"\textbf{{{value}}}" if run.label in best[metric] else value
                values.append(value + r"\rlap{$^\dagger$}" * (run.label in marked[metric]))
                limits = phrases.interval(estimate, ", ").replace("0.", ".").replace("-", "$-$")
                intervals.append(limits and rf"{{\scriptsize[{limits}]}}")
            rows += [[_latex_text(run.label), *values, *counts], ["", *intervals, *[""] * len(counts)]]
        caption = rf"{_latex_text(title)}. 95\% intervals in brackets{'; the best value in bold' * any(best.values())}."
        if tested := [TITLES[metric] for metric in comparison.columns if any(pair.metric == metric for pair in pairs)]:
            reference = _latex_text(comparison.baseline) if comparison.baseline else "the best"
            caption += rf" $\dagger$: differs from {reference} (Holm-adjusted $p<0.05$; tested: {', '.join(tested)})."
        header = [
            "run",
            *(TITLES[metric] for metric in comparison.columns),
            *phrases.count_columns(comparison, runs[0]),
        ]
        tables.append(_latex_table(caption, [name[0].upper() + name[1:] for name in header], rows))
        if at_fpr := phrases.at_fpr_table(comparison.ranked(runs)):
            cells = [list(map(_latex_text, row)) for row in [at_fpr[1], *at_fpr[2]]]
            tables.append(_latex_table(f"{_latex_text(title)}. {at_fpr[0]}.", cells[0], cells[1:]))
    return "\n\n".join(tables)


def csv(comparisons: list[Comparison]) -> str:
    """A row for each run and metric; and, with `against` filled in, for each pair, whose value is the difference."""
    header = "comparison slice run against metric value low high scored unscored p p_adjusted finding method"
    rows: list[list[object]] = [[*header.split()]]
    for comparison in comparisons:
        parts = [("", comparison.runs, comparison.pairs)]
        parts += [(f"{part.key}={part.value}", part.runs, part.pairs) for part in comparison.slices]
        for name, runs, pairs in parts:
            place = printable(comparison.name), printable(name)
            for run in runs:
                for metric in dict.fromkeys([*comparison.columns, *["recall_at_fpr"] * bool(run.at_fpr)]):
                    found = phrases.estimate_of(run, metric)
                    figures = found.value, found.low, found.high, run.scored, run.unscored
                    rows.append([*place, printable(run.label), None, metric, *figures, None, None, None, None])
            for pair in pairs:
                change = pair.difference, pair.low, pair.high, pair.shared, None, pair.p, pair.p_adjusted
                rows.append(
                    [*place, printable(pair.b), printable(pair.a), pair.metric, *change, pair.finding, pair.method]
                )
    return csv_text(rows).replace("\r\n", "\n").removesuffix("\n")


FORMATS: dict[str, Callable[[list[Comparison]], str]] = {"markdown": markdown, "latex": latex, "csv": csv}
