"""`e9af3c9/` holds synthetic inputs, what that release wrote from them, and its public names."""

import inspect
import json
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer.main
from pytest import approx

import evalferry
from evalferry.cli import build_app
from helpers import cli, compared, load
from servers import scores_for, scores_in

OLD = Path(__file__).parent / "e9af3c9"
INTERFACE = load(OLD / "interface.json")
FIGURES = load(OLD / "figures.json")
INPUTS = {
    "guards": ["inputs/guards.csv", "--score-from", "old", "--score-from", "new"],
    "outcomes": ["inputs/outcomes.csv"],
    "agents": ["inputs/agents"],
    "logs": ["inputs/logs"],
}


@pytest.fixture(autouse=True)
def in_its_folder(monkeypatch):
    monkeypatch.chdir(OLD)


def test_its_exports_are_valid():
    assert evalferry.validate("exported").valid


@pytest.mark.parametrize("name", INPUTS)
def test_its_exports_pair_and_pool_as_they_did(name):
    (table,) = compared(f"exported/{name}")["comparisons"]
    runs = {
        run["label"]: [run["scored"], run["unscored"], run["metrics"][table["headline"]]["value"]]
        for run in table["runs"]
    }
    assert runs == FIGURES[name]["runs"]
    for pair in table["pairs"]:
        assert [pair["shared"], pair["p"]] == approx(FIGURES[name]["pairs"][pair["metric"]], abs=0.01)
    assert len(table["pairs"]) == len(FIGURES[name]["pairs"])


@pytest.mark.parametrize("name", INPUTS)
def test_a_run_beside_its_old_export_counts_once(name):
    (table,) = compared(*INPUTS[name], f"exported/{name}")["comparisons"]
    assert {run["label"] for run in table["runs"]} == FIGURES[name]["runs"].keys()


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("is_exported", [False, True])
def test_its_sheets_resolve(name, is_exported):
    inputs = [f"exported/{name}"] if is_exported else INPUTS[name]
    done = cli("audit", *inputs, "--labels", f"sheets/{name}.csv", "--format", "json")
    assert done.exit_code == 0, done.stderr
    assert sum(run["labelled"] for audit in json.loads(done.stdout)["audits"] for run in audit["runs"]) == 8


def test_its_journal_of_a_function_resumes(tmp_path, monkeypatch):
    out = shutil.copytree("journals/function", tmp_path / "out")
    monkeypatch.setenv("FAIL_AT", "words 0")  # a sample that the journal holds
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    assert cli("run", "inputs/asked.csv", "--moderate", "inputs/guard.py:moderate", "-o", out).exit_code == 0
    assert scores_in(out) == approx(scores_for(6))


@pytest.mark.parametrize(("name", "arguments"), INTERFACE["functions"].items())
def test_its_calls_still_bind(name, arguments):
    named = resolve_name(name)
    assert named is not None
    if arguments:
        positional, keywords = (part.split() for part in arguments.split("*"))
        bound = inspect.signature(named).bind(*positional, **{one: one for one in keywords})
        assert all(bound.arguments[one] == one for one in positional)


def test_its_keywords_for_sources_are_still_taken():
    with pytest.warns(evalferry.EvalferryWarning):
        assert evalferry.compare("exported/outcomes", **dict.fromkeys(INTERFACE["reading"].split())).passed


@pytest.mark.parametrize(("command", "flags"), INTERFACE["commands"].items())
def test_its_flags_still_exist(command, flags):
    now = {flag for option in typer.main.get_command(build_app()).commands[command].params for flag in option.opts}
    assert set(flags.split()) <= now


def fields_of(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from fields_of(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from fields_of(inner, path)


@pytest.mark.parametrize("call", INTERFACE["json"])
def test_its_json_has_only_gained_fields(call):
    printed = json.loads(cli(*call.split(), "--format", "json").stdout)
    assert set(INTERFACE["json"][call].split()) - set(fields_of(printed)) == set()
