"""The metadata keys that the specification reserves, and the three outcomes of a result."""

from itertools import chain
from typing import Any, Literal

from msgspec import UNSET, UnsetType

from evalferry.evalport.model import Metadata, Result

AGGREGATION = "openeval.aggregation"
AGGREGATION_STATUS = "openeval.aggregation_status"
CONVERSATION = "conversation"
PARTIAL = "openeval.partial"
PROFILE = "openeval.profile"
RAW_SCORE = "openeval.raw_score"

Outcome = Literal["passed", "failed", "unscored"]


def reserved(metadata: Metadata | UnsetType, key: str, default: Any = None) -> Any:
    """A reserved key's value, in its flat spelling or nested under "openeval"."""
    if not metadata:
        return default
    if key in metadata:
        return metadata[key]
    nested = metadata.get("openeval")
    return nested.get(key.removeprefix("openeval."), default) if isinstance(nested, dict) else default


def may_have(metadata: list[Metadata | UnsetType], key: str) -> bool:
    """False if `reserved` would find the key in none of these; far quicker than asking of each."""
    return not {key, "openeval"}.isdisjoint(chain.from_iterable([one for one in metadata if one]))


def outcome_of(result: Result) -> Outcome:
    """An error, or graders that all gave null, mean that nobody verified the case, whatever `passed` says."""
    if result.error is not UNSET:
        return "unscored"
    for graded in result.grader_results:
        if graded.score is not None:
            break
    else:
        if result.grader_results or reserved(result.metadata, AGGREGATION_STATUS) == "unscored":
            return "unscored"
    return "passed" if result.passed else "failed"
