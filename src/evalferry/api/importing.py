"""`evalferry.import_`: EvalPort back to the tools' files."""

from collections.abc import Iterable
from pathlib import Path

from evalferry.diagnostics import carrying_on, current_log, error, public
from evalferry.evalport.reading import read_result_set, read_suite
from evalferry.files.output import Destination, Output, Written
from evalferry.options import ExportOptions, ImportOptions, PathLike, Paths, Roles, SystemTurns, as_paths
from evalferry.sources import TOOLS, find


@public
def import_(
    paths: Paths,
    out: PathLike,
    *,
    label_from: str | None = None,
    unsafe_values: Iterable[object] = (),
    safe_values: Iterable[object] = (),
    roles: Roles | None = None,
    system_turns: SystemTurns | None = None,
    force: bool = False,
) -> list[Written]:
    """Write labelled suites and guardrail scores in GuardBench's layout, and judge verdicts in AgentLens's.

    A file that is already there and differs is replaced only with `force`. A bad document does not stop the others:
    they are written, and then `EvalferryError` is raised.
    """
    options = ImportOptions(label_from, unsafe_values, safe_values, roles, system_turns)
    given = as_paths(paths)
    documents = find(given, ExportOptions(), tools=False).documents
    destination = Destination(Path(out), Output(documents, overwrite=force))
    restorers = [tool.restorer(destination, options) for tool in TOOLS]
    written: list[Written] = []
    for path in sorted(documents, key=lambda path: documents[path] != "suite"):
        with carrying_on(path):
            if documents[path] == "suite":
                suite = read_suite(path)
                destination.output.protect(filter(None, [suite.cases_file]))
                offers = (restorer.take_suite(suite) for restorer in restorers)
            else:
                run = read_result_set(path)
                offers = (restorer.take_result_set(run) for restorer in restorers)
            taken = next((files for files in offers if files is not None), None)
            if taken is None:
                raise error(
                    "NO_WAY_BACK", "this result set holds neither guardrail scores nor AgentLens verdicts", path
                )
            written += taken
    if not written and not current_log().errors:
        raise error("NOTHING_FOUND", "an AgentLens suite holds no verdicts; give the run's result set", given[0])
    return written
