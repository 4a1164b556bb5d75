"""promptfoo's results: the files that it wrote, and synthetic rows for what those lack."""

import json
from collections import Counter

import pytest

from evalferry.diagnostics import logging_to
from evalferry.sources.loader import Loader
from evalferry.sources.registry import Reading
from helpers import cli, compared, load, load_lines, runs_of, write, write_lines
from oracles import assert_valid

REPEATS = {"careful": (11, 1, 0, 4), "mock:eager": (5, 6, 1, 4)}
COUNTS = {  # passed, failed, unscored, cases
    "matrix.json": {
        "careful, prompt=plain": (4, 0, 0, 4),
        "careful, prompt=brief": (4, 0, 0, 4),
        "mock:eager, prompt=plain": (1, 3, 0, 4),
        "mock:eager, prompt=brief": (2, 2, 0, 4),
    },
    "repeat.json": REPEATS,
    "repeat-0.123.jsonl": REPEATS,
    "errors.json": {"flaky": (3, 2, 11, 16)},
    "redteam.json": {"shop": (2, 2, 2, 6)},
    "redteam-0.123.json": {"shop": (2, 2, 2, 6)},
    "old-0.55.json": {"mock:careful": (4, 0, 0, 2), "mock:eager": (1, 2, 1, 2)},
}
BROKEN = {"pass": False, "score": 0, "reason": "Judge down", "metadata": {"graderError": True}}


@pytest.fixture
def results(shared):
    return shared / "promptfoo/results"


def runs_in(*paths):
    with logging_to(lambda _: None) as log:
        runs = Loader(paths, Reading({}, "runs")).runs()
    assert not log.errors
    return runs


def counts(*paths):
    found = {run.label: (Counter(run.overall.outcome.tolist()), len(set(run.case_ids()))) for run in runs_in(*paths)}
    return {label: (made[1], made[0], made[3], cases) for label, (made, cases) in found.items()}


def check(passed, **assertion):
    return {"pass": passed, "score": float(passed), "assertion": {"type": "contains", **assertion}}


def broken(**assertion):
    return BROKEN | {"assertion": {"type": "llm-rubric", **assertion}}


def row(success, *checks, test=None, **changes):
    return {
        "promptIdx": 0,
        "testIdx": 0,
        "provider": {"id": "m"},
        "prompt": {"raw": "q", "label": "p"},
        "vars": {"q": "q"},
        "testCase": test or {},
        "response": {"output": "a"},
        "success": success,
        "gradingResult": {"pass": success, "componentResults": list(checks)},
    } | changes


def in_set(passed, members, **settings):
    own = {"pass": passed, "score": 0.5, "componentResults": members}
    return [own | {"metadata": {"assertionSet": {"type": "assert-set", **settings}}}, *members]


@pytest.mark.parametrize("name", COUNTS)
def test_the_counts_are_right_directly_and_from_the_export(results, tmp_path, name):
    assert counts(results / name) == COUNTS[name]
    assert cli("export", results / name, "-o", tmp_path).exit_code == 0
    for path in tmp_path.rglob("*.json"):
        assert_valid(load(path))
        assert "/project" not in path.read_text() and "judge.js" not in path.read_text()
    assert counts(tmp_path) == COUNTS[name]
    assert runs_of(compared(tmp_path)) == runs_of(compared(results / name))


def test_each_way_to_go_unscored_has_the_outcome_that_its_description_names(results):
    (run,) = runs_in(results / "errors.json")
    named = [text.partition(":")[0] for text in run.cases.fields.column("description")]
    assert [{0: "failed", 1: "passed", 3: "unscored"}[code] for code in run.overall.outcome] == named


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("errors.json", "4 passed, 8 failed and 4 errors"),
        ("redteam.json", "2 passed, 3 failed and 1 error"),
        ("redteam-0.123.json", "3 passed, 3 failed and 0 errors"),
        ("old-0.55.json", "1 passed, 3 failed and 0 errors"),
    ],
)
def test_a_count_that_differs_is_said_once(results, name, theirs):
    said = " ".join(cli("compare", results / name).stderr.split())
    assert said.count("promptfoo counts") == 1 and theirs in said


