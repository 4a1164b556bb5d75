"""Datasets or slices by models, with the best and the next best of each row marked."""

from collections.abc import Iterator, Sequence

from evalferry.analysis.leaderboard import Leaderboard
from evalferry.analysis.matchups import podium, set_apart
from evalferry.analysis.results import Comparison, Estimate, Pair, RunFigures
from evalferry.diagnostics import joined, some_of
from evalferry.model.metrics import title_of
from evalferry.render import phrases
from evalferry.render.blocks import AHEAD, OPEN, Cell, Grid, Style
from evalferry.render.text import number

_ABSENT = "-"


def _row(
    comparison: Comparison, runs: list[RunFigures], pairs: list[Pair], metric: str, labels: Sequence[str]
) -> list[Cell]:
    best, second = podium(comparison, metric, runs)
    if comparison.baseline:
        marked = set_apart(comparison.baseline, metric, pairs)
    else:
        marked = set(best) if len(best) == 1 and len(set_apart(best[0], metric, pairs)) == len(runs) - 1 else set()
    by_label, cells = {run.label: run for run in runs}, []
    for label in labels:
        run = by_label.get(label)
        if run is None or not (run.scored or run.unscored):
            cells.append(Cell(_ABSENT))
            continue
        style: Style = "best" if label in best else "second" if label in second else ""
        marks = (AHEAD if label in marked else "") + (OPEN if run.unscored_trials or run.incomplete else "")
        cells.append(Cell(number(run.estimate(metric).value), None, style, marks))
    return cells


def _matrix(header: list[str], rows: list[list[Cell | str]], baseline: str | None, summaries: int = 0) -> Grid:
    marks = "".join(cell.marks for row in rows for cell in row if isinstance(cell, Cell))
    tested = f"differs from {baseline}" if baseline else "ahead of all others"
    notes = [f"{AHEAD} {tested} (adjusted p < 0.05)."] if AHEAD in marks else []
    notes += [f"{OPEN} some are unscored."] if OPEN in marks else []
    return Grid(header, rows, 2, notes=notes, matrix=True, summaries=summaries)


def leaderboard_grid(board: Leaderboard) -> Grid:
    labels, standings = board.labels, {standing.label: standing for standing in board.standings}
    rows: list[list[Cell | str]] = [
        [one.name, title_of(metric), *_row(one, one.runs, one.pairs, metric, labels)] for one, metric in board.rows
    ]
    rows.append(["wins", "", *(str(board.wins[label]) for label in labels)])
    if standings:
        ranked = [standings.get(label) for label in labels]
        means = [phrases.estimate_cell(Estimate(one.mean, one.low, one.high)) if one else _ABSENT for one in ranked]
        ranks = ["-".join(map(str, sorted({one.rank_low, one.rank_high}))) if one else _ABSENT for one in ranked]
        rows += [["mean", "", *means], ["rank", "", *ranks]]
    baseline = next((one.baseline for one, _ in board.rows if one.baseline), None)
    grid = _matrix(["dataset", "metric", *labels], rows, baseline, len(rows) - len(board.rows))
    if standings:
        averaged = [(one, metric) for one, metric in board.rows if one.name in board.averaged]
        turned = sorted(
            {title_of(metric) for one, metric in averaged if metric in one.lower_is_better and ":" not in metric}
        )
        if len(averaged) < len(board.rows):
            grid.notes.append(f"The mean covers {some_of(board.averaged, 5)}.")
        if turned:
            grid.notes.append(f"The mean takes {joined([f'1 - {title}' for title in turned])}.")
        if len(standings) < len(labels):
            grid.notes.append("A model that lacks a dataset is not ranked.")
    return grid


def slice_grids(comparison: Comparison, key: str, asked: Sequence[str]) -> Iterator[Grid]:
    """One for each metric that was asked for; else one, with each slice's own headline."""
    labels = [run.label for run in comparison.ranked(comparison.runs)]
    for chosen in [name for name in comparison.columns if name in asked] or [""]:
        rows: list[list[Cell | str]] = []
        for part in (part for part in comparison.slices if part.key == key):
            metric, name = chosen or part.headline, f"{phrases.slice_name(part)} ({phrases.slice_size(part):,})"
            rows.append([name, title_of(metric), *_row(comparison, part.runs, part.pairs, metric, labels)])
        yield _matrix([f"{key} ({comparison.unit}s)", "metric", *labels], rows, comparison.baseline)
