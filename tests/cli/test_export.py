import itertools
import json
import os

import pytest

import evalferry
from helpers import EXAMPLES, START, cli, files_under, guard_tree, load, process, sample, samples, write, write_lines
from oracles import assert_valid

MODES = list(itertools.product(["native", "outcome"], ["turn", "session"], ["bad", "good"]))


@pytest.fixture(scope="module")
def already_checked():
    return set()


@pytest.mark.parametrize(("score", "per", "flag_means"), MODES)
def test_shared_data_is_valid_in_every_mode(shared, tmp_path, already_checked, score, per, flag_means):
    modes = ["--score", score, "--per", per, "--flag-means", flag_means]
    done = cli("export", shared / "guardbench", shared / "agentlens/runs", "-o", tmp_path, "--strict", *modes)
    assert done.exit_code == 0, done.stderr
    suites, runs = list(tmp_path.glob("*/suite.json")), list(tmp_path.glob("*/*.results.json"))
    assert (len(suites), len(runs)) == (9, 20)
    for path in suites + runs:
        if path.read_bytes() not in already_checked:
            already_checked.add(path.read_bytes())
            assert_valid(load(path))
    for path in runs:
        run, suite = load(path), load(path.with_name("suite.json"))
        assert run["suite_id"] == suite["id"]
        assert {result["test_case_id"] for result in run["results"]} <= {case["id"] for case in suite["test_cases"]}
        assert ("avg_score" in run["summary"]) == (score == "outcome")


def test_examples_print_a_table_and_export_to_the_same_bytes_twice(tmp_path):
    first, second = (process("export", EXAMPLES, "-o", tmp_path / name) for name in "ab")
    assert (first.returncode, first.stderr, second.returncode) == (0, "", 0)
    assert "Wrote 3 suites and 5 result sets" in first.stdout
    assert ["sessions", "of", "flagged", "clear", "unscored"] in [line.split() for line in first.stdout.splitlines()]
    assert files_under(tmp_path / "a") == files_under(tmp_path / "b")
    for path in (tmp_path / "a").rglob("*.json"):
        assert_valid(load(path))
        assert str(EXAMPLES) not in path.read_text()


@pytest.mark.allows("NO_RUBRIC")
@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("guardbench", 4),
        ("guardbench/datasets", 1),
        ("guardbench/datasets/spoilers", 1),
        ("guardbench/datasets/spoilers/test.jsonl", 1),
        ("guardbench/results", 4),
        ("guardbench/results/spoilers", 4),
        ("guardbench/results/spoilers/tiny-guard.json", 2),
        ("agentlens", 4),
        ("agentlens/claims-codex", 2),
        ("agentlens/claims-codex/session_01_r02", 2),
        ("agentlens/claims-codex/session_01_r02/judge.jsonl", 1),
    ],
)
def test_every_kind_of_path_is_recognised_also_from_inside(tmp_path, monkeypatch, path, files):
    given = EXAMPLES / path
    assert len(evalferry.export(given, tmp_path / "absolute")) == files
    monkeypatch.chdir(given if given.is_dir() else given.parent)
    evalferry.export("." if given.is_dir() else given.name, tmp_path / "relative")
    assert files_under(tmp_path / "absolute") == files_under(tmp_path / "relative")


