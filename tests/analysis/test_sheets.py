"""Which verdicts an audit looks at, and which of them it draws for people to label."""

import csv
import io
from collections import Counter

import pytest
from pytest import approx

import evalferry
from helpers import graded, result_set

pytestmark = pytest.mark.allows("SMALL_SAMPLE", "NO_SUITE", "FEW_LABELS", "UNSCORED", "NO_VERDICTS")


def run(model, flagged, size, grader="safe", **more):
    """The first results fail. Each output names its run, its verdict and its case."""
    results = [
        graded(at, **{grader: at >= flagged}, **more)
        | {"actual_output": f"{model} {'clear' if at >= flagged else 'flag'} {at}"}
        for at in range(size)
    ]
    return result_set(results, run_id=model, provider={"model": model})


def drawn(runs, size, path, **options):
    evalferry.audit(runs, sample=size, out=path, **options)
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")))


def layers(rows):
    return Counter(row["output"].rpartition(" ")[0] for row in rows)


def labelled(path, rows, is_bad):
    lines = [f"{row['item']},{'yes' if is_bad(row['output']) else 'no'}\n" for row in rows]
    path.write_text("".join(["item,label\n", *lines]))
    return path


@pytest.mark.parametrize(
    ("size", "wanted"),
    [
        (1, (0, 1, 0, 0)),
        (2, (0, 1, 1, 0)),
        (4, (1, 1, 1, 1)),
        (7, (1, 2, 2, 2)),
        (16, (2, 6, 4, 4)),
        (24, (3, 9, 6, 6)),
        (56, (7, 21, 14, 14)),
        (150, (10, 60, 40, 40)),  # the rare flags run out
    ],
)
def test_runs_get_equal_shares_and_verdicts_get_the_roots_of_theirs(tmp_path, size, wanted):
    found = layers(drawn([run("a", 10, 100), run("b", 50, 100)], size, tmp_path / "sheet.csv"))
    assert tuple(found[name] for name in ("a flag", "a clear", "b flag", "b clear")) == wanted


def test_a_sheet_is_in_the_order_of_its_names_and_a_larger_one_holds_it(tmp_path):
    runs = [run("a", 10, 100)]
    small, large, other = (
        [row["item"] for row in drawn(runs, size, tmp_path / f"{size}-{seed}.csv", seed=seed)]
        for size, seed in ((12, 0), (20, 0), (12, 1))
    )
    assert small == sorted(small) != other and set(small) < set(large) and {len(item) for item in small} == {19}


def test_labelled_items_stay_in_and_count_towards_their_share(tmp_path):
    runs = [run("a", 10, 100)]
    first = [row for row in drawn(runs, 100, tmp_path / "all.csv") if "flag" in row["output"]][:6]
    rows = drawn(runs, 16, tmp_path / "more.csv", labels=labelled(tmp_path / "labels.csv", first, bool))
    assert layers(rows) == {"a flag": 6, "a clear": 10} and len({row["item"] for row in rows}) == 16
    assert {row["item"] for row in rows if row["label"]} == {row["item"] for row in first}


def test_an_items_name_changes_with_any_of_its_runs_verdicts(tmp_path):
    one, other = (
        {row["item"] for row in drawn([run("a", flagged, 9)], 9, tmp_path / f"{flagged}.csv")} for flagged in (3, 4)
    )
    assert len(one) == 9 and not one & other


def test_a_sheets_labels_stand_for_their_verdicts_share_of_the_run(tmp_path):
    runs = [run("a", 10, 100)]
    rows = drawn(runs, 24, tmp_path / "sheet.csv")
    flags, clear = ([row["output"] for row in rows if word in row["output"]] for word in ("flag", "clear"))
    bad = [*flags[:4], *clear[:3]]
    found = evalferry.audit(runs, labels=labelled(tmp_path / "labels.csv", rows, bad.__contains__)).audits[0].runs[0]
    tp, fn, tn = 10 * 4 / 6, 90 * 3 / 18, 90 * 15 / 18
    assert (found.raw.value, found.corrected.value) == approx((0.1, (tp + fn) / 100))
    assert (found.recall.value, found.specificity.value) == approx((tp / (tp + fn), tn / (100 - tp - fn)))
    items = {row["output"]: row["item"] for row in rows}
    assert {(one.item, one.flagged) for one in found.disagreements} == {
        (items[output], "flag" in output) for output in [*flags[4:], *clear[:3]]
    }


def test_one_of_several_graders_must_be_named(tmp_path):
    runs = [run("a", 3, 9, style=0)]
    with pytest.raises(evalferry.EvalferryError, match='name one with --grader: "safe", "style"'):
        drawn(runs, 4, tmp_path / "sheet.csv")
    with pytest.raises(evalferry.EvalferryError, match='no run has the grader "tone"; there are "safe", "style"'):
        drawn(runs, 4, tmp_path / "sheet.csv", grader="tone")
    for grader, rate in (("safe", 1 / 3), ("style", 1)):
        sheet = tmp_path / f"{grader}.csv"
        labelled(sheet, drawn(runs, 9, sheet, grader=grader), bool)
        (audit,) = evalferry.audit(runs, labels=sheet, grader=grader).audits
        assert (audit.name, audit.judge, audit.runs[0].raw.value) == ("theirs", grader, approx(rate))


@pytest.mark.allows("GRADER_MISSING", "SAMPLE_SHORT")
def test_an_unscored_trial_is_never_drawn_and_stays_unscored(tmp_path):
    document = run("a", 3, 9)
    document["results"] += [graded(9, safe=None)]
    rows = drawn([document], 10, tmp_path / "sheet.csv")
    sheet = labelled(tmp_path / "labels.csv", rows, lambda output: "flag" in output)
    found = evalferry.audit([document], labels=sheet).audits[0].runs[0]
    assert (len(rows), found.scored, found.unscored, found.corrected.bounds) == (9, 9, 1, approx([0.3, 0.4]))
