"""Twin scorers: one scorer that a task lists twice, with other arguments. Inspect numbers them by position."""

import json

from evalferry.diagnostics import joined, warn
from evalferry.sources.inspect.header import ScorerSpec
from evalferry.sources.inspect.logs import Log
from evalferry.sources.inspect.settings import call_text

Arguments = tuple[int, str]


def match_twins(logs: list[Log]) -> None:
    """Gives twin scorers the same keys in all logs of a task.

    If the logs list the same twins in different orders, the twin with the fewest arguments comes first.
    """
    orders: dict[tuple[str, tuple[Arguments, ...]], list[tuple[Log, dict[str, Arguments]]]] = {}
    for log in logs:
        for name, twins in twins_in(log.header.scorers_by_key()).items():
            order = {key: _arguments(scorer) for key, scorer in twins.items()}
            orders.setdefault((name, tuple(sorted(order.values()))), []).append((log, order))
    renamed: dict[Log, dict[str, str]] = {}
    for some in orders.values():
        for log, order in some if any(order != some[0][1] for _, order in some) else ():
            keys = zip(sorted(order, key=order.__getitem__), order, strict=True)
            renamed.setdefault(log, {}).update({old: new for old, new in keys if old != new})
    for log, keys_by_old in renamed.items():
        log.rename_scorers(keys_by_old)
        if changes := [f"its {old} is {new} here" for old, new in keys_by_old.items()]:
            warn("TWINS_REORDERED", f"scorers of one name are matched by their arguments: {joined(changes)}", log.path)


def twins_in(scorers: dict[str, ScorerSpec]) -> dict[str, dict[str, ScorerSpec]]:
    """For each name that several scorers have, those scorers by key."""
    by_name: dict[str, dict[str, ScorerSpec]] = {}
    for key, scorer in scorers.items():
        by_name.setdefault(scorer.name, {})[key] = scorer
    return {name: some for name, some in by_name.items() if len(some) > 1}


def described(twins: dict[str, ScorerSpec]) -> str:
    return joined([f"{key} is {call_text(scorer.name, scorer.options)}" for key, scorer in sorted(twins.items())])


def _arguments(scorer: ScorerSpec) -> Arguments:
    return len(scorer.options or {}), json.dumps(scorer.options or {}, sort_keys=True)
