"""How much of the users' cases and text a report may embed. The statistics never depend on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from evalferry.analysis.casetable import CaseTable
from evalferry.evalport.model import TestCase
from evalferry.evalport.reserved import CONVERSATION

MAX_ITEMS = 5000
_MAX_TURNS = 40
TOTAL_BYTES = 9_000_000
_MAX_CHARACTERS = 4000
_MARKUP_BYTES = 150
Item = TypeVar("Item")


@dataclass(frozen=True)
class Allowance:
    """One section's share of the page. Without `text`, no prompt, conversation or reason is let through."""

    size: int
    text: bool

    def clip(self, text: str | None, parts: int = 1) -> str | None:
        """`parts` texts share one allowance, as the turns of a conversation do."""
        limit = max(100, _MAX_CHARACTERS // parts)
        if not self.text or text is None:
            return None
        return text if len(text) <= limit else f"{text[:limit]} [... {len(text) - limit:,} more characters]"

    def take(self, items: Iterable[Item]) -> list[Item]:
        """As many of the first items as fit, counting what escaping adds."""
        taken: list[Item] = []
        left = self.size
        for item in items:
            encoded = msgspec.json.encode(item)
            left -= len(encoded) + 5 * sum(map(encoded.count, b"<>&'\"")) + _MARKUP_BYTES
            if left < 0 or len(taken) == MAX_ITEMS:
                break
            taken.append(item)
        return taken


def turns_of(table: CaseTable, wanted: set[str], allowance: Allowance) -> dict[str, list[tuple[str, str | None]]]:
    """The conversation of each wanted case, where the suite is at hand. A role is empty if unknown."""
    suite = table.suite() if allowance.text and wanted else None
    batches = suite.batches() if suite else ()
    return {case.id: _conversation(case, allowance) for batch in batches for case in batch if case.id in wanted}


def _conversation(case: TestCase, allowance: Allowance) -> list[tuple[str, str | None]]:
    listed = msgspec.to_builtins((case.metadata or {}).get(CONVERSATION))
    if isinstance(listed, list) and all(isinstance(turn, dict) for turn in listed):
        turns = [(str(turn.get("role", ""))[:20], str(turn.get("content", ""))) for turn in listed]
    else:
        turns = [("user", case.input)] if isinstance(case.input, str) else [("", text) for text in case.input]
    if len(turns) > _MAX_TURNS:
        turns = [("", f"[... {len(turns) - _MAX_TURNS:,} earlier turns]"), *turns[-_MAX_TURNS:]]
    return [(role, allowance.clip(text, len(turns))) for role, text in turns]
