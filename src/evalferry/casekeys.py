"""Looks up keys in metadata, which may hold anything."""

from msgspec import UnsetType

from evalferry import keys
from evalferry.evalport.model import Metadata, TestCase


def text_in(metadata: Metadata | UnsetType, key: str) -> str | None:
    value = metadata.get(key) if metadata else None
    return value if isinstance(value, str) else None


def in_metadata(metadata: Metadata | UnsetType, key: str) -> object:
    """A metadata key, a GuardBench sample's own extra key, or a dotted path into nested objects. None if absent."""
    if not metadata:
        return None
    extra = metadata.get(keys.SAMPLE_EXTRA)
    for holder in (metadata, extra if isinstance(extra, dict) else {}):
        if key in holder:
            return holder[key]
    value: object = metadata
    for step in key.removeprefix("metadata.").split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def in_case(case: TestCase, key: str) -> object:
    if key in ("expected_output", "tags") and (value := getattr(case, key)):
        return value
    return in_metadata(case.metadata, key)


def keys_of(metadata: Metadata | UnsetType) -> list[str]:
    """The keys that are the data's own, not ours or the format's."""
    if not metadata:
        return []
    extra = metadata.get(keys.SAMPLE_EXTRA)
    ours = (keys.GUARDBENCH, keys.AGENTLENS, "openeval", "evalferry.")
    own = [key for key in metadata if not key.startswith(ours) and key != "conversation"]
    return own + list(extra if isinstance(extra, dict) else ())
