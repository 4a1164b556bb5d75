"""Which runs belong in one table, and what each is called."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePath

from evalferry.analysis.identity import CaseSet, case_sets
from evalferry.analysis.run_labels import label_now as label_now
from evalferry.analysis.run_labels import tell_apart
from evalferry.analysis.setting_excerpts import shorten_factors, shorten_settings
from evalferry.analysis.shards import whole_runs
from evalferry.analysis.tasks import share_tasks
from evalferry.diagnostics import some_of, warn, warn_of
from evalferry.model.runs import Group, Run
from evalferry.options import PairBy

Members = tuple[str, list[Run]]


def grouped(
    runs: Sequence[Run], pair_by: PairBy | None = None, *, across_versions: bool = False, apart: Collection[Run] = ()
) -> list[Members]:
    """The runs in named groups, one for each table. A group's runs are on the same cases and have distinct labels.

    With `across_versions`, a suite's runs stay in one group whatever their cases, for `edits.py` to sort out. The
    runs in `apart` are never taken for shards or versions of the others.
    """
    if pair_by and all(run.group for run in runs):
        warn("NO_EFFECT", "--pair-by changes nothing here, since sessions are not paired")
    of_sessions = _by_group(runs)
    for name, members in of_sessions:
        share_tasks(name, members)
        shorten_settings(members)
    groups = [
        *by_suite([run for run in runs if run.group is None], pair_by, across_versions=across_versions, apart=apart),
        *of_sessions,
    ]
    is_renumbered = any(name != source.case for run in runs for name, source in run.source_ids.items())
    if pair_by == "input" and not (is_renumbered or across_versions) and not all(run.group for run in runs):
        warn("NO_EFFECT", "--pair-by input changes nothing here: no input has another id in another run")
    shorten_factors([run for _, members in groups for run in members if run.group is None])
    tell_apart([members for _, members in groups])
    names: Counter[str] = Counter()
    for index, (name, members) in enumerate(groups):
        names[name] += 1
        groups[index] = name if names[name] == 1 else f"{name} ({names[name]})", members
    return groups


def may_span_versions(runs: Sequence[Run]) -> bool:
    """False for sessions and for runs that drew their own samples, whose cases differ without any edit."""
    return not any(run.group or run.cases.sampled for run in runs)


def by_suite(
    runs: list[Run], pair_by: PairBy | None, *, across_versions: bool = False, apart: Collection[Run] = ()
) -> list[Members]:
    suites: dict[str, list[Run]] = {}
    for run in runs:
        suites.setdefault(run.cases.name, []).append(run)
    groups: list[Members] = []
    for suite, members in suites.items():
        if across_versions and may_span_versions(members):
            groups.append((suite, whole_runs(suite, members, apart)))
            continue
        places = {run: place for place, run in enumerate(members)}
        sets = sorted(case_sets(suite, members, pair_by), key=lambda one: min(map(places.__getitem__, one.runs)))
        for name, one in zip(_names(suite, sets), sets, strict=True):
            for run in one.runs if len(sets) > 1 else ():
                run.cases.part_of = suite
            groups.append((name, whole_runs(suite, sorted(one.runs, key=places.__getitem__), apart)))
    return [(name, members) for name, members in groups if members]


def _names(suite: str, sets: list[CaseSet]) -> list[str]:
    """Names for the tables of one suite, told apart by fingerprint, or else by a factor, their runs or their files."""
    if len(sets) == 1:
        return [suite]
    if any(one.fingerprint for one in sets):
        warn_of(suite, "SUITE_VERSIONS", f"the runs are on {len(sets)} versions of it, which get a table each")
        marks = [one.fingerprint.removeprefix("sha256:")[:6] if one.fingerprint else "no fingerprint" for one in sets]
        return [f"{suite} ({mark})" for mark in marks]
    shared = [dict(set.intersection(*(set(run.factors.items()) for run in one.runs))) for one in sets]
    keys = sorted(key for key in shared[0] if key != "model" and all(key in factors for factors in shared))
    ways = [[f"{key}={factors[key]}" for factors in shared] for key in keys]
    ways.append([some_of(sorted({run.label for run in one.runs})) for one in sets])
    origins = [min(PurePath(os.path.abspath(run.origin)).parts for run in one.runs) for one in sets]
    ways += [list(level) for level in zip(*origins, strict=False)]
    marks = next((way for way in ways if len(set(way)) == len(sets)), ways[len(keys)])
    return [f"{suite} ({mark})" for mark in marks]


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
