"""What holds for every source, and what a new one gets for nothing."""

import json
import shutil

import pytest
from typer.testing import CliRunner

import dice
from evalferry.cli import build_app
from evalferry.sources import registry
from helpers import EXAMPLES, cli, compared, files_under, load, load_lines, runs_of, write
from oracles import assert_valid


@pytest.fixture(params=[kind.name for kind in registry.SOURCES])
def source(request):
    """Its name, its files, and the options that they need. A source that is not listed here fails."""
    given = {
        "agentlens": lambda: [EXAMPLES / "agentlens"],
        "guardbench": lambda: [EXAMPLES / "guardbench"],
        "table": lambda: [EXAMPLES / "scores.csv", "--score-from", "guard_*"],
        "inspect": lambda: [request.getfixturevalue("logs") / "eval"],
    }
    return request.param, *given[request.param]()


def test_its_exports_are_valid_repeatable_and_give_the_same_figures(source, tmp_path):
    _, *arguments = source
    for name in "ab":
        assert cli("export", *arguments, "-o", tmp_path / name).exit_code == 0
    assert files_under(tmp_path / "a") == files_under(tmp_path / "b") != {}
    for path in (tmp_path / "a").rglob("*.json"):
        assert_valid(load(path))
    direct, exported = compared(*arguments), compared(tmp_path / "a")
    assert runs_of(direct) == runs_of(exported) and len(runs_of(direct)) > 1
    both = compared(tmp_path / "a", *arguments)
    assert runs_of(both) == runs_of(direct) and len(both["comparisons"]) == len(direct["comparisons"])


def test_it_is_recognised_and_can_be_named(source):
    name, *arguments = source
    assert compared(*arguments, "--from", name)["comparisons"] == compared(*arguments)["comparisons"]
    other = "inspect" if name == "agentlens" else "agentlens"
    assert cli("compare", *arguments, "--from", other).exit_code == 1


def test_it_works_in_every_command(source, tmp_path):
    _, *arguments = source
    for command, name in (("table", "rows.jsonl"), ("report", "page.html"), ("plot", "figure.svg")):
        assert cli(command, *arguments, "-o", tmp_path / name).exit_code == 0
    for label in runs_of(compared(*arguments)):
        assert all(label in (tmp_path / name).read_text() for name in ("page.html", "figure.svg"))
    assert {row["outcome"] for row in load_lines(tmp_path / "rows.jsonl")} >= {"passed", "failed"}
    assert json.loads(cli("plan", *arguments, "--difference", 0.2, "--format", "json").stdout)["plans"]


def test_the_order_of_paths_decides_nothing(logs, tmp_path):
    paths = [EXAMPLES / "agentlens", EXAMPLES / "guardbench", shutil.copytree(logs / "json", tmp_path / "results")]
    tables = [
        {one["name"]: runs_of(found, at) for at, one in enumerate(found["comparisons"])}
        for found in (compared(*paths), compared(*paths[::-1]))
    ]
    assert tables[0] == tables[1] and len(tables[0]) == 3


def test_a_new_source_is_one_module_and_one_registration(tmp_path):
    for name, missed in (("old", 5), ("new", 30)):
        lines = [f"u{at} 1 {2 if at < missed else 9}" for at in range(100)] + [
            f"s{at} 0 {at / 25}" for at in range(100)
        ]
        write(tmp_path / f"{name}.dice", "\n".join(lines))
    registry.SOURCES.append(dice.SOURCE)
    try:
        app = build_app()

        def run(command, *options):
            arguments = [command, str(tmp_path), "--dice-scale", "10", *map(str, options)]
            return CliRunner().invoke(app, arguments, catch_exceptions=False)

        runs = runs_of(json.loads(run("compare", "--format", "json").stdout))
        assert {name: one["metrics"]["recall"]["value"] for name, one in runs.items()} == {"old": 0.95, "new": 0.7}
        thresholds = json.loads(run("threshold", "--max-fpr", 0.05, "--format", "json").stdout)["thresholds"]
        assert [one["fpr"] for one in thresholds] == [0.01, 0.01]
        assert run("compare", "--baseline", "old", "--fail-on-regression").exit_code == 1
        assert run("compare", "--baseline", "new", "--fail-on-regression").exit_code == 0
        assert run("report", "-o", tmp_path / "page.html").exit_code == 0
        assert "0.950" in (tmp_path / "page.html").read_text()
    finally:
        registry.SOURCES.remove(dice.SOURCE)
