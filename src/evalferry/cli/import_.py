from typing import Annotated

from typer import Option

from evalferry.cli import flags
from evalferry.cli.session import session


def command(
    paths: flags.Paths,
    out: flags.OutFolder,
    label_from: flags.LabelFrom = None,
    unsafe_values: flags.UnsafeValues = None,
    safe_values: flags.SafeValues = None,
    roles: flags.Roles = None,
    system_turns: flags.SystemTurns = None,
    force: Annotated[bool, Option("--force", help="Replace files that are already there and differ.")] = False,
    strict: flags.Strict = False,
) -> None:
    """Write EvalPort documents as GuardBench or AgentLens files."""
    from evalferry.api.importing import import_
    from evalferry.render.written import account

    with session(strict) as terminal:
        written = import_(
            paths,
            out,
            label_from=label_from,
            unsafe_values=unsafe_values or (),
            safe_values=safe_values or (),
            roles=roles,
            system_turns=system_turns,
            force=force,
        )
        terminal.result(account(written, out))
