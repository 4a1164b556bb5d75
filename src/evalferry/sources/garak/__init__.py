"""garak's reports, read without garak."""

from evalferry.sources.contract import SourceKind, late
from evalferry.sources.shared_options import DocumentOptions

SOURCE = SourceKind(
    name="garak",
    holds="garak reports",
    options=DocumentOptions,
    finder=late(f"{__name__}.source:GarakFinder"),
    unique_runs=True,
)
