"""Which items people should label: within each run and verdict, a simple random sample."""

import hashlib
import heapq
import math
from typing import NamedTuple

from evalferry.analysis.audit.judges import Bench, JudgedRun
from evalferry.model.cases import UNKNOWN


class Drawn(NamedTuple):
    bench: Bench
    member: JudgedRun
    trial: int

    @property
    def item(self) -> str:
        return self.member.items[self.trial]


def draw(benches: list[Bench], size: int, seed: int) -> list[Drawn]:
    """Runs get equal shares. Within one, each verdict gets labels by the root of its share, which favours the rare.

    Whatever has a label stays in. A larger sample with the same seed holds the smaller one. The order is the items'
    names', and so gives nothing away.
    """
    layers: list[tuple[float, list[Drawn]]] = []
    drawn: list[Drawn] = []
    queue: list[tuple[float, int, int]] = []
    for bench in benches:
        for member in bench.members:
            by_verdict = [
                [Drawn(bench, member, trial) for trial in member.items if member.flags[trial] == flag]
                for flag in (1, 0)
            ]
            for layer in filter(None, by_verdict):
                share = math.sqrt(len(layer)) / sum(math.sqrt(len(one)) for one in by_verdict)
                kept = [one for one in layer if member.labels[one.trial] != UNKNOWN]
                rest = [one for one in layer if member.labels[one.trial] == UNKNOWN]
                rest.sort(key=lambda one: hashlib.sha256(f"{seed} {one.item}".encode()).digest())
                drawn += kept
                heapq.heappush(queue, (_turn(len(kept), share), len(layers), len(kept)))
                layers.append((share, rest))
    while queue and len(drawn) < size:
        _, place, taken = heapq.heappop(queue)
        share, rest = layers[place]
        if rest:
            drawn.append(rest.pop())
            heapq.heappush(queue, (_turn(taken + 1, share), place, taken + 1))
    return sorted(drawn, key=lambda one: one.item)


def _turn(taken: int, share: float) -> float:
    """Each layer gets one item before any gets a second."""
    return (taken + 0.5) / share if taken else -share
