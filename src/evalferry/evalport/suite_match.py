"""Which of the suites at hand a result set belongs to."""

import os
from collections.abc import Iterable

from msgspec import UnsetType

from evalferry.evalport.model import Metadata, ResultSet, Suite

SUITE_FILE = "suite.json"
RESULTS_SUFFIX = ".results.json"


def differing_fingerprint(one: Metadata | UnsetType, other: Metadata | UnsetType) -> str | None:
    """The key of a fingerprint that both documents have, with different values."""
    first, second = one or {}, other or {}
    return next(
        (key for key in first if key.endswith(".fingerprint") and second.get(key, first[key]) != first[key]), None
    )


def suites_for(head: ResultSet, file: str, suites: Iterable[tuple[str, Suite]]) -> list[str]:
    """The files of the suites with its id: those in its own folder if there are any, and its own version if one is."""
    same_id = {origin: suite for origin, suite in suites if suite.id == head.suite_id}
    beside = [origin for origin in same_id if os.path.dirname(origin) == os.path.dirname(file)]
    fitting = [origin for origin, suite in same_id.items() if not differing_fingerprint(head.metadata, suite.metadata)]
    return [origin for origin in beside if origin in fitting] or beside or fitting or list(same_id)
