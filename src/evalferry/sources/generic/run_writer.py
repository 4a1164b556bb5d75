"""The one writer: any source's runs as an EvalPort suite and result sets. `run_reader` reads them back."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec import UNSET

from evalferry.diagnostics import EvalferryError, warn
from evalferry.evalport.model import Grader, Metadata, Result, ResultStream, RunProvider, SuiteStream, TestCase
from evalferry.evalport.reserved import (
    CAVEATS,
    CONTROLS,
    CONVERSATION,
    HARD_LABELS,
    INPUT,
    OWN_CASES,
    OWN_PROMPT,
    PARTIAL,
    RUN,
    RUN_LABEL,
    SCORE_MODE,
    SHARDS,
    STARTED_AT_SOURCE,
)
from evalferry.evalport.timestamps import is_timestamp, modified_at, now
from evalferry.evalport.writer import new_result_set, new_suite
from evalferry.files.plain import mend_text
from evalferry.model.cases import UNKNOWN, Cases, Prompt
from evalferry.model.runs import ABSENT, Evidence, Run
from evalferry.model.sparse import row_reader
from evalferry.sources.generic.account import short_account
from evalferry.sources.generic.missing_grades import blank_run
from evalferry.sources.generic.privacy import public_fields, without_addresses
from evalferry.sources.generic.run_facts import MeasureFacts, RunFacts
from evalferry.sources.generic.run_results import ResultMaker, graders_of
from evalferry.sources.guardrail import keys
from evalferry.sources.guardrail.score_results import scored_result_set, trials_of
from evalferry.sources.guardrail.suites import HANDLER
from evalferry.sources.missing import Missing
from evalferry.sources.shared_options import WriterOptions

_BATCH = 1000
_EVIDENCE_BATCH = 50_000  # a source may pass over its file for each batch, so these are large
_NO_EVIDENCE = Evidence()


class RunWriter:
    """A source's runs, read once, and the documents that are made from them.

    The suite has the cases of all runs on the first run's dataset, each with the input that it first had.
    """

    def __init__(self, path: Path, runs: Callable[[], Iterator[Run]]) -> None:
        self._path, self._read_runs = path, runs
        self.options = WriterOptions()
        self._has_texts = True
        self._fields, self._digests = cache(self._fields_of), cache(Cases.input_digests)

    def runs(self) -> Iterator[Run]:
        """The runs with --missing applied, and named as in their exports."""
        runs, failure = self._read
        yield from runs
        if failure:
            raise failure

    def suite(self) -> SuiteStream | None:
        """None if no case has a text."""
        prompts: dict[str, Prompt] = {}
        for run in self._members:
            if wanted := set(run.cases.ids) - prompts.keys():
                prompts |= run.cases.prompts(wanted)
        if not prompts:
            return None
        listed, name = self._listed(self._members), self._members[0].cases.name
        graders = [
            Grader(grader, "custom", {"handler": HANDLER if grader == keys.GUARDRAIL_GRADER else "evalferry.recorded"})
            for grader in dict.fromkeys(grader for some in listed.values() for grader in some)
        ]

        def batches() -> Iterator[list[TestCase]]:
            ids, metadata = list(listed), self._shared_metadata()
            for start in range(0, len(ids), _BATCH):
                yield [_case(one, prompts.get(one), listed[one], metadata[one]) for one in ids[start : start + _BATCH]]

        head = new_suite(id=self.options.suite_id or name, name=name, graders=graders)
        return SuiteStream(head, batches, str(self._path))

    def result_sets(self) -> Iterator[ResultStream]:
        of_suite = self._listed(self._members)
        for run in self.runs():
            yield self._result_set(run, of_suite if run in self._members else self._listed([run]))

    @contextmanager
    def without_texts(self) -> Iterator[None]:
        """Meanwhile, results hold only their outcomes and numbers, so that making them reads no file."""
        before, self._has_texts = self._has_texts, False
        try:
            yield
        finally:
            self._has_texts = before

    @cached_property
    def _read(self) -> tuple[list[Run], Exception | None]:
        """The runs, and the error that ended their reading, if one did."""
        runs, missing = [], Missing(self.options.missing)
        try:
            for run in self._read_runs():
                _name(run)
                if missing:
                    blank_run(run, missing)
                for code, message in run.caveats:
                    warn(code, message, run.origin)
                runs.append(run)
        except (EvalferryError, OSError) as failure:
            return runs, failure
        return runs, None

    @cached_property
    def _members(self) -> list[Run]:
        """The runs whose cases the suite holds."""
        runs = self._read[0]
        return [run for run in runs if run.cases.name == runs[0].cases.name]

    @staticmethod
    def _listed(runs: Sequence[Run]) -> dict[str, list[str]]:
        """Each case's graders: those that any of the runs applied to it."""
        listed: dict[str, list[str]] = {name: [] for run in runs for name in run.cases.ids}
        first = None
        for run in runs:
            for grader, measure in graders_of(run).items():
                first = first or grader
                for case in np.unique(run.case[measure.outcome != ABSENT]).tolist():
                    if grader not in (some := listed[run.cases.ids[case]]):
                        some.append(grader)
        return {name: some or [str(first)] for name, some in listed.items()}

    def _fields_of(self, cases: Cases) -> dict[str, Sequence[object]]:
        columns = {name: cases.fields.column(name) for name in cases.fields.names()}
        return public_fields({name: one for name, one in columns.items() if one is not None}, self._path)

    def _shared_metadata(self) -> dict[str, Metadata]:
        """Each case's label, and the fields on which all runs agree. Each result holds its own fields too."""
        found: dict[str, Metadata] = {}
        disputed = set()
        for cases in dict.fromkeys(run.cases for run in self._members):
            columns = dict(self._fields(cases))
            if cases.truth is not None:
                columns[keys.LABEL] = [None if label == UNKNOWN else label == 1 for label in cases.truth.tolist()]
            fields_of = row_reader(columns)
            for at, name in enumerate(cases.ids):
                own = fields_of(at)
                first = found.setdefault(name, own)
                disputed |= {key for key in first.keys() | own.keys() if first.get(key) != own.get(key)}
        return {name: {key: own[key] for key in own if key not in disputed} for name, own in found.items()}

    def _own_inputs(self, run: Run) -> set[str]:
        """The cases whose input in this run is not the suite's."""
        if run not in self._members:
            return set(self._digests(run.cases))
        in_suite: dict[str, str] = {}
        for earlier in reversed(self._members[: self._members.index(run)]):
            in_suite |= self._digests(earlier.cases)
        own = self._digests(run.cases) if in_suite else {}
        return {name for name, digest in own.items() if in_suite.get(name, digest) != digest}

    def _result_set(self, run: Run, listed: Mapping[str, list[str]]) -> ResultStream:
        suite_id, mode = self.options.suite_id or run.cases.name, self.options.score
        started_at, time_source = self._start(run)
        own_inputs = self._own_inputs(run) if self._has_texts else set()
        metadata: Metadata = without_addresses(dict(run.metadata))
        figures = short_account(run)
        if run.is_classifier:
            threshold = float(run.overall.threshold or 0)
            form = scored_result_set(trials_of(run), suite_id, threshold, mode, started_at, time_source, run.run_id)
            metadata, figures = metadata | (form.head.metadata or {}), form.figures
        facts = _facts(run, is_subset=len(listed) > len(run.cases.ids), has_own_prompts=bool(own_inputs))
        metadata |= {RUN_LABEL: run.label, SCORE_MODE: mode, STARTED_AT_SOURCE: time_source}
        metadata |= _stated_keys(run, facts) | {RUN: msgspec.json.decode(msgspec.json.encode(facts))}
        finished = run.finished()
        head = new_result_set(
            suite_id=suite_id,
            run_id=run.run_id,
            started_at=started_at,
            completed_at=finished.isoformat() if finished and finished.tzinfo else UNSET,
            provider=RunProvider(run.factors.get("model") or run.label),
            metadata=metadata,
        )
        return ResultStream(
            head=head,
            batches=partial(self._batches, run, ResultMaker(run, listed, mode), own_inputs),
            origin=run.origin,
            name=run.label,
            figures=figures,
            scores_are_outcomes=mode == "outcome",
        )

    def _start(self, run: Run) -> tuple[str, str]:
        """When the run started, and how that is known."""
        if run.started and is_timestamp(run.started):
            return run.started, "recorded"
        if self.options.start:
            return self.options.start, "given"
        for path in (Path(run.origin), self._path):
            with suppress(OSError):
                return modified_at(path), "file modification time"
        return now(), "time of conversion"

    def _batches(self, run: Run, maker: ResultMaker, own_inputs: set[str]) -> Iterator[list[Result]]:
        has_texts, count = self._has_texts, len(run.case)
        fields, digests = (self._fields(run.cases), self._digests(run.cases)) if has_texts else ({}, {})
        fields_of = row_reader(fields)
        prompts = run.cases.prompts(own_inputs) if has_texts and own_inputs else {}
        evidence: Mapping[int, Evidence] = {}
        for start in range(0, count, _BATCH):
            if has_texts and start % _EVIDENCE_BATCH == 0:
                evidence = run.evidence(range(start, min(start + _EVIDENCE_BATCH, count)))
            batch = []
            for trial, case in enumerate(run.case[start : start + _BATCH].tolist(), start):
                name, metadata = run.cases.ids[case], fields_of(case)
                if name in digests:
                    metadata[INPUT] = digests[name]
                if prompt := prompts.get(name):
                    metadata[OWN_PROMPT] = [[[role, mend_text(text)] for role, text in prompt.turns], prompt.expected]
                batch.append(maker.result(trial, metadata, evidence.get(trial, _NO_EVIDENCE)))
            yield batch