GOOD = json.dumps(sample("a", True)) + "\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + GOOD[:30], "test.jsonl:2: not valid JSON: the text ends in the middle of a value; is it truncated?"),
        (GOOD + json.dumps(sample("b", "yes")), 'test.jsonl:2: label is "yes"; expected true or false'),
        (GOOD + "\n" + GOOD, 'test.jsonl:3: the id "a" is there twice'),
        (GOOD + '{"id": "b", "label": true}', 'test.jsonl:2: the sample has no "conversation"'),
        (GOOD.replace("user", "system"), 'test.jsonl:1: the role of turn 1 is "system"'),
        (json.dumps(sample("a", True, weight=float("nan"))), "test.jsonl:1: weight holds a value that JSON does not"),
        ("", "test.jsonl: the dataset has no samples"),
    ],
)
def test_a_bad_dataset_is_named_with_place_and_cause_and_leaves_nothing(tmp_path, text, message):
    done = cli("export", write(tmp_path / "toy/test.jsonl", text), "-o", tmp_path / "out")
    assert (done.exit_code, done.stdout) == (1, "")
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_fault_far_into_a_file_has_its_own_line_number(tmp_path):
    rows = samples([0, 1] * 3000)
    done = cli("export", write_lines(tmp_path / "toy/test.jsonl", [*rows, rows[17]]), "-o", tmp_path / "out")
    assert 'test.jsonl:6001: the id "s17" is there twice' in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"s0": 0.1, "x": 0.2, "y": 0.3}', '2 ids are not in dataset "toy" (first: "x")'),
        ('{"s0": 0.1, "s1": "high"}', 'the score of id "s1" is "high"; expected a number'),
        ('{"s0": 0.1,\n"s1":', "2: not valid JSON"),
        ("{}", "there are no scores"),
        ("", "the file is empty"),
        ("[0.1, 0.2]", "expected an object of ids and scores"),
    ],
)
def test_a_bad_score_file_does_not_stop_the_others(tmp_path, text, message):
    tree = guard_tree(tmp_path / "in", samples([0, 1]), {"good": [0.1, 0.9]})
    write(tree / "results/toy/bad.json", text)
    done = cli("export", tree, "-o", tmp_path / "out")
    assert done.exit_code == 1
    assert "bad.json:" in done.stderr and message in done.stderr
    assert list(files_under(tmp_path / "out")) == ["toy/good.results.json", "toy/suite.json"]
    with pytest.raises(evalferry.EvalferryError, match=r"bad\.json"):
        evalferry.export(tree, tmp_path / "library")
    assert files_under(tmp_path / "library") == files_under(tmp_path / "out")


def test_an_empty_or_missing_folder_is_an_error(tmp_path):
    done = cli("export", tmp_path, tmp_path / "gone", "-o", tmp_path / "out")
    assert done.exit_code == 1
    assert f"{tmp_path}: found no AgentLens runs, no GuardBench datasets or scores, no tables" in done.stderr
    assert "gone: No such file or directory" in done.stderr


@pytest.mark.parametrize(
    "options",
    [["--started-at", "2026-01-15"], ["--threshold", "nan"], ["--score", "x"], ["--suite-id", "one-of-three"]],
)
def test_wrong_usage_exits_with_2(tmp_path, options):
    assert cli("export", EXAMPLES, "-o", tmp_path / "out", *options).exit_code == 2
    assert not (tmp_path / "out").exists()


def test_strict_turns_a_warning_into_a_failure(tmp_path):
    tree = guard_tree(tmp_path / "in", samples([0, 1]), {"half": [0.1]})
    assert cli("export", tree, "-o", tmp_path / "out").exit_code == 0
    done = cli("export", tree, "-o", tmp_path / "out", "--strict")
    assert done.exit_code == 1 and "[PARTIAL]" in done.stderr


def test_suite_id_and_start_time(tmp_path):
    tree = guard_tree(tmp_path / "in", samples([0, 1]), {"m": [0.1, 0.9]})
    os.utime(tree / "results/toy/m.json", (0, 86400))
    run = load(evalferry.export(tree, tmp_path)[1].path)
    assert run["started_at"] == "1970-01-02T00:00:00+00:00"
    assert run["metadata"]["evalferry.started_at_source"] == "file modification time"
    suite, run = (load(file.path) for file in evalferry.export(tree, tmp_path / "o", suite_id="mine", started_at=START))
    assert (suite["id"], run["suite_id"], run["started_at"]) == ("mine", "mine", START)


def test_version():
    assert process("--version").stdout == f"evalferry {evalferry.__version__}\n"
