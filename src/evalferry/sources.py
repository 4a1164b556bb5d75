"""Which tool's reader takes a path. A third tool is one more package and one more row in `TOOLS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from evalferry.agentlens import finding as agentlens_finding
from evalferry.agentlens import restoring as agentlens_restoring
from evalferry.diagnostics import EvalferryError, carrying_on, error, warn
from evalferry.evalport.model import DocumentType, ResultStream, SuiteStream
from evalferry.evalport.recognising import sniff
from evalferry.files.output import Destination, Written
from evalferry.files.walking import walk
from evalferry.guardbench import finding as guardbench_finding
from evalferry.guardbench import restoring as guardbench_restoring
from evalferry.options import ExportOptions, ImportOptions


class Source(Protocol):
    """A dataset or a run: at most one suite, and the result sets that refer to it."""

    name: str
    path: Path

    def inputs(self) -> list[Path]: ...
    def suite(self) -> SuiteStream | None: ...
    def result_sets(self) -> Iterator[ResultStream]: ...


class Finder(Protocol):
    """Is offered every folder and file, and says whether it takes it. `named` is true for the user's own paths."""

    def take_folder(self, folder: Path, named: bool) -> bool: ...
    def take_file(self, path: Path, named: bool) -> bool: ...
    def sources(self) -> Sequence[Source]: ...


class Restorer(Protocol):
    """Writes a document back in its tool's layout, or returns None if it is not that tool's. Suites come first."""

    def take_suite(self, suite: SuiteStream) -> list[Written] | None: ...
    def take_result_set(self, run: ResultStream) -> list[Written] | None: ...


@dataclass(frozen=True)
class Tool:
    finder: Callable[[ExportOptions], Finder]
    restorer: Callable[[Destination, ImportOptions], Restorer]


TOOLS = (
    Tool(agentlens_finding.Finder, agentlens_restoring.Restorer),
    Tool(guardbench_finding.Finder, guardbench_restoring.Restorer),
)


@dataclass
class Found:
    sources: list[Source] = field(default_factory=list)
    documents: dict[Path, DocumentType] = field(default_factory=dict)

    def inputs(self) -> list[Path]:
        return [*self.documents, *(path for source in self.sources for path in source.inputs())]


def find(paths: list[Path], options: ExportOptions, *, tools: bool = True, documents: bool = True) -> Found:
    """What the paths hold. Each must hold something wanted: the tools' files, EvalPort documents, or either."""
    search = _Search([tool.finder(options) for tool in TOOLS], tools, documents)
    for path in paths:
        with carrying_on(path):
            search.visit(path)
    if tools:
        search.found.sources = [source for finder in search.finders for source in finder.sources()]
    return search.found


@dataclass
class _Search:
    finders: list[Finder]
    wants_tools: bool
    wants_documents: bool
    found: Found = field(default_factory=Found)
    _seen: set[Path] = field(default_factory=set)
    _hits: int = 0

    def visit(self, root: Path) -> None:
        root.stat()
        before = self._hits
        for path in walk(root, lambda folder: self._take_folder(folder, folder == root)):
            with carrying_on(path):
                self._take_file(path, path == root)
        if self._hits == before:
            wanted = ["GuardBench datasets or scores", "AgentLens runs"] * self.wants_tools
            wanted += ["EvalPort suites or result sets"] * self.wants_documents
            raise error("NOTHING_FOUND", f"found no {', no '.join(wanted)} here", root)

    def _take_folder(self, folder: Path, named: bool) -> bool:
        taken = self.wants_tools and any(finder.take_folder(folder, named) for finder in self.finders)
        self._hits += taken
        return taken

    def _take_file(self, path: Path, named: bool) -> None:
        self._hits += 1  # an error about the file says more than "found nothing" would
        try:
            kind, unreadable = sniff(path), None
        except EvalferryError as failure:
            kind, unreadable = None, failure
        if kind in ("suite", "resultset"):
            if path.resolve() not in self._seen:
                self._seen.add(path.resolve())
                self.found.documents[path] = kind
            if named and not self.wants_documents:
                raise error("ALREADY_EVALPORT", "this is an EvalPort document already; did you mean import?", path)
            self._hits -= not self.wants_documents
        elif not (self.wants_tools and any(finder.take_file(path, named) for finder in self.finders)):
            if unreadable and (named or self.wants_documents):
                raise unreadable
            if unreadable:
                warn("SKIPPED", f"skipped: {unreadable.diagnostics[0].message}", path)
            self._hits -= 1
