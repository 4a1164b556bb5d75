"""Errors and warnings as data, and the log that gathers them while a command works."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

File = str | os.PathLike[str] | None
Severity = Literal["error", "warning"]
TOO_DEEP = "nested too deeply to be read"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One thing that went wrong or was guessed: a stable code, a sentence, and a place (`path` is a JSON path).

    `table` names the comparison that a warning is about, where it is about no one file.
    """

    code: str
    message: str
    file: str | None = None
    line: int | None = None
    path: str | None = None
    severity: Severity = "error"
    table: str | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return ": ".join(part for part in (place, self.path, self.message) if part)

    @property
    def place(self) -> str:
        """The table, or else the file with its line and JSON path. Empty if it is about the whole command."""
        file = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return self.table or ": ".join(part for part in (file, self.path) if part)

    @property
    def message_without_table(self) -> str:
        return self.message.removeprefix(f"{self.table}: ") if self.table else self.message


class EvalferryError(ValueError):
    """Bad input, or output that could not be written. `diagnostics` holds each fault."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class UsageError(EvalferryError):
    """An option is wrong, whatever the files hold."""


class EvalferryWarning(UserWarning):
    """Something was guessed, dropped or replaced. `diagnostic` says what and where."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic


def _name(file: File) -> str | None:
    return None if file is None else os.fspath(file)


def error(code: str, message: str, file: File = None, line: int | None = None) -> EvalferryError:
    return EvalferryError(Diagnostic(code, message, _name(file), line))


def usage_error(message: str) -> UsageError:
    return UsageError(Diagnostic("USAGE", message))


def how_to_install(extra: str) -> str:
    return f"install it with pip install 'evalferry[{extra}]' (in a clone: pip install '.[{extra}]')"


def show(value: object, limit: int = 60) -> str:
    """A value as it would stand in JSON, short enough for a message."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "a list" if value else "an empty list"
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= limit else f"{text[:limit]}..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def some_of(names: Sequence[str], most: int = 3) -> str:
    return joined(names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"])


class Log:
    """Passes diagnostics on as they come. A warning that recurs down one file is shown once, then counted.

    With `verbose`, each recurrence is passed on.
    """

    def __init__(self, emit: Callable[[Diagnostic], None], strict: bool = False, *, verbose: bool = False) -> None:
        self.strict = strict
        self._verbose = verbose
        self._emit = emit
        self._seen: set[int] = set()
        self._repeats: Counter[tuple[str | None, str]] = Counter()
        self.answered: set[str] = set()  # the codes of warnings that an option of the command has made untrue
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    def add(self, diagnostic: Diagnostic) -> None:
        if diagnostic.code in self.answered:
            return
        if hash(diagnostic) in self._seen:  # some files are read twice
            return
        self._seen.add(hash(diagnostic))
        if diagnostic.severity == "error":
            self.errors.append(diagnostic)
        else:
            if not self._verbose and (diagnostic.line is not None or "[" in (diagnostic.path or "")):
                kind = diagnostic.file, diagnostic.code
                self._repeats[kind] += 1
                if self._repeats[kind] > 1:
                    return
            self.warnings.append(diagnostic)
        self._emit(diagnostic)

    def so_far(self) -> list[Diagnostic]:
        """Errors, then warnings, for an output that holds them."""
        self.count_repeats()
        return [*self.errors, *self.warnings]

    def count_repeats(self) -> None:
        repeats, self._repeats = self._repeats, Counter()
        for (file, code), count in repeats.items():
            if count > 1:
                self.add(Diagnostic(code, f"the same in {plural(count - 1, 'more place')}", file, severity="warning"))


_LOG: ContextVar[Log | None] = ContextVar("log", default=None)


@contextmanager
def logging_to(emit: Callable[[Diagnostic], None], strict: bool = False, *, verbose: bool = False) -> Iterator[Log]:
    log = Log(emit, strict, verbose=verbose)
    token = _LOG.set(log)
    try:
        yield log
    finally:
        _LOG.reset(token)
        log.count_repeats()


def has_log() -> bool:
    return _LOG.get() is not None


def current_log() -> Log:
    """The log of the running command. Outside one, warnings go straight to `warnings` and errors are raised."""
    return _LOG.get() or Log(_report_at_once)


def _report_at_once(diagnostic: Diagnostic) -> None:
    if diagnostic.severity == "error":
        raise EvalferryError(diagnostic)
    warnings.warn(EvalferryWarning(diagnostic), stacklevel=2)


def warn(code: str, message: str, file: File = None, line: int | None = None, path: str | None = None) -> None:
    current_log().add(Diagnostic(code, message, _name(file), line, path, "warning"))


def warn_of(table: str, code: str, message: str) -> None:
    current_log().add(Diagnostic(code, f"{table}: {message}", severity="warning", table=table))


@contextmanager
def own_errors(file: File = None) -> Iterator[None]:
    """Turn the failures that any file can cause into our own error."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as cause:
        raise error("FILE_ERROR", cause.strerror or str(cause), cause.filename or file) from cause
    except RecursionError:
        raise error("LIMIT", TOO_DEEP, file) from None
    except MemoryError:
        raise error("LIMIT", "too large for the memory at hand", file) from None


@contextmanager
def carrying_on(file: File = None) -> Iterator[None]:
    """Log a failure of one source, so that the others are still processed."""
    try:
        with own_errors(file):
            yield
    except UsageError:
        raise
    except EvalferryError as failure:
        for diagnostic in failure.diagnostics:
            current_log().add(diagnostic)
