"""Validators that we did not write: the published JSON Schemas and evalport-sdk."""

from functools import cache

from jsonschema import Draft202012Validator
from openeval.validate import validate_document
from referencing import Registry, Resource

from helpers import SHARED, load


@cache
def schema_validator(kind):
    schemas = {path.stem: load(path) for path in (SHARED / "evalport/schemas").glob("*.json")}
    registry = Registry().with_resources((one["$id"], Resource.from_contents(one)) for one in schemas.values())
    assert "date-time" in Draft202012Validator.FORMAT_CHECKER.checkers
    return Draft202012Validator(schemas[kind], registry=registry, format_checker=Draft202012Validator.FORMAT_CHECKER)


def assert_valid(document):
    """By the SDK always, and by the schemas where they are at hand."""
    kind = "resultset" if "results" in document else "suite"
    assert validate_document(document, kind).errors == []
    if SHARED.is_dir():
        schema_validator(kind).validate(document)
