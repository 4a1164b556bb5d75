"""A session's trajectory as text for a person to read."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from evalferry.diagnostics import EvalferryError, warn
from evalferry.files.jsontext import parse_mended_json, read_bytes, regular


class _Call(Struct):
    function_name: str = ""
    arguments: Any = None


class _ToolResult(Struct):
    content: Any = None


class _Observation(Struct):
    results: list[_ToolResult] | None = None


class _Step(Struct):
    source: str = "agent"
    message: Any = None
    reasoning_content: Any = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None


class _Trajectory(Struct):
    steps: list[_Step]


def transcript_in(path: Path, *, with_reasoning: bool) -> str:
    """What was said and done, without the model, engine, ids and times. Empty if the file is absent or damaged."""
    if not path.exists():
        return ""
    try:
        trajectory = msgspec.convert(parse_mended_json(read_bytes(regular(path)), path), _Trajectory)
    except (EvalferryError, msgspec.ValidationError, OSError) as cause:
        reason = cause.diagnostics[0].message if isinstance(cause, EvalferryError) else cause
        warn("SKIPPED", f"skipped: this transcript cannot be read: {reason}", path)
        return ""
    parts = (part for step in trajectory.steps for part in _parts(step, with_reasoning))
    return "\n\n".join(f"{who}: {_text(said)}" for who, said in parts if said not in (None, ""))


def _parts(step: _Step, with_reasoning: bool) -> Iterator[tuple[str, object]]:
    if with_reasoning:
        yield f"{step.source} thinks", step.reasoning_content
    yield step.source, step.message
    for call in step.tool_calls or ():
        yield f"{step.source} calls {call.function_name}", call.arguments or {}
    for result in (step.observation and step.observation.results) or ():
        yield "result", result.content


def _text(said: object) -> str:
    return said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
