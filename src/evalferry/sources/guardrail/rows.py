"""The test cases of any labelled suite as GuardBench's rows."""

from collections.abc import Iterator

import msgspec

from evalferry.diagnostics import File, error, show, warn
from evalferry.evalport.casekeys import keys_of
from evalferry.evalport.model import Metadata, SuiteStream, TestCase
from evalferry.evalport.reserved import CONVERSATION
from evalferry.options import ImportOptions
from evalferry.sources.guardrail import keys
from evalferry.sources.guardrail.dataset import ROLES, Turn
from evalferry.sources.guardrail.labels import Labeller
from evalferry.sources.guardrail.suites import EMPTY_ID


def original_id(case_id: str, metadata: Metadata | None) -> str:
    return "" if case_id == EMPTY_ID and metadata and metadata.get(keys.ORIGINAL_ID) == "" else case_id


class RowMaker:
    def __init__(self, options: ImportOptions, file: File) -> None:
        self._options, self._file = options, file
        self._labeller = Labeller(options, file)
        self._position = -1
        self._has_plain_turns = self._has_other_roles = False

    def dataset_rows(self, suite: SuiteStream) -> Iterator[list[Metadata]]:
        """The suite's rows, in batches. At the end it warns of what GuardBench's files cannot hold."""
        left: dict[str, None] = {}
        for cases in suite.batches():
            yield self.rows(cases)
            for case in cases:
                if case.tags or (case.metadata and keys.DATASET not in case.metadata):
                    left |= dict.fromkeys(keys_of(case.metadata, keys.GUARDBENCH) + ["tags"] * bool(case.tags))
        self.finish()
        left.pop(self._options.label_from or "", None)
        if left:
            warn(
                "LEFT_BEHIND",
                f"the dataset does not carry the cases' {', '.join(map(show, list(left)[:8]))}",
                self._file,
            )

    def finish(self) -> None:
        self._labeller.warn_of_unused_values()
        if self._options.roles and not self._has_plain_turns:
            warn("NO_EFFECT", "--roles changes nothing here: no input is a list of strings without roles", self._file)
        if self._options.system_turns and not self._has_other_roles:
            warn(
                "NO_EFFECT", "--system-turns changes nothing here: all turns are a user's or an assistant's", self._file
            )

    def rows(self, cases: list[TestCase]) -> list[Metadata]:
        rows = []
        for case, label in zip(cases, self._labeller.plain_labels(cases), strict=True):
            self._position += 1
            turns = None if label is None else _plain_turns(case)
            rows.append({"id": case.id, "label": label, "conversation": turns} if turns else self._row(case))
        return rows

    def _row(self, case: TestCase) -> Metadata:
        metadata = case.metadata or {}
        row = {
            "id": original_id(case.id, metadata),
            "label": self._labeller.label(case, self._position),
            "conversation": self._turns(case, metadata.get(CONVERSATION)),
        }
        if case.context or case.retrieval_context:
            self._warn("CONTEXT_DROPPED", case, "a guardrail gets the turns alone, without the case's context")
        extra = metadata.get(keys.SAMPLE_EXTRA)
        return row | {key: value for key, value in extra.items() if key not in row} if isinstance(extra, dict) else row

    def _turns(self, case: TestCase, conversation: object) -> list[Metadata]:
        texts = [case.input] if isinstance(case.input, str) else case.input
        if conversation is None:
            self._has_plain_turns |= len(texts) > 1
            if len(texts) > 1 and self._options.roles is None:
                remedy = "say so with --roles user, or choose --roles alternate"
                self._warn(
                    "ROLES_GUESSED", case, f"its {len(texts)} strings have no roles and become user turns; {remedy}"
                )
            roles = ROLES if self._options.roles == "alternate" else ROLES[:1]
            return [{"role": roles[index % len(roles)], "content": text} for index, text in enumerate(texts)]
        if isinstance(conversation, list) and conversation and isinstance(conversation[0], Turn):  # never written out
            conversation = msgspec.to_builtins(conversation)
        if not isinstance(conversation, list) or not all(map(_is_turn, conversation)):
            message = (
                f"case {show(case.id)}: its conversation is not a list of turns, each with a role and text content"
            )
            raise error("INVALID_TURN", message, self._file)
        if texts[-1] and not any(turn["content"] and turn["content"] in texts[-1] for turn in reversed(conversation)):
            self._warn(
                "INPUT_DROPPED", case, "its input is not among the turns of metadata.conversation, which are used"
            )
        turns = [kept for turn in conversation if (kept := turn if turn["role"] in ROLES else self._recast(turn, case))]
        if conversation and not turns:
            raise error("INVALID_TURN", f"case {show(case.id)} has no turn left once those are dropped", self._file)
        return turns

    def _recast(self, turn: Metadata, case: TestCase) -> Metadata | None:
        role = turn["role"]
        if role.strip().lower() in ROLES:
            self._warn("ROLE_SPELLING", case, f"the role {show(role)} is read as {show(role.strip().lower())}")
            return turn | {"role": role.strip().lower()}
        self._has_other_roles = True
        if self._options.system_turns is None:
            message = (
                f"case {show(case.id)} has a {show(role)} turn, which GuardBench refuses. "
                "Leave such turns out with --system-turns drop, or keep their text with --system-turns user"
            )
            raise error("SYSTEM_TURN", message, self._file)
        return turn | {"role": "user"} if self._options.system_turns == "user" else None

    def _warn(self, code: str, case: TestCase, message: str) -> None:
        warn(code, f"case {show(case.id)}: {message}", self._file, path=f"$.test_cases[{self._position}]")


def _plain_turns(case: TestCase) -> list[Metadata] | None:
    """The turns of the usual case, whose row has nothing to mend, to add or to warn of. None for any other."""
    metadata, text = case.metadata, case.input
    if not metadata or keys.SAMPLE_EXTRA in metadata or case.id == EMPTY_ID or case.context or case.retrieval_context:
        return None
    turns = metadata.get(CONVERSATION)
    if turns is None:
        return [{"role": "user", "content": text}] if type(text) is str else None
    if not (type(turns) is list and turns):
        return None
    for turn in turns:
        if not (type(turn) is dict and turn.get("role") in ROLES and type(turn.get("content")) is str):
            return None
    return turns if turns[-1]["content"] == (text if type(text) is str else text[-1]) else None


def _is_turn(turn: object) -> bool:
    return isinstance(turn, dict) and isinstance(turn.get("role"), str) and isinstance(turn.get("content"), str)
