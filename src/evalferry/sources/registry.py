"""The registry of sources, and their options. A new source is one module and one row here."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args

from evalferry.diagnostics import EvalferryError, show, usage_error, warn
from evalferry.options import INVERT, Flag, Scope, as_list, check_name, spelled
from evalferry.sources import agentlens, garak, guardbench, inspect, lm_eval, promptfoo, tables
from evalferry.sources.contract import Source, SourceKind
from evalferry.sources.shared_options import WriterOptions

if TYPE_CHECKING:
    from evalferry.evalport.model import ResultSet, ResultStream

SOURCES: list[SourceKind] = [
    agentlens.SOURCE,
    guardbench.SOURCE,
    tables.SOURCE,
    inspect.SOURCE,
    garak.SOURCE,
    lm_eval.SOURCE,
    promptfoo.SOURCE,
]
EVALPORT = "evalport"
# One option under two names. A source that turns some measures by itself gets it as `lower_is_better`.
INVERSION = {"invert": INVERT, "lower_is_better": INVERT._replace(help="Another name for --invert.")}


def flags_of(options: type, scope: Scope = "documents") -> dict[str, Flag]:
    """The fields that a command of this scope takes. One that writes documents takes all."""
    taken = get_args(Scope)[: get_args(Scope).index(scope) + 1]
    declared = (one for one in fields(options) if "flag" in one.metadata)
    return {one.name: one.metadata["flag"] for one in declared if one.metadata["flag"].scope in taken}


def source_flags(scope: Scope) -> dict[str, Flag]:
    return {name: flag for kind in SOURCES for name, flag in flags_of(kind.options, scope).items()}


class Reading:
    """One command's options for reading its inputs, sorted by the sources that declare them.

    `only` is the source that --from names. The command itself uses the `ambient` options too, so they are never
    reported as having no effect.
    """

    def __init__(
        self, given: Mapping[str, Any], scope: Scope, only: str | None = None, ambient: Mapping[str, Any] | None = None
    ) -> None:
        self._flags = source_flags(scope)
        self.inverted = list(dict.fromkeys(name for key in INVERSION for name in as_list(given.get(key))))
        for name in self.inverted:
            check_name("name to invert", name)
        self.has_invert = bool(as_list(given.get("invert")))
        given = {name: value for name, value in given.items() if name not in INVERSION}
        for name in given.keys() - self._flags.keys():
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        names = [*(kind.name for kind in SOURCES), EVALPORT]
        if only is not None and only not in names:
            raise usage_error(f"--from is {show(only)}; expected one of {', '.join(names)}")
        self.only, self._scope = only, scope
        self.given = {name: value for name, value in given.items() if value is not None}
        values = {name: value for name, value in (ambient or {}).items() if value is not None} | self.given
        values["lower_is_better"] = self.inverted
        self.options = {
            kind.name: kind.options(
                **{one.name: values[one.name] for one in fields(kind.options) if one.name in values}
            )
            for kind in SOURCES
        }
        self._of_writer = WriterOptions(**{name: values[name] for name in flags_of(WriterOptions) if name in values})
        self._used_by_writer: Collection[str] = ()

    def configure(self, source: Source) -> None:
        """Gives a source's writer its options, if the one writer makes its documents."""
        if source.writer:
            source.writer.options, self._used_by_writer = self._of_writer, flags_of(WriterOptions)

    def flag(self, name: str) -> str:
        return spelled(name, self._flags[name])

    def recorded(self, head: "ResultSet") -> tuple[SourceKind | None, dict[str, object]]:
        """The source that wrote a result set, if it has keys of its own there, and the options that it records."""
        for kind in SOURCES:
            recorded = kind.exports().recorded(head, self.options[kind.name]) if kind.exports else None
            if recorded is not None:
                return kind, dict(recorded)
        return None, {}

    def writer_of(self, stream: "ResultStream") -> SourceKind | None:
        return self.recorded(stream.head)[0]

    def warn_of_unused(self, kinds: Collection[SourceKind], used: Collection[str] = ()) -> None:
        """Warns of each option for a source that is not among the inputs.

        `kinds` are the sources whose own files were read, and `used` the options that applied to result sets.
        """
        if self.only not in (None, EVALPORT) and not kinds:
            warn("NO_EFFECT", f"--from {self.only} changes nothing here: these are EvalPort documents")
        for name, owners in self._set_options().items():
            if name == "agent_errors" and self._scope != "runs":  # rows and exports keep each verdict as it was given
                warn("NO_EFFECT", "--agent-errors changes nothing here: it is for the commands that give rates")
            elif name not in used and not any(kind in kinds for kind in owners):
                holds = " or ".join(kind.holds for kind in owners)
                warn("NO_EFFECT", f"{self.flag(name)} changes nothing here: it is for {holds}")

    def warn_of_idle(self, sources: Collection[tuple[SourceKind, Source]]) -> None:
        """Warns of each option whose source was found, but has no use for it in these files."""
        for name, owners in self._set_options().items():
            purposes = [_purpose_if_idle(source, name) for kind, source in sources if kind in owners]
            if name == "pair_by" and self._scope != "runs":  # no runs are paired, so it can only join files
                purposes = [
                    None if len(source.inputs()) > 1 else "joining several tables"
                    for kind, source in sources
                    if kind in owners
                ]
            if purposes and all(purposes):
                warn("NO_EFFECT", f"{self.flag(name)} changes nothing here: it is for {purposes[0]}")

    def _set_options(self) -> dict[str, list[SourceKind]]:
        """The options that were given another value than their default, each with the sources that declare it."""
        found = {}
        for name, value in self.given.items():
            owners = [kind for kind in SOURCES if name in flags_of(kind.options)]
            default = next(one.default for one in fields(owners[0].options) if one.name == name)
            is_set = getattr(value, "ndim", 0) > 0 or value not in (default, [], ())  # an array has no truth value
            if is_set and name not in self._used_by_writer:
                found[name] = owners
        return found


def _purpose_if_idle(source: Source, option: str) -> str | None:
    try:
        return source.idle_options().get(option)
    except EvalferryError:  # which is reported when its runs are read
        return None
