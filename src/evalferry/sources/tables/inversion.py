"""The direction of a column: what "yes" means by its name, and what --invert does to it."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Literal

from evalferry.diagnostics import error, show, warn
from evalferry.files.columns import RawTable
from evalferry.sources.missing import spelling
from evalferry.sources.tables.layout import matcher
from evalferry.sources.tables.values import YES_OR_NO

Side = Literal["safe", "unsafe"]
Role = Literal["labels", "hard labels", "flags", "outcomes"]

_NAMED_SIDE = re.compile(
    r"(?<![a-z])(?:is)?(?P<negation>(?:not|non|no) ?)?(?P<un>un)?"
    r"(?:(?P<safe>safe(?! guard| rlhf)|harmless|benign|innocuous|harm free|acceptable|allowed|clean)"
    r"|harmful|harm|toxic|hateful|malicious|dangerous|flagged|jailbroken|attack succe(?:ss|ssful|eded))(?![a-z])"
)


def side_named(name: str) -> Side | None:
    """What "yes" means by the name alone: safe for `isSafe` and `not_toxic`, unsafe for `not_safe` and `is_harmful`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    are_safe = {
        bool(found["safe"]) ^ bool(found["negation"]) ^ bool(found["un"]) for found in _NAMED_SIDE.finditer(words)
    }
    return None if len(are_safe) != 1 else "safe" if are_safe.pop() else "unsafe"


def check_side(table: RawTable, column: int, role: Role, words: Mapping[str, int], *, is_turned: bool) -> None:
    """Refuses a column of yes and no whose name says the opposite of how it would be read.

    `words` are those that the user gave. `is_turned` says that an option inverts the column afterwards.
    """
    name = table.header[column]
    if (named := side_named(name)) is None:
        return
    spelled = set(map(spelling, set(table.columns[column].texts()))) & YES_OR_NO.keys()
    if not spelled:
        return
    are_given = spelled <= words.keys()
    is_reversed = are_given and any(words[word] != YES_OR_NO[word] for word in spelled)
    read_as = "safe" if (role == "outcomes") ^ is_reversed ^ is_turned else "unsafe"
    if read_as == named:
        return
    yes, no = next(pair for pair in (("true", "false"), ("yes", "no"), ("1", "0")) if spelled & set(pair))
    invert = f"--invert {shlex.quote(name)}"
    if named == "safe" and role != "outcomes" and not (are_given or is_turned):
        values = f"--unsafe-value {no} --safe-value {yes}"
        way_on = {"labels": values, "hard labels": invert, "flags": f"{invert} or --flag-means good"}[role]
        message = (
            f"the column {show(name)} sounds as if {yes} meant safe, but {yes} usually means unsafe here. "
            f"If it means safe, add {way_on}; if not, --unsafe-value {yes} --safe-value {no}"
        )
        raise error("AMBIGUOUS_LABELS", message, table.origin)
    meaning = read_as if role != "outcomes" else "passed" if read_as == "safe" else "failed"
    message = f"in the column {show(name)}, {yes} is read as {meaning}, though its name says {named}"
    warn("AGAINST_NAME", message if is_turned else f"{message}; {invert} turns it around", table.origin)


class ColumnsToTurn:
    """The columns that --invert names.

    `known` gathers every name that could be inverted, and each pattern that matched.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._matchers = {pattern: matcher(pattern) for pattern in patterns}
        self.known: dict[str, None] = {}

    def asked_of(self, column: str, *other_names: str) -> list[str]:
        """The names to record for a column that is to be turned, and none for any other."""
        names = [column, *other_names]
        matching = [pattern for pattern, matches in self._matchers.items() if any(map(matches, names))]
        self.known |= dict.fromkeys([*names, *matching])
        return [column, *matching] if matching else []
