"""Values that stand for "no score": those that --missing names, and those that look as if it should."""

import math
import re
from collections.abc import Iterable

import numpy as np

from evalferry.diagnostics import File, joined, warn
from evalferry.files.columns import cell_text, number_in
from evalferry.model.runs import Floats
from evalferry.options import as_list

_MOST_CODES = 2  # with more distinct negative values than this, the scale itself goes below zero
_FAR_ABOVE = 9  # times the next highest value
_WIDEST_SCALE = 100


def spelling(value: object) -> str:
    """A value's normal form for comparing: 1, 1.0 and "1" are alike, and so are "Safe" and " safe"."""
    text = cell_text(value)
    number = number_in(text)
    return cell_text(number) if number is not None and math.isfinite(number) else text.strip().casefold()


class Missing:
    """The values that --missing names, as a container of texts, numbers and booleans. It is falsy if empty."""

    def __init__(self, values: Iterable[object] = ()) -> None:
        spellings = list(map(spelling, as_list(values)))
        self._exact = {one for one in spellings if "*" not in one}
        patterns = [".*".join(map(re.escape, one.split("*"))) for one in spellings if "*" in one]
        self._pattern = re.compile("|".join(patterns), re.DOTALL) if patterns else None

    def __bool__(self) -> bool:
        return bool(self._exact or self._pattern)

    def __contains__(self, value: object) -> bool:
        if not self:
            return False
        spelled = spelling(value)
        return spelled in self._exact or bool(self._pattern and self._pattern.fullmatch(spelled))

    def blanked(self, numbers: Floats) -> Floats:
        """The numbers, with NaN for each that is named."""
        if not self:
            return numbers
        candidates = np.unique(numbers).tolist() if self._pattern else map(number_in, self._exact)
        named = [number for number in candidates if number is not None and number in self]
        return np.where(np.isin(numbers, named), np.nan, numbers)


def values_out_of_range(scores: Floats) -> list[float]:
    """Whole numbers that look like codes for a failure: -1 among scores from 0 up, or 99 among scores up to 5."""
    known = scores[np.isfinite(scores)]
    if not len(known) or (known.min() >= 0 and known.max() < _FAR_ABOVE):
        return []
    distinct = np.unique(known)
    odd, usual = distinct[distinct < 0], distinct[distinct >= 0]
    if len(odd) > _MOST_CODES or (odd % 1).any():
        return []
    if len(usual) > 2 and usual[-2] <= _WIDEST_SCALE and usual[-1] >= _FAR_ABOVE * max(usual[-2], 1):
        odd, usual = (odd, usual) if usual[-1] % 1 else (np.append(odd, usual[-1]), usual[:-1])
    is_evident = len(usual) > 1 or 2 * np.isin(known, odd).sum() < len(known)
    return list(odd.tolist()) if is_evident and len(usual) and usual[-1] <= _WIDEST_SCALE else []


def warn_of_values_out_of_range(scores: Floats, name: str, file: File) -> None:
    """Warns of scores that look like codes for a failure. `name` is the column's or the grader's.

    Call it after the values that --missing names are taken out.
    """
    if odd := values_out_of_range(scores):
        is_odd, texts = np.isin(scores, odd), list(map(cell_text, odd))
        usual = scores[np.isfinite(scores) & ~is_odd]
        message = (
            f"{name} is {joined(texts)} in {is_odd.sum():,} of {len(scores):,} places, and otherwise between "
            f"{usual.min():g} and {usual.max():g}; that counts as a score. If it means that there is none, add "
            + " ".join(f"--missing {text}" for text in texts)
        )
        warn("OUT_OF_RANGE", message, file)
