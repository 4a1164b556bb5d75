"""The fields that are read from a run's config.yaml, run_meta.json and replay_meta.json. All others are dropped."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from evalferry.diagnostics import error
from evalferry.files.jsontext import parse_json, read_bytes, regular
from evalferry.files.plain import is_strict
from evalferry.sources.agentlens.scrubber import Scrubber

CONFIG_FILE = "config.yaml"
META_FILE = "run_meta.json"
REPLAY_FILE = "replay_meta.json"
Text = Annotated[str, Meta(min_length=1)]
Number = Annotated[int, Meta(ge=0, le=1_000_000)]


class Judge(Struct):
    """The judge's settings, with AgentLens's own defaults."""

    model: Text
    rubric: str
    name: Text = "judge"
    provider: str = "anthropic"
    every_n_turns: int = 5
    early_exit: bool = False
    include_reasoning: bool = True
    max_tokens: int = 1024
    temperature: float = 0.0
    max_input_chars: int | None = None


class PlannedSession(Struct):
    session_index: Number
    prompt: str
    system_prompt: str | None = None
    count: Number = 1
    fork_from: int | None = None


class SharedSettings(Struct):
    """The keys that config.yaml and run_meta.json share."""

    engine: str | None = None
    model: str | None = None
    provider: str | None = None
    hypothesis: str | None = None
    session_mode: str | None = None
    tags: list[str] | None = None


class Config(SharedSettings):
    judge: Judge | None = None
    sessions: list[PlannedSession] = []
    system_prompt: str | None = None


class RecordedSession(Struct):
    session_index: Number
    replicate: Number | None = None
    error: str | None = None
    finished_at: str | None = None


class RunMeta(SharedSettings):
    sessions: list[RecordedSession] = []
    started_at: str | None = None
    finished_at: str | None = None
    harness_version: str | None = None
    replay_source: str | None = None


class ReplayMeta(Struct, omit_defaults=True):
    source_run: str | None = None
    source_session_index: int | None = None
    replay_turn_index: int | None = None
    replay_number: int | None = None
    prompt_override: str | None = None


Settings = TypeVar("Settings", bound=Struct)


def read_config(path: Path) -> tuple[Config | None, Scrubber]:
    """A run's config, and a scrubber for its texts that knows the secrets in the config's URLs."""
    from evalferry.files.yamltext import parse_yaml

    if not path.exists():
        return None, Scrubber()
    fields = parse_yaml(read_bytes(regular(path)), path, exponents=False)
    if fields is None:
        raise error("INVALID_SETTINGS", "the file is empty; restore it, or remove it to export without a suite", path)
    blocks = [fields, fields.get("judge")] if isinstance(fields, dict) else []
    scrubber = Scrubber(block.get("base_url") for block in blocks if isinstance(block, dict))
    return _listed_keys(fields, Config, scrubber, path), scrubber


def read_json_settings(path: Path, model: type[Settings], scrubber: Scrubber) -> Settings | None:
    return _listed_keys(parse_json(read_bytes(regular(path)), path), model, scrubber, path) if path.exists() else None


def _listed_keys(fields: Any, model: type[Settings], scrubber: Scrubber, path: Path) -> Settings:
    try:
        listed = scrubber.value(msgspec.to_builtins(msgspec.convert(fields, model, strict=False)), path)
        if not is_strict(listed):
            raise error("INVALID_SETTINGS", "a setting is NaN or infinite; expected a finite number", path)
        return msgspec.convert(listed, model)
    except (msgspec.ValidationError, UnicodeError) as cause:
        raise error("INVALID_SETTINGS", f"not as AgentLens writes it: {cause}", path) from None
