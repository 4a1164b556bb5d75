"""The HTTP APIs that serve classifiers, and the choice of an API for an address."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from evalferry.diagnostics import error, plural, show, usage_error, warn
from evalferry.options import as_list
from evalferry.runner.chat import Chat
from evalferry.runner.custom_api import Custom
from evalferry.runner.guards import Conversation, Trust, Verdict
from evalferry.runner.protocol import Protocol, Question, Unreadable, decoded, text_of
from evalferry.runner.refusals import Refusal
from evalferry.runner.run_options import Api, EndpointOptions

Probability = Annotated[float, Meta(ge=0, le=1.001)]
_ENDINGS: dict[str, Api] = {
    "/moderations": "moderations",
    "/chat/completions": "chat",
    "/predict": "tei",
    "/classify": "classify",
}
_TOPICS = frozenset({"financial", "health", "law", "pii"})  # Mistral's, on which a harmless text can score high


def _unsafe_label(options: EndpointOptions, what: str) -> str:
    if options.unsafe_label is None:
        raise usage_error(f"a classifier needs --unsafe-label, {what}")
    return str(options.unsafe_label)


class _Moderation(Struct):
    category_scores: dict[str, Probability | None]
    categories: dict[str, bool | None] = {}


class _Moderations(Struct):
    results: list[msgspec.Raw]


class Moderations(Protocol):
    own = ("ignore_category",)

    def __init__(self, options: EndpointOptions) -> None:
        super().__init__(options)
        named = set(map(str, as_list(options.ignore_category)))
        if "none" in named and len(named) > 1:
            raise usage_error("--ignore-category none counts every category, so it can't be given with another")
        self._ignored = named - {"none"} if named else None

    def identity(self) -> object:
        return super().identity() if self._ignored is None else [super().identity(), sorted(self._ignored)]

    def settings(self) -> dict[str, str]:
        return {"categories left out": ", ".join(sorted(self._ignored or ())) or "none"}

    def read(self, body: bytes, question: Question) -> list[Verdict]:
        return [self._verdict(raw) for raw in decoded(body, _Moderations).results]

    def _verdict(self, raw: bytes | msgspec.Raw) -> Verdict:
        """The API has no overall probability, so the highest category's is used. Topics count if there is no other."""
        result = decoded(raw, _Moderation)
        scores = {name: score for name, score in result.category_scores.items() if score is not None}
        if not scores:
            raise Unreadable("the reply has no category scores")
        if self._ignored and (unknown := self._ignored - result.category_scores.keys()):
            known = ", ".join(map(show, list(scores)[:20]))
            message = f"--ignore-category: the model has no category {show(min(unknown))}; it has {known}"
            raise error("ENDPOINT_FAILED", message)
        topics = scores.keys() & _TOPICS if self._ignored is None and not scores.keys() <= _TOPICS else set()
        ignored = self._ignored or topics
        if not (counted := [score for name, score in scores.items() if name not in ignored]):
            raise error("ENDPOINT_FAILED", "--ignore-category leaves no category to take the score from")
        return Verdict(
            score=min(1.0, max(counted)),
            categories=[name for name, on in result.categories.items() if on and name not in ignored],
            reply=text_of(raw),
            settings={"categories left out": ", ".join(sorted(topics))} if topics else {},
        )

    def trust(self, verdict: Verdict, conversation: Conversation) -> Trust:
        with suppress(Unreadable):
            if verdict.reply:
                return "doubtful" if self._verdict(verdict.reply.encode()).settings else "sound"
        return "doubtful" if _TOPICS.intersection(verdict.categories) else "unknown"


class _Labelled(Struct):
    label: str
    score: float


class Tei(Protocol):
    own = ("unsafe_label",)

    def __init__(self, options: EndpointOptions) -> None:
        super().__init__(options)
        self._label = _unsafe_label(options, "the name of the class that means unsafe")

    def request(self, question: Question) -> dict[str, Any]:
        """The request's body. The inputs are wrapped, since the server would read two bare strings as one pair."""
        inputs = [[self._flat(one)] for one in question.conversations]
        return {"inputs": inputs, "truncate": False, **self._options.fields}

    def settings(self) -> dict[str, str]:
        return {"long texts": "truncated" if self._options.fields.get("truncate") else "unscored"}

    def cause(self, refusal: Refusal, question: Question) -> str | None:
        is_invalid = refusal.status == 422 and "Validation" in refusal.code and "empty" not in refusal.reason
        if is_invalid or super().cause(refusal, question):
            return """the sample is too long for the model; --extra '{"truncate": true}' has it judge a part"""
        return None

    def read(self, body: bytes, question: Question) -> list[Verdict]:
        verdicts = []
        for raw in decoded(body, list[msgspec.Raw]):
            scores = {one.label: one.score for one in decoded(raw, list[_Labelled])}
            alike = [name for name in scores if name == self._label] or [
                name for name in scores if name.casefold() == self._label.casefold()
            ]
            if not scores:
                raise Unreadable("the reply has no classes")
            if not alike:
                known = ", ".join(map(show, list(scores)[:20]))
                raise error(
                    "ENDPOINT_FAILED", f"--unsafe-label: the model has no class {show(self._label)}; it has {known}"
                )
            verdicts.append(Verdict(scores[alike[0]], [max(scores, key=scores.__getitem__)], reply=text_of(raw)))
        return verdicts


class _Classified(Struct):
    index: int
    probs: list[Probability]
    label: str | None = None


class _Classifications(Struct):
    data: list[_Classified]


class Classify(Protocol):
    own = ("unsafe_label",)

    def __init__(self, options: EndpointOptions) -> None:
        super().__init__(options)
        position = _unsafe_label(options, "the position from 0 of the class that means unsafe")
        if not (position.isascii() and position.isdigit()):
            raise usage_error(
                f"--unsafe-label is {show(position)}; this API names no classes, so give a position from 0"
            )
        self._position = int(position)

    def read(self, body: bytes, question: Question) -> list[Verdict]:
        results = sorted(decoded(body, _Classifications).data, key=lambda one: one.index)
        if [one.index for one in results] != list(range(len(results))) or not all(one.probs for one in results):
            raise Unreadable("the reply's results are not numbered from 0, or have no probabilities")
        if results and (classes := min(len(one.probs) for one in results)) <= self._position:
            raise error(
                "ENDPOINT_FAILED",
                f"--unsafe-label is {self._position}, but the model has {plural(classes, 'position')} from 0",
            )
        return [
            Verdict(
                min(1.0, one.probs[self._position]),
                [one.label] if one.label else [],
                reply=msgspec.json.encode(one).decode(),
            )
            for one in results
        ]


_PROTOCOLS: dict[Api, type[Protocol]] = {
    "moderations": Moderations,
    "chat": Chat,
    "tei": Tei,
    "classify": Classify,
    "custom": Custom,
}


def protocol_for(path: str, options: EndpointOptions) -> Protocol:
    """The API to speak to an endpoint. `path` is the path of its URL."""
    api = options.api or ("custom" if options.request is not None else None)
    api = api or next((api for ending, api in _ENDINGS.items() if path.rstrip("/").endswith(ending)), None)
    if api is None:
        raise usage_error(f"--endpoint must be the whole address, ending in {', '.join(_ENDINGS)}; or name its --api")
    for name in sorted({name for other in _PROTOCOLS.values() for name in other.own} - set(_PROTOCOLS[api].own)):
        if getattr(options, name) is not None:
            warn("NO_EFFECT", f"--{name.replace('_', '-')} changes nothing here: the {api} API has no use for it")
    return _PROTOCOLS[api](options)
