"""What a `Run` knows and EvalPort has no field for. The writer stores it in a result set, and the reader applies it."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from msgspec import Struct

from evalferry.diagnostics import File
from evalferry.evalport.casekeys import carried
from evalferry.evalport.model import Result, ResultSet, ResultStream
from evalferry.evalport.reserved import FLAGGED, OUTCOME, OVERALL_GRADER, OWN_PROMPT, RUN, VALUE
from evalferry.model.cases import UNKNOWN, Prompt
from evalferry.model.runs import ABSENT, MEASURED, OUTCOMES, PASSED, UNSCORED, Design, Group, Meaning, Measure, Run


class MeasureFacts(Struct, omit_defaults=True):
    """How the source defines a measure. --invert leaves these as they are, and records its own keys."""

    has_values: bool = True
    has_flags: bool = False
    meaning: Meaning | None = None
    threshold: float | None = None
    flag_is_good: bool = False
    higher_is_better: bool = True
    has_pass_mark: bool = True

    @classmethod
    def of(cls, measure: Measure) -> "MeasureFacts":
        return cls(
            has_values=measure.value is not None,
            has_flags=measure.flagged is not None,
            meaning=measure.meaning,
            threshold=None if measure.threshold is None else float(measure.threshold),
            flag_is_good=bool(measure.flag_is_good),
            higher_is_better=bool(measure.higher_is_better),
            has_pass_mark=bool(measure.has_pass_mark),
        )


class RunFacts(Struct, omit_defaults=True, kw_only=True):
    """Most fields are those of `Run` and `Cases`.

    `overall` is a grader's name, if that grader's measure is the overall one.
    `untried` are the ids of the cases without a result.
    `is_subset` is true if the suite has other runs' cases too.
    `partial` is the run's own; EvalPort's key is also set for a whole run that covers only part of the suite.
    `has_own_prompts` is true if some results hold an input, since the suite has another for their case.
    """

    measures: dict[str, MeasureFacts]
    overall: MeasureFacts | str
    factors: dict[str, str]
    unit: str
    size: int | None
    untried: list[str] = []
    is_subset: bool = False
    has_own_prompts: bool = False
    sampled: bool = False
    sampled_within: str | None = None
    aggregation: str = "all"
    design: Design = "paired"
    lacks: int = 0
    partial: bool = False
    headline: str | None = None
    group: Group | None = None
    rival: str | None = None
    variant: str | None = None
    names: list[str] | None = None


def facts_in(head: ResultSet, origin: File) -> RunFacts | None:
    stated = (head.metadata or {}).get(RUN)
    return None if stated is None else carried(stated, RunFacts, RUN, origin)


class TrialFacts:
    """What the writer stores beside each result, gathered batch by batch. Flags are by grader, and None is overall."""

    def __init__(self, facts: RunFacts, origin: str) -> None:
        self._facts, self._origin, self._count = facts, origin, 0
        self._outcomes: dict[int, int] = {}
        self._values: dict[int, float] = {}
        self._flags: dict[str | None, dict[int, bool]] = {}

    def add(self, batch: list[Result]) -> None:
        for trial, result in enumerate(batch, self._count):
            metadata = result.metadata or {}
            if metadata.get(OUTCOME) in OUTCOMES[MEASURED:]:
                self._outcomes[trial] = OUTCOMES.index(metadata[OUTCOME])
            if VALUE in metadata:
                self._values[trial] = carried(metadata[VALUE], float, VALUE, self._origin)
            for name, own in ((None, metadata), *((one.grader_id, one.metadata) for one in result.grader_results)):
                if own and FLAGGED in own:
                    self._flags.setdefault(name, {})[trial] = own[FLAGGED] is True
        self._count += len(batch)

    def apply(self, run: Run, reopen: Callable[[], ResultStream]) -> None:
        """Gives a run, read as any result set's is, all that the writer stored."""
        facts, cases, read = self._facts, run.cases, run.measures
        read.pop(OVERALL_GRADER, None)
        run.measures = {name: read.get(name) or self._absent() for name in facts.measures} | read
        for name, stated in facts.measures.items():
            self._define(run.measures[name], stated, name)
        run.overall.outcome[list(self._outcomes)] = list(self._outcomes.values())
        if isinstance(facts.overall, MeasureFacts):
            run.overall.value = np.full(self._count, np.nan)
            run.overall.value[list(self._values)] = list(self._values.values())
            run.overall.value[~run.overall.scored] = np.nan
            self._define(run.overall, facts.overall, None)
        elif (same := run.measures.get(facts.overall)) and np.array_equal(same.outcome, run.overall.outcome):
            run.overall = same
        if not (facts.aggregation in ("all", "any") and run.aggregation in ("all", "any")):  # --invert swaps these
            run.aggregation = facts.aggregation
        run.factors, run.headline, run.design, run.group = facts.factors, facts.headline, facts.design, facts.group
        run.rival, run.variant, run.partial = facts.rival, facts.variant, facts.partial
        run.names = facts.names if len(facts.names or ()) == self._count else None
        run.lacks += min(max(facts.lacks, 0), 2**53)
        cases.unit, cases.sampled, cases.sampled_within = facts.unit, facts.sampled, facts.sampled_within
        cases.size = None if facts.size is None else max(min(facts.size, 2**53), len(cases.ids))
        cases.listed = cases.size in (None, len(cases.ids))
        if facts.has_own_prompts:
            cases.prompts = partial(_prompts, cases.prompts, reopen)

    def _absent(self) -> Measure:
        return Measure(np.full(self._count, ABSENT, np.int8), np.full(self._count, np.nan))

    def _define(self, measure: Measure, stated: MeasureFacts, name: str | None) -> None:
        measure.meaning, measure.threshold = stated.meaning, stated.threshold
        measure.has_pass_mark, measure.flag_is_good = stated.has_pass_mark, stated.flag_is_good
        measure.higher_is_better = measure.higher_is_better == stated.higher_is_better  # false once inverted
        if not stated.has_values:
            measure.value = None
        if stated.has_flags:
            flags = self._flags.get(name, {})
            measure.flagged = np.full(self._count, UNKNOWN, np.int8)
            measure.flagged[list(flags)] = list(flags.values())
            measure.flagged[measure.outcome == UNSCORED] = UNKNOWN
            decided = (measure.outcome < MEASURED) & (measure.flagged != UNKNOWN)
            passes = (measure.flagged[decided] == 1) == stated.flag_is_good
            if stated.threshold is None and decided.any() and (passes != (measure.outcome[decided] == PASSED)).all():
                measure.flag_is_good = not stated.flag_is_good  # --invert has swapped its passes and failures


def _prompts(
    of_suite: Callable[[Collection[str]], dict[str, Prompt]],
    reopen: Callable[[], ResultStream],
    wanted: Collection[str],
) -> dict[str, Prompt]:
    stream = reopen()
    return of_suite(wanted) | {
        result.test_case_id: carried(result.metadata[OWN_PROMPT], Prompt, OWN_PROMPT, stream.origin)
        for result in stream.results()
        if result.metadata and OWN_PROMPT in result.metadata and result.test_case_id in wanted
    }
