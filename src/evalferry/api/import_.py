"""`evalferry.import_`: EvalPort back to the tools' files."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from evalferry.api.entry import public
from evalferry.diagnostics import carrying_on, current_log, error, warn
from evalferry.evalport.streams import load_sparingly
from evalferry.files.output import Destination, Output, Written
from evalferry.options import ImportOptions, PathLike, Roles, SystemTurns, spelled
from evalferry.sources.discovery import Inputs, find
from evalferry.sources.registry import SOURCES, Reading, flags_of


@public
def import_(
    paths: Inputs,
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
    options = ImportOptions(
        label_from=label_from,
        unsafe_values=unsafe_values,
        safe_values=safe_values,
        roles=roles,
        system_turns=system_turns,
    )
    found = find(paths, Reading({}, "runs"), tools=False)
    destination = Destination(Path(out), Output(found.inputs(), overwrite=force))
    restorers = [kind.restorer(destination, options) for kind in SOURCES if kind.restorer]
    written: list[Written] = []
    for file in sorted(found.documents, key=lambda file: file.kind != "suite"):
        if file.path:
            file.load = partial(load_sparingly, file.path)
        with carrying_on(file.origin):
            if file.kind == "suite":
                suite = file.suite()
                destination.output.protect(filter(None, [suite.cases_file]))
                offers = (restorer.take_suite(suite) for restorer in restorers)
            else:
                run = file.result_set()
                offers = (restorer.take_result_set(run) for restorer in restorers)
            taken = next((files for files in offers if files is not None), None)
            if taken is None:
                raise error(
                    "NO_WAY_BACK",
                    "this result set holds neither guardrail scores nor AgentLens verdicts; "
                    "there is no way back to an Inspect log, or to another tool",
                    file.origin,
                )
            written += taken
    if not written and not current_log().errors:
        raise error(
            "NOTHING_FOUND",
            "an AgentLens suite holds no verdicts; give the run's result set",
            found.documents[0].origin,
        )
    if written and not any(file.kind == "dataset" for file in written):
        for name, flag in flags_of(ImportOptions).items():
            if getattr(options, name):
                warn("NO_EFFECT", f"{spelled(name, flag)} changes nothing here: it is for labelled suites")
    return written
