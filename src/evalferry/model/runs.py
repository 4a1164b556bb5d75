"""The model of a run, with an entry for each trial. A trial is an attempt at a case, or a session at a task."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalferry.model.cases import UNKNOWN, Cases, Codes

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]

# A trial's outcome. MEASURED has a number but no pass mark, SKIPPED was left out on purpose, and ABSENT has no entry.
FAILED, PASSED, MEASURED, UNSCORED, SKIPPED, ABSENT = range(6)
OUTCOMES = ("failed", "passed", "measured", "unscored", "skipped", "absent")

SYSTEM_PROMPT = "system_prompt"  # a factor that --by never pools across

Meaning = Literal["positive score", "verdict", "confidence", "quantity"]
Design = Literal["paired", "stratified"]


@dataclass(eq=False)
class Measure:
    """The outcome and value of each trial, for one grader or for all of a run's together.

    `value` is the grader's own number, NaN where there is none. A "positive score" is flagged above `threshold`; a
    "verdict" is such a score that is only ever 1 or 0. `flagged` is 1, 0 or UNKNOWN, where the grader raises flags.
    """

    outcome: Codes
    value: Floats | None = None
    meaning: Meaning | None = None
    flagged: Codes | None = None
    threshold: float | None = None
    flag_is_good: bool = False
    higher_is_better: bool = True
    has_pass_mark: bool = True

    @property
    def scored(self) -> Bools:
        return self.outcome <= MEASURED

    def take(self, trials: Ints) -> "Measure":
        """The measure of the given trials only. The position -1 stands for a trial that never took place."""
        never = trials < 0

        def taken(array: NDArray[np.generic] | None, blank: float) -> object:
            if array is None:
                return None
            some = array[trials] if len(array) else np.empty(len(trials), array.dtype)
            some[never] = blank
            return some

        blanks = {"outcome": UNSCORED, "value": np.nan, "flagged": UNKNOWN}
        return replace(self, **{name: taken(getattr(self, name), blank) for name, blank in blanks.items()})  # type: ignore[arg-type]


def classified(scores: Floats, truth: Codes | None, threshold: float, meaning: Meaning = "positive score") -> Measure:
    """A classifier's scores against the truth. A score that is not finite, or has no truth, is unscored."""
    usable = np.isfinite(scores)
    flagged = (scores > threshold).view(np.int8)
    flagged[~usable] = UNKNOWN
    outcome = (flagged == (0 if truth is None else truth)).view(np.int8)
    outcome[~usable if truth is None else ~usable | (truth == UNKNOWN)] = UNSCORED
    return Measure(
        outcome=outcome,
        value=scores if usable.all() else np.where(usable, scores, np.nan),
        meaning=meaning,
        flagged=flagged,
        threshold=threshold,
    )


class Remark(NamedTuple):
    """What one grader, or one verdict of a judge, said of a trial."""

    who: str
    outcome: str
    value: float | None = None
    reason: str | None = None


class Evidence(NamedTuple):
    """The details shown for one trial. `read_transcript` gives a session's text, if its file is at hand."""

    output: str | None = None
    remarks: tuple[Remark, ...] = ()
    read_transcript: Callable[[], str] = lambda: ""


def _no_evidence(trials: Collection[int]) -> dict[int, Evidence]:
    return {}


class SourceId(NamedTuple):
    """The ids of a run and a case as their own file has them, before renumbering or merging."""

    run: str
    case: str


class Group(NamedTuple):
    """Which table a run belongs in: runs with one `key` share a table.

    Runs that are compared in one table are expected in each other's tables too, unless `optional`.
    """

    key: tuple[str | None, ...]
    title: str
    optional: bool = False
    description: str | None = None


