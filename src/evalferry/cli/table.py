from evalferry.cli import flags
from evalferry.cli.session import session
from evalferry.diagnostics import plural
from evalferry.render.text import printable


def command(
    paths: flags.Paths,
    out: flags.OutFile,
    threshold: flags.Threshold = 0.5,
    per: flags.Per = "turn",
    dataset: flags.Dataset = None,
    datasets: flags.Datasets = None,
    flag_means: flags.FlagMeans = "bad",
    rubric_id: flags.RubricId = None,
    strict: flags.Strict = False,
) -> None:
    """One row for each grader result, as .csv, .jsonl or .parquet."""
    from evalferry.api.tabulating import table

    with session(strict) as terminal:
        count = table(
            paths,
            out,
            threshold=threshold,
            per=per,
            dataset=dataset or (),
            datasets=datasets,
            flag_means=flag_means,
            rubric_id=rubric_id,
        )
        terminal.result(printable(f"Wrote {plural(count, 'row')} to {out}"))
