"""Shards: files that each hold some rows of one table. --concat joins them, and without it they get a warning."""

import os
import re
from pathlib import Path

from evalferry.diagnostics import warn
from evalferry.files.columns import RawTable, concatenated
from evalferry.files.names import name_of
from evalferry.sources.tables import Options
from evalferry.sources.tables.datasets import DatasetTables
from evalferry.sources.tables.joins import Part, stem_of
from evalferry.sources.tables.layout import Layout, layout_of


def _kind_of(table: RawTable, layout: Layout) -> tuple[object, ...]:
    """A key that shards share: their columns of ids, labels, scores and outcomes. Other columns may differ."""
    has_roles = (at is not None for at in (layout.id, layout.label, layout.model, layout.attempt))
    return *has_roles, *sorted(table.header[at].casefold() for at in layout.scores + layout.passed)


def shards_together(tables: list[RawTable], options: Options) -> list[tuple[RawTable, str, list[str]]]:
    """The shards of each kind as one table, with its name and its files. The order of the files changes nothing."""
    kinds: dict[object, list[RawTable]] = {}
    for table in tables:
        kinds.setdefault(_kind_of(table, layout_of(table.header, options, table.origin)), []).append(table)
    if len(kinds) == len(tables):
        warn("NO_EFFECT", "--concat changes nothing here: no two tables have the same columns", tables[0].origin)
    together = []
    for shards in kinds.values():
        shards.sort(key=lambda table: table.origin)
        files = [table.origin for table in shards]
        together.append((concatenated(shards) if shards[1:] else shards[0], _common_name(files), files))
    return together


def _common_name(files: list[str]) -> str:
    """The words that begin each file's name, as in guard_1.csv and guard_2.csv; without any, the folder's name."""
    stems = list(map(stem_of, files))
    if len(set(stems)) == 1:
        return stems[0]
    start = re.fullmatch(r"(.*[^\W_])[\W_]+[^\W_]*", os.path.commonprefix(stems))  # noqa: RUF071 (these are no paths)
    return start[1] if start else name_of(Path(os.path.commonpath(list(map(os.path.abspath, files))))) or stems[0]


def warn_of_shards(datasets: list[DatasetTables]) -> None:
    """Warns of two tables that look like shards: they have the same columns and model, and no trial in common."""
    parts = [(dataset, part) for dataset in datasets for part in dataset.parts if part.layout.has_runs]
    first_of: dict[object, tuple[DatasetTables, Part]] = {}
    for dataset, part in parts if len(parts) > 1 else ():
        for setup in part.rows_by_setup:
            home, first = first_of.setdefault((_kind_of(part.table, part.layout), setup), (dataset, part))
            is_renumbered = home is not dataset and home.name == dataset.name and part.layout.text is not None
            if first is not part and not is_renumbered and set(first.trials(setup)).isdisjoint(part.trials(setup)):
                message = (
                    f"it has the columns of {first.table.origin} and other cases, and is read as a table of its own; "
                    "if they are parts of one table, add --concat"
                )
                warn("SHARDS", message, part.table.origin)
                break
