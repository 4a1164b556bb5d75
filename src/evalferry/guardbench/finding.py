"""Recognises GuardBench's files, and pairs each score file with its dataset."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evalferry import keys
from evalferry.diagnostics import carrying_on, error, show
from evalferry.evalport.model import ResultStream, SuiteStream
from evalferry.evalport.timestamps import modified_at
from evalferry.files.jsontext import read_start
from evalferry.files.names import name_of
from evalferry.guardbench.catalog import attributes_on_disk, base_folders
from evalferry.guardbench.dataset import read_dataset
from evalferry.guardbench.scorefile import read_scores
from evalferry.guardbench.suites import Dataset, suite_of
from evalferry.options import ExportOptions

TEST_SPLIT = "test.jsonl"
_OTHER_SPLITS = ("train.jsonl", "val.jsonl")
_LIKE_SCORES = re.compile(
    rb'\s*\{(\s*"(\\.|[^"\\])*"\s*:\s*([-+.0-9eE]+|-?Infinity|NaN|null|true|false)\s*(,|\}\s*$))+'
)
_OUR_OWN_OUTPUT = re.compile(rb'\s*\{\s*("comparisons"|"valid": \w+,\s*"documents"): \[')  # of --format json
_MODEL_DEPTH = 4  # GuardBench makes a folder for each slash in a model's name


def folder_name(name: str) -> str:
    """Where GuardBench keeps the dataset of this name."""
    return name.lower().replace(" ", "-").replace("_", "-")


def _alias_of(path: Path) -> str:
    folder, stem = name_of(path.parent), name_of(path.with_suffix(""))
    name = folder if path.name == TEST_SPLIT else f"{folder}_{stem}" if path.name in _OTHER_SPLITS else stem
    return name.replace("-", "_")


@dataclass
class _ScoreFile:
    path: Path
    results_folder: Path

    @property
    def model(self) -> str:
        parts = _absolute(self.path).with_suffix("").relative_to(self.results_folder).parts
        return "/".join(name_of(Path(part)) for part in parts)


@dataclass
class DatasetSource:
    """A dataset, and the score files that belong to it."""

    path: Path
    options: ExportOptions
    score_files: list[_ScoreFile] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name = _alias_of(self.path)
        self._dataset = Dataset(self.name, self.path, lambda: read_dataset(self.path))

    def inputs(self) -> list[Path]:
        return [self.path, *(file.path for file in self.score_files)]

    def suite(self) -> SuiteStream:
        return suite_of(self._dataset, attributes_on_disk(self.name, self.path), self.options.suite_id)

    def result_sets(self) -> Iterator[ResultStream]:
        from evalferry.guardbench.results import Scoring, result_set_of  # NumPy is slow to import

        options = self.options
        for file in self.score_files:
            index, run = self._dataset.index(), None
            with carrying_on(file.path):
                scoring = Scoring(
                    file.model, self.name, index.labels, index.fingerprint, read_scores(file.path), file.path
                )
                start = (
                    (options.start, "given") if options.start else (modified_at(file.path), "file modification time")
                )
                run = result_set_of(scoring, options.suite_id or self.name, options.threshold, options.score, *start)
                if run.head.metadata and name_of(file.results_folder) != self.name:
                    run.head.metadata[keys.RESULTS_FOLDER] = name_of(file.results_folder)
            if run:
                yield run


class Finder:
    def __init__(self, options: ExportOptions) -> None:
        self._options = options
        self._sources: dict[Path, DatasetSource] = {}
        self._score_files: dict[Path, Path] = {}

    def take_folder(self, folder: Path, named: bool) -> bool:
        return False

    def take_file(self, path: Path, named: bool) -> bool:
        """A file that the user `named` gets the benefit of the doubt, so that its reader can say what is wrong."""
        suffix = path.suffix.lower()
        if suffix in (".jsonl", ".ndjson"):
            if not named and (path.name in _OTHER_SPLITS or path.name.endswith(".generations.jsonl")):
                return True
            start = read_start(path)
            is_dataset = b'"conversation"' in start and b'"label"' in start and b'"graders"' not in start
            if named or is_dataset or (path.name == TEST_SPLIT and b'"graders"' not in start):
                self._source(path)
                return True
        elif suffix == ".json":
            if not named and (path.name == "y_true.json" or "throughput" in path.parts[-_MODEL_DEPTH:-1]):
                return True
            start = read_start(path)
            if _looks_like_scores(start) or (self._locate(path) and not _OUR_OWN_OUTPUT.match(start)):
                self._score_files.setdefault(_absolute(path), path)
                return True
        return False

    def sources(self) -> list[DatasetSource]:
        for path in self._score_files.values():
            with carrying_on(path):
                dataset, results_folder = self._locate(path) or self._fall_back(path)
                self._source(dataset).score_files.append(_ScoreFile(path, results_folder))
        return list(self._sources.values())

    def _source(self, path: Path) -> DatasetSource:
        return self._sources.setdefault(path.resolve(), DatasetSource(path, self._options))

    def _locate(self, path: Path) -> tuple[Path, Path] | None:
        """A score file's dataset, and the folder above the file that is named after it."""
        folders = list(_absolute(path).parents)[:_MODEL_DEPTH]
        for folder in sorted(folders, key=lambda folder: folder.parent.name != "results"):
            for candidate in self._candidates(folder):
                if candidate.is_file():
                    beside_relative = not path.is_absolute() and candidate.is_relative_to(Path.cwd())
                    return candidate.relative_to(Path.cwd()) if beside_relative else candidate, folder
        return None

    def _candidates(self, folder: Path) -> Iterator[Path]:
        def under(root: Path) -> list[Path]:
            spellings = (folder.name.replace("_", "-"), folder.name, folder_name(folder.name))
            return [root / spelling / TEST_SPLIT for spelling in spellings if spelling]

        if self._options.datasets is not None:
            given = Path(self._options.datasets)
            yield from under(given) + under(given / "datasets")
            if (one := self._one_dataset()) and folder_name(_alias_of(one)) == folder_name(folder.name):
                yield one
            elif one:
                return  # the user has named the dataset; `_fall_back` takes it
        yield from under(folder.parent.parent / "datasets")
        yield from (one.path for one in self._sources.values() if folder_name(one.name) == folder_name(folder.name))
        for base in base_folders():
            yield from under(base / "datasets")

    def _one_dataset(self) -> Path | None:
        """The dataset that --datasets names, if it names a single one and not a folder of them."""
        if self._options.datasets is None:
            return None
        given = Path(self._options.datasets)
        return next((path for path in (given, given / TEST_SPLIT) if path.is_file()), None)

    def _fall_back(self, path: Path) -> tuple[Path, Path]:
        folder = _absolute(path).parent
        if one := self._one_dataset():
            return one, folder
        name = next(
            (parent.name for parent in (folder, *folder.parents) if parent.parent.name == "results"), folder.name
        )
        message = (
            f"these scores need their dataset, {show(name)}, which is neither beside the results nor in GuardBench's "
            f"base folders. Name the folder that holds {folder_name(name)}/{TEST_SPLIT} with --datasets."
        )
        raise error("NO_DATASET", message, path)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _looks_like_scores(start: bytes) -> bool:
    """Whether ids and numbers follow each other to the end of the file, or as far as we look."""
    match = _LIKE_SCORES.match(start[:2000])
    return match is not None and (match.end() == len(start) or match.end() > 1000)
