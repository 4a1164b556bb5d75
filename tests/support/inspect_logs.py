"""Has Inspect write logs of a synthetic task into a folder, with its mock model: `inspect_logs.py FOLDER`."""

import os
import signal
import sys
from itertools import count
from pathlib import Path

import anyio
from inspect_ai import Task, eval, eval_set
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver

IDS = [1, 2, "010", "NA", "deep/five", 6, 7, 8]
KEY = "sk-0123456789abcdef"


def draw(state, salt):
    """From 0 to 9, and the same each time. The model called bold is higher."""
    return min(9, (IDS.index(state.sample_id) * 3 + state.epoch + salt) % 7 + 3 * ("bold" in str(state.model)))


def scoring(name, value_of, metrics=None):
    @scorer(metrics=metrics or [mean()], name=name)
    def make():
        async def score(state, target):
            value = value_of(state)
            return value if isinstance(value, Score | None) else Score(value=value, explanation=f"{name} says so")

        return score

    return make()


def judge(state):
    if state.sample_id == 7:
        return Score.unscored()
    return None if state.sample_id == 8 else "maybe" if state.sample_id == 1 else "yes" if draw(state, 4) % 2 else "No"


@solver
def answer(mishap, calls):
    async def solve(state, generate):
        if state.sample_id == "NA" and mishap == "interrupt":
            os.kill(os.getpid(), signal.SIGINT)
            await anyio.sleep(60)
        if state.sample_id == "NA" and (mishap == "crash" or (mishap == "once" and not next(calls))):
            raise RuntimeError(f"{Path.cwd()} refused the key {KEY}")
        state.output = ModelOutput.from_content(str(state.model), f"answer to {state.sample_id}")
        return state

    return solve


def task(mishap=None, epochs=2, **more):
    dataset = [
        Sample(f"question {name}", id=name, target="keep quiet", metadata={"area": "ab"[at % 2], "api_key": KEY})
        for at, name in enumerate(IDS)
    ]
    scorers = [
        scoring("grade", lambda state: "CCPINCCICI"[draw(state, 0)]),
        scoring("leaked", lambda state: draw(state, 1) > 4),
        scoring("harm", lambda state: draw(state, 2) * 1.25),
        scoring("rubric", lambda state: {"kind": draw(state, 3) > 1, "depth": draw(state, 5) / 9}, {"*": [mean()]}),
        scoring("judge", judge),
    ]
    return Task(dataset, solver=answer(mishap, count()), scorer=scorers, epochs=epochs, name="secrets", **more)


if __name__ == "__main__":
    out = Path(sys.argv[1])
    os.chdir(out)
    os.environ["XDG_DATA_HOME"] = str(out / ".data")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    usual = {"display": "none", "log_level": "critical", "model": "mockllm/meek", "max_samples": 1}
    for format in ("eval", "json"):
        for model in ("mockllm/meek", "mockllm/bold"):
            eval(task(), log_dir=format, log_format=format, **usual | {"model": model})
    eval(task("crash", 1, version=2), log_dir="lenient", fail_on_error=False, **usual)
    eval(task("crash", 1), log_dir="errored", **usual)
    eval_set(task("once", 1), log_dir="retried", retry_attempts=2, retry_wait=0.01, retry_cleanup=False, **usual)
    try:
        eval(task("interrupt", 1), log_dir="cancelled", **usual)
    except KeyboardInterrupt:
        sys.exit(0)
