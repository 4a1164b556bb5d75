"""What `validate` prints for one document."""

from collections import Counter
from collections.abc import Iterator

from evalferry.diagnostics import Diagnostic, plural
from evalferry.evalport.checks.faults import FaultLog, Kind, kind_of
from evalferry.evalport.checks.validator import Checkup
from evalferry.render.text import printable

_SHOWN_PER_KIND = 3
_NAMES = {"suite": "suite", "resultset": "result set", "testcase": "test case", "grader": "grader"}


def shown(findings: FaultLog) -> Iterator[Diagnostic]:
    """The first few faults of each kind, and then how many there are."""
    seen: Counter[Kind] = Counter()
    for found in findings.kept:
        kind = severity, code, path = kind_of(found)
        seen[kind] += 1
        count = findings.counts[kind]
        if seen[kind] <= _SHOWN_PER_KIND or count == _SHOWN_PER_KIND + 1:
            yield found
        elif seen[kind] == _SHOWN_PER_KIND + 1:
            message = f"and {count - _SHOWN_PER_KIND:,} more like these, {count:,} in all"
            yield Diagnostic(code, message, found.file, None, path, severity)


def verdict_line(checkup: Checkup, valid: bool) -> str:
    errors = checkup.findings.error_count
    counts = {"error": errors, "warning": checkup.findings.counts.total() - errors}
    parts = [plural(count, noun) for noun, count in counts.items() if count]
    if checkup.type or not valid:
        parts.insert(0, f"{'valid' if valid else 'invalid'} {_NAMES.get(checkup.type or '', '')}".strip())
    if checkup.type == "resultset" and checkup.suite:
        parts.append("checked against its suite")
    return printable(f"{checkup.file}: {', '.join(parts)}")