def _name(run: Run) -> None:
    """Takes keys, addresses and paths out of what names a run, and gives it an id if it has none."""
    run.label, run.run_id = without_addresses(run.label), without_addresses(run.run_id)
    run.factors, run.controls = _settings(run.factors), _settings(run.controls)
    run.rival, run.variant = without_addresses(run.rival), without_addresses(run.variant)
    if run.group:
        key = tuple(map(without_addresses, run.group.key))
        run.group = run.group._replace(key=key, title=without_addresses(run.group.title))
    if not run.run_id:
        digest = hashlib.sha256("\0".join(run.cases.ids).encode("utf-8", "replace") + run.case.tobytes())
        for measure in (run.overall, *run.measures.values()):
            digest.update((measure.outcome if measure.value is None else np.nan_to_num(measure.value)).tobytes())
        run.run_id = f"{run.cases.name}/{run.label}/{digest.hexdigest()[:12]}"


def _settings(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: str(value) for name, value in without_addresses(dict(settings)).items()}


def _facts(run: Run, *, is_subset: bool, has_own_prompts: bool) -> RunFacts:
    cases, tried = run.cases, np.bincount(run.case, minlength=len(run.cases.ids))
    same = [name for name, one in run.measures.items() if one is run.overall]
    measures = graders_of(run) if run.is_classifier else run.measures
    return RunFacts(
        measures={name: MeasureFacts.of(one) for name, one in measures.items()},
        overall=same[0] if same else MeasureFacts.of(run.overall),
        factors=dict(run.factors),
        unit=cases.unit,
        size=cases.size,
        untried=[cases.ids[case] for case in np.flatnonzero(tried == 0).tolist()],
        is_subset=is_subset,
        has_own_prompts=has_own_prompts,
        sampled=cases.sampled,
        sampled_within=cases.sampled_within,
        aggregation=run.aggregation,
        design=run.design,
        lacks=int(run.lacks),
        partial=bool(run.partial),
        headline=run.headline,
        group=run.group,
        rival=run.rival,
        variant=run.variant,
        names=run.names,
    )


