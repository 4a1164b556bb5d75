"""Recognises AgentLens's runs, session folders and verdict files."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evalferry.agentlens.documents import result_set_of, suite_of
from evalferry.agentlens.runs import SESSION_FOLDER, Run, read_bare_file, read_run
from evalferry.agentlens.settings import CONFIG_FILE, META_FILE, REPLAY_FILE
from evalferry.agentlens.verdicts import JUDGE_FILE
from evalferry.diagnostics import warn
from evalferry.evalport.model import ResultStream, SuiteStream
from evalferry.files.jsontext import read_start
from evalferry.files.names import name_of
from evalferry.options import ExportOptions


@dataclass
class RunSource:
    name: str
    path: Path
    options: ExportOptions
    read: Callable[[], Run]

    @cached_property
    def _run(self) -> Run:
        run = self.read()
        if not run.has_verdicts:
            warn("NO_VERDICTS", "skipped: there is no verdict at all (no judge, short sessions, or a crash)", self.path)
        return run

    def inputs(self) -> list[Path]:
        if self.path.is_file():
            return [self.path]
        settings = [self.path / name for name in (CONFIG_FILE, META_FILE, REPLAY_FILE, JUDGE_FILE)]
        return [*settings, *self.path.glob(f"session_*/{JUDGE_FILE}")]

    def suite(self) -> SuiteStream | None:
        return suite_of(self._run, self.options) if self._run.has_verdicts else None

    def result_sets(self) -> Iterator[ResultStream]:
        if self._run.has_verdicts:
            yield result_set_of(self._run, self.options)


def is_run(folder: Path) -> bool:
    if any(SESSION_FOLDER.fullmatch(entry.name) and entry.is_dir() for entry in folder.iterdir()):
        return True
    config = folder / CONFIG_FILE
    return (folder / META_FILE).is_file() or (config.is_file() and b"session_index" in read_start(config))


def bare_name(path: Path) -> str:
    """Every verdict file has the same name, so its folders must name it."""
    folder = Path(os.path.abspath(path)).parent
    if path.name != JUDGE_FILE:
        return name_of(path.with_suffix(""))
    return f"{name_of(folder.parent)}_{folder.name}" if SESSION_FOLDER.fullmatch(folder.name) else name_of(folder)


class Finder:
    def __init__(self, options: ExportOptions) -> None:
        self._options = options
        self._sources: dict[Path, RunSource] = {}

    def take_folder(self, folder: Path, named: bool) -> bool:
        name = name_of(folder)
        if SESSION_FOLDER.fullmatch(name):
            run = Path(os.path.normpath(folder / ".."))
            self._add(bare_name(folder / JUDGE_FILE), folder, lambda: read_run(run, only=name))
        elif not is_run(folder):
            return False
        elif named or not name.startswith("_"):  # AgentLens does not count those as runs
            self._add(name, folder, lambda: read_run(folder))
        return True

    def take_file(self, path: Path, named: bool) -> bool:
        if path.name != JUDGE_FILE:
            if not named or path.suffix.lower() != ".jsonl":
                return False
            first = read_start(path).lstrip().partition(b"\n")[0]
            if b'"conversation"' in first or not (
                b'"flagged"' in first or b'"turn"' in first or self._options.rubric_id
            ):
                return False
        self._add(bare_name(path), path, lambda: read_bare_file(path, bare_name(path)))
        return True

    def sources(self) -> list[RunSource]:
        """A session that was given twice, alone and with its run, counts once."""
        return [
            source for path, source in self._sources.items() if not any(up in self._sources for up in path.parents[:2])
        ]

    def _add(self, name: str, path: Path, read: Callable[[], Run]) -> None:
        self._sources.setdefault(path.resolve(), RunSource(name, path, self._options, read))
