"""Recognises tables.

One that is only found in a folder is read if its columns are recognised, and is never an error.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from evalferry.diagnostics import EvalferryError, UsageError, own_errors, warn
from evalferry.files.jsontext import parse_json, read_start
from evalferry.files.table_files import (
    LINES_SUFFIXES,
    PARQUET_SUFFIX,
    TEXT_SUFFIXES,
    UnreadTable,
    open_held,
    open_table,
)
from evalferry.sources.contract import Claim, Finder, InMemoryInput
from evalferry.sources.tables import Options
from evalferry.sources.tables.datasets import datasets_of
from evalferry.sources.tables.joins import Part, stem_of
from evalferry.sources.tables.layout import Layout, check_options, known_names, layout_of, unplaced
from evalferry.sources.tables.shards import shards_together, warn_of_shards
from evalferry.sources.tables.source import TableSource, columns_named_by_file

_KEYS_OF_OTHERS = (
    "conversation",
    "graders",
    "turn",
    "entry_type",
    "attempt_seq",
    "filtered_resps",
    "gradingResult",
    "promptIdx",
)


@dataclass
class TableFinder(Finder):
    _options: Options
    _named: dict[str, UnreadTable] = field(default_factory=dict)
    _met: dict[str, Path] = field(default_factory=dict)

    def claim_file(self, path: Path, named: bool) -> Claim:
        suffix = path.suffix.lower()
        if suffix in (*TEXT_SUFFIXES, PARQUET_SUFFIX):
            return Claim.POSSIBLE
        if suffix not in LINES_SUFFIXES:
            return Claim.NONE
        start, layout = read_start(path), None
        with suppress(EvalferryError):
            if isinstance(first := parse_json(start.lstrip().partition(b"\n")[0], path), dict):
                if first.keys() & _KEYS_OF_OTHERS:
                    return Claim.NONE
                layout = layout_of(list(first), self._options, str(path))
        if layout is None:  # its reader can say what is wrong, unless the file looks like another's
            is_others = path.name == "test.jsonl" or any(f'"{key}"'.encode() in start for key in _KEYS_OF_OTHERS)
            return Claim.LIKELY if named and not is_others else Claim.NONE
        if (layout.has_runs and (named or layout.id is not None)) or (named and self._options.names_columns):
            return Claim.CERTAIN
        if path.name == "test.jsonl":  # GuardBench's name, whose reader can say what it lacks
            return Claim.NONE
        return Claim.LIKELY if named or (layout.id is not None and layout.label is not None) else Claim.NONE

    def take(self, path: Path, named: bool) -> None:
        if named:
            self._named.setdefault(os.path.realpath(path), open_table(path, known_names(self._options)))
        else:
            self._met.setdefault(os.path.realpath(path), path)

    def take_held(self, held: InMemoryInput) -> bool:
        if table := open_held(held.content, held.name, known_names(self._options)):
            self._named[held.name] = table
        return table is not None

    def sources(self, alone: bool) -> list[TableSource]:
        """A source for each dataset.

        Tables in a folder count as meant if options name their columns, or if there is nothing else.
        """
        named, met = list(self._named.values()), list[UnreadTable]()
        for path in (path for real, path in self._met.items() if real not in self._named):
            try:
                with own_errors(path):
                    met.append(open_table(path, known_names(self._options)))
            except EvalferryError:
                if alone and not named and len(self._met) == 1:
                    raise
        placed = [table for table in met if self._is_placed(table)]
        if named or self._options.names_columns or alone:
            is_usable = named or self._has_runs(placed) or (self._options.names_columns and placed)
            tables = named + placed if is_usable else met
            return self._sources_of(tables) if tables else []
        try:
            return self._sources_of(placed, lenient=True) if self._has_runs(placed) else []
        except UsageError:
            raise
        except EvalferryError as failure:
            fault = failure.diagnostics[0]
            warn("SKIPPED", f"the tables in the folder are skipped: {fault.message}", fault.file, fault.line)
            return []

    def _layout(self, table: UnreadTable) -> Layout:
        return layout_of(table.header, self._options, table.origin)

    def _is_placed(self, table: UnreadTable) -> bool:
        try:
            layout = self._layout(table)
        except EvalferryError:
            return False
        return layout.id is not None and (layout.has_runs or layout.label is not None or layout.text is not None)

    def _has_runs(self, tables: list[UnreadTable]) -> bool:
        return any(self._layout(table).has_runs for table in tables)

    def _sources_of(self, tables: list[UnreadTable], lenient: bool = False) -> list[TableSource]:
        options, read = self._options, [table.read() for table in tables]
        headers = {table.origin: table.header for table in read}
        check_options(dict(headers), options)
        singly = [(table, stem_of(table.origin), [table.origin]) for table in read]
        named = shards_together(read, options) if options.concat else singly
        layouts = [layout_of(table.header, options, table.origin) for table, _, _ in named]
        has_labels, has_texts = (any(getattr(one, role) is not None for one in layouts) for role in ("label", "text"))
        is_long = any(one.model is not None or one.attempt is not None for one in layouts)
        missing = ["id"] if (len(named) > 1 or is_long) and any(one.id is None for one in layouts) else []
        if not has_labels and not any(one.passed for one in layouts) and not options.score_from:
            missing.append("label")
        if not any(one.has_runs for one in layouts) and not (has_labels and has_texts):
            missing.append("score")
        if missing:
            raise unplaced(
                dict(headers), ["id", *missing] if layouts[0].id is None and "id" not in missing else missing
            )
        parts = [Part(table, layout, name, files) for (table, name, files), layout in zip(named, layouts, strict=True)]
        datasets = datasets_of(parts, by_id=options.pair_by == "id")
        warn_of_shards(datasets)
        by_file = columns_named_by_file(datasets)
        sources = [TableSource(dataset, options, by_file) for dataset in datasets]
        if lenient:
            for source in sources:
                source.check()
        return sources
