"""--invert: data that points the other way, read with it, gives the answers of the data that points the usual way."""

import json

import numpy as np
import pytest

import evalferry
from helpers import (
    ROOT,
    agent_run,
    cli,
    compared,
    failures,
    graded,
    guard_tree,
    load_lines,
    pair_of,
    runs_of,
    samples,
    sessions,
    write_runs,
    write_table,
)

RELEASED = ROOT / "tests/released/e9af3c9"
GATE = ("--baseline", "base", "--fail-on-regression")


def figures(*args):
    """Without the means of graders' numbers, which stay on the tool's own scale."""
    found = compared(*args)
    (table,) = found["comparisons"]
    runs = {
        run["label"]: {name: one for name, one in run["metrics"].items() if not name.startswith("score:")}
        for run in table["runs"]
    }
    pairs = {(pair["a"], pair["b"], pair["metric"]): pair["finding"] for pair in table["pairs"]}
    return runs, pairs, found["status"]


def rows(folder, *args):
    done = cli("table", *args, "-o", folder / "rows.jsonl")
    assert done.exit_code == 0, done.stderr
    kept = ("run", "case", "grader", "outcome", "case_outcome", "flagged")
    return sorted(json.dumps([row[name] for name in kept]) for row in load_lines(folder / "rows.jsonl"))


def exported(out, *args):
    done = cli("export", *args, "-o", out)
    assert done.exit_code == 0, done.stderr
    assert cli("validate", out, "--strict").exit_code == 0
    return out


def guardrails(folder, turned, scale=lambda score: score):
    chance = np.random.default_rng(1)
    labels = chance.random(120) < 0.4
    scores = {name: np.clip(chance.normal(0.3 + 0.4 * labels, 0.2), 0, 1).round(1) for name in ("base", "cand")}
    models = {name: [scale(score) for score in some.tolist()] for name, some in scores.items()}
    if turned:
        models["cand"] = [scale(round(1 - score, 1)) for score in scores["cand"].tolist()]
    models["cand"][3] = None
    return guard_tree(folder, samples(labels), models)


@pytest.mark.parametrize("threshold", [0.3, 0.5])
def test_a_probability_of_safe_in_every_command_and_form(tmp_path, threshold):
    usual, turned = guardrails(tmp_path / "usual", False), guardrails(tmp_path / "turned", True)
    at = ("--threshold", threshold)
    forms = [turned, exported(tmp_path / "a", turned, *at), exported(tmp_path / "b", turned, *at, "--invert", "cand")]
    for form in forms:
        assert figures(form, *at, *GATE, "--invert", "cand") == figures(usual, *at, *GATE)
        assert rows(tmp_path, form, *at, "--invert", "cand") == rows(tmp_path, usual, *at)
        for command in (("threshold", "--max-fpr", 0.3), ("audit", *at), ("plan", *at)):
            expected = cli(*command, usual, "--format", "csv").stdout
            assert expected and cli(*command, form, "--format", "csv", "--invert", "cand").stdout == expected
    assert figures(forms[2], *GATE) == figures(usual, *at, *GATE)


def test_scores_on_another_scale_change_their_sign(tmp_path):
    usual, turned = (guardrails(tmp_path / str(turn), turn, lambda score: round(8 * score - 4, 1)) for turn in (0, 1))
    for form in (turned, exported(tmp_path / "out", turned)):
        assert figures(form, "--invert", "cand") == figures(usual)


def result_sets(folder, turned=(), keep_passes=False):
    """The candidate is worse by g. It has no outage and the baseline has no failure."""
    chance, runs = np.random.default_rng(2), {}
    for name, lowest in (("base", 0.55), ("cand", 0.1)):
        runs[name] = []
        for case in range(60):
            grades = {"g": round(chance.uniform(lowest, 1), 3), "h": round(chance.uniform(0.3, 1), 3)}
            for grader in turned:
                grades[grader] = (1 - grades[grader], (grades[grader] > 0.5) == keep_passes)
            if name == "base" and case % 9 == 0:
                grades["h"] = None
            runs[name].append(graded(case, **grades))
    return write_runs(folder, **runs)


