"""Tells whether something is an EvalPort document, and of which type."""

import re
from collections.abc import Collection
from pathlib import Path

import msgspec

from evalferry.evalport.model import DocumentType
from evalferry.files.jsontext import WrongShape, read_bytes, read_start, split_json

YAML_SUFFIXES = (".yaml", ".yml")
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_DECLARED = re.compile(rb'\s*\{\s*"\$schema"\s*:\s*"https://evalport\.org/schema/(suite|resultset)\.json"')
_OPENS_WITH_NUMBER = re.compile(rb'\s*\{\s*"[^"]*"\s*:\s*[-0-9]')


def type_of(names: Collection[str]) -> DocumentType | None:
    """The type that a document's keys point to, even when the telling one is missing or mistyped."""
    if "results" in names:
        return "resultset"
    if "test_cases" in names or "test_cases_file" in names:
        return "suite"
    if "input" in names:
        return "testcase"
    if "id" in names and "type" in names:
        return "grader"
    if "suite_id" in names:
        return "resultset"
    if "id" in names and "version" in names:
        return "suite"
    return "testcase" if "id" in names and "graders" in names else None


def sniff(path: Path) -> DocumentType | None:
    """The type of a JSON or YAML file met in a folder, which may be anything. Raises if it cannot be parsed at all."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        start = read_start(path)
        if declared := _DECLARED.match(start):
            return "suite" if declared[1] == b"suite" else "resultset"
        if _OPENS_WITH_NUMBER.match(start) and not any(key in start for key in (b'"version"', b'"graders"', b'"type"')):
            return None
        try:
            fields: object = split_json(read_bytes(path), path, _MEMBERS.decode)
        except WrongShape:
            return None
    elif suffix in YAML_SUFFIXES:
        from evalferry.files.yamltext import skim_yaml

        data = read_bytes(path)
        if not re.search(rb"test_cases|suite_id|graders|type", data.replace(b"\0", b"")):
            return None
        fields = skim_yaml(data, path)
    else:
        return None
    if not isinstance(fields, dict):
        return None
    found = type_of(fields)
    # Many other tools' files have "results" or "input".
    if found == "resultset" and not {"suite_id", "run_id", "started_at"} & fields.keys():
        return None
    return None if found == "testcase" and not {"id", "graders"} & fields.keys() else found


def holds_cases(path: Path) -> bool:
    """Whether a file met in a folder is JSON Lines of test cases."""
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        return False
    start = read_start(path)
    return b'"input"' in start and b'"graders"' in start
