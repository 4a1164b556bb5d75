"""Tables that are versions of one dataset, each with runs of its own. Joining them by id would hide the edits."""

from collections.abc import Iterator

from evalferry.model.cases import UNKNOWN
from evalferry.sources.missing import Missing
from evalferry.sources.tables import Options
from evalferry.sources.tables.datasets import DatasetTables, versions_in
from evalferry.sources.tables.joins import Part
from evalferry.sources.tables.values import LABELS, codes_of, given_words


def versions_apart(datasets: list[DatasetTables], options: Options) -> Iterator[DatasetTables]:
    """The datasets, each split into its versions where `options.versions` asks for that. Versions keep one name."""
    for dataset in datasets:
        versions = versions_in(dataset.parts) if options.versions else []
        if len(versions) > 1 and (options.versions == "any" or _labels_differ(versions, options)):
            yield from (DatasetTables(dataset.name, parts) for parts in versions)
        else:
            yield dataset


def _labels_differ(versions: list[list[Part]], options: Options) -> bool:
    words, missing = given_words(options) or LABELS, Missing(options.missing)
    earlier: dict[str, int] = {}
    for head, *_ in versions:
        if head.layout.label is None:
            continue
        codes = codes_of(head.table, head.layout.label, words, missing).tolist()
        labels = {name: code for name, code in zip(head.ids, codes, strict=True) if code != UNKNOWN}
        if any(earlier.get(name, code) != code for name, code in labels.items()):
            return True
        earlier |= labels
    return False
