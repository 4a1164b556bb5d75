"""`evalferry.table`: one row for each grader result, for pandas, DuckDB or Spark."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from evalferry.analysis.rows import Row, rows_of
from evalferry.api.loading import Loader
from evalferry.diagnostics import carrying_on, public, usage_error
from evalferry.files.output import Output
from evalferry.options import DEFAULT_THRESHOLD, ExportOptions, FlagMeans, PathLike, Paths, Per, as_list, as_paths
from evalferry.render.tidy import WRITERS


@public
def table(
    paths: Paths,
    out: PathLike,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    per: Per = "turn",
    dataset: str | Iterable[str] = (),
    datasets: PathLike | None = None,
    flag_means: FlagMeans = "bad",
    rubric_id: str | None = None,
) -> int:
    """Write a .csv, .jsonl or .parquet file, and return the number of rows.

    `threshold`, `per`, `flag_means` and `rubric_id` apply to the tools' raw files, as in `export`.
    """
    write = WRITERS.get(Path(out).suffix.lower())
    if write is None:
        raise usage_error(f"{out}: the file's name must end in {', '.join(WRITERS)}")
    options = ExportOptions(threshold, datasets, per=per, flag_means=flag_means, rubric_id=rubric_id, raw=False)
    loader, count = Loader(as_paths(paths), options, as_list(dataset)), 0

    def batches() -> Iterator[list[Row]]:
        nonlocal count
        for loaded in loader.result_sets():
            sound = loaded.raw
            with carrying_on(loaded.stream.origin):  # a file that breaks halfway must not leave half of its rows
                sound = sound or sum(map(len, loaded.stream.batches())) > 0
            for rows in rows_of(loaded.stream) if sound else ():
                count += len(rows)
                yield rows
        if not count:
            raise loader.nothing_found()

    with Output(loader.inputs()).open(Path(out)) as file:
        write(batches(), file)
    return count
