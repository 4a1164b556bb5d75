"""`1/` holds synthetic runs as format version 1 exported and imported them, and that release's public names."""

import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer.main

import evalferry
from evalferry.cli import build_app
from helpers import cli, compared, files_under, load, runs_of

OLD = Path(__file__).parent / "1"
INTERFACE = load(OLD / "interface.json")


def test_its_files_import_whole(tmp_path):
    assert cli("import", OLD / "exported", "-o", tmp_path).exit_code == 0
    assert files_under(tmp_path) == files_under(OLD / "imported")


def test_its_files_are_valid_and_compare():
    assert evalferry.validate(OLD / "exported").valid
    found = compared(OLD / "exported")
    counts = {label: (run["scored"], run["unscored"]) for at in (0, 1) for label, run in runs_of(found, at).items()}
    assert (found["status"], counts) == (0, {"logits": (2, 1), "org/model": (3, 0), "nightly": (1, 2)})


@pytest.mark.parametrize(("name", "arguments"), INTERFACE["functions"].items())
def test_its_calls_still_bind(name, arguments):
    named = resolve_name(name)
    assert named is not None
    if arguments:
        positional, keywords = (part.split() for part in arguments.split("*"))
        bound = inspect.signature(named).bind(*positional, **{one: one for one in keywords})
        assert bound.arguments == {one: one for one in (*positional, *keywords)}


@pytest.mark.parametrize(("command", "flags"), INTERFACE["commands"].items())
def test_its_flags_still_exist(command, flags):
    now = {flag for option in typer.main.get_command(build_app()).commands[command].params for flag in option.opts}
    assert set(flags.split()) <= now
