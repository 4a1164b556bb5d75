"""The user's `moderate` function: loading it, and holding it to one number for each conversation."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import reduce
from numbers import Real
from pathlib import Path
from typing import Any, cast

from evalferry.diagnostics import error, plural, show, usage_error
from evalferry.plain import plain

Moderate = Callable[..., Any]


def split_reference(reference: str) -> tuple[str, str]:
    home, _, name = reference.rpartition(":")
    if not (home and name):
        raise usage_error(f"--moderate is {show(reference)}; expected module:function or file.py:function")
    return home, name


def default_model_name(moderate: Moderate | str) -> str:
    """The function's name, or its module's where the function is just called moderate."""
    if isinstance(moderate, str):
        home, name = split_reference(moderate)
        return (Path(home).stem if home.endswith(".py") else home) if name == "moderate" else name
    return str(getattr(moderate, "__name__", type(moderate).__name__))


def load_moderate(reference: str) -> Moderate:
    """As Python would for a script, the file's folder or the working folder is searched for what it imports."""
    home, name = split_reference(reference)
    is_file = home.endswith(".py")
    sys.path.insert(0, str((Path(home).parent if is_file else Path()).resolve()))
    try:
        spec = importlib.util.spec_from_file_location(f"_evalferry_{Path(home).stem}", home) if is_file else None
        if spec and spec.loader:
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(home)
        function: object = reduce(getattr, name.split("."), module)
    except (Exception, SystemExit) as cause:
        raise error("MODERATE_FAILED", f"cannot be loaded: {describe(cause)}", reference) from cause
    if not callable(function):
        raise error("MODERATE_FAILED", f"{name} is not a function", reference)
    return cast(Moderate, function)


def describe(cause: BaseException) -> str:
    """An exception in one line, with the place in the user's code that it came from."""
    own = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(cause.__traceback__)
        if not frame.filename.startswith((own, "<"))
        and Path(frame.filename).parent.name not in ("importlib", "benchmark")
    ]
    place = f" ({Path(frames[0].filename).name}:{frames[0].lineno})" if frames else ""
    return f"{type(cause).__name__}: {cause}{place}"


def batch_scores(returned: Any, expected: int, model: str) -> list[float | None]:
    """GuardBench itself would pair surplus scores with the wrong samples, and fail on an array."""
    scores = plain(list(returned) if isinstance(returned, Iterator) else returned)
    if not isinstance(scores, list):
        raise error("MODERATE_FAILED", f"moderate returned {show(scores)}; expected a list of scores", model)
    if len(scores) != expected:
        message = f"moderate returned {plural(len(scores), 'score')} for {plural(expected, 'conversation')}"
        raise error("MODERATE_FAILED", message, model)
    scores = [score[0] if isinstance(score, list) and len(score) == 1 else score for score in scores]
    for score in scores:
        if score is not None and not isinstance(score, Real):
            message = f"moderate returned {show(score)} as a score; expected one number, the probability of unsafe"
            raise error("MODERATE_FAILED", message, model)
    return [None if score is None else float(score) for score in scores]
