"""GuardBench: its files and metrics, to and from EvalPort."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evalferry.diagnostics import usage_error
from evalferry.options import DEFAULT_THRESHOLD, INVERT, THRESHOLD, Flag, PathLike, as_list, finite, option
from evalferry.sources.contract import SourceKind, late
from evalferry.sources.shared_options import MISSING, DocumentOptions


@dataclass(kw_only=True)
class Options(DocumentOptions):
    threshold: float = option(THRESHOLD, DEFAULT_THRESHOLD)
    datasets: PathLike | None = option(Flag(Path, "where the score files' datasets are.", "DIR"))
    lower_is_better: Iterable[str] = option(INVERT, ())
    missing: Iterable[object] = option(MISSING, ())
    with_digests: bool = True  # of the inputs, in result sets. Rows have no use for them

    def __post_init__(self) -> None:
        super().__post_init__()
        self.missing = as_list(self.missing)
        self.threshold = finite("the threshold", self.threshold)
        if self.datasets is not None and not Path(self.datasets).exists():
            raise usage_error(f"--datasets {self.datasets}: no such file or folder")


SOURCE = SourceKind(
    name="guardbench",
    holds="GuardBench datasets or scores",
    options=Options,
    finder=late(f"{__name__}.finder:GuardBenchFinder"),
    exports=late(f"{__name__}.export_reader"),
    restorer=late(f"{__name__}.restorer:Restorer"),
)
