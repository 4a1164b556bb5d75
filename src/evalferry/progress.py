"""How long work says how far it is. Nobody listens unless the command line does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LISTENER: ContextVar[Callable[[str, float], None] | None] = ContextVar("progress", default=None)
_SPAN: ContextVar[tuple[float, float]] = ContextVar("span", default=(0.0, 1.0))


def advance(task: str, done: int, total: int) -> None:
    """Inside a `step`, this is how far that step is."""
    if listener := LISTENER.get():
        start, width = _SPAN.get()
        listener(task, start + width * (min(1.0, done / total) if total else 1.0))


@contextmanager
def step(task: str, done: int, total: int) -> Iterator[None]:
    """One of `total` equal parts of the work, so that progress goes on from part to part and never starts over."""
    advance(task, done, total)
    start, width = before = _SPAN.get()
    _SPAN.set((start + width * done / total, width / total))
    try:
        yield
    finally:
        _SPAN.set(before)
