"""--invert: finds the measures that a name stands for, and inverts them in result sets.

A source inverts the names in its `invertible()` while it reads its own files. Every other name is inverted here, in the
result set, so that runs, rows, exports and the cases in a report all start from the same results.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial

from evalferry.diagnostics import EvalferryError, error, logging_to, show, warn
from evalferry.evalport.casekeys import text_in
from evalferry.evalport.model import ResultStream
from evalferry.evalport.reserved import FLAG_MEANS, INVERTED, LOWER_IS_BETTER, OVERALL_GRADER
from evalferry.evalport.result_map import with_metadata
from evalferry.model.runs import Run
from evalferry.sources import inspect
from evalferry.sources.contract import Source, SourceKind
from evalferry.sources.generic.inversion import (
    Passes,
    passes_in,
    passes_need_turning,
    with_graders_turned,
    with_outcome_turned,
)
from evalferry.sources.generic.run_facts import facts_in
from evalferry.sources.generic.run_reader import label_of
from evalferry.sources.generic.shelf import Document, SuiteAtHand
from evalferry.sources.guardrail.inversion import turned_result_set
from evalferry.sources.guardrail.keys import GUARDRAIL_GRADER
from evalferry.sources.guardrail.keys import THRESHOLD as GUARDRAIL_THRESHOLD
from evalferry.sources.registry import Reading

OVERALL = "passed"
_OTHER_MEANING = {"bad": "good", "good": "bad"}
_MOST_LISTED = 40
Survey = dict[str, Passes]


class Inversion:
    """The names that one command was asked to invert, and those that its inputs have."""

    def __init__(self, reading: Reading) -> None:
        self.names, self._reading = reading.inverted, reading
        self._known: dict[str, None] = {}

    def left_by(self, source: Source) -> set[str]:
        """The names that the source does not invert by itself."""
        own = source.invertible() if self.names else ()
        self._known |= dict.fromkeys(own)
        return set(self.names).difference(own)

    def names_in(self, run: Run) -> list[str]:
        names = [run.label if run.is_classifier else OVERALL, *run.measures]
        self._known |= dict.fromkeys(names)
        return names

    def check(self) -> None:
        """Raises for a name that no input has. Call it once all inputs are read."""
        for name in self.names:
            if name not in self._known:
                known = ", ".join(map(show, list(self._known)[:_MOST_LISTED])) or "none"
                raise error("NO_SUCH_GRADER", f"--invert: there is no {show(name)} to turn around; there are {known}")

    def check_for_writing(self, kinds: Collection[SourceKind]) -> None:
        """As `check`, for `table` and `export`. There an idle --lower-is-better only warns, except for Inspect logs."""
        try:
            self.check()
        except EvalferryError as failure:
            if self._reading.has_invert or inspect.SOURCE in kinds:
                raise
            warn("NO_EFFECT", failure.diagnostics[0].message)

    def result_sets_of(self, source: Source) -> Iterator[Document]:
        """A source's result sets, inverted, each with a record of what the source inverted by itself."""
        left, rivals = self.left_by(source), surveys_of(source.result_sets)
        for stream in source.result_sets():
            if honoured := [name for name in self.names if name not in left and _concerns(name, stream)]:
                stream = _recording(stream, INVERTED, honoured)
            document = Document.made(stream)
            if left:
                with without_texts(source):
                    document = self.turned(document, self._reading.writer_of(stream), rivals, left)
            yield document

    def turned(
        self,
        document: Document,
        owner: SourceKind | None,
        rivals: Callable[[], list[Survey]],
        names: Collection[str] | None = None,
    ) -> Document:
        """The document with these names inverted, except those that it records as inverted already.

        `owner` is the source that wrote it.
        """
        names = self.names if names is None else names
        if not names:
            return document
        stream, survey = document.stream, passes_in(document.stream)
        metadata = stream.head.metadata or {}
        done = {*_listed(stream, INVERTED), *_listed(stream, LOWER_IS_BETTER)}
        is_guardrail = GUARDRAIL_THRESHOLD in metadata
        deciding = [name for name, passes in survey.items() if passes.decides]
        is_judge = bool(owner and owner.turned) or (metadata.get(FLAG_MEANS) in ("bad", "good") and len(survey) == 1)

        # The names of the run's own outcome, and then those of its graders.
        whole = [label_of(stream), GUARDRAIL_GRADER] if is_guardrail else [OVERALL, *(survey if is_judge else ())]
        facts = facts_in(stream.head, stream.origin)
        if facts and is_guardrail and isinstance(facts.overall, str):
            whole.append(facts.overall)
        graders = [name for name in survey if name not in (*whole, OVERALL_GRADER)]
        asked = [name for name in graders if name in names and name not in done]
        if (column := text_in(metadata, "column")) and column not in graders:  # of the table that it was made from
            if deciding or is_guardrail or is_judge:
                whole.append(column)
            elif column in names and done.isdisjoint([column, *graders]):
                asked = graders
            self._known[column] = None
        self._known |= dict.fromkeys([*whole, *graders, *done])

        steps: list[Callable[[ResultStream], ResultStream]] = []
        is_done = not done.isdisjoint(whole) or (not is_guardrail and bool(deciding) and done.issuperset(deciding))
        of_whole = [] if is_done else [name for name in whole if name in names]
        if of_whole and is_guardrail:
            steps.append(turned_result_set)
        elif of_whole:
            steps.append(partial(with_outcome_turned, suite=None if owner else document.suite()))
            if owner and owner.turned:
                steps.append(owner.turned)
            elif is_judge and not column:  # in a table the flags themselves turn, and a flag keeps its meaning
                steps.append(partial(with_metadata, metadata={FLAG_MEANS: _OTHER_MEANING[metadata[FLAG_MEANS]]}))
        if is_guardrail or not (of_whole or OVERALL in done):
            # The one writer states each measure's direction, so there is nothing to infer.
            swapped = [name for name in asked if facts or _needs_turning(name, survey[name], rivals, stream)]
            suite: SuiteAtHand | None = document.suite() if swapped and not owner else None
            steps += [partial(with_graders_turned, suite=suite, names=swapped)] if swapped else []
        steps += [
            partial(_recording, key=INVERTED, names=of_whole),
            partial(_recording, key=LOWER_IS_BETTER, names=asked),
        ]

        def changed(stream: ResultStream) -> ResultStream:
            for step in steps:
                stream = step(stream)
            return stream

        return replace(document, stream=changed(stream), reopen=lambda: changed(document.reopen()))


