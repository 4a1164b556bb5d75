"""Every run among some inputs, whether it is an EvalPort document or still a tool's own files."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from evalferry import progress
from evalferry.diagnostics import EvalferryError, carrying_on, current_log, error, logging_to, show, warn
from evalferry.evalport.model import ResultSet, ResultStream
from evalferry.evalport.partial_results import merged
from evalferry.evalport.reserved import PARTIAL, UNSURE_VERSION, reserved
from evalferry.files.folders import UNREADABLE
from evalferry.model.runs import Run
from evalferry.sources.contract import Source, SourceKind
from evalferry.sources.discovery import Inputs, find
from evalferry.sources.document_file import DocumentFile
from evalferry.sources.generic.missing_grades import blanked
from evalferry.sources.generic.run_reader import label_of, read_run
from evalferry.sources.generic.shelf import Document, Shelf, SuiteAtHand
from evalferry.sources.inversion import Inversion, surveys_of, without_texts
from evalferry.sources.missing import Missing, warn_of_values_out_of_range
from evalferry.sources.registry import Reading, flags_of

Read = TypeVar("Read")


def alike(name: str) -> str:
    return name.casefold().replace("-", "_").replace(" ", "_")


class Loader:
    """Reads the runs among a command's inputs.

    `datasets` keeps only the runs of these suites. With `rescored`, their thresholds do not tell runs apart.
    """

    def __init__(self, inputs: Inputs, reading: Reading, datasets: Iterable[str] = (), rescored: bool = False) -> None:
        self.started = time.time_ns()
        self._reading, self._rescored = reading, rescored
        self._wanted = {alike(name): name for name in datasets}
        self._met: dict[str, None] = {}
        self._served: set[str] = set()
        self._first_was_raw: dict[tuple[str, str], bool] = {}
        self._raw_runs: dict[str, Run] = {}
        self._options_used: set[str] = set()
        self._fruitful: list[Source] = []
        self._heads: list[tuple[ResultSet, DocumentFile]] = []
        self._inversion = Inversion(reading)
        self._found = find(inputs, reading)
        self._shelf = Shelf([file for file in self._found.documents if file.kind == "suite"])

    def inputs(self) -> list[Path]:
        return [*self._found.inputs(), *self._shelf.paths()]

    def inputs_in_memory(self) -> list[str]:
        return self._found.in_memory

    def options(self) -> dict[str, object]:
        """The options that were given for reading the inputs."""
        return {**self._reading.given, "invert": self._reading.inverted or None, "from_": self._reading.only}

    def labels(self) -> list[str] | None:
        """The runs' labels, if they can all be told without reading them."""
        known = [source.labels() for _, source in self._found.sources]
        if None in known or any(file.kind == "resultset" for file in self._found.documents):
            return None
        return list(dict.fromkeys(label for some in known for label in some or ()))

    def runs(self) -> list[Run]:
        """All runs. A run and its own export count as one, but two score files that agree count as two."""
        runs = []
        for kind, source in self._sources():
            for run in self._drawn(self._runs_of(source), source):
                if self._is_new(kind, run.run_id, run.overall.threshold, True, run.label, run.origin):
                    runs.append(run)
                    self._raw_runs[run.run_id] = run
                elif first := self._raw_runs.get(run.run_id):
                    _warn_if_regraded(first, run)
        for owner, document in self._documents():
            with carrying_on(document.stream.origin):
                runs.append(run := self._run_in(document, owner))
                self._inversion.names_in(run)
                _warn_of_odd_values(run)
        self._finish(bool(runs))
        self._inversion.check()
        return runs

    def result_sets(self) -> Iterator[tuple[SourceKind | None, Document]]:
        """Each result set with the source that wrote it. One at a time, since each may hold its file in memory."""
        any_found = False
        for kind, source in self._sources():
            source_suite = cache(partial(_suite_of_source, source))
            for document in self._drawn(self._inversion.result_sets_of(source), source):
                stream, document.source_suite = document.stream, source_suite
                owner, threshold, label = self._owner(stream, raw=True)
                if self._is_new(kind, stream.head.run_id, threshold, True, label, stream.origin):
                    any_found = True
                    yield owner, document
        for owner, document in self._documents():
            any_found = True
            yield owner, document
        self._finish(any_found)
        self._inversion.check_for_writing([kind for kind, _ in self._found.sources])

    def gaps(self) -> list[str]:
        """The reasons, if any, why the runs are not all that was asked for."""
        log = current_log()
        if log.errors or any(one.code == UNREADABLE for one in log.warnings):
            return ["some inputs could not be read, so they were not checked"]
        used = [path for source in self._fruitful for path in (source.path, *source.inputs())]
        used += [file.path for _, file in self._heads if file.path]
        used += [path for path in self._shelf.paths() if path in self._found.roots]
        if idle := _idle(self._found.roots, used):
            suites = (self._shelf.suite_for(head, file) for head, file in self._heads)
            idle = _idle(idle, [Path(suite.origin) for suite in suites if suite])
        unsure = dict.fromkeys(one.file for one in log.warnings if one.code == UNSURE_VERSION)
        return [
            *(f"{root} gives no run" for root in idle),
            *(f"{file} may not be the latest version of its run" for file in unsure),
        ]

    def _runs_of(self, source: Source) -> Iterator[Run]:
        """A source's runs.

        If --invert names a measure that the source cannot turn, its runs are read from its result sets.
        """
        read = source.writer.runs if source.writer else source.runs
        if not (left := self._inversion.left_by(source)):
            yield from read()
            return
        runs = list(read())
        if left.isdisjoint([name for run in runs for name in self._inversion.names_in(run)]):
            yield from runs
            return
        if source.writer:
            yield from self._inverted(runs, source)
            return
        suite = source.suite()
        at_hand = SuiteAtHand.of(suite) if suite else None
        for document in self._inversion.result_sets_of(source):
            document.suite = lambda: at_hand
            yield self._run_in(document, self._reading.writer_of(document.stream))

    def _inverted(self, runs: list[Run], source: Source) -> list[Run]:
        """Runs of the one writer, with the measures of their inverted result sets."""
        with without_texts(source):
            documents = self._inversion.result_sets_of(source)
            turned = [self._run_in(one, self._reading.writer_of(one.stream)) for one in documents]
        return [
            replace(run, overall=new.overall, measures=new.measures, aggregation=new.aggregation, evidence=new.evidence)
            for run, new in zip(runs, turned, strict=True)
        ]

    def _run_in(self, document: Document, owner: SourceKind | None) -> Run:
        if owner and owner.exports:
            return owner.exports().read(document, self._reading.options[owner.name])
        return read_run(document)

    def _sources(self) -> Iterator[tuple[SourceKind, Source]]:
        for done, (kind, source) in enumerate(self._found.sources):
            if self._is_wanted(source.name):
                with progress.step("reading", done, len(self._found.sources)):
                    yield kind, source
            else:
                self._fruitful.append(source)

    def _drawn(self, items: Iterator[Read], source: Source) -> Iterator[Read]:
        while item := _attempt(partial(next, items, None), source.path):
            self._served.add(alike(source.name))
            if source not in self._fruitful[-1:]:
                self._fruitful.append(source)
            yield item

    def _documents(self) -> Iterator[tuple[SourceKind | None, Document]]:
        rivals = surveys_of(self._all_result_sets)
        for document in self._merged_documents():
            stream = document.stream
            owner, threshold, label = self._owner(stream, raw=False)
            if self._is_new(owner, stream.head.run_id, threshold, False, label, stream.origin):
                turn = partial(self._inversion.turned, self._blanked(document, owner), owner, rivals)
                if turned := _attempt(turn, str(stream.origin)):
                    yield owner, turned
            elif owner is None and (raw := self._raw_runs.get(stream.head.run_id)):
                with carrying_on(stream.origin):
                    _warn_if_rescored(raw, read_run(document, against_suite=False))

    def _all_result_sets(self) -> Iterator[ResultStream]:
        for file in self._found.documents:
            if file.kind == "resultset" and (stream := _attempt(file.result_set, file.origin)):
                yield self._blanked(Document.made(stream), self._reading.writer_of(stream)).stream

    def _blanked(self, document: Document, owner: SourceKind | None) -> Document:
        """The document with --missing applied, unless the source that wrote it has no such option."""
        missing = Missing(self._reading.given.get("missing", ()))
        if not missing or (owner and "missing" not in flags_of(owner.options)):
            return document
        self._options_used.add("missing")
        return blanked(document, missing)

    def _merged_documents(self) -> Iterator[Document]:
        parts: dict[tuple[object, ...], list[DocumentFile]] = {}
        whole: set[tuple[object, ...]] = set()
        files = [file for file in self._found.documents if file.kind == "resultset"]
        for done, file in enumerate(files):
            if (stream := _attempt(partial(_read, file), file.origin)) is None:
                continue
            head = stream.head
            self._heads.append((head, file))
            recorded = self._reading.recorded(head)[1]
            names = [head.suite_id, str(recorded.get("dataset") or head.suite_id)]
            if not self._is_wanted(*names):
                continue
            self._served.update(map(alike, names))
            run = head.suite_id, head.run_id, head.model, show(recorded.get("threshold"))
            if reserved(head.metadata, PARTIAL):
                parts.setdefault(run, []).append(file)
            else:
                whole.add(run)
                with progress.step("reading", done, len(files)):
                    yield Document(stream, partial(_read, file), self._suite_of(head, file))
        for key, some in parts.items():
            if key in whole:
                for file in some:
                    warn("SAME_RUN", "left out: the finished run is among the paths too", file.origin)
            elif stream := _attempt(partial(_read, *some), some[0].origin):
                yield Document(
                    stream=stream,
                    reopen=partial(_read, *some),
                    suite=self._suite_of(stream.head, some[0]),
                    merged=len(some) > 1,
                )

    def _suite_of(self, head: ResultSet, file: DocumentFile) -> Callable[[], SuiteAtHand | None]:
        return partial(self._shelf.suite_for, head, file)

    def _owner(self, stream: ResultStream, raw: bool) -> tuple[SourceKind | None, object, str]:
        """The source that wrote a result set, its threshold and its label."""
        kind, recorded = self._reading.recorded(stream.head)
        for name in () if raw else self._reading.given.keys() & recorded.keys():
            self._options_used.add(name)
            if self._reading.given[name] != recorded[name]:
                flag, value = self._reading.flag(name), recorded[name]
                was = "without it" if value is None else f"with {show(value)}"
                message = f"{flag} does not change an exported file, and this one was exported {was}; export it again"
                warn("NO_EFFECT", message, stream.origin)
        return kind, recorded.get("threshold"), str(recorded.get("label") or label_of(stream))

    def _is_new(
        self, kind: SourceKind | None, run_id: str, threshold: object, raw: bool, label: str, origin: str | None
    ) -> bool:
        key = run_id, "" if self._rescored else show(threshold)
        if run_id and key in self._first_was_raw and ((kind and kind.unique_runs) or self._first_was_raw[key] != raw):
            warn("SAME_RUN", f"left out: the run {show(label)} is among the paths twice", origin)
            return False
        self._first_was_raw.setdefault(key, raw)
        return True

    def _is_wanted(self, *names: str) -> bool:
        self._met |= dict.fromkeys(names)
        return not self._wanted or any(alike(name) in self._wanted for name in names)

    def _finish(self, any_found: bool) -> None:
        with carrying_on():
            if unmet := [name for key, name in self._wanted.items() if key not in self._served]:
                known = ", ".join(map(show, list(self._met)[:12]))
                raise error("NO_SUCH_DATASET", f"--dataset: there are no results for {show(unmet[0])}; found {known}")
        if not any_found:
            if current_log().errors:  # those say why
                raise EvalferryError()
            message = "found no results to work with: no scores, verdicts or result sets"
            raise error("NOTHING_FOUND", message, next(iter(self._found.roots), None))
        self._reading.warn_of_unused([kind for kind, _ in self._found.sources], self._options_used)


