"""An EvalPort document among the inputs, which is read when it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evalferry.evalport.model import DocumentType, ResultStream, SuiteStream
from evalferry.evalport.reader import result_set_from, suite_from


@dataclass
class DocumentFile:
    """An EvalPort document. `path` is None for one in memory."""

    origin: str
    kind: DocumentType
    load: Callable[[], object]
    path: Path | None = None

    def suite(self) -> SuiteStream:
        return suite_from(self.load(), self.origin, self.path.parent if self.path else None)

    def result_set(self) -> ResultStream:
        return result_set_from(self.load(), self.origin)
