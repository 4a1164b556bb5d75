"""Looks up keys in metadata, which may hold anything."""

from typing import Any, TypeVar

import msgspec
from msgspec import UnsetType

from evalferry.diagnostics import File, error
from evalferry.evalport.model import Metadata, TestCase
from evalferry.evalport.reserved import CONVERSATION

Carried = TypeVar("Carried")


def carried(value: Any, model: type[Carried], what: str, origin: File) -> Carried:
    """A value from metadata, checked against its expected type.

    Metadata can hold anything, and other programs may rewrite 3 as 3.0.
    """
    try:
        return msgspec.convert(value, model, strict=False)
    except msgspec.ValidationError as cause:
        raise error("INVALID_METADATA", f"{what} is not as evalferry writes it: {cause}", origin) from None


def text_in(metadata: Metadata | UnsetType, key: str) -> str | None:
    value = metadata.get(key) if metadata else None
    return value if isinstance(value, str) else None


def _holders(metadata: Metadata) -> list[Metadata]:
    """The objects in which to look for a key. A source keeps a sample's own keys under a key that ends in ".extra"."""
    return [metadata, *(value for key, value in metadata.items() if key.endswith(".extra") and isinstance(value, dict))]


def in_metadata(metadata: Metadata | UnsetType, key: str) -> object:
    """The value under a metadata key, a sample's own extra key, or a dotted path into nested objects.

    None if absent.
    """
    if not metadata:
        return None
    for holder in _holders(metadata):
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


def keys_of(metadata: Metadata | UnsetType, tool: str = "openeval") -> list[str]:
    """The keys that are the data's own: not ours, the format's, or those that begin with `tool`."""
    names = (key for holder in _holders(metadata or {}) for key in holder)
    return [key for key in names if not key.startswith((tool, "openeval", "evalferry.")) and key != CONVERSATION]
