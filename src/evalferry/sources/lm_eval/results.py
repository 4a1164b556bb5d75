"""A results file: the model, its settings, and each task's configuration and figures."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from evalferry.diagnostics import error
from evalferry.files.jsontext import parse_mended_json, read_bytes, regular
from evalferry.files.names import short_hash

STAMP = re.compile(r"_(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)\.jsonl?$")
LOCAL_PATH = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]|\w+://")  # or an address
NO_FILTER = "none"

_NAMING_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")  # in the harness's order
_FACTOR_ARGUMENTS = ("revision", "dtype")  # the only ones that are carried: the others may hold keys and paths
_Count = Annotated[int, Meta(ge=0, le=10**9)]


class MetricConfig(Struct):
    metric: Any = None
    aggregation: Any = None
    higher_is_better: bool | None = None


class TaskConfig(Struct):
    metric_list: list[MetricConfig] | None = None
    filter_list: list[dict[str, Any]] | None = None
    generation_kwargs: dict[str, Any] | None = None
    num_fewshot: int | None = None
    repeats: int = 1

    @property
    def filters(self) -> list[str]:
        return [str(one.get("name")) for one in self.filter_list or ()] or [NO_FILTER]


class Size(Struct):
    original: _Count
    effective: _Count


class RunConfig(Struct):
    model: str | None = None
    model_args: dict[str, Any] | str | None = None
    fewshot_seed: int | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        if isinstance(self.model_args, str):
            return dict(part.strip().partition("=")[::2] for part in self.model_args.split(","))
        return self.model_args or {}


class Results(Struct):
    results: dict[str, dict[str, Any]]
    configs: dict[str, TaskConfig] = {}
    groups: dict[str, Any] = {}
    versions: dict[str, Any] = {}
    higher_is_better: dict[str, dict[str, bool | None]] = {}
    sizes: dict[str, Size] = field(name="n-samples", default_factory=dict)
    config: RunConfig = field(default_factory=RunConfig)
    date: Annotated[float, Meta(ge=0, le=1e11)] | None = None
    model_name: str | None = None
    system_instruction_sha: str | None = None
    chat_template: str | None = None
    fewshot_as_multiturn: bool | None = None

    @property
    def model(self) -> str:
        """The model's full name, which may be a local path."""
        names = (self.model_name, *map(self.config.arguments.get, _NAMING_ARGUMENTS), self.config.model)
        return next((name for name in names if name and isinstance(name, str)), "model")

    @property
    def started(self) -> str | None:
        return None if self.date is None else f"{datetime.fromtimestamp(self.date, UTC):%Y-%m-%dT%H:%M:%SZ}"


def read_results(path: Path) -> Results:
    try:
        results = msgspec.convert(parse_mended_json(read_bytes(regular(path)), path), Results)
    except msgspec.ValidationError as cause:
        raise error("INVALID_LOG", f"not as lm-evaluation-harness writes its results: {cause}", path) from None
    if not (results.configs and results.sizes):
        message = 'has no "configs" or "n-samples", as before lm-eval 0.4.3; run a later version with --log_samples'
        raise error("NO_SAMPLES", message, path)
    return results


def public_name(name: str) -> str:
    """A name as it may be shown: a hub's "owner/model" whole, and only the last part of a path or an address."""
    if not LOCAL_PATH.match(name) and name.count("/") <= 1 and "\\" not in name:
        return name
    parts = re.split(r"[/\\]", re.sub(r"^\w+://[^/]*|\?.*", "", name))
    return next((part for part in reversed(parts) if part.strip(".~")), "model")


@dataclass
class TaskLog:
    """One task of one results file, at `path`. `samples` is the file that has its documents."""

    task: str
    results: Results
    path: Path
    samples: Path

    @property
    def config(self) -> TaskConfig:
        return self.results.configs[self.task]

    def factors(self) -> dict[str, str]:
        arguments = self.results.config.arguments
        stated = {name: arguments.get(name) for name in _FACTOR_ARGUMENTS}
        stated["shots"] = self.config.num_fewshot or 0
        stated["temperature"] = (self.config.generation_kwargs or {}).get("temperature")
        return {name: public_name(str(value)) for name, value in stated.items() if isinstance(value, str | int | float)}

    def controls(self) -> dict[str, str]:
        """The settings that can move a result. Free text is given by its hash, since it may hold a path or a key."""
        results, config = self.results, self.config
        template, instruction = results.chat_template, results.system_instruction_sha
        generation = sorted((config.generation_kwargs or {}).items())
        controls = {
            "task version": str(results.versions.get(self.task, "not set")).removesuffix(".0"),
            "shots": str(config.num_fewshot or 0),
            "system instruction": f"hash {instruction[:6]}" if instruction else "none",
            "chat template": "none" if template is None else _number_or_hash(template) if template else "the server's",
            "generation settings": " ".join(f"{name}={_number_or_hash(value)}" for name, value in generation) or "none",
            "repeats": str(config.repeats),
            "filters": _number_or_hash(config.filter_list) if config.filter_list else "none",
        }
        if config.num_fewshot:
            controls["shots as turns"] = "yes" if results.fewshot_as_multiturn else "no"
            controls["the seed of the shots"] = str(results.config.fewshot_seed)
        return controls


def _number_or_hash(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value}".removesuffix(".0")
    text = re.sub(r" at 0x[0-9a-fA-F]+", "", json.dumps(value, sort_keys=True))  # a function's address is no setting
    return f"hash {short_hash(text, 6)}"
