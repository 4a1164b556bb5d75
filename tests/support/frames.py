"""Small synthetic studies as data frames, and short ways to what `compare` says of them."""

import numpy as np
import pandas as pd

import evalferry

CELLS = {"+": 1.0, "-": 0.0, "?": np.nan}


def marks(text):
    """ "+-?" is a pass, a failure and an unscored case. With spaces, each word is the attempts at one case."""
    return np.array([[CELLS[mark] for mark in case] for case in (text.split() if " " in text else text)])


def frame_of(runs, column="passed", **of_cases):
    """A long table. Each run has a value for each case, or a row of attempts; `of_cases` are further columns."""
    rows = []
    for model, values in runs.items():
        for case, attempts in enumerate(marks(values) if isinstance(values, str) else values):
            fields = {name: cells[case] for name, cells in of_cases.items() if cells is not None}
            for attempt, value in enumerate(np.atleast_1d(attempts), 1):
                rows.append({"id": f"c{case:04d}", "model": model, "attempt": attempt, column: value, **fields})
    frame = pd.DataFrame(rows)
    return frame if frame["attempt"].max() > 1 else frame.drop(columns="attempt")


def answer_of(runs, column="passed", label=None, group=None, **options):
    """`label` makes the runs guardrails, and `group` puts the cases in clusters."""
    frame = frame_of(runs, column if label is None else "score", label=label, group=group)
    return evalferry.compare(frame, cluster=None if group is None else "group", **options)


def table_of(runs, **options):
    (table,) = answer_of(runs, **options).comparisons
    return table


def pair_in(table, metric):
    (pair,) = (one for one in table.pairs if one.metric == metric)
    return pair


def interval_of(found):
    """Of an estimate or a pair."""
    return found.difference if hasattr(found, "difference") else found.value, found.low, found.high


def guardrails(size=90, attempts=1, seed=0, gaps=(1.0, 1.8)):
    """Labels, uneven clusters, and the scores of two guardrails. How well each does varies much by cluster."""
    chance = np.random.default_rng(seed)
    label, group = (chance.random(size) < 0.45).astype(int), chance.integers(9, size=size) ** 2 // 5
    hardness, runs = chance.normal(size=(size, 1)), {}
    for name, gap in zip("ab", gaps, strict=True):
        skill = gap + 1.5 * chance.normal(size=group.max() + 1)[group]
        logits = (skill * (label - 0.5))[:, None] + 0.6 * hardness + 0.6 * chance.normal(size=(size, attempts))
        runs[name] = np.floor(100 / (1 + np.exp(-logits))) / 100 + 0.005
    return label, group, runs
