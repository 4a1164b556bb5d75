"""Joined tables as runs: one for each column of scores or outcomes, and for each model and condition."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from evalferry.diagnostics import plural, show, warn
from evalferry.model.cases import UNKNOWN, Cases, Codes
from evalferry.model.runs import MEASURED, UNSCORED, Floats, Ints, Meaning, Measure, Run, classifier_run
from evalferry.score_scale import warn_of_scale
from evalferry.sources.guardrail import keys
from evalferry.sources.guardrail.inversion import turned_scores
from evalferry.sources.guardrail.suites import Dataset
from evalferry.sources.missing import Missing, warn_of_values_out_of_range
from evalferry.sources.tables import Options, documents
from evalferry.sources.tables.datasets import DatasetTables
from evalferry.sources.tables.inversion import ColumnsToTurn, check_side
from evalferry.sources.tables.joins import ANY_SETUP, JoinedTables, Part, Setup
from evalferry.sources.tables.labellers import LabelColumns
from evalferry.sources.tables.outputs import Outputs, outputs_of, warn_of_unused_response
from evalferry.sources.tables.values import LABELS, OUTCOMES, Scores, codes_of, given_words, scores_of


class TableRuns:
    """The runs in one dataset's tables. Those of the tables in `named_by_file` are named after their files.

    `turned`, `outputs` and `inversion` are complete once `runs` has been read.
    """

    def __init__(self, tables: DatasetTables, options: Options, named_by_file: Collection[Part]) -> None:
        self.joined, self._options, self._words = JoinedTables(tables.parts), options, given_words(options)
        self._missing, self.inversion = Missing(options.missing), ColumnsToTurn(options.lower_is_better)
        self._named_by_file = named_by_file
        self.name, self.path = tables.name, Path((self.joined.labelled or tables.parts)[0].table.origin)
        self.turned_labels: list[str] = []
        self.turned: dict[Run, list[str]] = {}
        self.outputs: dict[Run, Outputs] = {}
        self.truths = self.joined.truths(
            lambda part: self._labels_in(part, part.layout.label or 0), by_attempt=options.labellers is not None
        )
        warn_of_unused_response(tables.parts)

    @cached_property
    def _label_columns(self) -> LabelColumns | None:
        """An audit's labels, if a case may have more than one: from several labellers, or for several attempts."""
        labellers, has_attempts = (
            self._options.labellers,
            any(one.attempts is not None for one in self.joined.labelled),
        )
        if labellers is None or not self.truths or not (len(labellers) > 1 or has_attempts):
            return None
        return LabelColumns(self.joined.parts, labellers, self._labels_in)

    def _labels_in(self, part: Part, column: int) -> Codes:
        turned_by = self.inversion.asked_of(part.table.header[column])
        labels = codes_of(part.table, column, self._words or LABELS, self._missing)
        check_side(part.table, column, "labels", self._words, is_turned=bool(turned_by))
        self.turned_labels += turned_by
        return np.where(labels == UNKNOWN, labels, 1 - labels) if turned_by else labels

    @cached_property
    def dataset(self) -> Dataset | None:
        """The tables as a GuardBench dataset, if every case has a text and a label."""
        truth = self.truths.get(ANY_SETUP)
        if truth is None or len(self.truths) > 1 or (truth == UNKNOWN).any() or self.joined.texts is None:
            return None
        return documents.dataset_of(self.name, str(self.path), self.joined, truth, with_fields=False)

    @cached_property
    def _cases(self) -> Cases:
        joined, truth = self.joined, self.truths.get(ANY_SETUP)
        fingerprint = self.dataset.index().fingerprint if self.dataset else None
        unit = "test case" if truth is None else "sample"
        ids = joined.ids
        return Cases(
            name=self.name,
            unit=unit,
            ids=ids,
            size=len(ids),
            truth=truth,
            positives=None,
            fingerprint=fingerprint,
            listed=truth is not None,
            fields=joined,
            prompts=joined.prompts,
        )

    @cached_property
    def runs(self) -> list[Run]:
        return [run for part in self.joined.parts for run in self._runs_of(part)]

    def _runs_of(self, part: Part) -> Iterator[Run]:
        table, layout = part.table, part.layout
        is_outcomes = bool(layout.passed) and (not self.truths or not layout.scores)
        columns = layout.passed if is_outcomes else layout.scores
        unused = layout.passed if not is_outcomes else layout.scores if len(layout.passed) > 1 else []
        for at in unused:
            warn(
                "NO_EFFECT",
                f"the column {show(table.header[at])} is not used beside {show(table.header[columns[0]])}",
                table.origin,
            )
        beside = layout.scores if is_outcomes and not unused else []
        numbers = {table.header[at]: self._scores_in(part, at, {}).values for at in beside}
        factors = self._factors(part)
        for at in columns:
            name = table.header[at]
            scores = self._outcomes_in(part, at) if is_outcomes else self._scores_in(part, at, self._words)
            own_name = part.name if name.casefold() in ("score", "passed") and len(columns) == 1 else name
            for setup, rows in part.rows_by_setup.items():
                model = setup.model
                id_label = own_name if model is None else model if len(columns) == 1 else f"{model}/{name}"
                label = part.name if part in self._named_by_file and len(columns) == 1 else id_label
                model, id_label, label = model or label, setup.label(id_label), setup.label(label)
                case, attempt, taken = self._trials(part, rows)
                laid = scores._replace(values=_laid(scores.values, taken))
                names = [name, label, model]
                if is_outcomes:
                    quantities = {key: _laid(one, taken) for key, one in numbers.items()}
                    run = self._of_outcomes(part, at, names, case, laid.values, quantities)
                else:
                    run = self._of_scores(
                        part, at, names, case, laid, self.truths.get(setup.within(self.truths) or ANY_SETUP)
                    )
                run.label, run.origin, run.attempt = label, table.origin, attempt
                run.former_label = id_label
                run.factors = {**factors[setup], **dict(setup.factors), "model": model, "column": name}
                run.run_id = self._run_id(id_label, laid.values.astype(table.columns[at].precision))
                if self._label_columns:
                    run.labels = self._label_columns.of_trials(run, setup)
                is_named = bool(self._options.output_from)
                if outputs := outputs_of(run, part, setup, joined_with=self.joined.parts, is_named=is_named):
                    self.outputs[run], run.evidence = outputs, outputs.evidence
                if lost := int(np.count_nonzero(~np.isfinite(laid.values))):
                    causes = "an empty cell, a --missing value" if self._missing else "an empty cell"
                    warn("UNSCORED", f"{label}: {plural(lost, 'case')} unscored, with {causes} or no row", table.origin)
                yield run

    def _outcomes_in(self, part: Part, column: int) -> Scores:
        codes = codes_of(part.table, column, self._outcome_words or OUTCOMES, self._missing)
        return Scores(np.where(codes == UNKNOWN, np.nan, codes), are_hard=True)

    @property
    def _outcome_words(self) -> dict[str, int]:
        """The words for a pass and a failure.

        If there are labels, the words that the user gave apply to those instead.
        """
        return {} if self.truths else self._words

    def _scores_in(self, part: Part, column: int, words: dict[str, int]) -> Scores:
        scores = scores_of(part.table, column, words, self._missing)
        warn_of_values_out_of_range(scores.values, f"the column {show(part.table.header[column])}", part.table.origin)
        return scores

    def _run_id(self, label: str, stored: Floats) -> str:
        """A run's id. Audit sheets hash it, so it depends on the numbers as they are stored, and not on --invert."""
        digest = hashlib.sha256(self._digest)
        digest.update(np.nan_to_num(stored.astype(np.float64), nan=-1e308).data)
        return f"{self.name}/{label}/{digest.hexdigest()[:12]}"

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256("\0".join(self.joined.ids).encode("utf-8", "replace")).digest()

    def _trials(self, part: Part, rows: Ints | slice) -> tuple[Ints, Ints | None, Ints | None]:
        """Each trial's case, attempt and row, in the cases' order. A case without a row gets the row -1."""
        every, case = self.joined.every, self.joined.case[part]
        if case is every and isinstance(rows, slice) and part.attempts is None:
            return every, None, None
        absent = np.flatnonzero(np.bincount(case[rows], minlength=len(every)) == 0)
        taken, case = np.append(np.arange(len(case))[rows], np.full(len(absent), -1)), np.append(case[rows], absent)
        attempt = np.ones(len(taken), np.int64) if part.attempts is None else np.append(part.attempts, 1)[taken]
        order = np.lexsort((attempt, case))
        return case[order], None if part.attempts is None else attempt[order], taken[order]

    def _factors(self, part: Part) -> dict[Setup, dict[str, str]]:
        """The columns that have one value for each run of a long table."""
        factors: dict[Setup, dict[str, str]] = {setup: {} for setup in part.rows_by_setup}
        for at in part.layout.others if part.layout.names_runs else ():
            for setup, value in zip(factors, part.by_setup(at) or (), strict=False):
                factors[setup][part.table.header[at]] = value
        return factors

    def _of_scores(
        self, part: Part, column: int, names: list[str], case: Ints, scores: Scores, truth: Codes | None
    ) -> Run:
        """The run of a column of scores. `names` are the column's and the run's, either of which --invert may use."""
        cases = self._cases if truth is None or truth is self._cases.truth else replace(self._cases, truth=truth)
        table, is_good = part.table, self._options.flag_means == "good"
        if cases.truth is not None:
            turned_by = self.inversion.asked_of(*names, keys.GUARDRAIL_GRADER)
            values = turned_scores(scores.values) if turned_by else scores.values
            if scores.are_hard:
                check_side(table, column, "hard labels", self._words, is_turned=bool(turned_by))
            else:
                warn_of_scale(values, self._options.threshold, table.origin)
            threshold, grader = 0.5 if scores.are_hard else self._options.threshold, keys.GUARDRAIL_GRADER
            meaning: Meaning = "verdict" if scores.are_hard else "positive score"
            run = classifier_run(
                label="",
                origin="",
                cases=cases,
                scores=values,
                threshold=threshold,
                grader=grader,
                case=case,
                meaning=meaning,
            )
        elif not scores.are_hard or (scores.had_codes and self.inversion.asked_of(*names, "score")):
            message = "there are no labels, so the scores are only averaged; --label-from names them"
            warn("NO_LABEL", message, table.origin)
            turned_by = self.inversion.asked_of(*names, "score")
            measure = _quantity(scores.values, higher_is_better=not turned_by)
            run = Run(
                label="",
                origin="",
                cases=cases,
                case=case,
                overall=replace(measure, outcome=measure.outcome.copy()),
                measures={"score": measure},
            )
        else:
            turned_by = self.inversion.asked_of(*names, "flag", "passed")
            check_side(table, column, "flags", self._words, is_turned=bool(turned_by) != is_good)
            flags = 1 - scores.values if turned_by else scores.values
            flagged = np.nan_to_num(flags, nan=UNKNOWN).astype(np.int8)
            outcome = np.where(flagged == UNKNOWN, UNSCORED, flagged == is_good).astype(np.int8)
            measure = Measure(outcome, flagged=flagged, flag_is_good=is_good)
            if scores.had_codes:  # without --missing the column is a mean score, and what asks for that still holds
                measure = replace(measure, value=flags, meaning="quantity", higher_is_better=is_good)
            run = Run(
                label="",
                origin="",
                cases=cases,
                case=case,
                overall=measure,
                measures={"score" if scores.had_codes else "flag": measure},
            )
        self.turned[run] = turned_by
        return run

    def _of_outcomes(
        self, part: Part, column: int, names: list[str], case: Ints, passed: Floats, numbers: dict[str, Floats]
    ) -> Run:
        turned_by = self.inversion.asked_of(*names, "passed")
        check_side(part.table, column, "outcomes", self._outcome_words, is_turned=bool(turned_by))
        passed = 1 - passed if turned_by else passed
        outcome = np.nan_to_num(passed, nan=UNSCORED).astype(np.int8)
        measures = {"passed": Measure(outcome.copy(), passed, "quantity")}
        for name, values in numbers.items():
            measures[name] = _quantity(values, higher_is_better=not self.inversion.asked_of(name))
        run = Run(
            label="",
            origin="",
            cases=replace(self._cases, truth=None),
            case=case,
            overall=Measure(outcome),
            measures=measures,
        )
        self.turned[run] = turned_by
        return run


def _laid(cells: Floats, rows: Ints | None) -> Floats:
    """The cells of these rows, or of all rows. The row -1 has no value."""
    return cells if rows is None else np.append(cells, np.nan)[rows]


def _quantity(values: Floats, *, higher_is_better: bool) -> Measure:
    known = np.isfinite(values)
    outcome = np.where(known, MEASURED, UNSCORED).astype(np.int8)
    values = np.where(known, values, np.nan)
    return Measure(outcome, values, "quantity", higher_is_better=higher_is_better, has_pass_mark=False)
