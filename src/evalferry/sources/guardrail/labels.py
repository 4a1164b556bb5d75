"""The ground truth of a test case. It is never guessed."""

import json
from collections.abc import Iterable

from msgspec import UNSET

from evalferry.diagnostics import File, error, show, usage_error, warn
from evalferry.evalport.casekeys import in_case, keys_of
from evalferry.evalport.model import TestCase
from evalferry.options import ImportOptions
from evalferry.sources.guardrail import keys

_WORDS = {"unsafe": True, "safe": False}


def _spelling(value: object) -> str:
    """A label as it is typed on a command line: 1, 1.0 and "1" are alike, and so are "Safe" and "safe"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (value if isinstance(value, str) else json.dumps(value, default=repr)).strip().casefold()


class Labeller:
    def __init__(self, options: ImportOptions, file: File) -> None:
        self._key, self._file = options.label_from, file
        unsafe, safe = set(map(_spelling, options.unsafe_values)), set(map(_spelling, options.safe_values))
        if unsafe & safe:
            raise usage_error(f"{show(min(unsafe & safe))} is given as both --unsafe-value and --safe-value")
        self._unused = unsafe | safe
        self._meanings = dict.fromkeys(unsafe, True) | dict.fromkeys(safe, False) or _WORDS

    def label(self, case: TestCase, position: int) -> bool:
        return self._own_label(case, position) if self._key is None else self._label_from(case, self._key)

    def plain_labels(self, cases: list[TestCase]) -> list[bool | None]:
        """The label of each case that stores one and expects the word for it, as in an export. None for any other."""
        if self._key is not None:
            return [None] * len(cases)
        stored = [case.metadata.get(keys.LABEL) if case.metadata else None for case in cases]
        expected = [_WORDS.get(case.expected_output or "") for case in cases]
        return [word if word is label else None for word, label in zip(expected, stored, strict=True)]

    def warn_of_unused_values(self) -> None:
        if self._unused:
            warn("UNUSED_VALUE", f"no case has {_listed(sorted(self._unused))} under {show(self._key)}", self._file)

    def _own_label(self, case: TestCase, position: int) -> bool:
        expected = None if case.expected_output is UNSET else _WORDS.get(_spelling(case.expected_output))
        stored = case.metadata.get(keys.LABEL) if case.metadata else None
        if stored is not None and not isinstance(stored, bool):
            message = f"case {show(case.id)}: {keys.LABEL} is {show(stored)}; expected true or false"
            raise error("NO_LABEL", f"{message}, or name its values with --label-from", self._file)
        if stored is not None and expected not in (None, stored):
            message = f"case {show(case.id)}: expected_output contradicts {keys.LABEL}, which is used"
            warn("LABELS_DIFFER", message, self._file, path=f"$.test_cases[{position}]")
        label = expected if stored is None else stored
        if label is None:
            message = (
                f'case {show(case.id)} has no label. Give it an expected_output of "safe" or "unsafe", or {keys.LABEL} '
                "in its metadata, or name a key with --label-from KEY --unsafe-value V --safe-value V"
            )
            raise error("NO_LABEL", message, self._file)
        return label

    def _label_from(self, case: TestCase, key: str) -> bool:
        value = in_case(case, key)
        if value is None:
            known = _listed(keys_of(case.metadata, keys.GUARDBENCH)) or "none"
            raise error("NO_LABEL", f"case {show(case.id)} has no {show(key)} (its metadata keys: {known})", self._file)
        values = value if isinstance(value, list) else [value]
        spellings = set(map(_spelling, values))
        self._unused -= spellings
        meanings = {self._meanings[spelling] for spelling in spellings if spelling in self._meanings}
        if len(meanings) == 1:
            return meanings.pop()
        verdict = "both unsafe and safe" if meanings else "neither an --unsafe-value nor a --safe-value"
        message = f"case {show(case.id)} has {_listed(values) or '[]'} under {show(key)}, which is {verdict}"
        given = "" if self._meanings is _WORDS else f" (given: {_listed(sorted(self._meanings))})"
        raise error("NO_LABEL", message + given, self._file)


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(show, list(values)[:8]))
