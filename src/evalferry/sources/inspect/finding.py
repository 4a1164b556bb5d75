"""Recognises Inspect's logs, and keeps the last try of each task."""

import os
import re
from pathlib import Path

from evalferry.diagnostics import carrying_on, error, show, warn
from evalferry.evalport.timestamps import moment
from evalferry.files.jsontext import read_start
from evalferry.sources.contract import Claim, Finder
from evalferry.sources.inspect import Options
from evalferry.sources.inspect.logs import Log, read_log
from evalferry.sources.inspect.source import TaskSource

_OPENING = re.compile(rb'\s*\{\s*("\w+"\s*:\s*"?[\w.]+"?\s*,\s*)*"eval"\s*:\s*\{')
_OTHER_PARTS = re.compile(rb'"(samples|reductions|plan|stats)"\s*:\s*[\[{]')


class InspectFinder(Finder):
    def __init__(self, options: Options) -> None:
        self._options = options
        self._paths: dict[str, Path] = {}

    def claim_file(self, path: Path, named: bool) -> Claim:
        suffix = path.suffix.lower()
        if suffix != ".json":
            return Claim.CERTAIN if suffix == ".eval" else Claim.NONE
        start = read_start(path)
        if _OPENING.match(start) and b'"task' in start:
            return Claim.CERTAIN
        return Claim.POSSIBLE if named and _OTHER_PARTS.search(start) else Claim.NONE  # with its keys in another order

    def take(self, path: Path, named: bool) -> None:
        self._paths.setdefault(os.path.realpath(path), path)

    def sources(self, alone: bool) -> list[TaskSource]:
        tries: dict[object, list[Log]] = {}
        for path in self._paths.values():
            with carrying_on(path):
                log = read_log(path)
                tries.setdefault((log.header.eval.task_id or path, log.header.eval.model), []).append(log)
        tasks: dict[str, tuple[list[Log], list[Path]]] = {}
        for *earlier, last in (sorted(logs, key=_recency) for logs in tries.values()):
            logs, superseded = tasks.setdefault(last.header.eval.task, ([], []))
            logs.append(last)
            for log in earlier:
                superseded.append(log.path)
                warn("SAME_RUN", f"left out: {last.path.name} is the same run, or a later try of it", log.path)
        sources = [TaskSource(logs, superseded, self._options) for logs, superseded in tasks.values()]
        known = [scorer.name for source in sources for scorer in source.scorers] if self._options.pass_marks else []
        for name in self._options.pass_marks.keys() - known if sources else ():
            listed = ", ".join(map(show, dict.fromkeys(known)))
            raise error("NO_SUCH_GRADER", f"--pass-at: no log has the scorer {show(name)}; there are {listed}")
        return sources


def _recency(log: Log) -> tuple[float, bool, int]:
    """By the time in the log, since copying changes a file's. That is in whole seconds, so progress breaks a tie."""
    created = moment(log.header.eval.created)
    finished = sum(bool(sample.scores) for sample in log.samples)
    return created.timestamp() if created else 0, log.header.status == "success", finished
