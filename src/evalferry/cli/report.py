from typing import Annotated

from typer import Option

from evalferry.cli import flags
from evalferry.cli.session import session
from evalferry.render.text import printable


def command(
    paths: flags.Paths,
    out: flags.OutFile,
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
    no_text: Annotated[bool, Option("--no-text", help="Leave out prompts, conversations and reasons.")] = False,
    datasets: flags.Datasets = None,
    flag_means: flags.FlagMeans = "bad",
    rubric_id: flags.RubricId = None,
    strict: flags.Strict = False,
) -> None:
    """One HTML page with the comparison and the cases behind it."""
    from evalferry.api.reporting import report
    from evalferry.render.phrases import gate_lines

    with session(strict) as terminal:
        found = report(
            paths,
            out,
            text=not no_text,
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
        terminal.result(printable(f"Wrote the report to {out}"))
        for line in gate_lines(found.gates):
            terminal.remark(line)
