"""The arguments and flags that several commands share, grouped under the headings of --help."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalferry.analysis.request import Command, declarations
from evalferry.cli.command_builder import Flags
from evalferry.options import Flag, Format, Scope
from evalferry.sources.registry import EVALPORT, INVERSION, SOURCES, flags_of

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Files or folders.", show_default=False, readable=False)]
OutFolder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write into.", show_default=False)]
OutFile = Annotated[Path, Option("--out", "-o", metavar="FILE", help="The file to write.", show_default=False)]
Form = Annotated[Format, Option("--format", metavar="FORMAT", help="table, json, markdown, latex, csv or junit.")]


def reading(scope: Scope = "runs") -> dict[str, Flags]:
    """The options for reading: first those that several sources share, then each source's own."""
    names = ", ".join([*(kind.name for kind in SOURCES), EVALPORT])
    source = Flag(str, f"Read files as: {names}.", "SOURCE", ("--from",))
    groups: dict[str, Flags] = {"Reading": {"from_": source, **INVERSION}}
    for kind in SOURCES:
        for name, flag in flags_of(kind.options, scope).items():
            if name in INVERSION:
                continue
            is_shared = sum(name in flags_of(other.options) for other in SOURCES) > 1
            title = "Reading" if is_shared else f"Reading {kind.holds}"
            groups[title] = {**groups.get(title, {}), name: flag}
    return groups


def of_command(command: Command, scope: Scope = "runs") -> dict[str, Flags]:
    """The options of a comparison that a command takes, and then the options for reading."""
    groups: dict[str, Flags] = {}
    taken = declarations(command)
    for keyword, declared in taken.items():
        heading = declared.heading if len(taken) > 1 else "Options"  # a lone option needs no heading of its own
        groups[heading] = {**groups.get(heading, {}), keyword: declared.flag}
    return groups | reading(scope)
