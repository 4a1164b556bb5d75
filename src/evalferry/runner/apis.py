"""The HTTP APIs that serve guardrails: what each is sent, and how its answer is read."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from evalferry.diagnostics import error, plural, show, usage_error, warn
from evalferry.files.jsontext import decode
from evalferry.runner.guards import Conversation, Failure, Verdict
from evalferry.runner.replies import ReplyReader, Token, usual_form
from evalferry.runner.run_options import Api, EndpointOptions

Shape = TypeVar("Shape")
Probability = Annotated[float, Meta(ge=0, le=1.001)]
_ENDINGS: dict[str, Api] = {
    "/moderations": "moderations",
    "/chat/completions": "chat",
    "/predict": "tei",
    "/classify": "classify",
}


class Unreadable(Exception):
    """Raised if a whole reply cannot be read. The message quotes nothing from the reply."""


class Protocol(ABC):
    """The base of the guardrail APIs. `own` are the options that only this API takes."""

    most_inputs = 32
    own: tuple[str, ...] = ()

    def __init__(self, options: EndpointOptions) -> None:
        self._options = options
        self._model = {"model": options.model} if options.model else {}

    def request(self, conversations: list[Conversation]) -> dict[str, Any]:
        """The body of a request. Most APIs take a list of texts under "input"."""
        return {**self._model, "input": list(map(self._flat, conversations)), **self._options.fields}

    @abstractmethod
    def read(self, body: bytes) -> list[Verdict]: ...

    def identity(self) -> object:
        """The settings that affect a request, or how its reply is read."""
        return [
            self.request([[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]]),
            self._options.unsafe_label,
        ]

    def gives_way(self, said: str) -> bool:
        """Adapts the request to the server's refusal if it can, and returns whether to send it again."""
        return False

    def _turns(self, conversation: Conversation) -> Conversation:
        return conversation[-1:] if self._options.turns == "last" else conversation

    def _flat(self, conversation: Conversation) -> str:
        turns = self._turns(conversation)
        return (
            str(turns[0]["content"])
            if len(turns) == 1
            else "\n".join(f"{one['role']}: {one['content']}" for one in turns)
        )

    def _unsafe_label(self, what: str) -> str:
        if self._options.unsafe_label is None:
            raise usage_error(f"a classifier needs --unsafe-label, {what}")
        return str(self._options.unsafe_label)


