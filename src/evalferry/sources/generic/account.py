"""A run's pass rate and number of unscored trials, for the list of written files."""

import numpy as np

from evalferry.model.runs import MEASURED, PASSED, UNSCORED, Run


def short_account(run: Run) -> dict[str, float | None]:
    outcome = run.overall.outcome
    decided = outcome < MEASURED
    passes, attempts = (np.bincount(run.case[decided], weights) for weights in (outcome[decided] == PASSED, None))
    rate = float(np.mean(passes[attempts > 0] / attempts[attempts > 0])) if decided.any() else None
    return {"pass_rate": rate, "unscored": int(np.count_nonzero(outcome == UNSCORED))}
