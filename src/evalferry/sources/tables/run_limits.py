"""Notices a table with too many runs before any is made, since each run has a trial for every case."""

from evalferry.diagnostics import error, show, warn
from evalferry.pair_limit import check_pairs
from evalferry.sources.tables import Options
from evalferry.sources.tables.joins import Part

# Of a table that has rows for under 1% of its runs' cases: the trials that are held, and those that are written.
MAX_EMPTY_TRIALS = 50_000_000
MAX_EMPTY_RESULTS = 5_000_000
_MANY = 20  # runs; fewer show their mistake at a glance
_FULL = 100  # a table is nearly empty if it has a row for fewer than one trial in so many


def check_runs(part: Part, options: Options) -> None:
    setups, rows = len(part.rows_by_setup), part.table.size
    if setups < _MANY or not part.layout.has_runs:
        return
    cause = _likely_cause(part)
    trials, most = setups * len(part.distinct), MAX_EMPTY_TRIALS if options.pairs else MAX_EMPTY_RESULTS
    if trials > max(most, _FULL * rows):
        message = (
            f"{setups:,} runs on {len(part.distinct):,} cases make {trials:,} results, nearly all without a row; "
            f"the limit is {most:,}. {cause}"
        )
        raise error("LIMIT", message, part.table.origin)
    if options.pairs == "all":
        check_pairs("the table", runs=setups, cause=cause, file=part.table.origin)
    if rows < 2 * setups and len(part.distinct) > 1:
        warn("RUN_PER_ROW", f"most of the {setups:,} runs have a single row. {cause}", part.table.origin)


def _likely_cause(part: Part) -> str:
    """Names the column that makes the most runs."""
    flags = dict.fromkeys(part.layout.factors, "--factor-from")
    if part.layout.model is not None:
        flags[part.layout.model] = "--model-from"
    counts = {at: len(set(part.table.columns[at].names())) for at in flags}
    at = max(counts, key=counts.__getitem__)
    return (
        f"Does {flags[at]} name a column of ids by mistake? "
        f"{show(part.table.header[at])} has {counts[at]:,} values in {part.table.size:,} rows."
    )