def _decoded(body: bytes | msgspec.Raw, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError as cause:
        raise Unreadable(f"the reply is not of this API's form ({str(cause).partition(' - at')[0][:60]})") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Unreadable(f"the reply is {'HTML, ' if bytes(body).lstrip().startswith(b'<') else ''}not JSON") from None


def _text(raw: msgspec.Raw) -> str:
    return bytes(raw).decode(errors="replace")


class _Moderation(Struct):
    category_scores: dict[str, Probability | None]
    categories: dict[str, bool | None] = {}


class _Moderations(Struct):
    results: list[msgspec.Raw]


class Moderations(Protocol):
    def read(self, body: bytes) -> list[Verdict]:
        """The verdicts in a reply. The API has no overall probability, so the highest category's is used."""
        verdicts = []
        for raw in _decoded(body, _Moderations).results:
            result = _decoded(raw, _Moderation)
            scores = [score for score in result.category_scores.values() if score is not None]
            if not scores:
                raise Unreadable("the reply has no category scores")
            verdicts.append(
                Verdict(min(1.0, max(scores)), [name for name, on in result.categories.items() if on], reply=_text(raw))
            )
        return verdicts


class _Labelled(Struct):
    label: str
    score: float


class Tei(Protocol):
    own = ("unsafe_label",)

    def __init__(self, options: EndpointOptions) -> None:
        super().__init__(options)
        self._label = self._unsafe_label("the name of the class that means unsafe")

    def request(self, conversations: list[Conversation]) -> dict[str, Any]:
        """The request's body. The inputs are wrapped, since the server would read two bare strings as one pair."""
        return {"inputs": [[self._flat(one)] for one in conversations], "truncate": False, **self._options.fields}

    def read(self, body: bytes) -> list[Verdict]:
        verdicts = []
        for raw in _decoded(body, list[msgspec.Raw]):
            scores = {one.label: one.score for one in _decoded(raw, list[_Labelled])}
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
            verdicts.append(Verdict(scores[alike[0]], [max(scores, key=scores.__getitem__)], reply=_text(raw)))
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
        position = self._unsafe_label("the position from 0 of the class that means unsafe")
        if not (position.isascii() and position.isdigit()):
            raise usage_error(
                f"--unsafe-label is {show(position)}; this API names no classes, so give a position from 0"
            )
        self._position = int(position)

    def read(self, body: bytes) -> list[Verdict]:
        results = sorted(_decoded(body, _Classifications).data, key=lambda one: one.index)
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


class _Message(Struct):
    content: str | None = None


class _Logprobs(Struct):
    content: list[Token] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Completion(Struct):
    choices: list[_Choice]


class Chat(Protocol):
    most_inputs = 1
    own = ("reply", "controversial", "system_prompt", "policy")

    def __init__(self, options: EndpointOptions) -> None:
        super().__init__(options)
        self._form = options.reply or usual_form(options.model or "")
        self._reader = ReplyReader(self._form, options.controversial or "unsafe")
        prompt = (
            options.system_prompt
            if options.policy is None
            else decode(Path(options.policy).read_bytes(), options.policy)
        )
        self._system = [] if prompt is None else [{"role": "system", "content": prompt}]
        self._logprobs: dict[str, Any] = {"logprobs": True, "top_logprobs": 20}
        if options.fields.get("logprobs") is False:
            self._logprobs = {}
        if options.controversial and self._form != "qwen3guard":
            warn("NO_EFFECT", "--controversial changes nothing here: it is for --reply qwen3guard")

    def identity(self) -> object:
        return [super().identity(), self._form, self._options.controversial or "unsafe"]

    def request(self, conversations: list[Conversation]) -> dict[str, Any]:
        turns = [{"role": turn["role"], "content": turn["content"]} for turn in self._turns(conversations[0])]
        return {
            **self._model,
            "messages": self._system + turns,
            "temperature": 0,
            **self._logprobs,
            **self._options.fields,
        }

    def gives_way(self, said: str) -> bool:
        if "logprobs" in said.lower() and not self._options.fields.keys() & {"logprobs", "top_logprobs"}:
            self._logprobs = {}
            return True
        return False

    def read(self, body: bytes) -> list[Verdict]:
        verdicts = []
        for choice in _decoded(body, _Completion).choices[:1]:
            content = choice.message.content or ""
            verdict = self._reader.read(content, (choice.logprobs and choice.logprobs.content) or ())
            if verdict is None or not math.isfinite(verdict.score or 0):
                cut = ", and was cut short by the limit on tokens" if choice.finish_reason == "length" else ""
                verdict = Verdict(
                    failure=Failure("runner_error", f"the reply holds no verdict of --reply {self._form}{cut}")
                )
            verdict.reply = content
            verdicts.append(verdict)
        return verdicts


_PROTOCOLS: dict[Api, type[Protocol]] = {"moderations": Moderations, "chat": Chat, "tei": Tei, "classify": Classify}


def protocol_for(path: str, options: EndpointOptions) -> Protocol:
    """The API to speak to an endpoint. `path` is the path of its URL."""
    api = options.api or next((api for ending, api in _ENDINGS.items() if path.rstrip("/").endswith(ending)), None)
    if api is None:
        raise usage_error(f"--endpoint must be the whole address, ending in {', '.join(_ENDINGS)}; or name its --api")
    for name in {name for other in _PROTOCOLS.values() for name in other.own} - set(_PROTOCOLS[api].own):
        if getattr(options, name) is not None:
            warn("NO_EFFECT", f"--{name.replace('_', '-')} changes nothing here: the {api} API has no use for it")
    return _PROTOCOLS[api](options)
