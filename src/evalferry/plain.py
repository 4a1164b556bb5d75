"""Values from a caller's program as plain Python data."""

from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """NumPy scalars, arrays and tensors become numbers and lists, tuples become lists, and mappings dicts."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {plain(key) if hasattr(key, "tolist") else key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
