"""A dataset's tables as a source: its runs, and the suite and result sets that they become."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from evalferry.diagnostics import EvalferryError, warn
from evalferry.evalport.model import ResultStream, SuiteStream
from evalferry.evalport.reserved import INPUT
from evalferry.evalport.timestamps import modified_at, now
from evalferry.model.cases import input_digest
from evalferry.model.runs import Run
from evalferry.sources.contract import Source
from evalferry.sources.tables import Options, documents
from evalferry.sources.tables.datasets import DatasetTables
from evalferry.sources.tables.joins import ANY_SETUP, Part
from evalferry.sources.tables.outputs import warn_of_prompt_alone
from evalferry.sources.tables.runs import TableRuns


def columns_named_by_file(datasets: list[DatasetTables]) -> set[Part]:
    """The tables of a dataset with a file for each model: each has one column of results, and under the same name."""
    namesakes: dict[tuple[str, str], list[Part]] = {}
    for dataset in datasets:
        for part in dataset.parts:
            columns = (part.layout.label is None and part.layout.passed) or part.layout.scores or part.layout.passed
            if len(columns) == 1 and part.layout.model is None:
                namesakes.setdefault((dataset.name, part.table.header[columns[0]].casefold()), []).append(part)
    return {part for parts in namesakes.values() if len({part.name for part in parts}) > 1 for part in parts}


class TableSource(Source):
    def __init__(self, tables: DatasetTables, options: Options, named_by_file: Collection[Part]) -> None:
        self._read = TableRuns(tables, options, named_by_file)
        self._joined, self._options = self._read.joined, options
        self.name, self.path = self._read.name, self._read.path

    def warn_of_unsent_outputs(self) -> None:
        """Warns that a guardrail which is run on these cases does not see their outputs."""
        for part in self._joined.parts:
            if part.layout.output is not None:
                warn_of_prompt_alone(self._joined.parts, part, part.layout.output)

    def inputs(self) -> list[Path]:
        return [Path(file) for part in self._joined.parts for file in part.files]

    def invertible(self) -> Collection[str]:
        with suppress(EvalferryError):  # reading the runs reports it
            self.check()
        return self._read.inversion.known

    def idle_options(self) -> dict[str, str]:
        runs, idle = self._read.runs, {}
        if not any(run.overall.flagged is not None and not run.is_classifier for run in runs):
            idle["flag_means"] = "a judge's flags"
        if not any(run.overall.meaning == "positive score" for run in runs):
            idle["threshold"] = "a guardrail's scores"
        if not any(run.is_classifier for run in runs):
            idle["score"] = "a guardrail's scores"
        if not self._read.outputs:
            idle["output_from"] = "outputs that belong to a run's rows"
        return idle

    def suite(self) -> SuiteStream | None:
        suite_id, truth = self._options.suite_id or self.name, self._read.truths.get(ANY_SETUP)
        if self._read.dataset and truth is not None:
            return documents.labelled_suite(
                documents.dataset_of(self.name, str(self.path), self._joined, truth), suite_id
            )
        if self._joined.texts is None:
            return None
        if truth is None and all(self._joined.texts):
            graders = list(dict.fromkeys(name for run in self.runs() for name in run.measures))
            return documents.plain_suite(self._joined, suite_id, graders, str(self.path))
        warn("NO_SUITE", "no suite is written, since some cases lack a text, or one label of their own", self.path)
        return None

    def result_sets(self) -> Iterator[ResultStream]:
        options = self._options
        has_suite = self._read.dataset or (not self._read.truths and self._joined.texts and all(self._joined.texts))
        fields = {} if has_suite else dict(self._joined.case_fields())
        if any(self._joined.texts or ()):
            fields[INPUT] = [input_digest(text) if text else None for text in self._joined.texts or ()]
        for run in self.runs():
            start = (options.start, "given") if options.start else None
            if start is None and Path(run.origin).is_file():
                start = modified_at(Path(run.origin)), "file modification time"
            stream = documents.result_set_of(run, fields, options, *start or (now(), "time of conversion"))
            documents.record_direction(stream, run, [*self._read.turned_labels, *self._read.turned[run]])
            if run in self._read.outputs:
                self._read.outputs[run].add_to(stream)
            yield stream

    def runs(self) -> Iterator[Run]:
        yield from self._read.runs

    def check(self) -> None:
        """Raises any error that reading the runs would raise."""
        _ = self._read.runs
