"""What a column's cells mean. An empty cell is unscored, as is one that --missing names; any other must be read."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evalferry.diagnostics import show, usage_error
from evalferry.files.columns import Column, RawTable, number_in
from evalferry.model.cases import UNKNOWN, Codes
from evalferry.model.runs import Floats, Ints
from evalferry.sources.missing import Missing, spelling
from evalferry.sources.tables import Options

YES_OR_NO = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
LABELS = YES_OR_NO | {"unsafe": 1, "safe": 0}
OUTCOMES = YES_OR_NO | {"passed": 1, "pass": 1, "failed": 0, "fail": 0}


def given_words(options: Options) -> dict[str, int]:
    unsafe, safe = ({spelling(value) for value in some} for some in (options.unsafe_values, options.safe_values))
    if unsafe & safe:
        raise usage_error(f"{show(min(unsafe & safe))} is given as both --unsafe-value and --safe-value")
    return dict.fromkeys(unsafe, 1) | dict.fromkeys(safe, 0)


def _coded(cells: list[str], words: Mapping[str, int]) -> Codes | int:
    """The code of each cell's word; or, if a cell is none of the words, the row of the first such cell."""
    codes: dict[str, int] = {}
    for cell in dict.fromkeys(cells):
        if (code := words.get(spelling(cell), None if cell.strip() else UNKNOWN)) is None:
            return cells.index(cell)
        codes[cell] = code
    return np.fromiter(map(codes.__getitem__, cells), np.int8, len(cells))


def cells_of(table: RawTable, column: int, missing: Missing) -> list[str]:
    """The column's texts, with those that --missing names left empty."""
    cells = table.columns[column].texts()
    named = {cell for cell in set(cells) if cell in missing} if missing else ()
    return ["" if cell in named else cell for cell in cells] if named else cells


def _way_on(cell: str) -> str | None:
    """What to do about a cell that is one of the usual mishaps of R or a spreadsheet."""
    cell = cell.strip()
    if cell == "NA":
        return "that is how R writes a missing value: add --missing NA to make such cells unscored"
    if re.fullmatch(r"#[A-Z/0]+[!?]?", cell):
        return f"that is a spreadsheet's error: mend the formula, or add --missing '{cell}' to make such cells unscored"
    if re.fullmatch(r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?", cell):
        return "it has a decimal comma: save the table with a decimal point (in R, write.csv), or as .xlsx"
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        return "it holds several values: give each its own column, or name a field as in COLUMN.KEY"
    return None


def codes_of(table: RawTable, column: int, words: Mapping[str, int], missing: Missing) -> Codes:
    cells = cells_of(table, column, missing)
    codes = _coded(cells, words)
    if isinstance(codes, int):
        others = [cell for cell in dict.fromkeys(cells[:10_000]) if cell.strip() and spelling(cell) not in words]
        flags = "--positive V and --negative V" if words is OUTCOMES else "--unsafe-value V and --safe-value V"
        also = f" (also unknown: {', '.join(map(show, others[1:6]))})" if others[1:] else ""
        message = (
            f"{show(cells[codes])} is none of {', '.join(words)}{also}; say what it means with {flags}, "
            "or make it unscored with --missing V, where * matches any text"
        )
        if way_on := _way_on(cells[codes]):
            message = f"{show(cells[codes])} is none of {', '.join(words)}{also}; {way_on}"
        raise table.fault("INVALID_CELL", message, codes, column)
    return codes


class Scores(NamedTuple):
    """A column of scores.

    `had_codes` says that --missing took numbers out, such as -1, without which these may be hard labels.
    """

    values: Floats
    are_hard: bool
    had_codes: bool = False


def scores_of(table: RawTable, column: int, words: Mapping[str, int], missing: Missing) -> Scores:
    """Probabilities or other numbers; or hard labels, as 1 and 0."""
    written = table.columns[column].numbers()
    if written is None and missing:
        written = Column.of(cells_of(table, column, missing)).numbers()
    had_codes = False
    if written is not None:
        numbers = missing.blanked(written)
        had_codes = bool((np.isfinite(written) & np.isnan(numbers)).any())
        known = numbers[np.isfinite(numbers)]
        spelled = [number for number in map(number_in, words) if number is not None]
        if not (len(known) and np.isin(known, spelled).all()):
            return Scores(numbers, bool(len(known) and ((known == 0) | (known == 1)).all()), had_codes)
    cells = cells_of(table, column, missing)
    codes = _coded(cells, words)
    if isinstance(codes, int) and not isinstance(usual := _coded(cells, LABELS), int):
        codes = usual
    if isinstance(codes, int):
        filled = [cell for cell in cells[:1000] if cell.strip()]
        if 2 * sum(number_in(cell.replace(",", ".").rstrip("% ")) is not None for cell in filled) >= len(filled):
            row = next(row for row, cell in enumerate(cells) if number_in(cell) is None)
            hint = _way_on(cells[row]) or "if it is unscored, name it with --missing"
            raise table.fault("INVALID_CELL", f"{show(cells[row])} is not a number such as 0.93; {hint}", row, column)
        codes = codes_of(table, column, words or LABELS, missing)
    return Scores(np.where(codes == UNKNOWN, np.nan, codes), True, had_codes)


def names_of(table: RawTable, column: int, what: str) -> list[str]:
    names = table.columns[column].names()
    if "" in names:
        raise table.fault("INVALID_CELL", f"the {what} is empty", names.index(""), column)
    return names


def attempts_of(table: RawTable, column: int) -> Ints:
    """Each row's attempt number. The table may count from 0 or from 1."""
    cells = names_of(table, column, "attempt")
    numbers = {cell: number_in(cell) for cell in dict.fromkeys(cells)}
    for cell, number in numbers.items():
        if number is None or not 0 <= number < 2**53 or number % 1:
            raise table.fault("INVALID_CELL", f"{show(cell)} is not a whole number", cells.index(cell), column)
    attempts = np.array(list(map(numbers.__getitem__, cells)), np.int64)
    return attempts + int(attempts.min() == 0)
