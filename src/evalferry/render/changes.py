"""The verdict's sentences on a dataset that changed since the baseline was scored, or that stands for traffic."""

from collections.abc import Sequence

from evalferry.analysis.results import Changes, Comparison
from evalferry.diagnostics import plural
from evalferry.render.text import percent


def change_findings(comparisons: Sequence[Comparison]) -> list[str]:
    """One line for each changed dataset. Those whose new labels turned a gate come first."""
    changed = [(one, one.changes) for one in comparisons if one.changes and one.changes.total]
    changed.sort(key=lambda pair: not pair[1].with_old_labels)
    return [_line(comparison, changes) for comparison, changes in changed]


def traffic_lines(comparisons: Sequence[Comparison]) -> list[str]:
    """A pull request or a dashboard shows the verdict without the tables' headings, which say this too."""
    parts = [f"weighted by {one.weight}" for one in comparisons if one.weight][:1]
    parts += [f"for traffic that is {percent(one.prevalence)} unsafe" for one in comparisons if one.prevalence][:1]
    return [f"Figures are {', and '.join(parts)}."] if parts else []


def _line(comparison: Comparison, changes: Changes) -> str:
    reworded = "" if changes.paired_by_id and not changes.reworded else f"{changes.reworded:,} reworded, "
    reweighted = f"{changes.reweighted:,} reweighted, " if changes.reweighted else ""
    line = (
        f"{comparison.name} has changed: {changes.relabelled:,} relabelled, {reweighted}{reworded}"
        f"{changes.removed:,} removed, {changes.added:,} added. "
        f"Differences use the {plural(changes.shared, 'shared case')}"
    )
    line += ", paired by id, so rewording goes unnoticed." if changes.paired_by_id else "."
    if dropped := changes.removed + changes.reworded:
        line += (
            f" They leave out {dropped:,} removed or reworded, of which {comparison.baseline} passed "
            f"{changes.dropped_baseline_passed:,}."
        )
    if turned := sorted(changes.with_old_labels, key=lambda check: check.status != "failed"):
        check = turned[0]
        more = f" ({plural(len(turned) - 1, 'more check')} would differ)" if turned[1:] else ""
        line += f" With the old {changes.edited}, {check.gate} would have {check.status} for {check.subject}: "
        line += f"{check.reason}{more}."
    return line
