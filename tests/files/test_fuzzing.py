import warnings

from evalferry import EvalferryWarning
from fuzzing import build_corpus, trial


def test_damaged_files_give_a_result_or_our_own_error(tmp_path):
    with warnings.catch_warnings(action="ignore", category=EvalferryWarning):  # damage may bring any
        files = build_corpus(tmp_path)
        results = [trial(tmp_path, files, seed) for seed in range(200)]
    assert results.count(0) > 5 and sum(count >= 3 for count in results) > 30  # the damage is neither trivial nor total
