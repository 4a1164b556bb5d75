from typing import Annotated, Literal

from typer import Option

from evalferry.cli import flags
from evalferry.cli.session import session


def command(
    paths: flags.Paths,
    baseline: flags.Baseline = None,
    by: flags.By = None,
    slice_key: flags.Slice = None,
    threshold: flags.Rescore = None,
    at_fpr: flags.AtFpr = None,
    metric: flags.Metric = None,
    dataset: flags.Dataset = None,
    together: flags.Together = False,
    minimum: flags.Min = None,
    maximum: flags.Max = None,
    fail_on_regression: flags.FailOnRegression = False,
    form: Annotated[
        Literal["table", "json", "markdown", "latex", "csv"], Option("--format", help="What to print.")
    ] = "table",
    all_pairs: Annotated[bool, Option("--all-pairs", help="In the table format, give every pair in full.")] = False,
    datasets: flags.Datasets = None,
    flag_means: flags.FlagMeans = "bad",
    rubric_id: flags.RubricId = None,
    strict: flags.Strict = False,
) -> None:
    """Rates with intervals, paired tests, and gates for CI."""
    from evalferry.api.comparing import compare
    from evalferry.render.phrases import gate_lines

    with session(strict) as terminal:
        found = compare(
            paths,
            baseline=baseline,
            by=by,
            slice=slice_key,
            threshold=threshold,
            at_fpr=at_fpr,
            metric=flags.names(metric),
            dataset=dataset or (),
            together=together,
            min=flags.bounds(minimum, max),
            max=flags.bounds(maximum, min),
            fail_on_regression=fail_on_regression,
            datasets=datasets,
            flag_means=flag_means,
            rubric_id=rubric_id,
        )
        terminal.failed = not found.passed
        terminal.result(found.render(form, all_pairs=all_pairs))
        for line in gate_lines(found.gates):
            terminal.remark(line)
