"""A made-up source, as a new one would be written. Each line of NAME.dice has an id, a label and a score."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from evalferry.model.cases import Cases
from evalferry.model.runs import classifier_run
from evalferry.options import Flag, option
from evalferry.sources.contract import Claim, Finder, Source, SourceKind


@dataclass(kw_only=True)
class Options:
    dice_scale: float = option(Flag(float, "The highest score.", "X"), 100)


@dataclass
class Dice(Source):
    name: str
    path: Path
    scale: float

    def runs(self):
        ids, labels, scores = zip(*map(str.split, self.path.read_text().splitlines()), strict=True)
        cases = Cases("dice", "sample", list(ids), len(ids), np.array(labels, np.int8), listed=True)
        yield classifier_run(self.name, str(self.path), cases, np.array(scores, float) / self.scale, 0.5, grader="dice")


@dataclass
class DiceFinder(Finder):
    options: Options
    paths: list[Path] = field(default_factory=list)

    def claim_file(self, path, named):
        return Claim.CERTAIN if path.suffix == ".dice" else Claim.NONE

    def take(self, path, named):
        self.paths.append(path)

    def sources(self, alone):
        return [Dice(path.stem, path, self.options.dice_scale) for path in self.paths]


SOURCE = SourceKind("dice", "dice files", Options, DiceFinder)
