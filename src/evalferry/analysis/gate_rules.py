"""What a gate asks of one metric, and of which runs, datasets and slices."""

import re
from typing import Literal, NamedTuple

Limit = Literal["min", "max", "tolerance"]


def matches(name: str, pattern: str) -> bool:
    """In a pattern, `*` stands for any text. Every other character stands for itself, as labels may hold brackets."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.DOTALL) is not None


class GateRule(NamedTuple):
    """A flag such as `--min f1=0.85`, or one limit of a configuration's [[gate]].

    `dataset` and `run` are patterns, and `slice` is a key and its value.
    """

    limit: Limit
    metric: str
    value: float
    dataset: str | None = None
    slice: tuple[str, str] | None = None
    run: str | None = None

    @property
    def name(self) -> str:
        """Such as "--min f1=0.85", or "min f1=0.85 for slice language=de" where no flag could say it."""
        narrowed = {"dataset": self.dataset, "slice": self.slice and "=".join(self.slice), "run": self.run}
        where = ", ".join(f"{key} {value}" for key, value in narrowed.items() if value)
        bound = f"{self.limit} {self.metric}={self.value:g}"
        return f"{bound} for {where}" if where else f"--{bound}"

    def covers_dataset(self, name: str) -> bool:
        return self.dataset is None or matches(name, self.dataset)

    def covers_run(self, label: str) -> bool:
        return self.run is None or matches(label, self.run)

    def as_table(self) -> dict[str, object]:
        """As it is written in a configuration."""
        narrowed = {"dataset": self.dataset, "slice": self.slice and dict([self.slice]), "run": self.run}
        return {"metric": self.metric, self.limit: self.value} | {key: one for key, one in narrowed.items() if one}
