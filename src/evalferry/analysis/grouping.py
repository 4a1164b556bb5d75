"""Which runs belong in one table, and what each is called."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from evalferry.analysis.runs import CaseRun, Run, SessionRun
from evalferry.diagnostics import show, warn
from evalferry.files.names import name_of, short_hash

Group = tuple[str, list[CaseRun] | list[SessionRun]]


def grouped(runs: Sequence[CaseRun | SessionRun]) -> list[Group]:
    """Named groups, each with distinct labels."""
    groups: list[Group] = [
        *_by_suite([run for run in runs if isinstance(run, CaseRun)]),
        *_by_rubric([run for run in runs if isinstance(run, SessionRun)]),
    ]
    _tell_apart(runs, groups)
    names: Counter[str] = Counter()
    for index, (name, members) in enumerate(groups):
        names[name] += 1
        groups[index] = name if names[name] == 1 else f"{name} ({names[name]})", members
    return groups


def _by_suite(runs: list[CaseRun]) -> list[Group]:
    suites: dict[str, dict[str | None, list[CaseRun]]] = {}
    for run in runs:
        suites.setdefault(run.suite_id, {}).setdefault(run.fingerprint, []).append(run)
    groups: list[Group] = []
    for suite, versions in suites.items():
        if None in versions and len(versions) == 2:
            for run in versions[None]:
                warn("NO_FINGERPRINT", f"has no fingerprint, so it is paired by its ids in {show(suite)}", run.origin)
            groups.append((suite, [run for run in runs if run.suite_id == suite]))
            continue
        if len(versions) > 1:
            warn("SUITE_VERSIONS", f"{suite}: the runs are on {len(versions)} versions of it, which get a table each")
        for fingerprint, members in versions.items():
            version = fingerprint.removeprefix("sha256:")[:6] if fingerprint else "no fingerprint"
            groups.append((suite if len(versions) == 1 else f"{suite} ({version})", members))
    return groups


def _by_rubric(runs: list[SessionRun]) -> list[Group]:
    """A run whose rubric is unknown joins others only if the user gave them the same --rubric-id."""
    rubrics: dict[tuple[str, str | None], list[SessionRun]] = {}
    for run in runs:
        rubric = run.facts.rubric_hash or short_hash(run.facts.rubric_id or run.origin)
        rubrics.setdefault((rubric, run.facts.replay_source), []).append(run)

    def name(run: SessionRun) -> str:
        return run.facts.rubric_id or (run.facts.judge and run.facts.judge.name) or run.label

    groups: list[Group] = []
    for (rubric, source), members in sorted(rubrics.items(), key=lambda item: item[0][1] is not None):
        title = name(members[0])
        if any(other != rubric and name(others[0]) == title for (other, _), others in rubrics.items()):
            title += f" ({rubric[:6]})"
        groups.append((f"{title}, replays of {source}" if source else title, members))
    return groups


def _tell_apart(runs: Sequence[Run], groups: list[Group]) -> None:
    """Namesakes get the first part of their paths that differs, in every table alike: "guard (old)", "guard (new)"."""

    def parts(run: Run) -> tuple[str, ...]:
        return Path(os.path.abspath(run.origin)).parts

    depths: dict[str, int] = {}
    for _, members in groups:
        for label, count in Counter(run.label for run in members).items():
            if count > 1:
                levels = zip(*(parts(run) for run in members if run.label == label), strict=False)
                depths.setdefault(label, len(list(takewhile(lambda level: len(set(level)) == 1, levels))))
    for run in runs:
        if run.label in depths:
            part = parts(run)[min(depths[run.label], len(parts(run)) - 1)]
            run.label += f" ({name_of(Path(part)).removesuffix('.json').removesuffix('.results')})"
    for _, members in groups:
        seen: Counter[str] = Counter()
        for run in members:
            seen[run.label] += 1
            if seen[run.label] > 1:
                run.label += f" #{seen[run.label]}"
