"""Parsers from the texts of a repeatable flag, such as `--min f1=0.85`, to the value of the library's keyword."""

from collections.abc import Callable

from evalferry.diagnostics import warn
from evalferry.model.metrics import METRICS, base_of
from evalferry.options import assignments

UNSCORED = "unscored"
CHANGED = "changed"
COUNTS = (UNSCORED, CHANGED)  # what --max takes besides metrics
EVERY_MODEL = "*"


def parse_metrics(texts: list[str]) -> list[str]:
    """Each text may list several metrics, with commas. A grader's name keeps its own case and commas."""
    names: list[str] = []
    for text in texts:
        for place, piece in enumerate(text.split(",")):
            base, colon, rest = piece.strip().partition(":")
            is_metric = base_of(base.partition("=")[0].strip().lower()) in (*METRICS, *COUNTS)
            if place and not is_metric and ":" in names[-1] and "=" not in names[-1]:
                names[-1] += f",{piece}"
            else:
                names.append(base.lower() + colon + rest)
    return names


def parse_bounds(texts: list[str], *, flag: str, stricter: Callable[[float, float], float]) -> dict[str, float]:
    """Texts of the form METRIC=NUMBER. Of two bounds on one metric, the stricter counts."""
    bounds: dict[str, float] = {}
    for name, bound in assignments(flag, parse_metrics(texts), "METRIC=NUMBER, such as f1=0.85"):
        bounds[name] = stricter(bound, bounds.get(name, bound))
    return bounds


def parse_thresholds(texts: list[str]) -> dict[str, float]:
    """Texts of the form MODEL=NUMBER, or a bare number for every model."""
    given = assignments("--threshold", texts, "a number, or MODEL=NUMBER")
    thresholds = {label or EVERY_MODEL: value for label, value in given}
    if len(set(given)) > len(thresholds):
        warn("NO_EFFECT", "--threshold is given more than once for the same runs, and only the last counts")
    return thresholds
