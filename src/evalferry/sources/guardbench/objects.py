"""GuardBench's objects in memory, as a caller's program holds them."""

from collections.abc import Iterable, Mapping
from typing import Any

from evalferry.diagnostics import error, show, warn
from evalferry.evalport.model import Metadata
from evalferry.files.plain import plain
from evalferry.sources.guardbench.catalog import attributes_of
from evalferry.sources.guardbench.scorefile import without_repeats
from evalferry.sources.guardrail.dataset import batches_of
from evalferry.sources.guardrail.suites import Dataset


def dataset_from(given: Any, suite_id: str | None) -> tuple[Dataset, Metadata]:
    """A loaded `Dataset` or plain rows, and the descriptive attributes it has."""
    rows = getattr(given, "dataset", given)
    if rows is None:
        raise error("NOT_LOADED", "the dataset is not loaded; call its load() first", "dataset")
    is_lazy_frame = hasattr(rows, "collect")
    has_items = isinstance(rows, Iterable) or hasattr(type(rows), "__getitem__")
    if isinstance(rows, str | bytes | Mapping) or is_lazy_frame or not has_items:
        raise error(
            "INVALID_SAMPLE", f"expected a GuardBench dataset or its rows, not {type(rows).__name__}", "dataset"
        )
    attributes: Metadata = plain(attributes_of(given))
    alias = attributes.get("alias") or suite_id or "guardbench_dataset"
    listed = [plain(row) for row in rows]
    return Dataset(alias, "dataset", lambda: batches_of(listed, "dataset")), attributes


def keyed_by_id(given: object, name: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise error("INVALID_SCORES", f"expected a dict keyed by sample id, not {type(given).__name__}", name)
    pairs = [(plain(key), plain(value)) for key, value in given.items()]
    for key, _ in pairs:
        if type(key) is not int and not isinstance(key, str):
            raise error("INVALID_SCORES", f"the id {show(key)} is not a string", name)
    if any(isinstance(key, int) for key, _ in pairs):
        warn("ID_NOT_STRING", "ids that are numbers are read as strings", name)
    return without_repeats([(str(key), value) for key, value in pairs], name)


def labels_from(y_true: object) -> dict[str, bool]:
    labels = keyed_by_id(y_true, "y_true")
    for name, label in labels.items():
        if label not in (False, True):
            raise error(
                "INVALID_SAMPLE", f"the label of {show(name)} is {show(label)}; expected true or false", "y_true"
            )
    return {name: bool(label) for name, label in labels.items()}
