"""Thousands of runs in one table: refused before the costly work, or answered against a baseline."""

import pytest

import evalferry
from evalferry import pair_limit
from evalferry.sources.tables import finder
from helpers import codes_of

pytestmark = pytest.mark.allows("SMALL_SAMPLE", "UNSCORED", "TOGETHER", "CONFOUNDED")
MISTAKEN = {"id": range(5000), "uuid": [f"u{at}" for at in range(5000)], "passed": [0, 1] * 2500}


def long_table(runs, cases=4):
    return [
        {"id": case, "model": f"m{run}", "size": run % 2, "text": f"t{case // 2}", "passed": (run + case) % 3 > 0}
        for run in range(runs)
        for case in range(cases)
    ]


@pytest.mark.parametrize(
    ("name", "out"),
    [("compare", None), ("plan", None), ("report", "r.html"), ("plot", "p.svg"), ("table", "t.csv"), ("export", "out")],
)
def test_a_column_of_ids_as_the_model_is_refused_before_any_run_is_made(tmp_path, monkeypatch, name, out):
    monkeypatch.delattr(finder, "datasets_of")
    with pytest.raises(evalferry.EvalferryError, match=r'--model-from .* "uuid" has 5,000 values') as caught:
        getattr(evalferry, name)(MISTAKEN, *([tmp_path / out] if out else []), model_from="uuid")
    assert [one.code for one in caught.value.diagnostics] == ["LIMIT"] and not list(tmp_path.iterdir())
    assert ("--baseline" in str(caught.value)) == (name not in ("table", "export"))


def test_a_baseline_or_pooling_is_the_way_on(monkeypatch):
    monkeypatch.setattr(pair_limit, "MAX_PAIRS", 5000)
    rows = long_table(101)
    with pytest.raises(evalferry.EvalferryError, match="101 runs, which make 5,050 pairs"):
        evalferry.compare(rows)
    assert len(evalferry.compare(rows, baseline="m0").comparisons[0].pairs) == 100
    assert len(evalferry.compare(rows, by="size").comparisons[0].pairs) == 1
    assert len(evalferry.compare(rows, together=True).comparisons[0].runs) == 101


def test_the_limit_holds_for_a_wide_table_and_for_slices(monkeypatch):
    with pytest.raises(evalferry.EvalferryError, match=r"708 runs, which make 250,278 pairs.*--baseline"):
        evalferry.compare({"id": [1, 2], **{f"m{run}": [0, 1] for run in range(708)}}, passed_from="m*")
    monkeypatch.setattr(pair_limit, "MAX_PAIRS_IN_SLICES", 11)
    with pytest.raises(evalferry.EvalferryError, match="12 pairs to test in 4 slices"):
        evalferry.compare(long_table(3), slice="id")


@pytest.mark.parametrize(("runs", "slices"), [(707, 0), (100, 200), (300, 40)])
def test_what_people_bring_is_within_the_limit(runs, slices):
    assert pair_limit.check_pairs("t", runs=runs, slices=slices) is None


@pytest.mark.allows("RUN_PER_ROW")
def test_below_the_limit_a_run_for_each_row_gets_a_warning():
    few = {name: values[:30] for name, values in MISTAKEN.items()}
    assert "RUN_PER_ROW" in codes_of(evalferry.compare(few, model_from="uuid", baseline="u0"))
    assert "RUN_PER_ROW" not in codes_of(evalferry.compare(long_table(30), baseline="m0"))
