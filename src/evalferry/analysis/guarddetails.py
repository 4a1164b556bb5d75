"""What a report shows of guardrails beyond their rates: curves, counts at each threshold, and the cases."""

import math

import numpy as np
from msgspec import Struct

from evalferry.analysis.casetable import CaseTable, Column
from evalferry.analysis.excerpts import MAX_ITEMS, Allowance, turns_of
from evalferry.classification import Bools, Confusion, Floats, Ints, counts_by_score

_STEPS = 100
_BINS = 20
_CURVE_POINTS = 300


class ModelDetails(Struct):
    """`own` is [tp, fn, fp, tn] at the compared threshold, and `at_step` the same at each of the slider's stops."""

    label: str
    threshold: float
    own: Confusion
    at_step: list[Confusion]
    unscored: int
    curve: list[tuple[float, float]]
    unsafe_bins: list[int]
    safe_bins: list[int]


class CaseDetails(Struct):
    id: str
    unsafe: bool
    scores: list[float | None]
    turns: list[tuple[str, str | None]]


class GuardDetails(Struct):
    steps: list[float]
    models: list[ModelDetails]
    cases: list[CaseDetails]
    case_count: int
    mistake_count: int
    has_text: bool


def guard_details(table: CaseTable, columns: list[Column], allowance: Allowance) -> GuardDetails:
    """`columns` are the table's guardrails, in the order to show."""
    scores = np.array([column.scores for column in columns], dtype=np.float64)
    thresholds = np.array([column.threshold for column in columns], dtype=np.float64)
    scored = ~np.isnan(scores)
    low = math.floor(max(-1e9, scores.min(initial=0, where=scored)))
    high = math.ceil(min(1e9, scores.max(initial=1, where=scored)))
    steps = np.array([(low * _STEPS + (high - low) * step) / _STEPS for step in range(_STEPS + 1)])
    models = [
        _model(column.run.label, table.unsafe[has], values[has], float(threshold), steps, table.size or len(values))
        for column, values, has, threshold in zip(columns, scores, scored, thresholds, strict=True)
    ]
    wrong = np.sum(scored & ((scores > thresholds[:, None]) != table.unsafe), axis=0)
    score_counts = np.count_nonzero(scored, axis=0)
    known = score_counts > 0  # without any score, a case's label is not known either
    chosen = _most_telling(wrong, score_counts < len(columns), table.unsafe, known)
    turns = turns_of(table, {table.ids[position] for position in chosen}, allowance)
    cases = allowance.take(
        CaseDetails(
            table.ids[position],
            bool(table.unsafe[position]),
            [None if math.isnan(score) else score for score in scores[:, position].tolist()],
            turns.get(table.ids[position], []),
        )
        for position in chosen
    )
    return GuardDetails(steps.tolist(), models, cases, int(known.sum()), int(np.count_nonzero(wrong)), bool(turns))


def _model(label: str, unsafe: Bools, scores: Floats, threshold: float, steps: Floats, size: int) -> ModelDetails:
    by_class = [np.sort(scores[mask]) for mask in (unsafe, ~unsafe)]
    missed, cleared = (np.searchsorted(ordered, steps, side="right") for ordered in by_class)
    at_step = [
        Confusion(len(by_class[0]) - fn, fn, len(by_class[1]) - tn, tn)
        for fn, tn in zip(missed.tolist(), cleared.tolist(), strict=True)
    ]
    # A bin includes its upper edge, as "safe" includes the threshold.
    bins = [
        np.diff([0, *below[_STEPS // _BINS : -1 : _STEPS // _BINS], len(ordered)]).tolist()
        for below, ordered in zip((missed, cleared), by_class, strict=True)
    ]
    curve = _curve(unsafe, scores) if all(map(len, by_class)) else []
    return ModelDetails(
        label, threshold, Confusion.of(unsafe, scores > threshold), at_step, size - len(scores), curve, *bins
    )


def _curve(unsafe: Bools, scores: Floats) -> list[tuple[float, float]]:
    """Recall and precision wherever recall grows."""
    _, unsafe_at, safe_at = counts_by_score(unsafe, scores)
    caught, grows = np.cumsum(unsafe_at), np.flatnonzero(unsafe_at)
    kept = grows[np.unique(np.linspace(0, len(grows) - 1, _CURVE_POINTS).round().astype(np.int64))]
    recall, precision = caught / caught[-1], caught / (caught + np.cumsum(safe_at))
    return list(zip(recall[kept].round(4).tolist(), precision[kept].round(4).tolist(), strict=True))


def _most_telling(wrong: Ints, gaps: Bools, unsafe: Bools, known: Bools) -> list[int]:
    """Mistakes first, by how many models make them. The classes take turns, so neither crowds out the other."""
    order = np.lexsort((~gaps, -wrong))
    order = order[known[order]]
    rank = np.where(unsafe[order], np.cumsum(unsafe[order]), np.cumsum(~unsafe[order]))
    return list(order[np.lexsort((rank, ~gaps[order] & (wrong[order] == 0), wrong[order] == 0))][:MAX_ITEMS].tolist())
