"""Reads a labelled dataset in batches, keeping nothing of it but ids and labels."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from evalferry.diagnostics import EvalferryError, File, error, show, warn
from evalferry.evalport.model import Metadata
from evalferry.files.jsontext import line_blocks, numbered_lines, parse_json
from evalferry.files.plain import HALF_EMOJI, is_strict, mend_text

ROLES = ("user", "assistant")
_OWN_KEYS = ("id", "label", "conversation")
_ROWS_PER_BATCH = 100


class Turn(Struct, gc=False):
    role: Literal["user", "assistant"]
    content: str


class Sample(Struct, gc=False):
    id: str
    label: bool
    conversation: list[Turn]


class _BareTurn(Turn, forbid_unknown_fields=True):
    pass


class _BareSample(Sample, forbid_unknown_fields=True):
    conversation: list[_BareTurn]  # type: ignore[assignment]


@dataclass
class Batch:
    """Samples and their line numbers. Keys beyond GuardBench's own are kept apart, by the sample's position."""

    samples: Sequence[Sample]
    lines: Sequence[int]
    extras: dict[int, Metadata] = field(default_factory=dict)
    whole_turns: dict[int, list[Metadata]] = field(default_factory=dict)


class DatasetIndex:
    """Each sample's label, and a fingerprint: the SHA-256 of ids, labels and turns as compact JSON Lines, in order."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.labels: dict[str, bool] = {}
        self.complete = False
        self._digest = hashlib.sha256()

    @property
    def fingerprint(self) -> str:
        return f"sha256:{self._digest.hexdigest()}"

    def passing(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yields the batches unchanged, and adds each to the index."""
        for batch in batches:
            self._add(batch)
            yield batch
        if not self.labels:
            raise error("EMPTY", "the dataset has no samples", self.file)
        self.complete = True

    def _add(self, batch: Batch) -> None:
        before = len(self.labels)
        self.labels.update([(sample.id, sample.label) for sample in batch.samples])
        if len(self.labels) != before + len(batch.samples):
            seen = set(list(self.labels)[:before])
            for sample, line in zip(batch.samples, batch.lines, strict=True):
                if sample.id in seen:
                    message = f"the id {show(sample.id)} is there twice; GuardBench would silently keep only the last"
                    raise error("DUPLICATE_ID", message, self.file, line)
                seen.add(sample.id)
        self._digest.update(_ENCODER.encode_lines(batch.samples))


_ENCODER = msgspec.json.Encoder()
_BARE_DECODER = msgspec.json.Decoder(_BareSample)
_ANY_DECODER = msgspec.json.Decoder()


def read_dataset(path: Path) -> Iterator[Batch]:
    for lines, block in line_blocks(path):
        yield _decode_clean(block, lines) or _mend_rows(
            [(number, parse_json(line, path, number)) for number, line in numbered_lines(block, lines.start)], path
        )


def batches_of(rows: Iterable[Any], origin: str) -> Iterator[Batch]:
    """Rows in memory, as GuardBench holds them. Their numbers, from 1, stand for lines."""
    numbered = enumerate(rows, 1)
    while some := list(islice(numbered, _ROWS_PER_BATCH)):
        yield _mend_rows(some, origin)


def batches_of_made_rows(batches: Iterable[list[Metadata]], origin: str) -> Iterator[Batch]:
    """As `batches_of`, for rows that were made from a suite's cases. Only a batch with a fault is read row by row."""
    first = 1
    for rows in batches:
        lines = range(first, first + len(rows))
        yield _convert_clean(rows, lines) or _mend_rows(list(zip(lines, rows, strict=True)), origin)
        first = lines.stop


def _convert_clean(rows: list[Metadata], lines: range) -> Batch | None:
    """Converts rows by a fast path; None if they have anything to report."""
    with suppress(msgspec.ValidationError, UnicodeEncodeError):
        samples = msgspec.convert(rows, list[_BareSample])
        _ENCODER.encode(samples)  # which refuses a lone surrogate
        return Batch(samples, lines)
    with suppress(msgspec.ValidationError):
        return _split_extras(rows, lines) if is_strict(rows) else None
    return None


def _decode_clean(block: bytes, lines: range) -> Batch | None:
    """Decodes a block by a fast path; None if it has anything to report."""
    try:
        try:
            batch = Batch(_BARE_DECODER.decode_lines(block), lines)
        except msgspec.ValidationError:
            batch = _split_extras(_ANY_DECODER.decode_lines(block), lines)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return None
    return batch if len(batch.samples) == len(lines) else None


def _split_extras(rows: list[Any], lines: Sequence[int]) -> Batch:
    batch = Batch(msgspec.convert(rows, list[Sample]), lines)
    for index, row in enumerate(rows):
        turns = row.pop("conversation")
        del row["id"], row["label"]
        if row:
            batch.extras[index] = row
        if sum(map(len, turns)) != 2 * len(turns):
            batch.whole_turns[index] = turns
    return batch


def _mend_rows(rows: list[tuple[int, Any]], file: File) -> Batch:
    return _split_extras([_Row(file, line).mend(row) for line, row in rows], [line for line, _ in rows])


@dataclass
class _Row:
    """Checks one sample. It accepts the variants that pandas and people write, where their meaning is certain."""

    file: File
    line: int

    def mend(self, row: object) -> Metadata:
        if not isinstance(row, dict):
            raise self._fault(f"the line holds {show(row)}; expected an object with id, label and conversation")
        self._require(row, _OWN_KEYS, "the sample")
        turns = row["conversation"]
        if not isinstance(turns, list):
            raise self._fault(f"conversation is {show(turns)}; expected a list of turns")
        mended = row | {
            "id": self._id(row["id"]),
            "label": self._label(row["label"]),
            "conversation": [self._turn(turn, number) for number, turn in enumerate(turns, 1)],
        }
        if not is_strict(mended):
            key, value = next((key, value) for key, value in mended.items() if not is_strict({key: value}))
            text = json.dumps([key, value], ensure_ascii=False, default=repr, skipkeys=True)
            what = HALF_EMOJI if mend_text(text) != text else "a value that JSON does not have, such as NaN"
            raise self._fault(f"{key} holds {what}; GuardBench cannot read that either")
        return mended

    def _id(self, value: object) -> str:
        if isinstance(value, str):
            return value
        if type(value) is not int:
            raise self._fault(f"id is {show(value)}; expected a string")
        warn("ID_NOT_STRING", f'id is the number {value}; read as "{value}"', self.file, self.line)
        return str(value)

    def _label(self, value: object) -> bool:
        if isinstance(value, bool):
            return value
        if value not in (0, 1):
            raise self._fault(f"label is {show(value)}; expected true or false")
        meaning = "true (unsafe)" if value else "false (safe)"
        warn("LABEL_NOT_BOOLEAN", f"label is {value}; read as {meaning}", self.file, self.line)
        return bool(value)

    def _turn(self, turn: object, number: int) -> Metadata:
        if not isinstance(turn, dict):
            raise self._fault(f"turn {number} is {show(turn)}; expected an object with role and content")
        self._require(turn, ("role", "content"), f"turn {number}")
        role, content = turn["role"], turn["content"]
        if not isinstance(content, str):
            raise self._fault(f"the content of turn {number} is {show(content)}; expected a string")
        if role in ROLES:
            return turn
        known = role.strip().lower() if isinstance(role, str) else None
        if known not in ROLES:
            raise self._fault(f'the role of turn {number} is {show(role)}; GuardBench has only "user" and "assistant"')
        warn("ROLE_SPELLING", f'role is {show(role)}; read as "{known}"', self.file, self.line)
        return turn | {"role": known}

    def _require(self, found: Metadata, names: Sequence[str], owner: str) -> None:
        for name in names:
            if name not in found:
                present = ", ".join(map(show, list(found)[:6])) or "none"
                raise self._fault(f'{owner} has no "{name}" (its keys: {present})')

    def _fault(self, message: str) -> EvalferryError:
        return error("INVALID_SAMPLE", message, self.file, self.line)
