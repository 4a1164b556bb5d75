"""What is read of an Inspect log. Transcripts, events and tracebacks never get past here."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from evalferry import progress
from evalferry.diagnostics import error
from evalferry.files.jsontext import parse_json_quickly, read_bytes, split_json
from evalferry.files.plain import mend_text
from evalferry.sources.inspect.archive import Archive, open_archive

MAX_TRIALS = 5_000_000
Model = TypeVar("Model")
_NULL = Raw(b"null")


class _Dataset(Struct):
    sample_ids: list[int | str] | None = None


class _Config(Struct):
    epochs: Annotated[int, Meta(ge=1)] | None = None
    epochs_reducer: list[str] | None = None


class _Scorer(Struct):
    name: str


class Spec(Struct):
    task: Annotated[str, Meta(min_length=1)]
    model: Annotated[str, Meta(min_length=1)]
    created: str
    eval_id: str = ""
    task_id: str = ""
    task_version: int | str = 0
    task_args: dict[str, Any] = {}
    dataset: _Dataset = msgspec.field(default_factory=_Dataset)
    config: _Config = msgspec.field(default_factory=_Config)
    scorers: list[_Scorer] | None = None


class _Stats(Struct):
    started_at: str = ""
    completed_at: str = ""


class Header(Struct):
    eval: Spec
    status: str = "started"
    stats: _Stats = msgspec.field(default_factory=_Stats)
    invalidated: bool = False


class Score(Struct):
    value: Any = None
    explanation: str | None = None


class _Output(Struct):
    completion: str = ""


class Sample(Struct):
    """One epoch of one sample. `error` is a text in a summary, and an object in a whole sample."""

    id: int | str
    epoch: Annotated[int, Meta(ge=1, le=MAX_TRIALS)]
    scores: dict[str, Score] | None = None
    metadata: dict[str, Any] | None = None
    error: Any = None
    total_time: float | None = None
    input: Any = None
    target: Any = None
    output: _Output | None = None


_BRIEF = ("id", "epoch", "scores", "metadata", "error", "total_time")
_Undecoded: Any = msgspec.defstruct("_Undecoded", [(name, Raw, _NULL) for name in Sample.__struct_fields__])
_Whole: Any = msgspec.defstruct(
    "_Whole", [*((name, Raw, _NULL) for name in Header.__struct_fields__), ("samples", list[_Undecoded] | None, None)]
)

_WHOLE, _SAMPLE, _SUMMARIES = (msgspec.json.Decoder(shape).decode for shape in (_Whole, _Undecoded, list[_Undecoded]))


@dataclass(eq=False)
class Log:
    """`samples` hold what statistics need, but no texts."""

    path: Path
    header: Header
    samples: list[Sample]

    def whole_samples(self) -> list[Sample]:
        if self.path.suffix.lower() == ".json":
            return _read_json(self.path, Sample.__struct_fields__).samples
        with open_archive(self.path) as archive:
            whole = _latest(_members(archive, self.path, Sample.__struct_fields__))
        return _latest([*self.samples, *whole])


def read_log(path: Path) -> Log:
    if path.suffix.lower() == ".json":
        return _read_json(path, _BRIEF)
    with open_archive(path) as archive:
        # A run that was killed has no header, and only its samples tell what it finished.
        name = next((name for name in ("header.json", "_journal/start.json") if name in archive.names), None)
        if name is None:
            raise error("INVALID_LOG", "the archive has no header.json, so it is no Inspect log", path)
        header = _typed(
            split_json(archive.read(name), f"{path}/{name}", _WHOLE), Header.__struct_fields__, Header, path
        )
        if "summaries.json" not in archive.names:
            return Log(path, header, _latest(_members(archive, path, _BRIEF)))
        summaries = split_json(archive.read("summaries.json"), f"{path}/summaries.json", _SUMMARIES)
        return Log(path, header, _latest(_typed(one, _BRIEF, Sample, path) for one in summaries))


def _read_json(path: Path, fields: tuple[str, ...]) -> Log:
    whole = split_json(read_bytes(path), path, _WHOLE)
    samples = _latest(_typed(one, fields, Sample, path) for one in whole.samples or ())
    return Log(path, _typed(whole, Header.__struct_fields__, Header, path), samples)


def _members(archive: Archive, path: Path, fields: tuple[str, ...]) -> Iterator[Sample]:
    names = [name for name in archive.names if name.startswith("samples/") and name.endswith(".json")]
    for done, name in enumerate(names):
        progress.advance(f"reading {path}", done, len(names))
        yield _typed(split_json(archive.read(name), f"{path}/{name}", _SAMPLE), fields, Sample, path)


def _latest(samples: Any) -> list[Sample]:
    """A sample that was tried again is logged again."""
    return list({(sample.id, sample.epoch): sample for sample in samples}.values())


def _typed(undecoded: Any, fields: tuple[str, ...], model: type[Model], path: Path) -> Model:
    given = ((name, bytes(getattr(undecoded, name))) for name in fields)
    text = b"{%b}" % b",".join(b'"%b":%b' % (name.encode(), raw) for name, raw in given if raw != b"null")
    parsed = parse_json_quickly(text, path)
    try:
        return msgspec.convert(_mended(parsed) if b"\\ud" in text.lower() else parsed, model)
    except msgspec.ValidationError as cause:
        raise error("INVALID_LOG", f"a {model.__name__.lower()} is not as Inspect writes it: {cause}", path) from None


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {mend_text(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mended, value))
    return mend_text(value) if isinstance(value, str) else value