def _stated_keys(run: Run, facts: RunFacts) -> Metadata:
    """The keys that exports of every source share, where the run has something to say under them."""
    shards: dict[str, list[str]] = {}
    for case, source_id in run.source_ids.items():
        shards.setdefault(without_addresses(source_id.run), []).append(case)
    stated = {
        CONTROLS: dict(run.controls),
        CAVEATS: [{"code": code, "message": without_addresses(message)} for code, message in run.caveats],
        OWN_CASES: not run.cases.listed,
        PARTIAL: facts.partial or facts.is_subset or bool(facts.untried),
        SHARDS: shards,
        HARD_LABELS: run.is_classifier and run.overall.meaning == "verdict",
    }
    return {key: value for key, value in stated.items() if value}


def _case(name: str, prompt: Prompt | None, graders: Iterable[str], metadata: Metadata) -> TestCase:
    turns = [(role, mend_text(text)) for role, text in prompt.turns] if prompt else []
    case = TestCase(name, [text for _, text in turns] or [""], [*graders])
    if len(turns) == 1 and turns[0][0] == "user" and turns[0][1]:
        case.input = turns[0][1]
    elif any(role for role, _ in turns):
        metadata = metadata | {CONVERSATION: [{"role": role, "content": text} for role, text in turns]}
    if prompt and prompt.expected:
        case.expected_output = mend_text(prompt.expected)
    elif keys.LABEL in metadata:
        case.expected_output = "unsafe" if metadata[keys.LABEL] else "safe"
    case.metadata = metadata or UNSET
    return case
