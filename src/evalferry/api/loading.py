"""Every result set under some paths, whether it is an EvalPort file or still a tool's own."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from evalferry import keys
from evalferry.analysis.runs import Loaded, label_of
from evalferry.api.exporting import SUITE_FILE
from evalferry.casekeys import text_in
from evalferry.diagnostics import EvalferryError, carrying_on, current_log, error, show, warn
from evalferry.evalport.crosscheck import differing_fingerprint
from evalferry.evalport.model import ResultSet, ResultStream, Suite, SuiteStream
from evalferry.evalport.reading import read_result_set, read_suite
from evalferry.options import ExportOptions
from evalferry.sources import Found, find

Read = TypeVar("Read")


def _alike(name: str) -> str:
    return name.casefold().replace("-", "_").replace(" ", "_")


class Loader:
    """`datasets` keeps only the result sets of these suites. With `rescored`, their thresholds do not count."""

    def __init__(self, paths: list[Path], options: ExportOptions, datasets: list[str], rescored: bool = False) -> None:
        self._rescored = rescored
        self._paths = paths
        self._wanted = {_alike(name): name for name in datasets}
        self._met: dict[str, None] = {}
        self._served: set[str] = set()
        self._suite_heads: dict[Path, Suite | None] = {}
        self.found: Found = find(paths, options)

    def inputs(self) -> list[Path]:
        return [*self.found.inputs(), *self._suite_heads]

    def result_sets(self) -> Iterator[Loaded]:
        """One at a time, since each may hold its whole file in memory.

        A run and its own export are one run. Two score files that happen to agree are two.
        """
        earlier: dict[tuple[str, str], bool] = {}  # whether the first with this id and threshold was raw
        for loaded in self._with_copies():
            head = loaded.stream.head
            metadata = head.metadata or {}
            key = head.run_id, "" if self._rescored else show(metadata.get(keys.THRESHOLD))
            if key in earlier and (keys.SESSIONS in metadata or earlier[key] != loaded.raw):
                message = f"left out: the run {show(label_of(loaded.stream))} is among the paths twice"
                warn("SAME_RUN", message, loaded.stream.origin)
            else:
                earlier.setdefault(key, loaded.raw)
                yield loaded

    def _with_copies(self) -> Iterator[Loaded]:
        for source in self.found.sources:
            if self._is_wanted(source.name):
                streams = source.result_sets()
                while stream := _attempt(partial(next, streams, None), source.path):
                    self._served.add(_alike(source.name))
                    yield Loaded(stream, partial(_again, source.result_sets, stream.origin), source.suite, raw=True)
        for path, kind in self.found.documents.items():
            read = _attempt(partial(read_result_set, path), path) if kind == "resultset" else None
            names = (
                [read.head.suite_id, text_in(read.head.metadata, keys.DATASET) or read.head.suite_id] if read else []
            )
            if read and self._is_wanted(*names):
                self._served.update(map(_alike, names))
                yield Loaded(read, partial(read_result_set, path), partial(self._suite_for, read.head, path), raw=False)
        if unmet := [name for alike, name in self._wanted.items() if alike not in self._served]:
            known = ", ".join(map(show, list(self._met)[:12]))
            raise error("NO_SUCH_DATASET", f"--dataset: there are no results for {show(unmet[0])}; found {known}")

    def nothing_found(self) -> EvalferryError:
        if current_log().errors:  # those say why
            return EvalferryError()
        return error(
            "NOTHING_FOUND", "found no results to work with: no scores, verdicts or result sets", self._paths[0]
        )

    def _is_wanted(self, *names: str) -> bool:
        self._met |= dict.fromkeys(names)
        return not self._wanted or any(_alike(name) in self._wanted for name in names)

    def _suite_for(self, head: ResultSet, path: Path) -> SuiteStream | None:
        """The suite beside the result set, or else among the paths."""
        suites = [other for other, kind in self.found.documents.items() if kind == "suite"]
        beside = [path.with_name(SUITE_FILE)] if path.with_name(SUITE_FILE).is_file() else []
        for candidate in [*beside, *sorted(suites, key=lambda other: other.parent != path.parent)]:
            suite = None
            if candidate not in self._suite_heads:
                suite = _attempt(partial(read_suite, candidate), candidate)
                self._suite_heads[candidate] = suite.head if suite else None
            found = self._suite_heads[candidate]
            if found and found.id == head.suite_id:
                if not differing_fingerprint(head.metadata, found.metadata):
                    return suite or read_suite(candidate)
                warn("SUITE_VERSIONS", "not used: it is another version than some results were made for", candidate)
        return None


def _attempt(read: Callable[[], Read], path: Path) -> Read | None:
    with carrying_on(path):
        return read()
    return None


def _again(result_sets: Callable[[], Iterator[ResultStream]], origin: str | None) -> ResultStream:
    return next(stream for stream in result_sets() if stream.origin == origin)
