"""What a pair's numbers support, once the many tests of a comparison have been allowed for."""

from collections.abc import Iterable

from evalferry.analysis.figures import ALPHA, Estimate, Pair
from evalferry.analysis.significance import holm

FEWEST_PAIRED = 6  # five items that all go one way give p = 0.0625
_WIDE = 0.3  # an interval this wide leaves room for differences that anyone would care about


def new_pair(
    labels: tuple[str, str], metric: str, change: Estimate, p: float | None, method: str, shared: int, testable: bool
) -> Pair:
    pair = Pair(*labels, metric, change.value, change.low, change.high, p, method, shared)
    pair.finding = "too few to tell" if testable and p is not None else "untestable"
    return pair


def conclude(pairs: Iterable[Pair], lower_is_better: list[str]) -> None:
    """Adjust the p-values of each metric as one family, and fill in the findings."""
    families: dict[str, list[Pair]] = {}
    for pair in pairs:
        if pair.p is not None:
            families.setdefault(pair.metric, []).append(pair)
    for metric, family in families.items():
        for pair, adjusted in zip(family, holm([pair.p or 0.0 for pair in family]), strict=True):
            pair.p_adjusted = adjusted
            if pair.finding == "untestable":
                continue
            if adjusted < ALPHA and pair.difference:
                pair.finding = "better" if (pair.difference < 0) == (metric in lower_is_better) else "worse"
            elif (pair.high or 0) - (pair.low or 0) <= _WIDE:
                pair.finding = "no detectable difference"
