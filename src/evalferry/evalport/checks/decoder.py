"""From JSON to checked model objects: the one way in, for the writer, the validator and every reader."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from evalferry.evalport.checks.faults import FaultLog, Locate, Place
from evalferry.evalport.checks.rules import check_timestamp, check_version, version_standing
from evalferry.evalport.checks.shape import ShapeChecker
from evalferry.evalport.model import Metadata, Result, ResultSet, Suite, TestCase
from evalferry.evalport.strictjson import strict_json
from evalferry.files.jsonscan import ListText
from evalferry.files.jsontext import parse_json

Item = TypeVar("Item", TestCase, Result)
Head = TypeVar("Head", Suite, ResultSet)


def shaper_for(fields: Metadata, findings: FaultLog) -> ShapeChecker:
    version = fields.get("version")
    return ShapeChecker(findings, version if version_standing(version) == "newer minor" else None)


def check_head(fields: Metadata, model: type[Head], root: Place, findings: FaultLog) -> Head:
    """Checks and types a suite or result set, apart from its list of cases or results."""
    fields = strict_json(fields, root, findings)
    check_version(fields.get("version"), root / "version", findings)
    if model is ResultSet:
        for key in ("started_at", "completed_at"):
            check_timestamp(fields.get(key), root / key, findings)
    return shaper_for(fields, findings).build(fields, model, root, ("results" if model is ResultSet else "test_cases",))


class ItemChecker(Generic[Item]):
    """Checks and types the cases or results of a document.

    msgspec decodes valid batches at full speed. Only an item that it refuses is searched for its faults.
    """

    def __init__(
        self, model: type[Item], shape_checker: ShapeChecker, mend: Callable[[Any, Place], Any] | None = None
    ) -> None:
        self._model: type[Item] = model
        self._decoder: msgspec.json.Decoder[list[Item]] = msgspec.json.Decoder(list[model])  # type: ignore[valid-type]
        self._shaper = shape_checker
        self._mend = mend

    def typed(self, items: Sequence[Any] | ListText, locate: Locate) -> list[Item]:
        """The items as model objects. They must be all undecoded JSON (`msgspec.Raw`), or all plain data."""
        if not isinstance(items, ListText) and not (items and isinstance(items[0], msgspec.Raw)):
            return [self._walk(item, locate(index)) for index, item in enumerate(items)]
        try:
            return self._decoder.decode(items.text if isinstance(items, ListText) else b"[%b]" % b",".join(items))
        except (msgspec.MsgspecError, UnicodeDecodeError):
            undecoded = items.items() if isinstance(items, ListText) else items
            return [self._one(item, index, locate) for index, item in enumerate(undecoded)]

    def _one(self, item: msgspec.Raw, index: int, locate: Locate) -> Item:
        try:
            return self._decoder.decode(b"[%b]" % item)[0]
        except (msgspec.MsgspecError, UnicodeDecodeError):
            return self._walk(item, locate(index))

    def _walk(self, item: Any, place: Place) -> Item:
        if isinstance(item, msgspec.Raw):
            item = parse_json(bytes(item), place.file, place.line)
        item = strict_json(item, place, self._shaper.findings)
        return self._shaper.build(self._mend(item, place) if self._mend else item, self._model, place)
