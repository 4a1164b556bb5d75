"""The typed model of EvalPort 1.0. Its types and bounds are the validator's too: see `shape`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

SPEC_VERSION = "1.0.0"
SUITE_SCHEMA = "https://evalport.org/schema/suite.json"
RESULT_SET_SCHEMA = "https://evalport.org/schema/resultset.json"

DocumentType = Literal["suite", "resultset", "testcase", "grader"]
ErrorType = Literal["timeout", "provider_error", "runner_error"]
Metadata = dict[str, Any]
Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Weight = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Closed(Struct, forbid_unknown_fields=True, gc=False):
    """The base of the objects that allow no unknown keys."""


class Grader(Closed):
    id: Name
    type: Name
    params: Metadata | UnsetType = UNSET
    weight: Weight | UnsetType = UNSET
    description: str | UnsetType = UNSET


class Provider(Closed):
    model: str | UnsetType = UNSET
    api_base: str | UnsetType = UNSET
    api_key_env: str | UnsetType = UNSET
    temperature: float | UnsetType = UNSET
    max_tokens: Positive | UnsetType = UNSET
    extra: Metadata | UnsetType = UNSET


class TestCase(Closed):
    id: Name
    input: Name | Annotated[list[str], Meta(min_length=1)]
    graders: Annotated[list[Name | Grader], Meta(min_length=1)]
    expected_output: str | UnsetType = UNSET
    metadata: Metadata | UnsetType = UNSET
    tags: list[str] | UnsetType = UNSET
    context: list[str] | UnsetType = UNSET
    retrieval_context: list[str] | UnsetType = UNSET
    tools_called: list[str] | UnsetType = UNSET
    expected_tools: list[str] | UnsetType = UNSET
    provider: Provider | UnsetType = UNSET
    params: Metadata | UnsetType = UNSET
    timeout_ms: Positive | UnsetType = UNSET
    weight: Weight | UnsetType = UNSET


class Defaults(Closed):
    timeout_ms: Positive | UnsetType = UNSET
    weight: Weight | UnsetType = UNSET


class Retry(Closed):
    max_attempts: Positive | UnsetType = UNSET
    backoff_ms: Annotated[int, Meta(ge=100)] | UnsetType = UNSET


class Config(Closed):
    provider: Provider | UnsetType = UNSET
    defaults: Defaults | UnsetType = UNSET
    parallel: Positive | UnsetType = UNSET
    retry: Retry | UnsetType = UNSET


class Suite(Closed, kw_only=True):
    """A suite without its `test_cases`, which travel in batches."""

    schema: str | UnsetType = msgspec.field(name="$schema", default=UNSET)
    version: str
    id: Name
    name: str | UnsetType = UNSET
    description: str | UnsetType = UNSET
    tags: list[str] | UnsetType = UNSET
    graders: list[Grader] | UnsetType = UNSET
    config: Config | UnsetType = UNSET
    test_cases_file: str | UnsetType = UNSET
    metadata: Metadata | UnsetType = UNSET


class GraderResult(Closed):
    grader_id: Name
    type: str
    score: Share | None
    passed: bool
    metadata: Metadata | UnsetType = UNSET
    reason: str | UnsetType = UNSET


class ResultError(Closed):
    type: ErrorType | UnsetType = UNSET
    message: str | UnsetType = UNSET
    code: str | int | UnsetType = UNSET
    retryable: bool | UnsetType = UNSET


class Result(Closed):
    test_case_id: Name
    passed: bool
    grader_results: list[GraderResult]
    actual_output: str | UnsetType = UNSET
    metadata: Metadata | UnsetType = UNSET
    attempt: Positive | UnsetType = UNSET
    error: ResultError | UnsetType = UNSET
    completed_at: str | UnsetType = UNSET
    duration_ms: Count | UnsetType = UNSET


class RunProvider(Closed):
    model: str | UnsetType = UNSET
    api_base: str | UnsetType = UNSET
    temperature: float | UnsetType = UNSET
    max_tokens: int | UnsetType = UNSET
    extra: Metadata | UnsetType = UNSET


class Runner(Closed):
    name: str | UnsetType = UNSET
    version: str | UnsetType = UNSET


class Group(Closed):
    group_id: Name
    parent_group_id: Name | UnsetType = UNSET
    role: str | UnsetType = UNSET
    label: str | UnsetType = UNSET
    sequence: Count | UnsetType = UNSET


class GraderSummary(Struct):
    passed: int | UnsetType = UNSET
    failed: int | UnsetType = UNSET
    avg_score: float | UnsetType = UNSET


class Summary(Closed):
    total: Count | UnsetType = UNSET
    passed: Count | UnsetType = UNSET
    failed: Count | UnsetType = UNSET
    skipped: Count | UnsetType = UNSET
    pass_rate: Share | UnsetType = UNSET
    avg_score: Share | UnsetType = UNSET
    duration_ms: Count | UnsetType = UNSET
    by_grader: dict[str, GraderSummary] | UnsetType = UNSET


class ResultSet(Closed, kw_only=True):
    """A result set without its `results`, which travel in batches."""

    schema: str | UnsetType = msgspec.field(name="$schema", default=UNSET)
    version: str
    suite_id: Name
    suite_version: str | UnsetType = UNSET
    run_id: Name
    started_at: str
    completed_at: str | UnsetType = UNSET
    provider: RunProvider | UnsetType = UNSET
    runner: Runner | UnsetType = UNSET
    isolation: str | UnsetType = UNSET
    group: Group | UnsetType = UNSET
    summary: Summary | UnsetType = UNSET
    metadata: Metadata | UnsetType = UNSET

    @property
    def model(self) -> str | None:
        return (self.provider.model or None) if self.provider else None


@dataclass
class SuiteStream:
    """A suite whose cases are made or read on demand. Its metadata is complete once they have all been seen."""

    head: Suite
    batches: Callable[[], Iterable[list[TestCase]]]
    origin: str | None = None
    cases_file: Path | None = None


@dataclass
class ResultStream:
    """A result set whose results are made or read on demand. `figures` has its headline numbers."""

    head: ResultSet
    batches: Callable[[], Iterable[list[Result]]]
    origin: str | None = None
    name: str = ""
    figures: dict[str, float | None] = field(default_factory=dict)
    scores_are_outcomes: bool = False

    def results(self) -> Iterator[Result]:
        return (result for batch in self.batches() for result in batch)
