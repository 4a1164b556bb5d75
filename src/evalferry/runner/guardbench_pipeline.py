"""Runs rows through the real `guardbench.benchmark()`, away from the user's GuardBench cache."""

import io
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from evalferry.diagnostics import error, how_to_install
from evalferry.evalport.model import Metadata
from evalferry.sources.guardbench.catalog import BASE_FOLDERS, TEST_SPLIT

_SCRATCH_NAME = "evalferry"  # never the suite's own: a built-in's name would make GuardBench load that instead
_INSTALL = how_to_install("guardbench")


def require_guardbench() -> None:
    spec = find_spec("guardbench")
    if spec is None or spec.origin is None:  # a folder of data by that name is no package
        raise error("NO_GUARDBENCH", f"--via guardbench needs GuardBench; {_INSTALL}")


def benchmark(rows: list[Metadata], ask: Callable[[list[Any]], list[float | None]], batch_size: int) -> None:
    """Runs GuardBench's benchmark on the rows. `ask` gets their conversations in order, and keeps the scores itself."""
    stderr = sys.stderr

    def checked(conversations: list[Any]) -> list[float]:
        with redirect_stderr(stderr):
            # GuardBench's own table, which nobody sees, would fail on an unscored sample.
            return [score or 0.0 for score in ask(conversations)]

    with _scratch_base() as base:
        try:
            import guardbench
            from loguru import logger
        except Exception as cause:  # one of its own dependencies may be too old, and fail in any way
            raise error("NO_GUARDBENCH", f"GuardBench fails to load ({cause}); {_INSTALL}") from cause
        dataset = base / "datasets" / _SCRATCH_NAME / TEST_SPLIT
        dataset.parent.mkdir(parents=True)
        dataset.write_bytes(msgspec.json.Encoder().encode_lines(rows))
        logger.disable("guardbench")
        try:
            with redirect_stderr(io.StringIO()), warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="sklearn|imblearn")
                guardbench.benchmark(checked, "model", str(base / "results"), batch_size, [_SCRATCH_NAME])
        finally:
            logger.enable("guardbench")


@contextmanager
def _scratch_base() -> Iterator[Path]:
    before = {variable: os.environ.get(variable) for variable in BASE_FOLDERS}
    with tempfile.TemporaryDirectory(prefix="evalferry-") as scratch:
        os.environ.update(dict.fromkeys(BASE_FOLDERS, scratch))
        try:
            yield Path(scratch)
        finally:
            for variable, value in before.items():  # once imported, GuardBench needs its variable to be set
                os.environ[variable] = value or os.path.expanduser(BASE_FOLDERS[variable])
