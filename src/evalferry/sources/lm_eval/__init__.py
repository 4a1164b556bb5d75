"""The results and samples of lm-evaluation-harness, read without the harness."""

from evalferry.sources.contract import SourceKind, late
from evalferry.sources.shared_options import DocumentOptions

SOURCE = SourceKind(
    name="lm-eval",
    holds="lm-evaluation-harness results",
    options=DocumentOptions,
    finder=late(f"{__name__}.finder:HarnessFinder"),
    unique_runs=True,
)
