"""What is read of a sample, and the marks that Inspect leaves where a summary holds less than the whole sample."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

MAX_TRIALS = 5_000_000
Trial = tuple[str, int]  # a sample's id and an epoch
_CUT = "...\n(content truncated)"
_REMOVED = "Key removed from summary (> 1k)"
_MEDIUM = re.compile(r"\((Image|Audio|Video|Document|Data|Reasoning|Tool_use)\)")


class Score(Struct):
    value: Any = None
    explanation: str | None = None


class Event(Struct):
    event: str = ""
    timestamp: str = ""


class _Invalidation(Struct):
    timestamp: str = ""


class _Output(Struct):
    completion: str = ""


class Sample(Struct):
    """One epoch of one sample. `error` and `limit` are texts in a summary, and objects in a whole sample."""

    id: int | str
    epoch: Annotated[int, Meta(ge=1, le=MAX_TRIALS)]
    uuid: str | None = None
    scores: dict[str, Score] | None = None
    metadata: dict[str, Any] | None = None
    error: Any = None
    limit: Any = None
    invalidation: _Invalidation | None = None
    total_time: float | None = None
    input: Any = None
    target: Any = None
    output: _Output | None = None
    events: list[Event] | None = None

    @property
    def trial(self) -> Trial:
        return str(self.id), self.epoch


def turns_of(given: Any) -> list[tuple[str, str]]:
    """A sample's input as roles and texts. An image or the like is "[image]", in a summary as in a whole sample."""
    if isinstance(given, list):
        return [(str(one.get("role")), _text(one.get("content"))) for one in given if isinstance(one, dict)]
    return [("user", given)] if given and isinstance(given, str) else []


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return str(content or "")
    texts = (str(part.get("text") or f"[{part.get('type')}]") for part in content if isinstance(part, dict))
    return "\n".join(f"[{text[1:-1].lower()}]" if _MEDIUM.fullmatch(text) else text for text in texts)


def target_of(sample: Sample) -> str:
    return "\n".join(map(str, sample.target)) if isinstance(sample.target, list) else str(sample.target or "")


def is_cut(turns: list[tuple[str, str]]) -> bool:
    return any(_CUT in text for _, text in turns)


def may_be_thinned(value: object) -> bool:
    """Whether a summary may have shortened this metadata value.

    Inspect cuts a long text at a word, and puts a placeholder for a large list or object.
    """
    return isinstance(value, str) and (value.endswith("...") or value == _REMOVED)
