"""Partial result sets of one run as one result set, as the specification says."""

from collections.abc import Iterator, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from evalferry.diagnostics import error, show
from evalferry.evalport.model import Result, ResultStream
from evalferry.evalport.timestamps import moment

_BATCH = 500


def merged(parts: Sequence[ResultStream]) -> ResultStream:
    """The parts as one result set.

    Of two results for one attempt at a case, the later one wins. Without both times, nothing is guessed.
    """
    kept: dict[tuple[str, int, int], Result] = {}
    for part in parts:
        seen: dict[tuple[str, int], int] = {}
        for result in part.results():
            trial = result.test_case_id, result.attempt or 1
            seen[trial] = seen.get(trial, 0) + 1
            earlier = kept.setdefault((*trial, seen[trial]), result)
            if earlier != result and _is_later(result, earlier, part, parts[0]):
                kept[*trial, seen[trial]] = result
    results = list(kept.values())

    def batches() -> Iterator[list[Result]]:
        return (results[start : start + _BATCH] for start in range(0, len(results), _BATCH))

    return ResultStream(replace(parts[0].head, summary=UNSET), batches, parts[0].origin)


def _is_later(result: Result, earlier: Result, part: ResultStream, first: ResultStream) -> bool:
    now, before = (moment(one.completed_at) for one in (result, earlier))
    if now is None or before is None or now == before:
        message = (
            f"another part of the run {show(part.head.run_id)} (the first is {first.origin}) has a different "
            f"result for {show(result.test_case_id)}, and completed_at does not tell which is later"
        )
        raise error("MERGE_CONFLICT", message, part.origin)
    return now > before
