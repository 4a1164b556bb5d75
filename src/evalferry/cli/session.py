"""What every command does around its work: diagnostics and progress on stderr, and the exit status."""

import gc
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from evalferry import progress
from evalferry.diagnostics import Diagnostic, UsageError, carrying_on, logging_to, plural
from evalferry.render.text import printable

_QUIET_SECONDS = 0.5
_INTERRUPTED = 130


class Terminal:
    """Owns stderr, so that a message never lands in the middle of the progress line."""

    def __init__(self) -> None:
        self.failed = False
        self._stderr = sys.stderr
        self._next_update = time.monotonic() + _QUIET_SECONDS
        self._showing = False

    def progress(self, task: str, share: float) -> None:
        if time.monotonic() >= self._next_update:
            self._next_update, self._showing = time.monotonic() + 0.1, True
            line = f"{share:4.0%} {printable(task)}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=self._stderr, flush=True)

    def clear(self) -> None:
        if self._showing:
            self._showing = False
            print("\r\x1b[K", end="", file=self._stderr, flush=True)

    def remark(self, text: str) -> None:
        self.clear()
        try:
            print(printable(text), file=self._stderr, flush=True)
        except BrokenPipeError:
            _discard(self._stderr.fileno())

    def diagnostic(self, diagnostic: Diagnostic) -> None:
        self.remark(f"{diagnostic.severity}: {diagnostic} [{diagnostic.code}]")

    def result(self, text: str) -> None:
        """A reader that leaves early, as `head` does, changes no exit status: a failed gate still fails."""
        self.clear()
        try:
            if text:
                print(text, flush=True)
        except OSError as cause:
            _discard(sys.stdout.fileno())
            if not isinstance(cause, BrokenPipeError):
                raise


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


@contextmanager
def session(strict: bool) -> Iterator[Terminal]:
    gc.freeze()  # collecting the imported modules at exit would take a fifth of a short command
    terminal = Terminal()
    listening = progress.LISTENER.set(terminal.progress if sys.stderr.isatty() else None)
    try:
        with logging_to(terminal.diagnostic) as log, carrying_on():
            yield terminal
    except UsageError as failure:
        terminal.remark(f"error: {failure}")
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        terminal.remark("interrupted")
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        progress.LISTENER.reset(listening)
        terminal.clear()
    if strict and log.warnings:
        terminal.remark(f"error: {plural(len(log.warnings), 'warning')}, and --strict allows none")
    if terminal.failed or log.errors or (strict and log.warnings):
        raise typer.Exit(1)
