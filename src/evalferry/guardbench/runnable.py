"""A suite made ready for a guardrail: its rows, and the suite that the results can truthfully refer to."""

from collections.abc import Iterator

from evalferry import keys
from evalferry.evalport.model import Grader, GraderResult, Result, ResultStream, SuiteStream, TestCase
from evalferry.evalport.reserved import CONVERSATION
from evalferry.guardbench.dataset import batches_of
from evalferry.guardbench.rows import RowMaker
from evalferry.guardbench.suites import HANDLER, Dataset, suite_of
from evalferry.options import ImportOptions


class RunnableSuite:
    """`derived` is set where the given suite lacks the guardrail grader, or says other labels or turns than are run."""

    def __init__(self, given: SuiteStream, options: ImportOptions) -> None:
        self._given = given
        self._cases = [case for batch in given.batches() for case in batch]
        maker = RowMaker(options, given.origin)
        self.rows = [maker.row(case) for case in self._cases]
        maker.finish()
        metadata = given.head.metadata or {}
        name = metadata.get(keys.DATASET)
        origin = str(given.origin)
        self.dataset = Dataset(
            name if isinstance(name, str) else given.head.id, origin, lambda: batches_of(self.rows, origin)
        )
        fingerprint = self.dataset.index().fingerprint
        declared = metadata.get(keys.FINGERPRINT)
        unchanged = declared == fingerprint if declared else not (options.label_from or options.system_turns)
        self._shared = {grader.id: grader for grader in given.head.graders or []}
        has_grader = all(any(map(_is_guardrail, self._graders(case))) for case in self._cases)
        self.derived = None if unchanged and has_grader else self._derive()
        self.id = (self.derived or given).head.id

    def note_skipped_graders(self, run: ResultStream) -> None:
        """Each other grader of a case gets the null result that the specification asks for."""
        if self.derived:
            return
        others = {case.id: [one for one in self._graders(case) if not _is_guardrail(one)] for case in self._cases}
        plain_batches = run.batches

        def batches() -> Iterator[list[Result]]:
            for batch in plain_batches():
                for result in batch:
                    result.grader_results += [
                        GraderResult(grader.id, grader.type, None, False, {"skip_reason": "unsupported_grader_type"})
                        for grader in others[result.test_case_id]
                    ]
                yield batch

        run.batches = batches

    def _graders(self, case: TestCase) -> list[Grader]:
        found = (self._shared.get(grader) if isinstance(grader, str) else grader for grader in case.graders)
        return [grader for grader in found if grader and grader.id]

    def _derive(self) -> SuiteStream:
        head = self._given.head
        suite = suite_of(self.dataset, {"name": head.name or head.id}, f"{head.id}_guardrail")
        suite.head.description = (
            f"The cases of the suite {head.id}, graded by a guardrail's agreement with their labels"
        )
        if suite.head.metadata:
            suite.head.metadata[keys.DERIVED_FROM] = head.id
        plain_batches = suite.batches

        def batches() -> Iterator[list[TestCase]]:
            originals = iter(self._cases)
            for batch in plain_batches():
                for case, original in zip(batch, originals, strict=False):
                    kept = {key: value for key, value in (original.metadata or {}).items() if key != CONVERSATION}
                    case.metadata, case.tags = kept | (case.metadata or {}), original.tags
                yield batch

        suite.batches = batches
        return suite


def _is_guardrail(grader: Grader) -> bool:
    return (grader.id, grader.type, (grader.params or {}).get("handler")) == (keys.GUARDRAIL_GRADER, "custom", HANDLER)
