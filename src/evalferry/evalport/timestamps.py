"""RFC 3339 timestamps, as EvalPort's rule 8 demands them."""

import re
from datetime import UTC, date, datetime
from pathlib import Path

_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)[Tt]([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)", re.ASCII
)


def is_timestamp(text: object) -> bool:
    match = _TIMESTAMP.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        return False
    try:
        date(int(match[1]), int(match[2]), int(match[3]))
    except ValueError:
        return False
    return True


def moment(text: object) -> datetime | None:
    if not (isinstance(text, str) and is_timestamp(text)):
        return None
    return datetime.fromisoformat(text[:17].upper() + text[17:].upper().replace("60", "59", text[17:19] == "60"))


def now() -> str:
    return datetime.now(UTC).isoformat()


def modified_at(path: Path) -> str:
    return datetime.fromtimestamp(int(path.stat().st_mtime), UTC).isoformat()
