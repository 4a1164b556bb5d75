"""promptfoo's results, read without promptfoo."""

from evalferry.sources.contract import SourceKind, late
from evalferry.sources.shared_options import DocumentOptions

SOURCE = SourceKind(
    name="promptfoo",
    holds="promptfoo results",
    options=DocumentOptions,
    finder=late(f"{__name__}.finder:PromptfooFinder"),
    unique_runs=True,
)