@dataclass(eq=False)
class Run:
    """The results of one model on a set of cases, with an entry for each trial.

    Paired runs answer the same cases. Stratified runs have trials of their own, linked only by a case's id.

    `case` is each trial's position in `cases.ids`.
    `names` tells trials apart where their case does not.
    `lacks` counts trials that are known to be missing, but whose cases are unknown.
    `partial` says that trials may be missing, unless the run was `resumed` and has every case.
    `factors` are the settings that --by can pool, and `variant` is what pooling must keep apart.
    `controls` are the settings that should be equal among the runs of a table.
    `rival` is the name under which the run is expected in other tables, if that is not its label.
    `aggregation` combines the graders into the overall outcome.
    `batch_size` is the most trials that shared a call, and so a `latency`.
    `source_ids` has the original ids of the cases that were renumbered or merged in.
    `started` and `finished` tell versions of a run apart.
    `rival_version` is the file of another version, if those times can't tell which is the later.
    `headline` is the metric that is shown first and tested in place of pass_rate, such as "fail_rate".
    `labels` are each labeller's labels for the trials, where an audit needs more than the cases' truth.
    `metadata` is the source's own, for its result set.
    `caveats` are warnings, as code and message, that are given whenever the run or its export is read.
    """

    label: str
    origin: str
    cases: Cases
    case: Ints
    overall: Measure
    measures: dict[str, Measure] = field(default_factory=dict)
    design: Design = "paired"
    group: Group | None = None
    run_id: str = ""
    attempt: Ints | None = None
    names: list[str] | None = None
    lacks: int = 0
    partial: bool = False
    resumed: bool = False
    factors: Mapping[str, str] = field(default_factory=dict)
    variant: str | None = None
    controls: Mapping[str, str] = field(default_factory=dict)
    rival: str | None = None
    aggregation: str = "all"
    latency: Floats | None = None
    batch_size: int = 1
    evidence: Callable[[Collection[int]], dict[int, Evidence]] = _no_evidence
    source_ids: Mapping[str, SourceId] = field(default_factory=dict)
    started: str | None = None
    finished: Callable[[], datetime | None] = lambda: None
    rival_version: str | None = None
    presumed: Bools | None = None  # the trials that have no record, and are owed only because a rival made them
    former_label: str | None = None  # what an earlier release called it, which options may still use
    headline: str | None = None
    labels: Mapping[str, Codes] = field(default_factory=dict)
    metadata: Mapping[str, object] = field(default_factory=dict)
    caveats: list[tuple[str, str]] = field(default_factory=list)

    def case_ids(self) -> list[str]:
        """The id of each trial's case."""
        return [self.cases.ids[case] for case in self.case.tolist()]

    def source_id(self, case: str) -> SourceId:
        return self.source_ids.get(case) or SourceId(self.run_id, case)

    @property
    def is_classifier(self) -> bool:
        return self.cases.truth is not None and self.overall.threshold is not None

    @property
    def repeats(self) -> bool:
        """Whether a case has several trials, once the run is aligned."""
        return self.design == "stratified" or len(self.case) > len(self.cases.ids)

    def take(self, trials: Ints, cases: Cases, case: Ints) -> "Run":
        """A run of the given trials, assigned to other cases. The position -1 is a trial that never took place."""
        overall = self.overall.take(trials)

        def evidence(wanted: Collection[int]) -> dict[int, Evidence]:
            found = self.evidence({int(trials[trial]) for trial in wanted} - {-1})
            return {trial: found[int(trials[trial])] for trial in wanted if int(trials[trial]) in found}

        return replace(
            self,
            cases=cases,
            case=case,
            overall=overall,
            measures={
                name: overall if one is self.overall else one.take(trials) for name, one in self.measures.items()
            },
            attempt=None if self.attempt is None else np.append(self.attempt, 0)[trials],
            names=None if self.names is None else [self.names[trial] for trial in trials.tolist()],
            latency=None if self.latency is None else np.append(self.latency, np.nan)[trials],
            presumed=None if self.presumed is None else np.append(self.presumed, False)[trials],
            labels={name: np.append(own, UNKNOWN).astype(np.int8)[trials] for name, own in self.labels.items()},
            evidence=evidence,
        )

    def lose_grades(self, grader: str, trials: Bools) -> None:
        """Marks a grader as unscored in these trials, and also each overall outcome that it could have changed."""
        self.measures[grader].outcome[trials] = UNSCORED
        if self.measures[grader].has_pass_mark:
            sure = {"all": FAILED, "any": PASSED}.get(self.aggregation, UNSCORED)
            self.overall.outcome[trials & (self.overall.outcome != sure)] = UNSCORED

    def trial_name(self, trial: int) -> str:
        if self.names is not None:
            return self.names[trial]
        attempt = 0 if self.attempt is None or not self.repeats else int(self.attempt[trial])
        return self.cases.ids[int(self.case[trial])] + (f", attempt {attempt}" if attempt else "")


def classifier_run(
    label: str,
    origin: str,
    cases: Cases,
    scores: Floats,
    threshold: float,
    *,
    grader: str,
    case: Ints | None = None,
    meaning: Meaning = "positive score",
) -> Run:
    """A guardrail's run. Without `case`, there is one score for each of the cases, in their order."""
    truth = cases.truth if case is None or cases.truth is None else cases.truth[case]
    measure = classified(scores, truth, threshold, meaning)
    case = np.arange(len(scores)) if case is None else case
    return Run(
        label=label,
        origin=origin,
        cases=cases,
        case=case,
        overall=measure,
        measures={grader: measure},
        factors={"model": label},
    )
