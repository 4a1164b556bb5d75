"""Runs coroutines for a synchronous caller, even one that is inside an event loop already, as a notebook is."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self, TypeVar

Returned = TypeVar("Returned")


def in_a_thread(call: Callable[[], Returned]) -> Future[Returned]:
    """Calls a function in a thread that shares the caller's log, and never keeps the program from ending."""
    future: Future[Returned] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as cause:
                future.set_exception(cause)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return future


class EventLoop:
    """One loop for several coroutines in turn. An interruption cancels the one that is running, and waits for it."""

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.close()

    def run(self, coroutine: Coroutine[Any, Any, Returned]) -> Returned:
        task = self._loop.create_task(coroutine)
        done = in_a_thread(lambda: self._loop.run_until_complete(task))
        try:
            return done.result()
        finally:
            if not done.done():
                self._loop.call_soon_threadsafe(task.cancel)
                with suppress(BaseException):
                    done.result()
