"""The command line: one module for each command, which parses, calls and prints. Heavy imports wait until then."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

from evalferry._version import __version__
from evalferry.cli import compare, export, import_, report, run, table, validate

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
app.command("export")(export.command)
app.command("import")(import_.command)
app.command("validate")(validate.command)
app.command("run")(run.command)
app.command("compare")(compare.command)
app.command("table")(table.command)
app.command("report")(report.command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"evalferry {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Carry LLM safety evaluations between GuardBench, AgentLens and EvalPort, and tell which run is better."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    gc.set_threshold(100_000)  # millions of short-lived rows, and no cycles among them
    app(prog_name="evalferry")
