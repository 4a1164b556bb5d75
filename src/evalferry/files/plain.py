"""Values from a caller's program as plain Python data, and what of such data JSON can hold."""

import json
import re
from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """NumPy scalars, arrays and tensors become numbers and lists, tuples become lists, and mappings dicts."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {plain(key) if hasattr(key, "tolist") else key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


_SURROGATE = re.compile("[\ud800-\udfff]")
HALF_EMOJI = "half of a character (a lone surrogate, as when an emoji is cut in two)"


def mend_text(text: str) -> str:
    """Each lone surrogate becomes U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def is_strict(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, TypeError):
        return False
    return True
