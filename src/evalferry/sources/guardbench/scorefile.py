"""Reads a GuardBench score file: one flat object of id and score."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalferry.diagnostics import File, error, show, warn
from evalferry.evalport.native_scores import is_number
from evalferry.files.jsontext import parse_json, parse_json_quickly, read_bytes
from evalferry.sources.guardrail.score_results import Scores
from evalferry.sources.missing import Missing


def read_scores(path: Path, missing: Missing | None = None) -> Scores:
    data = read_bytes(path)
    scores = parse_json_quickly(data, path)
    if not isinstance(scores, dict):
        raise error("INVALID_SCORES", f"the file holds {show(scores)}; expected an object of ids and scores", path)
    if data.count(b",") >= len(scores):  # more commas than the ids need: the parser may have dropped a repeat
        parse_json(data, path, pairs=lambda pairs: without_repeats(pairs, path))
    if missing:
        scores = {name: None if score in missing else score for name, score in scores.items()}
    return checked_scores(scores, path)


def without_repeats(pairs: list[tuple[str, Any]], file: File) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        first: dict[str, Any] = {}
        for name, value in pairs:
            if name in first:
                message = f"the id {show(name)} is there twice, with {show(first[name])} and with {show(value)}"
                raise error("DUPLICATE_ID", message, file)
            first[name] = value
    return merged


def checked_scores(scores: dict[str, Any], file: File) -> Scores:
    if not scores:
        raise error("EMPTY", "there are no scores; did the benchmark fail?", file)
    if _types(scores.values()) <= {float, type(None)}:
        return scores
    for name, score in scores.items():
        if not (score is None or isinstance(score, bool) or is_number(score)):
            raise error("INVALID_SCORES", f"the score of id {show(name)} is {show(score)}; expected a number", file)
    if bool in _types(scores.values()):
        warn("SCORE_NOT_NUMBER", "scores of true and false are read as 1 and 0", file)
    return {name: float(score) if isinstance(score, bool) else score for name, score in scores.items()}


def _types(values: Iterable[object]) -> set[type]:
    return set(map(type, values))
