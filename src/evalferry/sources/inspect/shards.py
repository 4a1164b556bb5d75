"""A run's logs: one, or the shards that ran one model with the same settings over different samples."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evalferry.diagnostics import carrying_on
from evalferry.model.cases import Prompt
from evalferry.sources.inspect.log_samples import Sample
from evalferry.sources.inspect.logs import Log
from evalferry.sources.inspect.settings import settings_of


@dataclass(eq=False)
class LoggedRun:
    logs: list[Log]

    @property
    def first(self) -> Log:
        """The first log, whose settings all the shards share."""
        return self.logs[0]

    @property
    def path(self) -> Path:
        return self.first.path

    @property
    def run_id(self) -> str:
        return "+".join(sorted(log.run_id for log in self.logs))

    @property
    def is_open_ended(self) -> bool:
        """Whether it stopped without a record of the samples that it planned."""
        headers = (log.header for log in self.logs)
        return any(one.status != "success" and one.eval.dataset.sample_ids is None for one in headers)

    @cached_property
    def ids(self) -> list[str]:
        return [name for log in self.logs for name in log.ids]

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: digest for log in self.logs for name, digest in log.digests.items()}

    @cached_property
    def samples(self) -> list[Sample]:
        return [sample for log in self.logs for sample in log.samples]

    def whole_samples(self) -> list[Sample]:
        return [sample for log in self.logs for sample in log.whole_samples()]

    def prompts(self, wanted: Collection[str]) -> dict[str, Prompt]:
        wanted = set(wanted)
        return {name: one for log in self.logs if wanted for name, one in log.prompts(wanted).items()}


def runs_among(logs: list[Log]) -> list[LoggedRun]:
    """One task's logs, grouped into runs.

    If it was run in shards twice, a shard joins the earliest run that it fits.
    """
    alike: dict[str, list[list[Log]]] = {}
    for log in sorted(logs, key=lambda log: (log.created, log.run_id)):
        with carrying_on(log.path):
            key = json.dumps([log.header.eval.model, settings_of(log)], sort_keys=True)
            ids, runs = set(log.ids), alike.setdefault(key, [])
            if shards := next((run for run in runs if all(_complements(one, log, ids) for one in run)), None):
                shards.append(log)
            else:
                runs.append([log])
    place = {log: at for at, log in enumerate(logs)}
    found = [LoggedRun(sorted(run, key=place.__getitem__)) for runs in alike.values() for run in runs]
    return sorted(found, key=lambda run: place[run.first])


def _complements(shard: Log, log: Log, ids: set[str]) -> bool:
    """Whether a log holds other samples of the same run than a shard does.

    Ids that were given after a shuffle do not identify samples, so then the inputs must differ too.
    """
    if not (ids and shard.ids and ids.isdisjoint(shard.ids)):
        return False
    is_shuffled = shard.header.eval.dataset.shuffled or log.header.eval.dataset.shuffled
    return not is_shuffled or set(shard.digests.values()).isdisjoint(log.digests.values())
