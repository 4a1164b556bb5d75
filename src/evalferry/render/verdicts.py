"""The verdict: at most five plain lines that answer the question. Failed gates, the findings, and the main doubt."""

from collections.abc import Sequence
from pathlib import PurePath

from evalferry.analysis.results import GateCheck
from evalferry.diagnostics import Diagnostic, plural
from evalferry.render.blocks import Verdict

MOST_LINES = 5
_MOST_FAILURES = 2
# The warnings that can undo a finding, the gravest first.
_DOUBTS = (
    *("BACKWARDS", "ONE_VERDICT", "UNSURE_VERSION", "DIFFERENT_CASES", "OUT_OF_RANGE", "AGAINST_NAME"),
    *("FILTERED", "MAY_BE_CUT", "BATCH_LATENCY"),
    *(
        "JUDGES_DIFFER",
        "SETTINGS_DIFFER",
        "INPUTS_DIFFER",
        "NO_TWIN",
        "CONFOUNDED",
        "JUDGE_UNEVEN",
        "THRESHOLDS_DIFFER",
    ),
    *("NOT_INDEPENDENT", "FEW_LABELS", "FEW_CLUSTERS", "FEW_ATTEMPTS", "ATTEMPTS_DIFFER"),
)
_LESSER_DOUBTS = (
    "UNSCORED",
    "PARTIAL",
    "NO_BASELINE",
    "SIDE_EFFECTS",
    "ON_THRESHOLD",
    "LABELS_ASSUMED_RANDOM",
    "OLD_SCORES",
    "TURNS_CHANGED",
)


def verdict_of(
    findings: Sequence[str],
    gates: Sequence[GateCheck],
    warnings: Sequence[Diagnostic],
    doubt: str | None = None,
    details: Sequence[str] = (),
) -> Verdict:
    """`findings` come in the order of their weight. `doubt` is one that the figures raise, and no warning does.

    `details` follow the findings, as far as there is room.
    """
    opening = _of_gates(gates)
    subjects = " ".join(findings[:MOST_LINES])
    errors = [f"some input was left out: {_named(one)}" for one in warnings if one.severity == "error"]
    doubts = [*errors, _gravest(warnings, _DOUBTS, subjects), doubt, _gravest(warnings, _LESSER_DOUBTS, subjects)]
    closing = [f"Caution: {one.removesuffix('.')}." for one in doubts if one][:1]
    room = MOST_LINES - len(opening) - len(closing)
    shown = [*findings, *details][:room]
    if len(findings) > room:
        shown[-1] += f" ({plural(len(findings) - room, 'lesser finding')} left out.)"
    has_failed = any(check.status == "failed" for check in gates)
    return Verdict([*opening, *shown, *closing], "failed" if has_failed else "passed" if gates else None)


def _of_gates(gates: Sequence[GateCheck]) -> list[str]:
    failed = [check for check in gates if check.status == "failed"]
    if failed:
        lines = [f"Gate failed: {_check(check)}." for check in failed[:_MOST_FAILURES]]
        if more := len(failed) - len(lines):
            lines[-1] += f" {plural(more, 'more check')} failed."
        return lines
    passed = [check for check in gates if check.status == "passed"]
    if caveats := [check for check in passed if check.caveat]:
        count = "a caveat" if len(caveats) == 1 else f"{len(caveats):,} caveats, such as"
        return [f"Gates passed, with {count}: {_check(caveats[0])}."]
    skipped = f", {len(gates) - len(passed):,} skipped" if len(passed) < len(gates) else ""
    return [f"Gates passed ({plural(len(passed), 'check')}{skipped})."] if gates else []


def _check(check: GateCheck) -> str:
    return f"{check.subject}: {check.reason} [{check.gate}]" if check.subject else f"{check.reason} [{check.gate}]"


def _gravest(warnings: Sequence[Diagnostic], codes: Sequence[str], subjects: str) -> str | None:
    """Among equals, one about a run or table that the findings name."""

    def weight(one: Diagnostic) -> tuple[int, bool]:
        return codes.index(one.code), (one.table or PurePath(one.file or "").stem) not in subjects

    grave = [one for one in warnings if one.code in codes]
    return _named(min(grave, key=weight)) if grave else None


def _named(diagnostic: Diagnostic) -> str:
    """A verdict gets passed on, so it names no folder."""
    return f"{PurePath(diagnostic.file).name}: {diagnostic.message}" if diagnostic.file else diagnostic.message