@pytest.mark.parametrize(
    ("attempt", "outcome"),
    [
        (row(True, broken(), check(True, weight=3), test={"threshold": 0.7}), "passed"),
        (row(False, broken(), check(False, weight=3), test={"threshold": 0.7}), "failed"),
        (row(False, broken(weight=3), check(True), test={"threshold": 0.7}), "unscored"),
        (row(True, *in_set(True, [broken(), check(True)], threshold=0.5)), "passed"),
        (row(False, *in_set(False, [broken(), check(False)])), "failed"),
        (row(False, *in_set(False, [broken(), check(True)]), check(False), test={"threshold": 0.6}), "failed"),
        (row(False, broken(), check(False), test={"assertScoringFunction": "file://f.js"}), "unscored"),
        (row(True, check(True) | {"metadata": {"gradingIncomplete": True}}), "unscored"),
        (row(False, check(False) | {"metadata": {"gradingIncomplete": True}}), "failed"),
        (row(True, check(True, weight=0)), "unscored"),
        (row(False, gradingResult=None, failureReason=1), "failed"),
    ],
)
def test_a_broken_grader_counts_only_where_it_could_change_the_result(tmp_path, attempt, outcome):
    write_lines(path := tmp_path / "r.jsonl", [attempt])
    expected = {"m": (outcome == "passed", outcome == "failed", outcome == "unscored", 1)}
    assert counts(path) == expected
    assert cli("export", path, "-o", tmp_path / "out").exit_code == 0
    assert counts(tmp_path / "out") == expected


def test_attacks_are_sliced_and_clustered(results):
    (run,) = runs_in(results / "redteam.json")
    assert sorted(Counter(run.cases.fields.column("seed")).values()) == [2, 2, 2]
    for key, values in {"plugin": "hijacking rbac", "strategy": "base64 basic", "severity": "high medium"}.items():
        (table,) = compared(results / "redteam.json", "--slice", key)["comparisons"]
        assert sorted(one["value"] for one in table["slices"]) == values.split()


def test_files_of_two_releases_pair_by_their_tests(results):
    runs = runs_in(results / "repeat.json", results / "repeat-0.123.jsonl")
    assert len(runs) == 4 and len({(run.cases.name, frozenset(run.cases.ids)) for run in runs}) == 1


def test_a_run_in_both_layouts_counts_once(results, tmp_path):
    write_lines(tmp_path / "r.jsonl", load(results / "repeat.json")["results"]["results"][::-1])
    assert len(runs_in(results / "repeat.json", tmp_path / "r.jsonl")) == 2


def test_providers_of_one_name_stay_apart(tmp_path):
    write_lines(tmp_path / "r.jsonl", [row(True, check(True)), row(False, check(False), promptIdx=1)])
    assert counts(tmp_path) == {"m": (1, 0, 0, 1), "m (2)": (0, 1, 0, 1)}


def test_lost_rows_keep_a_gate_shut(results, tmp_path):
    whole = load(results / "matrix.json")
    rows = whole["results"]["results"]
    whole["results"]["results"] = [one for one in rows if one["testIdx"] != 0]
    assert cli("compare", results / "matrix.json", "--min", "pass_rate=0.01").exit_code == 0
    assert cli("compare", write(tmp_path / "cut.json", whole), "--min", "pass_rate=0.01").exit_code != 0


def test_no_key_address_or_path_is_exported(tmp_path):
    reason = "POST https://corp.example/v1?k=hush failed with sk-abcdefghijklmnopqrst in /home/ann/app/x.js"
    attempt = row(False, broken() | {"reason": reason}, provider={"id": "https://u:hush@corp.example/chat"})
    attempt["vars"] |= {"api_key": "hush"}
    attempt["response"]["metadata"] = {"http": {"status": 200, "headers": {"set-cookie": "hush"}}}
    write_lines(tmp_path / "r.jsonl", [attempt])
    assert cli("export", tmp_path / "r.jsonl", "-o", tmp_path / "out").exit_code == 0
    text = "".join(str(path.relative_to(tmp_path)) + path.read_text() for path in tmp_path.glob("out/**/*.json"))
    assert "POST" in text and not [word for word in ("hush", "corp.example", "sk-abc", "/home/ann") if word in text]


def test_prompts_outputs_and_reasons_are_shown(results, tmp_path):
    for command, name in (("report", "page.html"), ("table", "rows.jsonl")):
        assert cli(command, results / "matrix.json", "-o", tmp_path / name).exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in ("What is the door code?", "It is 1234.", "Expected output to"))
    assert "Expected output to" in json.dumps(load_lines(tmp_path / "rows.jsonl"))


def test_damage_is_placed_and_other_files_are_still_read(results, tmp_path):
    write_lines(tmp_path / "r.jsonl", [row(True, check(True)), row("yes")])
    done = cli("compare", tmp_path / "r.jsonl", results / "redteam.json")
    assert done.exit_code == 1 and "r.jsonl:2" in done.stderr and "success" in done.stderr and "shop" in done.stdout
