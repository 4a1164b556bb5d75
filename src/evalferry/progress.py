"""How long work says how far it is. Nobody listens unless the command line does."""

from collections.abc import Callable
from contextvars import ContextVar

LISTENER: ContextVar[Callable[[str, float], None] | None] = ContextVar("progress", default=None)


def advance(task: str, done: int, total: int) -> None:
    if listener := LISTENER.get():
        listener(task, min(1.0, done / total) if total else 1.0)
