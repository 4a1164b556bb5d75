"""Groups tables into datasets. Tables are joined by id, unless their texts show that the ids mean different cases."""

import os
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np

from evalferry.diagnostics import error, show, warn
from evalferry.model.inputs import count_related, differing_ids, ids_by_input, is_renumbered
from evalferry.pair_limit import has_too_many_pairs
from evalferry.sources.tables.joins import Part

Relation = Literal["same cases", "other ids", "other texts", "nothing shared"]


@dataclass
class DatasetTables:
    """Tables that are joined by id. Two of these with one `name` hold the same texts, and are paired by those."""

    name: str
    parts: list[Part]


def datasets_of(parts: list[Part], *, by_id: bool, may_be_reworded: bool = False) -> list[DatasetTables]:
    """The tables grouped into datasets. With `by_id`, their texts are ignored.

    With `may_be_reworded`, versions of a dataset may differ in texts without a warning: a gate counts those.
    """
    if by_id:
        return [DatasetTables(_name_of(group), group) for group in _connected(parts)]
    parts = [piece for part in parts for piece in _split_by_model(part)]
    parts.sort(key=lambda part: part.layout.response is None)  # the texts that are used come first
    holders = [part for part in parts if part.layout.text is not None]
    _number_as_labels(holders)
    relations = {(first, second): relation(first, second) for first, second in combinations(holders, 2)}
    groups = [group for numbering in _numberings(parts, relations) for group in _connected(numbering)]
    dataset_of = {
        part: dataset for dataset in (DatasetTables(_name_of(one), one) for one in groups) for part in dataset.parts
    }
    warned: set[Part] = set()
    for (first, second), found in relations.items():
        if found == "other ids":
            dataset_of[second].name = dataset_of[first].name
        elif may_be_reworded and found == "same cases" and _are_versions(dataset_of[first].parts, first, second):
            continue
        elif second not in warned and (differing := differing_ids(first.texts_by_id, second.texts_by_id)):
            warned.add(second)
            _warn_of_texts(first, second, differing, are_joined=dataset_of[first] is dataset_of[second])
    return [dataset_of[group[0]] for group in groups]


def versions_in(parts: list[Part]) -> list[list[Part]]:
    """Each table that states the cases, then the others of its folder. Empty unless every such group has runs."""
    heads = [part for part in parts if part.layout.label is not None]
    heads = heads or [part for part in parts if part.layout.text is not None]
    versions = [[head] for head in heads]
    for part in (part for part in parts if part not in heads):
        homes = [version for version in versions if _folder(version[0]) == _folder(part)]
        if len(homes) != 1:
            return []
        homes[0].append(part)
    return versions if all(any(part.layout.has_runs for part in version) for version in versions) else []


def _are_versions(parts: list[Part], first: Part, second: Part) -> bool:
    return sum(first in version or second in version for version in versions_in(parts)) == 2


def _folder(part: Part) -> Path:
    return Path(os.path.abspath(part.table.origin)).parent


def relation(first: Part, second: Part) -> Relation:
    """Whether two tables mean the same cases by their ids, judged by their texts."""
    ours, theirs = first.texts_by_id, second.texts_by_id
    if is_renumbered(ours, theirs):
        return "other ids"
    shared, differing = len(ours.keys() & theirs.keys()), differing_ids(ours, theirs)
    if not shared:
        return "nothing shared"
    if 2 * len(differing) <= shared:
        return "same cases"
    related = count_related([ours[name] for name in differing], [theirs[name] for name in differing])
    return "other texts" if 2 * (len(differing) - related) > shared else "same cases"


def _warn_of_texts(first: Part, second: Part, differing: list[str], *, are_joined: bool) -> None:
    fate = (
        "they are paired by id, and that table's texts are used"
        if are_joined
        else "so these are two datasets, whose runs are not paired; --pair-by id joins them"
    )
    count, shared = len(differing), len(first.texts_by_id.keys() & second.texts_by_id.keys())
    message = (
        f"{count:,} of {shared:,} shared ids hold another text in {first.table.origin} "
        f"(first: {show(differing[0])}); {fate}"
    )
    warn("INPUTS_DIFFER" if are_joined else "DIFFERENT_CASES", message, second.table.origin)


def _name_of(parts: list[Part]) -> str:
    return next((part for part in parts if part.layout.label is not None), parts[0]).name


