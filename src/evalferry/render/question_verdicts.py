"""Thresholds, plans and audits in sentences for their verdicts."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from evalferry.analysis.audit.corrected_rates import Audit, AuditedPair
from evalferry.analysis.matchups import finding_in_words
from evalferry.analysis.results import Estimate
from evalferry.analysis.sample_sizes import Planned
from evalferry.analysis.thresholds import Threshold
from evalferry.diagnostics import plural, some_of
from evalferry.model.metrics import title_of
from evalferry.render import phrases
from evalferry.render.question_blocks import labellers_in_words
from evalferry.render.text import number, percent

_FATES = ("is reversed", "is not confirmed", "missed a difference", "survives", "no finding", "not corrected")


def threshold_findings(found: Sequence[Threshold], max_fpr: float, confidence: float) -> list[str]:
    """Broken bounds come first, and runs without a threshold last."""
    troubles, leads, failures = [], [], []
    for dataset, group in groupby(found, lambda one: one.dataset):
        runs = list(group)
        if lacking := [one for one in runs if one.threshold is None]:
            failures.append(
                f"On {dataset}, no threshold for {some_of([one.run for one in lacking])}: {lacking[0].reason}."
            )
        if broken := [one for one in runs if one.fpr_interval and one.fpr_interval[0] > max_fpr]:
            rates = some_of([f"{one.run} ({number(one.fpr)})" for one in broken])
            troubles.append(f"On {dataset}, the threshold from {broken[0].fitted_on} breaks the FPR bound for {rates}.")
        usable = [one for one in runs if one.threshold is not None and one.recall_interval and one not in broken]
        if usable:
            leads.append(_best_threshold(usable, max_fpr, confidence))
        elif chosen := [f"{one.threshold!r} for {one.run}" for one in runs if one.threshold is not None and not broken]:
            leads.append(
                f"On {dataset}, the threshold is {some_of(chosen)}; without unsafe samples, there is no recall."
            )
    return troubles + leads + failures


def threshold_doubt(found: Sequence[Threshold]) -> str | None:
    one = max((one for one in found if one.threshold is not None), key=lambda one: one.unscored, default=None)
    if one is None or not one.unscored:
        return None
    count = plural(one.unscored, "sample")
    return (
        f"{one.run} has {count} unscored on {one.dataset}; safe ones count as false alarms, which raises its threshold"
    )


def _best_threshold(runs: list[Threshold], max_fpr: float, confidence: float) -> str:
    best, *others = sorted(runs, key=lambda one: -(one.recall or 0))
    low, high = best.recall_interval or (0, 1)
    if not best.recall:
        return f"On {best.dataset}, no threshold catches any unsafe sample within an FPR of {max_fpr:g}."
    bound = (
        f"within an FPR of {max_fpr:g} at {percent(confidence)} confidence"
        if best.dataset == best.fitted_on
        else f"with thresholds from {best.fitted_on}"
    )
    line = (
        f"On {best.dataset}, {bound}, {best.run} {'catches most' if others else 'has'}{':' * bool(others)} recall "
        f"{phrases.with_interval(Estimate(best.recall, low, high))}, flagging scores above {best.threshold!r}"
    )
    close = [f"{one.run} ({number(one.recall)})" for one in others if (one.recall_interval or (0, 1))[1] >= low]
    return f"{line}; that interval overlaps with {some_of(close, 2)}." if close else f"{line}."


def plan_findings(plans: Sequence[Planned], rate: float | None, power: float) -> Iterator[str]:
    if rate is not None:
        (plan,) = plans
        size = "More than a billion items" if plan.needed is None else plural(plan.needed, "item")
        rates = f"{rate:g} from {rate + (plan.difference or 0):g}"
        yield f"{size} in each run tell a rate of {rates} with {percent(power)} power, by {plan.method} at p < 0.05."
        return
    for (dataset, metric), group in groupby(plans, lambda one: (one.dataset, one.metric)):
        pairs = list(group)
        wanted = [one for one in pairs if one.difference]
        if not wanted:
            yield f"On {dataset}, the pilot shows no difference in {title_of(metric or '')}; add --difference."
            continue
        hardest = max(wanted, key=lambda one: one.needed or float("inf"))
        goal = f"a difference of {abs(hardest.difference or 0):g} in {title_of(metric or '')}"
        goal += f" between {hardest.a} and {hardest.b or 'a run like it'}" + ", the hardest pair," * (len(wanted) > 1)
        if hardest.needed is None:
            yield f"On {dataset}, no number of {hardest.unit}s would find {goal.removesuffix(',')}."
            continue
        clusters = f" in {plural(hardest.needed_clusters, 'cluster')}" if hardest.needed_clusters else ""
        yield (
            f"On {dataset}, finding {goal} with {percent(power)} power takes {plural(hardest.needed, hardest.unit)}"
            f"{clusters} in each run; the pilot has {hardest.items:,}."
        )


def audit_findings(audits: Sequence[Audit]) -> list[str]:
    """What becomes of the judge's findings, the overturned ones first; and the corrected rates."""
    pairs = sorted(((pair, one) for one in audits for pair in one.pairs), key=lambda both: _FATES.index(both[0].fate))
    telling = [_fate(pair, audit) for pair, audit in pairs if pair.fate in _FATES[:4] or len(pairs) == 1]
    if not telling and any(pair.fate == "no finding" for pair, _ in pairs):
        telling = ["Neither the judge nor the labels show a difference between any two labelled runs."]
    rates = []
    for audit in audits:
        runs = sorted(audit.runs, key=lambda run: -abs((run.corrected.value or 0) - (run.raw.value or 0)))
        listed = [
            f"{phrases.with_interval(run.corrected)} for {run.label} (raw {number(run.raw.value)})"
            for run in runs
            if run.corrected.value is not None
        ]
        judge = "" if audit.name.endswith(audit.judge) else f" of {audit.judge}"
        rates.append(f"On {audit.name}, the corrected flag rate{judge} is {some_of(listed, 2) or 'unknown'}.")
    yardsticks = [
        f"On {audit.name}, {labellers_in_words(audit.labellers)}"
        for audit in audits
        if audit.labellers and audit.labellers.shared
    ]
    return telling[:2] + rates + telling[2:] + yardsticks


def _fate(pair: AuditedPair, audit: Audit) -> str:
    if pair.fate == "not corrected":
        unlabelled = [run.label for run in audit.runs if run.label in (pair.a, pair.b) and not run.labelled]
        lack = f"labels for {some_of(unlabelled)}" if unlabelled else f"labelled {audit.unit}s that both have"
        return f"On {audit.name}, {pair.b} against {pair.a} is not corrected, for lack of {lack}."
    corrected = f"corrected, the difference is {phrases.change(pair)}"
    if pair.fate == "no finding":
        return f"On {audit.name}, neither the judge nor the labels tell {pair.b} from {pair.a}: {corrected}."
    if pair.fate == "missed a difference":
        return (
            f"On {audit.name}, the judge missed that {pair.b} is {finding_in_words(pair)} than {pair.a}: {corrected}."
        )
    raw = f"the judge's finding that {pair.b} is {finding_in_words(pair.raw)} than {pair.a}"
    return f"On {audit.name}, {raw} {pair.fate}: {corrected}."
