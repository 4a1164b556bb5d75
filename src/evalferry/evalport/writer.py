"""Writes suites and result sets, one item to a line, and validates the bytes as they are written.

An invalid document raises before its end is written. Callers pass a file that appears only on success.
"""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import UNSET, Struct, UnsetType

from evalferry._version import __version__
from evalferry.diagnostics import EvalferryError, error
from evalferry.evalport.checks.decoder import Head, Item, ItemChecker, check_head
from evalferry.evalport.checks.faults import FaultLog, Locate, Place
from evalferry.evalport.checks.rules import CaseRules, ResultRules
from evalferry.evalport.checks.shape import ShapeChecker
from evalferry.evalport.model import (
    RESULT_SET_SCHEMA,
    SPEC_VERSION,
    SUITE_SCHEMA,
    Metadata,
    Result,
    ResultSet,
    ResultStream,
    Runner,
    Suite,
    SuiteStream,
    TestCase,
)
from evalferry.evalport.summary import Tally
from evalferry.files.output import Output, Written

_ENCODER = msgspec.json.Encoder()
_WRITTEN_LAST = ("summary", "metadata")  # known only when every item has passed


class _AnyObject(Struct, gc=False):
    pass


class _SkimmedCase(TestCase):
    """A test case whose metadata stays undecoded. It may hold whole conversations, and no rule looks inside it."""

    metadata: _AnyObject | UnsetType = UNSET  # type: ignore[assignment]


def new_suite(**fields: Any) -> Suite:
    return Suite(schema=SUITE_SCHEMA, version=SPEC_VERSION, **fields)


def new_result_set(**fields: Any) -> ResultSet:
    return ResultSet(schema=RESULT_SET_SCHEMA, version=SPEC_VERSION, runner=Runner("evalferry", __version__), **fields)


def write_suite(suite: SuiteStream, file: BinaryIO) -> int:
    """Writes a suite, and returns the number of its cases."""
    root, findings = Place(file=suite.origin), FaultLog()
    rules = CaseRules(
        _write_opening(head=suite.head, list_key="test_cases", file=file, root=root, findings=findings), root, findings
    )

    def check(made: Sequence[TestCase], _: object, locate: Locate) -> None:
        rules.check(made, locate)  # the same ids as were read back, but already hashed and held by their maker

    count = _write_items(
        batches=suite.batches(),
        model=_SkimmedCase,
        check=check,
        file=file,
        place=root / "test_cases",
        findings=findings,
    )
    _write_closing(suite.head, file, root, findings)
    return count


def write_result_set(run: ResultStream, file: BinaryIO) -> int:
    """Writes a result set with its summary filled in, and returns the number of its results."""
    root, findings, tally = Place(file=run.origin), FaultLog(), Tally()
    rules = ResultRules(
        _write_opening(head=run.head, list_key="results", file=file, root=root, findings=findings), root, findings
    )

    def check(_: object, results: list[Result], locate: Locate) -> None:
        rules.check(results, locate)
        tally.add(results)

    count = _write_items(
        batches=run.batches(), model=Result, check=check, file=file, place=root / "results", findings=findings
    )
    run.head.summary = tally.summary(run.scores_are_outcomes)
    _write_closing(run.head, file, root, findings)
    return count


def write_document(document: SuiteStream | ResultStream, file: BinaryIO) -> int:
    return write_suite(document, file) if isinstance(document, SuiteStream) else write_result_set(document, file)


def save(document: SuiteStream | ResultStream, path: Path, output: Output) -> Written:
    with output.open(path) as file:
        count = write_document(document, file)
    if isinstance(document, SuiteStream):
        return Written(path=path, kind="suite", name=document.head.id, count=count)
    return Written(path=path, kind="resultset", name=document.name, count=count, figures=document.figures)


def as_dict(document: SuiteStream | ResultStream) -> Metadata:
    """The validated document as plain data."""
    buffer = io.BytesIO()
    write_document(document, buffer)
    return msgspec.json.decode(buffer.getbuffer(), type=Metadata)


def _write_opening(head: Head, list_key: str, file: BinaryIO, root: Place, findings: FaultLog) -> Head:
    fields = {key: value for key, value in msgspec.to_builtins(head).items() if key not in _WRITTEN_LAST}
    checked = check_head(fields, type(head), root, findings)
    _refuse_faults(findings)
    file.write(b'{\n%b,\n  "%b": [' % (_members(fields), list_key.encode()))
    return checked


def _write_closing(head: Head, file: BinaryIO, root: Place, findings: FaultLog) -> None:
    fields = msgspec.to_builtins(head)
    check_head(fields, type(head), root, findings)
    _refuse_faults(findings)
    last = {key: fields[key] for key in _WRITTEN_LAST if key in fields}
    file.write(b"\n  ],\n%b\n}\n" % _members(last) if last else b"\n  ]\n}\n")


def _members(fields: Metadata) -> bytes:
    return msgspec.json.format(_ENCODER.encode(fields), indent=2)[2:-2]


def _write_items(
    batches: Iterable[Sequence[Item]],
    model: type[Item],
    check: Callable[[Sequence[Item], list[Item], Locate], None],
    file: BinaryIO,
    place: Place,
    findings: FaultLog,
) -> int:
    """Writes the cases or results. `check` gets each batch both as it was made and as it reads back from the bytes."""
    decoder = msgspec.json.Decoder(model)
    count: int = 0
    for batch in filter(None, batches):

        def locate(index: int, start: int = count) -> Place:
            return place / (start + index)

        lines = _ENCODER.encode_lines(batch)
        try:
            typed = decoder.decode_lines(lines)
        except msgspec.ValidationError:
            typed = ItemChecker(model, ShapeChecker(findings)).typed(msgspec.to_builtins(batch), locate)
            _refuse_faults(findings)
        check(batch, typed, locate)
        _refuse_faults(findings)
        file.write(b",\n    " if count else b"\n    ")
        file.write(memoryview(lines.replace(b"\n", b",\n    "))[: -len(b",\n    ")])
        count += len(batch)
    if not count:
        raise error("MIN_ITEMS", f"nothing to write: {place.path} would be empty", place.file)
    return count


def _refuse_faults(findings: FaultLog) -> None:
    """Raises if the document has an error, or a lone surrogate, which can be read with a warning but not written."""
    faults = findings.errors() or [fault for fault in findings.kept if fault.code == "LONE_SURROGATE"]
    if faults:
        raise EvalferryError(*(replace(fault, severity="error") for fault in faults[:10]))
