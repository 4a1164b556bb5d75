"""The interface of a guardrail that `run` calls, and of its verdicts."""

from abc import ABC, abstractmethod

from msgspec import Struct

from evalferry.evalport.model import ErrorType, Metadata

Conversation = list[Metadata]


class Failure(Struct, omit_defaults=True):
    """Why a conversation got no score. `cause` is our own wording and quotes nothing; `said` is the server's."""

    type: ErrorType
    cause: str
    said: str | None = None
    status: int | None = None
    retryable: bool = False

    def __str__(self) -> str:
        return f"{self.cause}: {self.said}" if self.said else self.cause


class Verdict(Struct, omit_defaults=True):
    """A guardrail's answer for one conversation.

    `is_hard` marks a score that is 0 or 1 for lack of probabilities, and `native` one that JSON cannot hold.
    """

    score: float | None = None
    categories: list[str] = []
    reason: str | None = None
    reply: str | None = None
    failure: Failure | None = None
    milliseconds: int | None = None
    is_hard: bool = False
    native: str | None = None


class Guard(ABC):
    """A guardrail that can be asked for verdicts.

    `identity` changes with whatever could change a score. With `lasts`, its scores may be reused after a finished
    run.
    """

    name: str
    identity: str
    batch_size: int
    concurrency: int
    lasts: bool

    @abstractmethod
    async def ask(self, conversations: list[Conversation]) -> list[Verdict]: ...

    def ask_here(self, conversations: list[Conversation]) -> list[Verdict] | None:
        """The verdicts, got in the caller's own thread; None if that needs an event loop."""
        return None

    async def close(self) -> None:  # noqa: B027
        """Releases what was opened for the current event loop."""
