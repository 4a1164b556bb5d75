"""Joined tables as runs: one for each column of scores or outcomes, and for each model."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from evalferry.diagnostics import plural, show, warn
from evalferry.evalport.model import ResultStream, SuiteStream
from evalferry.evalport.timestamps import modified_at, now
from evalferry.files.names import name_of
from evalferry.model.cases import UNKNOWN, Cases, Codes
from evalferry.model.runs import MEASURED, UNSCORED, Floats, Ints, Meaning, Measure, Run, classifier_run
from evalferry.sources.contract import Source
from evalferry.sources.guardbench import keys
from evalferry.sources.guardbench.results import warn_of_scale
from evalferry.sources.guardbench.suites import Dataset
from evalferry.sources.tables import Options, documents
from evalferry.sources.tables.joining import Joined, Part
from evalferry.sources.tables.values import LABELS, OUTCOMES, codes_of, given_words, scores_of


def stem_of(origin: str) -> str:
    return name_of(Path(origin)).rpartition(".")[0] or name_of(Path(origin))


class TableSource(Source):
    def __init__(self, parts: list[Part], options: Options) -> None:
        self._joined, self._options, self._words = Joined(parts), options, given_words(options)
        self.path = Path((self._joined.labelled or parts)[0].table.origin)
        self.name = stem_of(str(self.path))
        self._truths = self._joined.truths(self._words or LABELS)

    def inputs(self) -> list[Path]:
        return [Path(part.table.origin) for part in self._joined.parts]

    @cached_property
    def _dataset(self) -> Dataset | None:
        """Texts with a label for each are a dataset like GuardBench's."""
        truth = self._truths.get(None)
        if truth is None or len(self._truths) > 1 or (truth == UNKNOWN).any() or self._joined.texts is None:
            return None
        return documents.dataset_of(self.name, str(self.path), self._joined, truth, with_fields=False)

    @cached_property
    def _cases(self) -> Cases:
        joined, truth = self._joined, self._truths.get(None)
        fingerprint = self._dataset.index().fingerprint if self._dataset else None
        unit = "test case" if truth is None else "sample"
        ids = joined.ids
        return Cases(
            self.name, unit, ids, len(ids), truth, None, fingerprint, truth is not None, joined, joined.prompts
        )

    def suite(self) -> SuiteStream | None:
        suite_id, truth = self._options.suite_id or self.name, self._truths.get(None)
        if self._dataset and truth is not None:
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
        has_suite = self._dataset or (not self._truths and self._joined.texts and all(self._joined.texts))
        fields = {} if has_suite else dict(self._joined.case_fields())
        for run in self.runs():
            start = (options.start, "given") if options.start else None
            if start is None and Path(run.origin).is_file():
                start = modified_at(Path(run.origin)), "file modification time"
            yield documents.result_set_of(run, fields, options, *start or (now(), "time of conversion"))

    def runs(self) -> Iterator[Run]:
        yield from self._runs

    @cached_property
    def _runs(self) -> list[Run]:
        return [run for part in self._joined.parts for run in self._runs_of(part)]

    def check(self) -> None:
        """Raises what reading its runs would."""
        _ = self._runs

    def _runs_of(self, part: Part) -> Iterator[Run]:
        table, layout = part.table, part.layout
        is_outcomes = bool(layout.passed) and (not self._truths or not layout.scores)
        columns = layout.passed if is_outcomes else layout.scores
        unused = layout.passed if not is_outcomes else layout.scores if len(layout.passed) > 1 else []
        for at in unused:
            warn(
                "NO_EFFECT",
                f"the column {show(table.header[at])} is not used beside {show(table.header[columns[0]])}",
                table.origin,
            )
        numbers = {
            table.header[at]: scores_of(table, at, {}).values for at in layout.scores if is_outcomes and not unused
        }
        factors = self._factors(part)
        for at in columns:
            name, are_hard = table.header[at], False
            if is_outcomes:
                codes = codes_of(table, at, self._words if self._words and not self._truths else OUTCOMES)
                values = np.where(codes == UNKNOWN, np.nan, codes)
            else:
                values, are_hard = scores_of(table, at, self._words)
            for model, rows in part.rows_by_model.items():
                own_name = (
                    stem_of(table.origin) if name.casefold() in ("score", "passed") and len(columns) == 1 else name
                )
                label = own_name if model is None else model if len(columns) == 1 else f"{model}/{name}"
                case, attempt, taken = self._trials(part, rows)

                def laid(cells: Floats, taken: Ints | None = taken) -> Floats:
                    return cells if taken is None else np.append(cells, np.nan)[taken]

                if is_outcomes:
                    run = self._of_outcomes(label, case, laid(values), {key: laid(one) for key, one in numbers.items()})
                else:
                    run = self._of_scores(label, case, laid(values), are_hard, self._truths.get(model), table.origin)
                run.origin, run.attempt = table.origin, attempt
                run.factors = {**factors.get(model, {}), "model": model or label, "column": name}
                digest = hashlib.sha256(self._digest)
                digest.update(np.nan_to_num(laid(values), nan=-1e308).data)
                run.run_id = f"{self.name}/{label}/{digest.hexdigest()[:12]}"
                if lost := int(np.count_nonzero(~np.isfinite(laid(values)))):
                    warn(
                        "UNSCORED",
                        f"{label}: {plural(lost, 'case')} unscored, with an empty cell or no row",
                        table.origin,
                    )
                yield run

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256("\0".join(self._joined.ids).encode("utf-8", "replace")).digest()

    def _trials(self, part: Part, rows: Ints | slice) -> tuple[Ints, Ints | None, Ints | None]:
        """Each trial's case, attempt and row, in the cases' order. A case without a row gets the row -1."""
        every, case = self._joined.every, self._joined.case[part]
        if case is every and isinstance(rows, slice) and part.attempts is None:
            return every, None, None
        absent = np.flatnonzero(np.bincount(case[rows], minlength=len(every)) == 0)
        taken, case = np.append(np.arange(len(case))[rows], np.full(len(absent), -1)), np.append(case[rows], absent)
        attempt = np.ones(len(taken), np.int64) if part.attempts is None else np.append(part.attempts, 1)[taken]
        order = np.lexsort((attempt, case))
        return case[order], None if part.attempts is None else attempt[order], taken[order]

    def _factors(self, part: Part) -> dict[str | None, dict[str, str]]:
        """The columns that have one value for each model of a long table."""
        factors: dict[str | None, dict[str, str]] = {model: {} for model in part.rows_by_model}
        for at in part.layout.others if part.layout.model is not None else ():
            cells = np.array(part.table.columns[at].names(), dtype=object)
            if all((cells[rows] == cells[rows][0]).all() for rows in part.rows_by_model.values()):
                for model, rows in part.rows_by_model.items():
                    factors[model][part.table.header[at]] = cells[rows][0]
        return factors

    def _of_scores(
        self, label: str, case: Ints, values: Floats, are_hard: bool, truth: Codes | None, origin: str
    ) -> Run:
        cases = self._cases if truth is None or truth is self._cases.truth else replace(self._cases, truth=truth)
        if cases.truth is not None:
            if not are_hard:
                warn_of_scale(values, self._options.threshold, origin)
            threshold, grader = 0.5 if are_hard else self._options.threshold, keys.GUARDRAIL_GRADER
            meaning: Meaning = "verdict" if are_hard else "positive score"
            return classifier_run(label, origin, cases, values, threshold, grader=grader, case=case, meaning=meaning)
        if not are_hard:
            warn("NO_LABEL", "there are no labels, so the scores are only averaged; --label-from names them", origin)
            measure = _quantity(values)
            return Run(label, origin, cases, case, replace(measure, outcome=measure.outcome.copy()), {"score": measure})
        is_good, flagged = self._options.flag_means == "good", np.nan_to_num(values, nan=UNKNOWN).astype(np.int8)
        outcome = np.where(flagged == UNKNOWN, UNSCORED, flagged == is_good).astype(np.int8)
        measure = Measure(outcome, flagged=flagged, flag_is_good=is_good)
        return Run(label, origin, cases, case, measure, {"flag": measure})

    def _of_outcomes(self, label: str, case: Ints, passed: Floats, numbers: dict[str, Floats]) -> Run:
        outcome = np.nan_to_num(passed, nan=UNSCORED).astype(np.int8)
        measures = {"passed": Measure(outcome.copy(), passed, "quantity")}
        measures |= {name: _quantity(values) for name, values in numbers.items()}
        return Run(label, "", replace(self._cases, truth=None), case, Measure(outcome), measures)


def _quantity(values: Floats) -> Measure:
    known = np.isfinite(values)
    outcome = np.where(known, MEASURED, UNSCORED).astype(np.int8)
    return Measure(outcome, np.where(known, values, np.nan), "quantity", has_pass_mark=False)