def _split_by_model(part: Part) -> list[Part]:
    """Splits a long table by model, if its models use the same ids for different cases.

    With labels, texts that differ by model may be the replies that were labelled, and then it is not split. Nor is
    one with too many models to try each pair; there, an id with several texts gets a warning later.
    """
    if part.layout.text is None or len(part.rows_by_setup) < 2 or has_too_many_pairs(len(part.rows_by_setup)):
        return [part]
    texts = part.texts
    if len(set(zip(part.ids, texts, strict=True))) == len(part.distinct) <= len(set(texts)):
        return [part]
    every = np.arange(part.table.size)
    pieces = [part.take(every[rows].tolist()) for rows in part.rows_by_setup.values()]
    conflicts = {"other ids"} if part.layout.label is not None else {"other ids", "other texts"}
    return pieces if any(relation(*pair) in conflicts for pair in combinations(pieces, 2)) else [part]


def _number_as_labels(holders: list[Part]) -> None:
    """Renumbers tables of scores without labels, with the ids that their texts have in the table of labels."""
    labelled = [part for part in holders if part.layout.label is not None]
    for part in (part for part in holders if part.layout.label is None and part.layout.scores):
        relations = {labels: relation(labels, part) for labels in labelled}
        labels = next((labels for labels, found in relations.items() if found == "other ids"), None)
        if labels is None or "same cases" in relations.values():
            continue
        new_ids = ids_by_input(labels.texts_by_id, part.texts_by_id)
        for name in (name for name in part.distinct if name not in new_ids):
            message = f"its ids are not those of {labels.table.origin}, nor is the text of {show(name)} there"
            raise part.table.fault("UNKNOWN_IDS", message, part.ids.index(name))
        first = next((name for name, new in new_ids.items() if name != new), part.ids[0])
        message = (
            f"it holds the texts of {labels.table.origin} under other ids (first: {show(first)}), "
            "so its labels are found by text; --pair-by id joins by id"
        )
        warn("PAIRED_BY_INPUT", message, part.table.origin)
        part.renumber(new_ids)


def _numberings(parts: list[Part], relations: dict[tuple[Part, Part], Relation]) -> list[list[Part]]:
    """Groups of tables within which no id has two meanings."""
    if {"other ids", "other texts"}.isdisjoint(relations.values()):
        return [parts]
    groups: list[list[Part]] = []
    for part in (part for part in parts if part.layout.text is not None):
        found = [(group, {relations[member, part] for member in group}) for group in groups]
        fitting = [(group, kinds) for group, kinds in found if kinds <= {"same cases", "nothing shared"}]
        if fitting:
            max(fitting, key=lambda one: "same cases" in one[1])[0].append(part)
        else:
            groups.append([part])
    homes = [(part, _home_of(part, groups)) for part in parts if part.layout.text is None]
    for part, home in homes:
        home.append(part)
    return [sorted(group, key=parts.index) for group in groups]


def _home_of(part: Part, groups: list[list[Part]]) -> list[Part]:
    """The group for a table without texts: the one that has its ids, or if several do, the one in its folder."""
    ids = set(part.distinct)
    homes = [group for group in groups if any(not ids.isdisjoint(member.distinct) for member in group)]
    homes = [group for group in homes if _folder(part) in map(_folder, group)] or homes
    if len(homes) > 1:
        message = (
            f"its ids stand for other texts in {homes[0][0].table.origin} than in {homes[1][0].table.origin}, and it "
            "has no texts to say which are meant; give it a column of texts, or add --pair-by id"
        )
        raise error("AMBIGUOUS_IDS", message, part.table.origin)
    return (homes or groups)[0]


def _connected(parts: list[Part]) -> list[list[Part]]:
    """Groups of tables that share ids. Tables that share none are different datasets, if each can stand alone."""
    groups: list[tuple[set[str], list[Part]]] = []
    for part in parts if len(parts) > 1 else ():
        ids, members = set(part.distinct), [part]
        for group in [group for group in groups if not ids.isdisjoint(group[0])]:
            groups.remove(group)
            ids, members = ids | group[0], group[1] + members
        groups.append((ids, members))
    has_labels = [any(part.layout.label is not None for part in members) for _, members in groups]
    return [members for _, members in groups] if len(set(has_labels)) == 1 else [parts]
