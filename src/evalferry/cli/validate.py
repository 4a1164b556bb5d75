import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evalferry.cli import flags
from evalferry.cli.session import session


def command(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files, folders, or - for stdin.", readable=False)],
    kind: Annotated[
        Literal["suite", "resultset", "testcase", "grader"] | None,
        Option("--type", help="The type of the documents, if it is not to be recognised."),
    ] = None,
    suite: Annotated[Path | None, Option(metavar="FILE", help="Check result sets against this suite.")] = None,
    form: Annotated[Literal["text", "json"], Option("--format", help="For people, or for programs.")] = "text",
    strict: flags.Strict = False,
) -> None:
    """Check EvalPort documents, and result sets against their suites."""
    from evalferry.api.validating import validate
    from evalferry.render.findings import shown, verdict_line

    with session(strict) as terminal:
        validation = validate(paths, type=kind, suite=suite, strict=strict)
        terminal.failed = not validation.valid
        if form == "json":
            terminal.result(json.dumps(validation.to_dict(), indent=2))
            return
        for checkup in validation.checkups:
            for diagnostic in shown(checkup.findings):
                terminal.diagnostic(diagnostic)
            terminal.result(verdict_line(checkup, validation.passes(checkup)))
