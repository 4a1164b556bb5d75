"""An EvalPort document among the inputs, which is read when it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evalferry.evalport.model import DocumentType, ResultStream, SuiteStream
from evalferry.evalport.reader import result_set_from, suite_from
from evalferry.evalport.streams import load


@dataclass
class DocumentFile:
    """An EvalPort document. `path` is None for one in memory."""

    origin: str
    kind: DocumentType
    load: Callable[[], object]
    path: Path | None = None

    @classmethod
    def at(cls, path: Path, kind: DocumentType) -> "DocumentFile":
        return cls(origin=str(path), kind=kind, load=partial(load, path), path=path)

    def suite(self) -> SuiteStream:
        return suite_from(self.load(), self.origin, self.path.parent if self.path else None)

    def result_set(self) -> ResultStream:
        return result_set_from(self.load(), self.origin)
