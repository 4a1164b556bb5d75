from typing import Annotated

from typer import Option

from evalferry.cli import flags
from evalferry.cli.session import session


def command(
    paths: flags.Paths,
    out: flags.OutFolder,
    threshold: flags.Threshold = 0.5,
    datasets: flags.Datasets = None,
    suite_id: Annotated[str | None, Option(metavar="ID", help="The suite's id, where there is one suite.")] = None,
    started_at: Annotated[
        str | None, Option(metavar="TIME", help="The start of runs that record none, as in 2026-01-15T10:00:00Z.")
    ] = None,
    score: flags.Score = "native",
    per: flags.Per = "turn",
    flag_means: flags.FlagMeans = "bad",
    rubric_id: flags.RubricId = None,
    no_raw: Annotated[bool, Option("--no-raw", help="Leave out the judge's raw replies.")] = False,
    strict: flags.Strict = False,
) -> None:
    """Write GuardBench or AgentLens files as EvalPort."""
    from evalferry.api.exporting import export
    from evalferry.render.written import account

    with session(strict) as terminal:
        written = export(
            paths,
            out,
            threshold=threshold,
            datasets=datasets,
            suite_id=suite_id,
            started_at=started_at,
            score=score,
            per=per,
            flag_means=flag_means,
            rubric_id=rubric_id,
            raw=not no_raw,
        )
        terminal.result(account(written, out))
