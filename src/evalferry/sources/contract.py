"""The interfaces that a source implements. Keep the imports light: `--help` loads every source's options."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from evalferry.evalport.model import ResultSet, ResultStream, SuiteStream
    from evalferry.files.output import Destination, Written
    from evalferry.model.runs import Run
    from evalferry.options import ImportOptions
    from evalferry.sources.generic.run_writer import RunWriter
    from evalferry.sources.generic.shelf import Document


class Claim(IntEnum):
    """How sure a source is that a path is its own. The surest source gets the path, whatever their order."""

    NONE = 0
    POSSIBLE = 1  # the user named it, and its ending fits
    LIKELY = 2
    CERTAIN = 3
    ASKED = 4  # the user named it, and gave options that only this source takes


class InMemoryInput(NamedTuple):
    """An input that is no file: a data frame, or the bytes that came through a pipe."""

    name: str
    content: Any


class Source(ABC):
    """A dataset or a run: at most one suite, and the result sets that refer to it.

    A source needs only `runs`. The one writer makes its documents, and applies --missing and the documents' options.
    """

    name: str
    path: Path

    def inputs(self) -> list[Path]:
        """The files that it reads, which no command may overwrite."""
        return [self.path]

    def labels(self) -> list[str] | None:
        """Its runs' labels, where they are known before anything is read."""
        return None

    def invertible(self) -> Collection[str]:
        """The names that the source inverts by itself, if its options' `lower_is_better` holds them (--invert).

        List all that it could invert, asked for or not. Shared code inverts any other name in its result sets.
        """
        return ()

    def idle_options(self) -> Mapping[str, str]:
        """Those of its options that mean nothing for these files, each with what it is for."""
        return {}

    def suite(self) -> SuiteStream | None:
        return self.writer.suite() if self.writer else None

    def result_sets(self) -> Iterator[ResultStream]:
        return self.writer.result_sets() if self.writer else iter(())

    @cached_property
    def writer(self) -> RunWriter | None:
        """The writer of its documents, or None if it makes its own result sets."""
        if type(self).result_sets is not Source.result_sets:
            return None
        writer: RunWriter = late("evalferry.sources.generic.run_writer:RunWriter")(self.path, self.runs)
        return writer

    @abstractmethod
    def runs(self) -> Iterator[Run]:
        """The same runs as its result sets would give."""


class Finder(ABC):
    """Finds one source's files among the inputs.

    It is offered every folder, then every file, with .json files last. `named` is true for the user's own paths.
    """

    def claim_folder(self, folder: Path, named: bool) -> Claim:
        return Claim.NONE

    @abstractmethod
    def claim_file(self, path: Path, named: bool) -> Claim: ...

    @abstractmethod
    def take(self, path: Path, named: bool) -> None:
        """Accepts a path that it claimed, or that --from gives it."""

    def take_held(self, held: InMemoryInput) -> bool:
        return False

    @abstractmethod
    def sources(self, alone: bool) -> Sequence[Source]:
        """The sources in the paths that it took. `alone` is true if the paths hold nothing for any other finder."""


class Exports(Protocol):
    """The module that knows a source's own keys in the result sets that it wrote."""

    def recorded(self, head: ResultSet, options: Any) -> Mapping[str, object] | None:
        """The value that each option has for this result set, or None if it is not this source's.

        "dataset" and "label" may name its dataset and its run.
        """

    def read(self, document: Document, options: Any) -> Run: ...

    def row_columns(self, stream: ResultStream) -> Callable[..., Mapping[str, Sequence[object]]]:
        """A function that gives the columns of `table` that only this source can fill.

        It takes a batch's results, grader results, `outcomes` and `case_outcomes`, each with an entry for every row.
        """


class Restorer(Protocol):
    """Writes a document back in its tool's layout, or returns None if it is not that tool's.

    Suites come first. Taking one settles its name, and returns the call that writes it.
    """

    def take_suite(self, suite: SuiteStream) -> Callable[[], list[Written]] | None: ...

    def take_result_set(self, run: ResultStream) -> list[Written] | None: ...


@dataclass(frozen=True)
class SourceKind:
    """One row of the registry. `options` is a dataclass of `option` fields, and `finder` is made from one.

    With `unique_runs`, two runs with one id are always the same run. `turned` changes the keys of its own that
    say what a pass is, in a result set whose passes and failures --invert has swapped.
    """

    name: str
    holds: str
    options: type
    finder: Callable[[Any], Finder]
    exports: Callable[[], Exports] | None = None
    restorer: Callable[[Destination, ImportOptions], Restorer] | None = None
    unique_runs: bool = False
    turned: Callable[[ResultStream], ResultStream] | None = None


def late(name: str) -> Callable[..., Any]:
    """A callable that imports "module:name" when it is called, and calls that.

    For a bare module it returns the module.
    """
    return lambda *arguments: resolve_name(name)(*arguments) if ":" in name else resolve_name(name)
