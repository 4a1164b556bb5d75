"""`table` gives the prompts and outputs of every tool that records them."""

import pytest

import evalferry


@pytest.mark.filterwarnings("ignore::evalferry.EvalferryWarning")
@pytest.mark.allows("NOT_A_MEAN", "NO_ANSWER", "COUNT_DIFFERS")
@pytest.mark.parametrize(
    "path", ["garak/reports/careful.report.jsonl", "promptfoo/results/matrix.json", "lm-eval/runs/full/demo__model-a"]
)
def test_rows_hold_the_texts_directly_and_from_the_export(shared, tmp_path, path):
    evalferry.export(shared / path, tmp_path)
    direct, exported = (
        sorted((row["run"], row["case"], row["input"], row["output"] or "") for row in evalferry.rows(one))
        for one in (shared / path, tmp_path)
    )
    assert direct == exported
    assert all(text for _, _, text, _ in direct) and any(output for *_, output in direct)


@pytest.mark.allows("SMALL_SAMPLE")
def test_a_tools_lines_are_a_table_when_options_name_its_columns(shared):
    (samples,) = (shared / "lm-eval/runs/full/demo__model-a").glob("samples_demo_choice*")
    (run,) = evalferry.compare(samples, id_from="doc_id", passed_from="acc").comparisons[0].runs
    assert run.metrics["pass_rate"].value == 22 / 24
