"""Labels for runs that would share one: from the factors that vary, or else from the runs' paths."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, takewhile
from pathlib import PurePath

from evalferry.model.runs import Run

_MOST_SEARCHED = 12  # factors; the search for the fewest takes time that doubles with each


def tell_apart(tables: Sequence[Sequence[Run]]) -> None:
    """Gives the runs of each table distinct labels. A run gets the same label in every table."""
    for namesakes in _collisions(tables):
        runs = [run for table in namesakes for run in table]
        keys, by_path = _fewest_factors(namesakes), _path_labels(namesakes)
        by_factor = {run: _factor_label(run, keys) for run in runs}
        # A factor such as a timestamp has other values in each table, where a folder's name is the same in all.
        paths_suffice = all(len({by_path[run] for run in table}) == len(table) for table in namesakes)
        if not keys or (paths_suffice and len(set(by_path.values())) < len(set(by_factor.values()))):
            continue
        for run in runs:
            run.former_label, run.label = run.former_label or run.label, by_factor[run]
    for namesakes in _collisions(tables):
        for run, label in _path_labels(namesakes).items():
            run.label = label
    for table in tables:
        seen: Counter[str] = Counter()
        for run in table:
            seen[run.label] += 1
            if seen[run.label] > 1:
                run.label += f" #{seen[run.label]}"


def _collisions(tables: Sequence[Sequence[Run]]) -> list[list[list[Run]]]:
    """For each label that is twice in some table, its runs in every table."""
    found: dict[str, dict[int, list[Run]]] = {}
    for number, table in enumerate(tables):
        for run in table:
            found.setdefault(run.label, {}).setdefault(number, []).append(run)
    return [list(by_table.values()) for by_table in found.values() if any(runs[1:] for runs in by_table.values())]


def _fewest_factors(namesakes: list[list[Run]]) -> Sequence[str]:
    """The fewest factors that tell as many runs apart as all factors do. Those with few, short values come first."""
    runs = [run for table in namesakes for run in table]

    def told_apart(keys: Sequence[str]) -> int:
        return sum(len({tuple(map(run.factors.get, keys)) for run in table}) for table in namesakes)

    def plainness(key: str) -> tuple[int, int, str]:
        values = {run.factors.get(key, "") for run in runs}
        return len(values), max(map(len, values)), key

    varying = [key for key in {key for run in runs for key in run.factors} if told_apart([key]) > len(namesakes)]
    varying.sort(key=plainness)
    most, searched = told_apart(varying), varying[:_MOST_SEARCHED]
    choices = (keys for size in range(1, len(searched) + 1) for keys in combinations(searched, size))
    return sorted(next((keys for keys in choices if told_apart(keys) == most), varying))


def _factor_label(run: Run, keys: Sequence[str]) -> str:
    return ", ".join([run.label, *(f"{key}={run.factors.get(key, 'unset')}" for key in keys)])


def _path_labels(namesakes: list[list[Run]]) -> dict[Run, str]:
    """Each run's label with the first part of the paths that differs, as in "guard (old)"."""
    levels = zip(*map(_parts, next(table for table in namesakes if len(table) > 1)), strict=False)
    depth = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return {run: f"{run.label} ({_mark(_parts(run)[: depth + 1][-1])})" for table in namesakes for run in table}


def _parts(run: Run) -> tuple[str, ...]:
    return PurePath(os.fsencode(os.path.abspath(run.origin)).decode("utf-8", "replace")).parts


def _mark(part: str) -> str:
    return part.removesuffix(".json").removesuffix(".results")


def shown_factors(run: Run, table: Sequence[Run]) -> dict[str, str]:
    """The run's model, and its factors in which the table's runs differ.

    A column that only repeats the model's name is left out, so that a wide table gives what a long one does.
    """
    return {
        key: value
        for key, value in sorted(run.factors.items())
        if (key, value) != ("column", run.factors.get("model"))
        if key == "model" or any(other.factors.get(key) != value for other in table)
    }


def runs_at(path: str, runs: Sequence[Run]) -> set[Run]:
    """The runs that were read from this file or folder."""
    place = os.path.abspath(path)
    return {run for run in runs if PurePath(os.path.abspath(run.origin)).is_relative_to(place)}


def label_at(path: str, runs: Sequence[Run]) -> str | None:
    """The label of the runs that were read from this file or folder, if they have just one."""
    labels = {run.label for run in runs_at(path, runs)}
    return labels.pop() if len(labels) == 1 else None


def label_now(label: str, runs: Sequence[Run]) -> str:
    """The current label of the run that an earlier release labelled so; otherwise the label unchanged."""

    def former_labels(run: Run) -> list[str]:
        model = run.factors.get("model")
        names = filter(None, [run.former_label, model if run.label.startswith(f"{model}, ") else None])
        marked = [f"{name} ({_mark(part)})" for name in names for part in _parts(run)]
        return [run.former_label, *marked] if run.former_label else []

    if any(run.label == label for run in runs):
        return label
    matches = {run.label for run in runs if label in former_labels(run)}
    return matches.pop() if len(matches) == 1 else label
