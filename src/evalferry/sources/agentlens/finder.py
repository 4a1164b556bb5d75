"""Recognises AgentLens's runs, session folders and verdict files."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from evalferry.diagnostics import error, warn
from evalferry.evalport.model import ResultStream, SuiteStream
from evalferry.files.jsontext import read_start
from evalferry.files.names import name_of
from evalferry.model.runs import Run as ModelRun
from evalferry.sources.agentlens import Options
from evalferry.sources.agentlens.config import CONFIG_FILE, META_FILE, REPLAY_FILE
from evalferry.sources.agentlens.documents import result_set_of, rubric_id_of, session_entries, suite_of
from evalferry.sources.agentlens.export_reader import run_of
from evalferry.sources.agentlens.inversion import opposite
from evalferry.sources.agentlens.run_folder import SESSION_FOLDER, Run, read_bare_file, read_run
from evalferry.sources.agentlens.verdicts import JUDGE_FILE
from evalferry.sources.contract import Claim, Finder, Source
from evalferry.sources.generic.shelf import Document


@dataclass(eq=False)
class RunSource(Source):
    name: str
    path: Path
    options: Options
    read: Callable[[], Run]

    @cached_property
    def _run(self) -> Run | None:
        """The run; None if no judge was meant to run. If its judge gave no verdicts, all sessions are unscored."""
        run = self.read()
        if not set(self._names_of(run)).isdisjoint(self.options.lower_is_better):
            self.options = replace(self.options, flag_means=opposite(self.options.flag_means))
        if run.has_verdicts:
            return run
        if run.judge is None and not any(session.judge_file for session in run.sessions):
            warn("NO_VERDICTS", "skipped: the run has no judge, and no verdict", self.path)
            return None
        warn("NO_VERDICTS", "there is no verdict at all (short sessions, or a crash), so all are unscored", self.path)
        self.options = replace(self.options, per="session")
        return run

    def _names_of(self, run: Run) -> list[str]:
        return [rubric_id_of(run, self.options), "passed"]

    def invertible(self) -> list[str]:
        return self._names_of(self._run) if self._run else []

    def inputs(self) -> list[Path]:
        if self.path.is_file():
            return [self.path]
        settings = [self.path / name for name in (CONFIG_FILE, META_FILE, REPLAY_FILE, JUDGE_FILE)]
        return [*settings, *(folder / JUDGE_FILE for folder in self.path.glob("session_*"))]

    def labels(self) -> list[str]:
        return [self.name]

    def suite(self) -> SuiteStream | None:
        return suite_of(self._run, self.options) if self._run and self._run.sessions else None

    def result_sets(self) -> Iterator[ResultStream]:
        if self._run and not self._run.sessions:
            raise error("NO_VERDICTS", "not one session of this run started, so there is nothing to write", self.path)
        if self._run:
            yield result_set_of(self._run, self.options)

    def runs(self) -> Iterator[ModelRun]:
        if run := self._run:
            document = Document.made(result_set_of(run, self.options))
            failed_calls = sum(session.failed_calls for session in run.sessions)
            folder = run.path if run.path.is_dir() else run.path.parent.parent
            yield run_of(
                document=document,
                sessions=session_entries(run),
                failed_calls=failed_calls,
                options=self.options,
                folder=str(folder),
            )


def is_run(folder: Path) -> bool:
    if any(SESSION_FOLDER.fullmatch(name) and (folder / name).is_dir() for name in os.listdir(folder)):
        return True
    return any(
        file.is_file() and b"session_index" in read_start(file) for file in (folder / CONFIG_FILE, folder / META_FILE)
    )


def _is_set_aside(folder: Path) -> bool:
    """Whether a folder is set aside by a leading underscore, so that AgentLens does not count it among its runs."""
    if not folder.name.startswith("_"):
        return False
    siblings = (one for one in folder.parent.iterdir() if one.is_dir() and os.access(one, os.R_OK | os.X_OK))
    return name_of(folder.parent) == "runs" or any(map(is_run, siblings))


def bare_name(path: Path) -> str:
    """A name for a lone verdict file, made from its folders, since all verdict files have the same name."""
    folder = Path(os.path.abspath(path)).parent
    if path.name != JUDGE_FILE:
        return name_of(path.parent / path.stem)
    return f"{name_of(folder.parent)}_{folder.name}" if SESSION_FOLDER.fullmatch(folder.name) else name_of(folder)


class AgentLensFinder(Finder):
    def __init__(self, options: Options) -> None:
        self._options = options
        self._sources: dict[Path, RunSource] = {}

    def claim_folder(self, folder: Path, named: bool) -> Claim:
        is_ours = SESSION_FOLDER.fullmatch(name_of(folder)) or (not named and _is_set_aside(folder)) or is_run(folder)
        return Claim.CERTAIN if is_ours else Claim.NONE

    def claim_file(self, path: Path, named: bool) -> Claim:
        if path.name == JUDGE_FILE:
            return Claim.CERTAIN
        if not named or path.suffix.lower() != ".jsonl":
            return Claim.NONE
        first = read_start(path).lstrip().partition(b"\n")[0]
        is_verdict = b'"turn"' in first or (b'"flagged"' in first and b'"id"' not in first) or self._options.rubric_id
        return Claim.CERTAIN if is_verdict and b'"conversation"' not in first else Claim.NONE

    def take(self, path: Path, named: bool) -> None:
        name = name_of(path)
        if not path.is_dir():
            self._add(bare_name(path), path, lambda: read_bare_file(path, bare_name(path)))
        elif SESSION_FOLDER.fullmatch(name):
            run = Path(os.path.normpath(path / ".."))
            self._add(bare_name(path / JUDGE_FILE), path, lambda: read_run(run, only=name))
        elif named or not name.startswith("_"):
            self._add(name, path, lambda: read_run(path))

    def sources(self, alone: bool) -> list[RunSource]:
        """A source for each run. A session that was given twice, alone and with its run, counts once."""
        return [
            source for path, source in self._sources.items() if not any(up in self._sources for up in path.parents[:2])
        ]

    def _add(self, name: str, path: Path, read: Callable[[], Run]) -> None:
        self._sources.setdefault(path.resolve(), RunSource(name=name, path=path, options=self._options, read=read))