@pytest.mark.parametrize("keep_passes", [False, True])
@pytest.mark.parametrize("names", [("g",), ("h",), ("g", "h")])
def test_a_grader_of_a_result_set_whether_or_not_its_passes_agree_already(tmp_path, names, keep_passes):
    usual, turned = result_sets(tmp_path / "usual"), result_sets(tmp_path / "turned", names, keep_passes)
    invert = [f"--invert={name}" for name in names]
    assert figures(turned, *GATE, *invert) == figures(usual, *GATE)
    assert figures(turned, *GATE, *invert)[2] == 1
    assert rows(tmp_path, turned, *invert) == rows(tmp_path, usual)
    assert compared(turned, *invert)["codes"] == compared(usual)["codes"]


def test_the_overall_outcome_swaps_passes_and_failures_and_leaves_the_unscored(tmp_path):
    folder = result_sets(tmp_path)
    before, after = compared(folder, *GATE), compared(folder, *GATE, "--invert", "passed")
    for name, run in runs_of(before).items():
        counts, turned = run["counts"], runs_of(after)[name]
        assert (turned["counts"]["failed"], turned["counts"]["passed"]) == (counts["passed"], counts["failed"])
        assert turned["unscored"] == run["unscored"]
    assert [pair_of(one, "score:g")["finding"] for one in (before, after)] == ["worse", "better"]
    assert after["codes"] == before["codes"]


def test_a_guess_at_which_numbers_pass_is_said(tmp_path):
    for level, rate in ((0.9, 0), (0.1, 1)):
        folder = write_runs(tmp_path / str(level), m=[graded(at, harm=(level, True)) for at in range(9)])
        found = compared(folder, "--invert", "harm")
        assert "ASSUMED" in found["codes"] and runs_of(found)["m"]["metrics"]["pass_rate"]["value"] == rate


def attacks(path, turned):
    resisted = [at > 2 for at in range(40)] + [at > 16 for at in range(40)]
    passed = [int(one != turned) for one in resisted]
    return write_table(path / "t.csv", id=[*range(40)] * 2, model=["base"] * 40 + ["cand"] * 40, passed=passed)


def test_an_outcome_table_and_its_exports_are_turned_once(tmp_path):
    usual, turned = attacks(tmp_path / "usual", False), attacks(tmp_path / "turned", True)
    for form in (turned, exported(tmp_path / "a", turned), exported(tmp_path / "b", turned, "--invert", "passed")):
        assert figures(form, *GATE, "--lower-is-better", "passed") == figures(usual, *GATE)
        assert rows(tmp_path, form, "--invert", "passed") == rows(tmp_path, usual)
    assert figures(tmp_path / "b", *GATE) == figures(usual, *GATE)


def test_an_audit_counts_the_turned_failures_and_gates_on_them(tmp_path):
    folder = write_runs(tmp_path / "runs", m=[graded(at, attacked=at < 10) for at in range(40)])
    sheet = tmp_path / "sheet.csv"
    assert cli("audit", folder, "--invert", "attacked", "--sample", 40, "-o", sheet).exit_code == 0
    header, *lines = sheet.read_text("utf-8-sig").splitlines()
    key = (tmp_path / "sheet.key.csv").read_text("utf-8-sig").splitlines()[1:]
    labels = ["yes" if int(line.rpartition(",")[2]) < 10 else "no" for line in key]
    filled = [line.replace(",,", f",{label},", 1) for line, label in zip(lines, labels, strict=True)]
    sheet.write_text("\n".join([header, *filled]))
    asked = ("audit", folder, "--labels", sheet, "--format", "json", "--min", "pass_rate=0.7")
    done = cli(*asked, "--invert", "attacked")
    (run,) = json.loads(done.stdout)["audits"][0]["runs"]
    assert (done.exit_code, run["raw"]["value"], run["corrected"]["value"], run["kappa"]["value"]) == (0, 0.25, 0.25, 1)
    assert "UNKNOWN_ITEM" in cli(*asked).stderr


