"""Whether two runs were given the same inputs, judged by the inputs' digests and, where those differ, their texts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

Digests = Mapping[str, str]  # by id

_WORDS_OF_A_CORE = 3  # fewer, such as a question's number, are alike by chance


def differing_ids(first: Digests, second: Digests) -> list[str]:
    """The ids that both have, with different inputs."""
    return sorted((name for name, digest in second.items() if first.get(name, digest) != digest), key=by_number)


def by_number(name: str) -> tuple[int, str]:
    """A sort key that puts "2" before "10"."""
    return len(name), name


def is_renumbered(first: Digests, second: Digests) -> bool:
    """Whether two runs hold the same inputs under other ids.

    True if most inputs of the smaller run are in the other too, and more of them match by input than by id.
    """
    paired_by_id = sum(first.get(name) == digest for name, digest in second.items())
    if paired_by_id == min(len(first), len(second)):
        return False
    ours, theirs = Counter(first.values()), Counter(second.values())
    shared = ours & theirs
    is_one_prompt = len(shared) == 1 and shared.total() > 1  # then only the ids tell its cases apart
    return not is_one_prompt and shared.total() > paired_by_id and 2 * len(shared) > min(len(ours), len(theirs))


def ids_by_input(first: Digests, second: Digests) -> dict[str, str]:
    """For each id of `second`, one of `first` with its input. Repeats pair by id, and the rest in the ids' order."""
    matched = {name: name for name, digest in second.items() if first.get(name) == digest}
    free: dict[str, list[str]] = {}
    for name in sorted(first.keys() - matched.keys(), key=by_number, reverse=True):
        free.setdefault(first[name], []).append(name)
    for name in sorted(second.keys() - matched.keys(), key=by_number):
        if free.get(second[name]):
            matched[name] = free[second[name]].pop()
    return matched


def count_related(first: Sequence[str], second: Sequence[str]) -> int:
    """How many pairs of texts are the same input, allowing for a cut or for a template around either."""
    ours, theirs = ([" ".join(text.casefold().split()).rstrip(".…") for text in texts] for texts in (first, second))
    return sum(
        _one_holds_the_other(one, other, least_words=1)
        or _one_holds_the_other(core, other_core, least_words=_WORDS_OF_A_CORE)
        for one, other, core, other_core in zip(ours, theirs, _cores(ours), _cores(theirs), strict=True)
    )


def _one_holds_the_other(one: str, other: str, least_words: int) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return len(shorter.split()) >= least_words and shorter in longer


def shared_start(texts: Sequence[str]) -> int:
    """The length of the texts' common prefix."""
    return sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False)))


def _cores(texts: list[str]) -> list[str]:
    """The texts without their common prefix and suffix."""
    start, end = shared_start(texts), shared_start([text[::-1] for text in texts])
    return [text[start : len(text) - end] for text in texts]