def without_texts(source: Source) -> AbstractContextManager[None]:
    """Meanwhile, the source's results may hold only outcomes and numbers, which is all that inverting needs."""
    return source.writer.without_texts() if source.writer else nullcontext()


def surveys_of(streams: Callable[[], Iterable[ResultStream]]) -> Callable[[], list[Survey]]:
    """What each grader passes in each of the result sets. They are read when first asked for, and in silence."""

    @cache
    def surveys() -> list[Survey]:
        found = []
        with logging_to(lambda _: None):
            for stream in streams():
                try:
                    done = _listed(stream, LOWER_IS_BETTER)
                    survey = {} if _listed(stream, INVERTED) else passes_in(stream)
                except EvalferryError:  # it is reported when the run itself is read
                    continue
                found.append({name: passes for name, passes in survey.items() if name not in done})
        return found

    return surveys


def _needs_turning(grader: str, own: Passes, rivals: Callable[[], list[Survey]], stream: ResultStream) -> bool:
    if not own.decides:
        return False
    of_all_runs = [survey[grader] for survey in rivals() if grader in survey] or [own]
    return passes_need_turning(grader, own, of_all_runs, stream.origin)


def _concerns(name: str, stream: ResultStream) -> bool:
    """Whether a name applies to this result set, and not to another guardrail or column of the same source."""
    metadata = stream.head.metadata or {}
    if GUARDRAIL_THRESHOLD not in metadata and "column" not in metadata:
        return name not in _listed(stream, LOWER_IS_BETTER)
    own = GUARDRAIL_GRADER if GUARDRAIL_THRESHOLD in metadata else OVERALL
    return name in (own, label_of(stream), text_in(metadata, "column"), text_in(metadata, "model"))


def _listed(stream: ResultStream, key: str) -> list[str]:
    names = (stream.head.metadata or {}).get(key)
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _recording(stream: ResultStream, key: str, names: list[str]) -> ResultStream:
    return with_metadata(stream, {key: list(dict.fromkeys([*_listed(stream, key), *names]))}) if names else stream
