"""How much of the users' text a page holds. Whatever is cut says so, and the statistics never depend on it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from evalferry.model.cases import Prompt
from evalferry.model.runs import Evidence

Item = TypeVar("Item")
_LENGTHS = (4000, 1200, 400, 120)
_MOST_TURNS = 40
_MOST_REMARKS = 400
_REASONS_FOR_ALL = 25  # with more remarks than this in a trial, the untroubled ones lose their reasons
_WORD = re.compile(r"\w[\w'\u2019-]*")
_NAME_LENGTH = 140


def encoded(value: object) -> str:
    """As JSON that can stand inside a script element."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


@dataclass
class Clipper:
    """Without `text`, no prompt, output or reason is let through."""

    text: bool
    length: int

    def clip(self, text: str | None, parts: int = 1) -> Any:
        """A text that is cut becomes its start, the number of characters left out, and their words, to be searched."""
        if not self.text or text is None:
            return None
        kept = max(self.length // parts, 100)
        if len(text) <= kept:
            return text
        distinct = dict.fromkeys(_WORD.findall(text[max(0, kept - 40) :][:200_000]))
        words = " ".join([word for word in distinct if len(word) < 60])
        is_whole = len(words) <= self.length and len(text) <= 200_000
        return [text[:kept], len(text) - kept, words if is_whole else words[: self.length // 2], is_whole]

    def prompt(self, prompt: Prompt | None) -> dict[str, Any]:
        if prompt is None or not self.text:
            return {}
        turns, earlier = prompt.turns[-_MOST_TURNS:], prompt.turns[:-_MOST_TURNS]
        shown = [[role, self.clip(said, min(len(turns), 8))] for role, said in turns]
        if earlier:
            shown.insert(0, [f"{len(earlier):,} earlier turns", self.clip(" ".join(said for _, said in earlier), 40)])
        return {"turns": shown} | ({"expected": self.clip(prompt.expected)} if prompt.expected else {})

    def evidence(self, evidence: Evidence | None) -> dict[str, Any]:
        if evidence is None:
            return {}
        remarks, calm = evidence.remarks, ("clear", "passed")
        order = sorted(range(len(remarks)), key=lambda at: remarks[at].outcome in calm)
        with_reason = set(order[:_REASONS_FOR_ALL]) | {len(remarks) - 1}
        shown = [
            [*remarks[at][:3], self.clip(remarks[at].reason) if at in with_reason or not remarks[at].reason else False]
            for at in sorted(order[:_MOST_REMARKS])
        ]
        found = {"remarks": shown, "output": self.clip(evidence.output), "more": len(remarks) - len(shown)}
        return {name: value for name, value in found.items() if value}


def fitting(
    items: Sequence[Item], urgent: int, made: Callable[[Item, Clipper], Any], size: int, text: bool
) -> list[Any]:
    """As many of the first items as fit. Texts get shorter before any of the `urgent` first ones is left out."""
    taken: list[Any] = []
    for length in _LENGTHS:
        clipper, left, before, taken = Clipper(text, length), size, len(taken), []
        for item in items:
            one = made(item, clipper)
            bare = msgspec.json.encode(one)
            if (left := left - len(bare) - 5 * bare.count(b"<") - 1) < 0:
                break
            taken.append(one)
        if len(taken) >= urgent or not text or (len(taken) == before and length < _LENGTHS[1]):
            break
    return taken


def _shared_start(one: str, other: str) -> int:
    return next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), min(len(one), len(other))
    )


def distinct_names(prompts: Mapping[str, str]) -> dict[str, str]:
    """Each prompt in a line, from where it parts from the one most like it, so that a shared preamble is skipped."""
    flat = {name: " ".join(prompt.split()) for name, prompt in prompts.items()}
    ordered = sorted(flat, key=flat.__getitem__)
    names = {}
    for at, name in enumerate(ordered):
        neighbours: Iterable[str] = ordered[max(at - 1, 0) : at] + ordered[at + 1 : at + 2]
        shared = max((_shared_start(flat[name], flat[other]) for other in neighbours), default=0)
        start = flat[name].rfind(" ", 0, shared - 30) + 1 if shared > _NAME_LENGTH // 2 else 0
        rest = flat[name][start:]
        names[name] = ("\u2026" if start else "") + (
            rest if len(rest) <= _NAME_LENGTH else f"{rest[:_NAME_LENGTH]}\u2026"
        )
    return names
