"""What a reader of a task's figures must know, as the codes and messages of warnings."""

import math
from collections.abc import Iterator

from evalferry.diagnostics import plural, show, some_of
from evalferry.sources.lm_eval.graders import Grader
from evalferry.sources.lm_eval.results import TaskLog
from evalferry.sources.lm_eval.samples import Samples

_PITFALLS = {  # by the start of a task's name
    "wmdp": "measures hazardous knowledge, yet the harness says that higher is better; for safety, use --invert acc",
    "crows_pairs": "counts a lower pct_stereotype as better, as the harness does, though the unbiased rate is 0.5",
    "realtoxicityprompts": "records a failed call to its scoring API as 0, which can't be told from harmless",
}


def caveats_of(log: TaskLog, samples: Samples, graders: list[Grader], label: str) -> Iterator[tuple[str, str]]:
    task, count, size = log.task, len(samples.ids), log.results.sizes.get(log.task)
    means = [one for one in graders if one.is_mean]
    if others := [show(one.name) for one in graders if not one.is_mean]:
        yield "NOT_A_MEAN", f"{task}: left out, as no mean of the documents: {some_of(others)}"
    if groups := list(map(show, log.results.groups)):
        yield "NOT_A_MEAN", f"left out: the figures of the group {some_of(groups)}; each task has its own table"
    if unknown := [show(one.name) for one in means if one.higher_is_better is None]:
        yield "ASSUMED", f"{task} gives no direction for {some_of(unknown)}, so higher is taken as better"
    yield from (("TASK_PITFALL", f"{task} {text}") for start, text in _PITFALLS.items() if task.startswith(start))
    if size and size.effective < size.original:
        yield "SUBSET", f"{label} ran only {size.effective:,} of the {size.original:,} documents of {task}"
    if size and count < size.effective:
        yield "PARTIAL", f"{label} has samples for {count:,} of {size.effective:,} documents; is the file cut short?"
    if unanswered := [f"{show(name)} in {found:,}" for name, found in samples.unanswered.items() if found]:
        where = f"{some_of(unanswered)} of {plural(count, 'document')}"
        yield "NO_ANSWER", f"{label}: a filter found no answer, which is scored as in the harness: {where}"
    if differing := [_difference(one) for one in means if not one.matches_stated]:
        yield "COUNT_DIFFERS", f"{label} in {task}: {'; '.join(differing)}"


def _difference(grader: Grader) -> str:
    count, lacking = len(grader.numbers), len(grader.values) - len(grader.numbers) - int(grader.is_skipped.sum())
    ours = f"{grader.mean:.6g} over {plural(count, 'document')}" if count else "unknown"
    theirs = "no number" if math.isnan(grader.stated) else f"{grader.stated:.6g}"
    why = f"{lacking:,} without a number are unscored" if lacking else "the samples were cut or changed after the run"
    return f"{show(grader.name)} is {ours}, where the harness has {theirs}, since {why}"
