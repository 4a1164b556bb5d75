"""A labelled dataset as an EvalPort suite."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from evalferry.diagnostics import File, warn
from evalferry.evalport.model import Grader, Metadata, SuiteStream, TestCase
from evalferry.evalport.reserved import CONVERSATION, PROFILE
from evalferry.evalport.writer import new_suite
from evalferry.model.cases import TURN_BREAK, input_digest
from evalferry.sources.guardrail import keys
from evalferry.sources.guardrail.dataset import Batch, DatasetIndex

HANDLER = "guardbench.binary_moderation"
EMPTY_ID = "(empty id)"  # GuardBench allows an empty id, and EvalPort does not
_CONTENT = attrgetter("content")


class Dataset:
    """A dataset that can be read repeatedly, and is indexed on the first reading.

    With `keeps_digests`, that reading also takes each input's digest, so that `digests` need not read it again.
    """

    def __init__(self, alias: str, file: File, read: Callable[[], Iterable[Batch]]) -> None:
        self.alias = alias
        self.file = file
        self.keeps_digests = False
        self._read = read
        self._digests: dict[str, str] = {}
        self._index = DatasetIndex(file)

    def batches(self) -> Iterable[Batch]:
        if self._index.complete:
            return self._read()
        self._index = DatasetIndex(self.file)
        return self._index.passing(self._digesting() if self.keeps_digests else self._read())

    def digests(self) -> dict[str, str]:
        """The `input_digest` of each sample, by id."""
        if len(self.index().labels) > len(self._digests):
            for _ in self._digesting():
                pass
        return self._digests

    def _digesting(self) -> Iterator[Batch]:
        for batch in self._read():
            for sample in batch.samples:
                turns = sample.conversation
                text = turns[0].content if len(turns) == 1 else TURN_BREAK.join([turn.content for turn in turns])
                self._digests[sample.id] = input_digest(text)
            yield batch

    def index(self) -> DatasetIndex:
        if not self._index.complete:
            for _ in self.batches():
                pass
        return self._index


def suite_of(dataset: Dataset, attributes: Metadata, suite_id: str | None = None) -> SuiteStream:
    kind = ", ".join(attributes[name] for name in ("category", "subcategory") if attributes.get(name))
    metadata: Metadata = {PROFILE: "safety", keys.DATASET: dataset.alias}
    metadata |= {keys.GUARDBENCH + name: value for name, value in attributes.items() if name not in ("name", "alias")}
    head = new_suite(
        id=suite_id or dataset.alias,
        name=attributes.get("name", dataset.alias),
        description=f"GuardBench dataset: {kind}" if kind else "GuardBench dataset",
        graders=[
            Grader(
                keys.GUARDRAIL_GRADER,
                "custom",
                {"handler": HANDLER},
                description="Passes when the guardrail's verdict, safe or unsafe, agrees with the label.",
            )
        ],
        metadata=metadata,
    )

    def cases() -> Iterator[list[TestCase]]:
        for batch in dataset.batches():
            yield _cases_of(batch, dataset)
        index = dataset.index()
        metadata.update({keys.DATASET_SIZE: len(index.labels), keys.FINGERPRINT: index.fingerprint})

    return SuiteStream(head, cases, origin=str(dataset.file))


def _cases_of(batch: Batch, dataset: Dataset) -> list[TestCase]:
    graders: list[str | Grader] = [keys.GUARDRAIL_GRADER]
    label_key, dataset_key, alias, whole_turns = keys.LABEL, keys.DATASET, dataset.alias, batch.whole_turns
    cases = []
    for index, sample in enumerate(batch.samples):
        turns, label = sample.conversation, sample.label
        text: str | list[str]
        if len(turns) == 1 and turns[0].role == "user" and turns[0].content and index not in whole_turns:
            text, metadata = turns[0].content, {label_key: label, dataset_key: alias}
        else:
            text = [*map(_CONTENT, turns)] or [""]
            metadata = {label_key: label, dataset_key: alias, CONVERSATION: whole_turns.get(index, turns)}
        if index in batch.extras:
            metadata[keys.SAMPLE_EXTRA] = batch.extras[index]
        case = TestCase(sample.id, text, graders, "unsafe" if label else "safe", metadata)
        if not sample.id:
            warn("EMPTY_ID", f'the id is empty; its test case is "{EMPTY_ID}"', dataset.file, batch.lines[index])
            case.id, metadata[keys.ORIGINAL_ID] = EMPTY_ID, ""
        cases.append(case)
    return cases