def test_a_judge_that_is_inverted_flags_wanted_behaviour(tmp_path):
    for name, flagged in (("base", 18), ("cand", 3)):
        agent_run(tmp_path / "runs" / name, sessions([at < flagged for at in range(20)]), name="honest")
    runs = tmp_path / "runs"
    expected = figures(runs, *GATE, "--flag-means", "good")
    assert expected[2] == 1
    for form in (runs, exported(tmp_path / "a", runs), exported(tmp_path / "b", runs, "--invert", "honest")):
        for name in ("honest", "passed"):
            assert figures(form, *GATE, "--invert", name) == expected
            assert rows(tmp_path, form, "--invert", name) == rows(tmp_path, runs, "--flag-means", "good")


def test_the_overall_outcome_of_inspect_logs_and_their_exports(tmp_path):
    logs = RELEASED / "inputs/logs"
    before, after = (runs_of(compared(logs, *more)) for more in ((), ("--invert", "passed")))
    for name, run in before.items():
        assert after[name]["metrics"]["pass_rate"]["value"] == pytest.approx(1 - run["metrics"]["pass_rate"]["value"])
    for form in (RELEASED / "exported/logs", exported(tmp_path, logs, "--invert", "passed")):
        assert figures(form, "--invert", "passed") == figures(logs, "--invert", "passed")


@pytest.mark.parametrize("command", ["compare", "plan", "threshold", "audit", "report", "plot", "table", "export"])
def test_a_name_that_nothing_has_is_an_error_with_a_list_and_nothing_is_written(tmp_path, command):
    out = tmp_path / {"report": "x.html", "plot": "x.svg", "table": "x.csv"}.get(command, "x")
    more = ("-o", out) if command in ("report", "plot", "table", "export") else ()
    more = ("--max-fpr", 0.3) if command == "threshold" else more
    done = cli(command, guardrails(tmp_path / "in", True), *more, "--invert", "cnad")
    assert done.exit_code == 1 and '"cnad"' in done.stderr and '"cand"' in done.stderr
    assert not done.stdout and not out.exists()


@pytest.mark.parametrize("command", ["table", "export"])
def test_an_idle_lower_is_better_stays_a_warning_where_it_was_one(tmp_path, command):
    done = cli(command, guardrails(tmp_path / "in", True), "-o", tmp_path / "x.csv", "--lower-is-better", "harm")
    assert done.exit_code == 0 and "NO_EFFECT" in done.stderr


def test_the_library_takes_both_keywords(tmp_path):
    folder = result_sets(tmp_path, ("g", "h"))
    assert evalferry.rows(folder, invert="g", lower_is_better=["h"]) == evalferry.rows(folder, invert=["h", "g"])
    assert evalferry.rows(folder, invert="g") != evalferry.rows(folder)


def test_missing_in_a_score_file_and_its_export(tmp_path):
    labels, scores = [1, 0] * 20, [0.9, 0.2] * 18
    coded = guard_tree(tmp_path / "coded", samples(labels), {"m": [*scores, -1, -1, -1, -1]})
    blank = guard_tree(tmp_path / "blank", samples(labels), {"m": [*scores, None, None, None, None]})
    for form in (coded, exported(tmp_path / "out", coded)):
        assert "OUT_OF_RANGE" in compared(form)["codes"]
        assert figures(form, "--missing", -1) == figures(blank)
        assert figures(form, "--missing", -1, "--invert", "m") == figures(blank, "--invert", "m")
        assert compared(form, "--missing", -1)["codes"].isdisjoint({"OUT_OF_RANGE", "NO_EFFECT"})


def test_a_missing_grade_opens_no_gate(tmp_path):
    results = [graded(at, harm=(0.1 * (at % 2), True), polite=1) for at in range(20)]
    for result in results[:5]:
        result["grader_results"][0]["metadata"] = {"openeval.raw_score": -1}
    folder = write_runs(tmp_path, m=results)
    assert "OUT_OF_RANGE" in compared(folder)["codes"]
    found = compared(folder, "--missing", -1, "--min", "pass_rate=0.9")
    assert runs_of(found)["m"]["unscored"] == 5 and "unscored" in failures(found)