def _warn_if_regraded(first: Run, second: Run) -> None:
    """Two files with one run's id, of which the second is left out."""
    ours, theirs = (Counter(zip(run.case_ids(), run.overall.outcome.tolist(), strict=True)) for run in (first, second))
    if ours != theirs:
        message = f"{second.origin} has other results for this run, and nothing tells which are later; name only one"
        warn(UNSURE_VERSION, message, first.origin)


def _warn_if_rescored(raw: Run, exported: Run) -> None:
    """Warns if an export may be of another version of a log. A rescored log keeps its run's id."""

    def numbers(run: Run) -> Counter[tuple[str, str, float]]:
        ids = run.case_ids()
        values = {name: one.value.tolist() for name, one in run.measures.items() if one.value is not None}
        return Counter(
            (name, *pair) for name in values for pair in zip(ids, values[name], strict=True) if not math.isnan(pair[1])
        )

    ours, theirs = numbers(raw), numbers(exported)
    if raw.started and not (ours <= theirs or theirs <= ours):  # --missing may have taken some out of either
        message = f"{exported.origin} has other scores for this run, and nothing tells which are later; name only one"
        warn(UNSURE_VERSION, message, raw.origin)


def _suite_of_source(source: Source) -> SuiteAtHand | None:
    with logging_to(lambda _: None), carrying_on():  # why no suite can be written is no news where none is
        return SuiteAtHand.of(suite) if (suite := source.suite()) else None
    return None


def _read(*files: DocumentFile) -> ResultStream:
    streams = [file.result_set() for file in files]
    return merged(streams) if len(streams) > 1 else streams[0]


def _warn_of_odd_values(run: Run) -> None:
    for name, measure in run.measures.items():
        if measure.value is not None:
            warn_of_values_out_of_range(
                measure.value, "the score" if measure is run.overall else show(name), run.origin
            )


def _idle(roots: list[Path], used: list[Path]) -> list[Path]:
    spellings = {Path(spell(path)) for path in used for spell in (os.path.abspath, os.path.realpath)}
    above = spellings | {
        parent for folder in {path.parent for path in spellings} for parent in (folder, *folder.parents)
    }
    return [root for root in roots if above.isdisjoint([Path(os.path.abspath(root)), root.resolve()])]


def _attempt(read: Callable[[], Read], path: Path | str) -> Read | None:
    with carrying_on(path):
        return read()
    return None
