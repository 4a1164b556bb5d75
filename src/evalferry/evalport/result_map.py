"""A result set with each of its results changed as it is read."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from evalferry.evalport.model import Metadata, Result, ResultStream


def with_metadata(stream: ResultStream, metadata: Metadata) -> ResultStream:
    """A copy whose head has these keys too."""
    return replace(stream, head=msgspec.structs.replace(stream.head, metadata=(stream.head.metadata or {}) | metadata))


def rewritten(stream: ResultStream, change: Callable[[Result], Result]) -> ResultStream:
    """The result set with `change` applied to each result, and without its headline figures.

    `change` must return a copy, since the results may be read again.
    """
    return replace(stream, batches=lambda: (list(map(change, batch)) for batch in stream.batches()), figures={})
