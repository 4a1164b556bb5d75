"""`evalferry.table`: one row for each grader result, for pandas, DuckDB or Spark."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evalferry.api.entry import public
from evalferry.diagnostics import EvalferryError, carrying_on, usage_error, warn
from evalferry.files.output import Output
from evalferry.options import FlagMeans, PathLike, Per, as_list
from evalferry.render.tidy import WRITERS, Columns, records
from evalferry.sources.discovery import Inputs
from evalferry.sources.loader import Loader
from evalferry.sources.registry import Reading
from evalferry.sources.tidy_rows import Row, columns_of


@public
def table(
    paths: Inputs,
    out: PathLike,
    *,
    threshold: float | None = None,
    per: Per | None = None,
    dataset: str | Iterable[str] = (),
    datasets: PathLike | None = None,
    flag_means: FlagMeans | None = None,
    rubric_id: str | None = None,
    from_: str | None = None,
    **options: Any,
) -> int:
    """Write a .csv, .jsonl or .parquet file, and return the number of rows.

    The sources' options apply to their own files, as in `export`.
    """
    write = WRITERS.get(Path(out).suffix.lower())
    if write is None:
        raise usage_error(f"{out}: the file's name must end in {', '.join(WRITERS)}")
    options |= {
        "threshold": threshold,
        "per": per,
        "datasets": datasets,
        "flag_means": flag_means,
        "rubric_id": rubric_id,
    }
    loader, count = _loader(paths, dataset, from_, options), 0

    def counted() -> Iterator[Columns]:
        nonlocal count
        for batch in _batches(loader, options):
            count += len(batch["case"])
            yield batch

    with Output(loader.inputs()).open(Path(out)) as file:
        write(Row, counted(), file)
    return count


@public
def rows(
    paths: Inputs, *, dataset: str | Iterable[str] = (), from_: str | None = None, **options: Any
) -> list[dict[str, Any]]:
    """The rows that `table` would write, as dicts that a data frame can be made from."""
    return [row for batch in _batches(_loader(paths, dataset, from_, options), options) for row in records(batch)]


def _loader(paths: Inputs, dataset: str | Iterable[str], from_: str | None, options: dict[str, Any]) -> Loader:
    reading = Reading(options, scope="rows", only=from_, ambient={"raw": False, "with_digests": False})
    return Loader(paths, reading, as_list(dataset))


def _batches(loader: Loader, options: dict[str, Any]) -> Iterator[Columns]:
    any_found = any_label = False
    for kind, document in loader.result_sets():
        sound = document.is_made
        with carrying_on(document.stream.origin):  # a file that breaks halfway must not leave half of its rows
            sound = sound or sum(map(len, document.stream.batches())) > 0
        any_found |= sound
        for batch in columns_of(kind, document) if sound else ():
            any_label = any_label or any(batch["label"])
            yield batch
    if not any_found:  # the errors so far say why
        raise EvalferryError()
    if options.get("label_from") and not any_label:
        warn("NO_EFFECT", "--label-from changes nothing here: only a guardrail's rows have a label")
