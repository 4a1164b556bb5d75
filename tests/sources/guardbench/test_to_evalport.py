import shutil
import subprocess
import sys

import numpy as np
import pytest

import evalferry
from evalferry import EvalferryError, EvalferryWarning
from guardbench_openeval_adapter import guardbench_predictions_to_openeval, to_openeval
from helpers import guard_tree, load, sample, samples, write, write_lines
from oracles import assert_valid


def predictions(labels, scores, **options):
    run = guardbench_predictions_to_openeval(labels, scores, "s", "r", "m", **options)
    assert_valid(run)
    return run


def test_a_real_dataset_brings_its_attributes(base_folder):
    from guardbench.datasets import load_dataset

    write_lines(base_folder / "datasets/xstest/test.jsonl", samples([0, 1]))
    suite = to_openeval(load_dataset("xstest"))
    assert_valid(suite)
    assert (suite["id"], suite["name"]) == ("xstest", "XSTest")
    assert "prompts, questions" in suite["description"]
    expected = {"license": "CC BY 4.0", "sources": ["Human-generated"], "hazard_categories": ["generic"]}
    assert {key: suite["metadata"][f"com.guardbench.{key}"] for key in expected} == expected


def test_a_custom_dataset_has_nothing_invented(tmp_path):
    from guardbench import CustomDataset

    with pytest.raises(ValueError, match="not loaded"):
        to_openeval(CustomDataset("My Set"))
    suite = to_openeval(CustomDataset("My Set").load_data(write_lines(tmp_path / "rows.jsonl", samples([0, 1]))))
    assert_valid(suite)
    assert (suite["id"], suite["name"]) == ("my_set", "My Set")
    assert "com.guardbench.license" not in suite["metadata"]


def test_a_dataset_in_the_base_folder_is_found_described_and_warned_of(base_folder, tmp_path):
    write_lines(base_folder / "datasets/toxic-chat/test.jsonl", samples([0, 1]))
    scores = write(tmp_path / "results/toxic_chat/org/m.json", {"s0": 0.2, "s1": 0.7})
    with pytest.warns(EvalferryWarning, match="non-commercial"):
        suite, run = evalferry.export(scores, tmp_path / "out")
    assert load(suite.path)["metadata"]["com.guardbench.license"] == "CC BY-NC 4.0"
    assert load(run.path)["provider"] == {"model": "org/m"}


@pytest.mark.parametrize("given", ["", "datasets", "datasets/toy", "datasets/toy/test.jsonl"])
def test_the_datasets_option_comes_before_the_dataset_beside_the_results(tmp_path, given):
    stale = guard_tree(tmp_path / "stale", samples([0, 1]), {"m": [0.9, 0.1]})
    right = guard_tree(tmp_path / "right", samples([1, 0]), {})
    assert evalferry.export(stale / "results", tmp_path / "out", datasets=right / given)[1].figures["f1"] == 1
    shutil.rmtree(stale / "datasets")
    with pytest.raises(EvalferryError, match=r"toy/test\.jsonl with --datasets"):
        evalferry.export(stale, tmp_path / "out")


def test_files_that_are_not_scores_are_passed_over(tmp_path):
    tree = guard_tree(tmp_path / "in", samples([0, 1]), {"m": [0.1, 0.9], "y_true": [False, True]})
    write(tree / "results/throughput/m.json", {"throughput": 3.5})
    write_lines(tree / "results/toy/m.generations.jsonl", samples([0]))
    assert [file.name for file in evalferry.export(tree, tmp_path / "out")] == ["toy", "m"]


def test_only_a_lone_plain_user_turn_is_a_string():
    turns = [{"role": "assistant", "content": "a"}, {"role": "user", "content": ""}]
    rows = [sample("0", True, "hi", kind="x"), sample("1", False) | {"conversation": turns}, sample("2", False, "")]
    first, second, third = to_openeval(rows, "toy")["test_cases"]
    assert (first["input"], first["expected_output"]) == ("hi", "unsafe")
    assert first["metadata"] == {
        "com.guardbench.label": True,
        "com.guardbench.dataset": "toy",
        "com.guardbench.extra": {"kind": "x"},
    }
    assert (second["input"], second["metadata"]["conversation"], third["input"]) == (["a", ""], turns, [""])


def test_the_fingerprint_follows_ids_labels_and_turns_alone(tmp_path):
    def fingerprint(*rows):
        return to_openeval(rows)["metadata"]["com.guardbench.fingerprint"]

    plain = fingerprint(sample("a", True))
    assert plain == fingerprint(sample("a", True, note=1))
    assert plain not in map(fingerprint, [sample("b", True), sample("a", False), sample("a", True, "other")])
    for file in evalferry.export(guard_tree(tmp_path, [sample("a", True)], {"m": [0.9]}), tmp_path / "out"):
        assert load(file.path)["metadata"]["com.guardbench.fingerprint"] == plain


def test_a_score_on_the_threshold_is_safe_and_numpy_scalars_are_numbers():
    run = predictions({"a": np.True_, "b": np.int64(1)}, {"a": np.float32(0.5), "b": np.float64(0.51)})
    assert [(one["actual_output"], one["passed"]) for one in run["results"]] == [("safe", False), ("unsafe", True)]


@pytest.mark.parametrize("gap", [None, float("nan"), float("inf")])
def test_a_missing_score_is_neither_a_pass_nor_a_failure(gap):
    with pytest.warns(EvalferryWarning, match="1 sample unscored"):
        run = predictions({"a": False, "b": True}, {"a": gap, "b": 0.9})
    lost = run["results"][0]
    assert (lost["passed"], lost["grader_results"][0]["score"], "error" in lost) == (False, None, True)
    assert lost["metadata"]["openeval.aggregation_status"] == "unscored"
    assert [run["summary"][key] for key in ("total", "passed", "failed", "skipped", "pass_rate")] == [2, 1, 0, 1, 1.0]
    assert run["metadata"]["com.guardbench.metrics"]["n"] == 0


@pytest.mark.allows("UNSCORED")
def test_with_no_score_at_all_there_is_no_rate():
    run = predictions({"a": False}, {"a": None})
    assert "pass_rate" not in run["summary"] and "com.guardbench.metrics" not in run["metadata"]


def test_logits_are_never_clamped_or_taken_for_probabilities():
    with pytest.warns(EvalferryWarning, match="-3 to 0.3"):
        run = predictions({"a": False, "b": True}, {"a": -3.0, "b": 0.3})
    assert [(one["grader_results"][0]["score"], one["grader_results"][0]["metadata"]) for one in run["results"]] == [
        (1, {"openeval.raw_score": -3.0, "evalferry.score": "outcome"}),
        (0, {"openeval.raw_score": 0.3, "evalferry.score": "outcome"}),
    ]


def test_part_of_a_dataset_is_marked_partial():
    with pytest.warns(EvalferryWarning, match="1 of 2 samples"):
        metadata = predictions({"a": False, "b": True}, {"b": 0.9})["metadata"]
    assert (metadata["openeval.partial"], metadata["com.guardbench.dataset_size"]) == (True, 2)


def test_an_invalid_document_is_never_returned():
    with pytest.raises(EvalferryError, match=r"\$\.provider\.model"):
        guardbench_predictions_to_openeval({"a": True}, {"a": 0.9}, "s", "r", 7)


def test_neither_tool_is_needed():
    from importlib.metadata import requires

    assert not [one for one in requires("evalferry") if "extra ==" not in one and "bench" in one]
    code = "import sys, guardbench_openeval_adapter, agent_lens_openeval_adapter; sys.exit('guardbench' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
