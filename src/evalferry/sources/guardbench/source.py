"""A GuardBench dataset with its score files."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from evalferry import progress
from evalferry.diagnostics import carrying_on
from evalferry.evalport.model import ResultStream, SuiteStream
from evalferry.evalport.timestamps import modified_at
from evalferry.files.names import name_of
from evalferry.model.cases import Cases, Prompt
from evalferry.model.runs import Run, classifier_run
from evalferry.sources.contract import Source
from evalferry.sources.generic.shelf import DocumentFields, SuiteAtHand
from evalferry.sources.guardbench import Options
from evalferry.sources.guardbench.catalog import attributes_on_disk, warn_of_terms
from evalferry.sources.guardbench.scorefile import read_scores
from evalferry.sources.guardrail import keys
from evalferry.sources.guardrail.dataset import read_dataset
from evalferry.sources.guardrail.inversion import turned_scores
from evalferry.sources.guardrail.score_results import ModelScores, Scores, result_set_of
from evalferry.sources.guardrail.suites import Dataset, suite_of
from evalferry.sources.missing import Missing, warn_of_values_out_of_range


@dataclass
class ScoreFile:
    """One model's score file.

    `results_folder` is the absolute folder named after its dataset, and `as_passed` that name.
    """

    path: Path
    results_folder: Path
    as_passed: str

    @cached_property
    def model(self) -> str:
        parts = Path(os.path.abspath(self.path)).with_suffix("").relative_to(self.results_folder).parts
        return "/".join(name_of(Path(part)) for part in parts)


class DatasetSource(Source):
    def __init__(self, name: str, path: Path, options: Options) -> None:
        self.name, self.path, self._options = name, path, options
        self.score_files: list[ScoreFile] = []

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.name, self.path, lambda: read_dataset(self.path))

    def inputs(self) -> list[Path]:
        return [self.path, *(file.path for file in self.score_files)]

    def labels(self) -> list[str]:
        return [file.model for file in self.score_files]

    def invertible(self) -> list[str]:
        return [*self.labels(), keys.GUARDRAIL_GRADER] if self.score_files else []

    def suite(self) -> SuiteStream:
        attributes = attributes_on_disk(self.name, self.path)
        warn_of_terms(self.name, attributes, self.path)
        return suite_of(self.dataset, attributes, self._options.suite_id)

    def result_sets(self) -> Iterator[ResultStream]:
        options = self._options
        self.dataset.keeps_digests = options.with_digests
        for file, model_scores in self._model_scores():
            model_scores.digests = self.dataset.digests() if options.with_digests else None
            started_at, time_source = (
                (options.start, "given") if options.start else (modified_at(file.path), "file modification time")
            )
            run = result_set_of(
                model_scores,
                suite_id=options.suite_id or self.name,
                threshold=options.threshold,
                mode=options.score,
                started_at=started_at,
                time_source=time_source,
            )
            if run.head.metadata and file.as_passed != self.name:
                run.head.metadata[keys.RESULTS_FOLDER] = file.as_passed
            yield run

    def runs(self) -> Iterator[Run]:
        for file, model_scores in self._model_scores():
            scores = model_scores.values
            if not model_scores.is_in_order:
                scores = np.array(list(map(model_scores.scores.get, model_scores.labels)), np.float64)
            model_scores.warn_of_scores(self._options.threshold)
            run = classifier_run(
                label=file.model,
                origin=str(file.path),
                cases=self._cases,
                scores=scores,
                threshold=self._options.threshold,
                grader=keys.GUARDRAIL_GRADER,
            )
            run.run_id = model_scores.run_id
            yield run

    def _model_scores(self) -> Iterator[tuple[ScoreFile, ModelScores]]:
        for done, file in enumerate(self.score_files):
            index, model_scores = self.dataset.index(), None
            if done:
                progress.advance(f"reading {self.name}", done, len(self.score_files))
            with carrying_on(file.path):
                scores = self._scores_in(file)
                model_scores = ModelScores(
                    model=file.model,
                    dataset=self.name,
                    labels=index.labels,
                    fingerprint=index.fingerprint,
                    scores=scores,
                    file=file.path,
                )
            if model_scores:
                yield file, model_scores

    def _scores_in(self, file: ScoreFile) -> Scores:
        scores = read_scores(file.path, Missing(self._options.missing))
        values = np.array(list(scores.values()), np.float64)
        warn_of_values_out_of_range(values, "the score", file.path)
        if {file.model, keys.GUARDRAIL_GRADER}.isdisjoint(self._options.lower_is_better):
            return scores
        turned = zip(scores.items(), turned_scores(values).tolist(), strict=True)
        return {name: None if score is None else opposite for (name, score), opposite in turned}

    @cached_property
    def _cases(self) -> Cases:
        index, suite = self.dataset.index(), SuiteAtHand.of(suite_of(self.dataset, {}))
        ids, truth = list(index.labels), np.frombuffer(bytes(index.labels.values()), np.int8)

        def prompts(wanted: Collection[str]) -> dict[str, Prompt]:
            warn_of_terms(self.name, {}, self.path)
            return suite.prompts(wanted)

        fields = DocumentFields(ids, lambda: suite, tool=keys.GUARDBENCH)
        cases = Cases(
            name=self.name,
            unit="sample",
            ids=ids,
            size=len(ids),
            truth=truth,
            positives=None,
            fingerprint=index.fingerprint,
            listed=True,
            fields=fields,
            prompts=prompts,
        )
        cases.digests = self.dataset.digests
        return cases
