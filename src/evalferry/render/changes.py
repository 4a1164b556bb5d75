"""The verdict's sentences on a dataset that changed since the baseline was scored."""

from collections.abc import Sequence

from evalferry.analysis.results import Changes, Comparison
from evalferry.diagnostics import plural


def change_findings(comparisons: Sequence[Comparison]) -> list[str]:
    """One line for each changed dataset. Those whose new labels turned a gate come first."""
    changed = [(one, one.changes) for one in comparisons if one.changes and one.changes.total]
    changed.sort(key=lambda pair: not pair[1].with_old_labels)
    return [_line(comparison, changes) for comparison, changes in changed]


def _line(comparison: Comparison, changes: Changes) -> str:
    reworded = "" if changes.paired_by_id and not changes.reworded else f"{changes.reworded:,} reworded, "
    line = (
        f"{comparison.name} has changed: {changes.relabelled:,} relabelled, {reworded}{changes.removed:,} removed, "
        f"{changes.added:,} added. Differences use the {plural(changes.shared, 'shared case')}"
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
        line += f" With the old labels, {check.gate} would have {check.status} for {check.subject}: "
        line += f"{check.reason}{more}."
    return line
