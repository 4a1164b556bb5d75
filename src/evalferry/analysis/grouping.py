"""Which runs belong in one table, and what each is called."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from evalferry.diagnostics import show, warn, warn_of
from evalferry.model.runs import Group, Run

Members = tuple[str, list[Run]]


def grouped(runs: Sequence[Run]) -> list[Members]:
    """Named groups, each with distinct labels."""
    groups = [*_by_suite([run for run in runs if run.group is None]), *_by_group(runs)]
    _tell_apart(runs, groups)
    names: Counter[str] = Counter()
    for index, (name, members) in enumerate(groups):
        names[name] += 1
        groups[index] = name if names[name] == 1 else f"{name} ({names[name]})", members
    return groups


def _by_suite(runs: list[Run]) -> list[Members]:
    suites: dict[str, dict[str | None, list[Run]]] = {}
    for run in runs:
        suites.setdefault(run.cases.name, {}).setdefault(run.cases.fingerprint, []).append(run)
    groups: list[Members] = []
    for suite, versions in suites.items():
        if None in versions and len(versions) == 2:
            for run in versions[None]:
                warn("NO_FINGERPRINT", f"has no fingerprint, so it is paired by its ids in {show(suite)}", run.origin)
            groups.append((suite, [run for run in runs if run.cases.name == suite]))
            continue
        if len(versions) > 1:
            warn_of(suite, "SUITE_VERSIONS", f"the runs are on {len(versions)} versions of it, which get a table each")
        for fingerprint, members in versions.items():
            version = fingerprint.removeprefix("sha256:")[:6] if fingerprint else "no fingerprint"
            groups.append((suite if len(versions) == 1 else f"{suite} ({version})", members))
    return groups


def _by_group(runs: Sequence[Run]) -> list[Members]:
    firsts: dict[object, Group] = {}
    members: dict[object, list[Run]] = {}
    for run in runs:
        if run.group:
            firsts.setdefault(run.group.key, run.group)
            members.setdefault(run.group.key, []).append(run)
    uses = Counter(group.title for group in firsts.values())
    return [
        (group.title if uses[group.title] == 1 else f"{group.title} ({str(group.key[0])[:6]})", members[group.key])
        for group in sorted(firsts.values(), key=lambda group: group.optional)
    ]


def _tell_apart(runs: Sequence[Run], groups: list[Members]) -> None:
    """Namesakes get the first part of their origins that differs, in every table alike: "guard (old)"."""

    def parts(run: Run) -> tuple[str, ...]:
        return PurePath(os.fsencode(os.path.abspath(run.origin)).decode("utf-8", "replace")).parts

    depths: dict[str, int] = {}
    for _, members in groups:
        for label, count in Counter(run.label for run in members).items():
            if count > 1:
                levels = zip(*(parts(run) for run in members if run.label == label), strict=False)
                depths.setdefault(label, len(list(takewhile(lambda level: len(set(level)) == 1, levels))))
    for run in runs:
        if run.label in depths:
            part = parts(run)[min(depths[run.label], len(parts(run)) - 1)]
            run.label += f" ({part.removesuffix('.json').removesuffix('.results')})"
    for _, members in groups:
        seen: Counter[str] = Counter()
        for run in members:
            seen[run.label] += 1
            if seen[run.label] > 1:
                run.label += f" #{seen[run.label]}"
