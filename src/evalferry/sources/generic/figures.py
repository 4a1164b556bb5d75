"""A run in two numbers, for the account of what was written."""

import numpy as np

from evalferry.model.runs import MEASURED, PASSED, UNSCORED, Run


def short_account(run: Run) -> dict[str, float | None]:
    outcome = run.overall.outcome
    decided = int(np.count_nonzero(outcome < MEASURED))
    rate = int(np.count_nonzero(outcome == PASSED)) / decided if decided else None
    return {"pass_rate": rate, "unscored": int(np.count_nonzero(outcome == UNSCORED))}
