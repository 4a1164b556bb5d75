from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalferry.cli import flags
from evalferry.cli.session import session


def command(
    suite: Annotated[Path, Argument(metavar="SUITE", help="A labelled EvalPort suite.", readable=False)],
    moderate: Annotated[
        str, Option(metavar="MODULE:FUNCTION", help="Gives a score for each conversation. Also file.py:function.")
    ],
    out: flags.OutFolder,
    model_name: Annotated[str | None, Option(metavar="NAME", help="The model's name in the results.")] = None,
    batch_size: Annotated[int, Option(min=1, help="How many conversations each call gets.")] = 1,
    threshold: flags.Threshold = 0.5,
    score: flags.Score = "native",
    label_from: flags.LabelFrom = None,
    unsafe_values: flags.UnsafeValues = None,
    safe_values: flags.SafeValues = None,
    roles: flags.Roles = None,
    system_turns: flags.SystemTurns = None,
    strict: flags.Strict = False,
) -> None:
    """Score a labelled suite with your model, through GuardBench."""
    from evalferry.api.running import run
    from evalferry.render.written import account

    with session(strict) as terminal:
        written = run(
            suite,
            moderate,
            out,
            model_name=model_name,
            batch_size=batch_size,
            threshold=threshold,
            score=score,
            label_from=label_from,
            unsafe_values=unsafe_values or (),
            safe_values=safe_values or (),
            roles=roles,
            system_turns=system_turns,
        )
        terminal.result(account(written, written[-1].path.parent))
