"""The roles of a table's columns: id, label, score and so on."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from evalferry.diagnostics import EvalferryError, error, show
from evalferry.sources.tables import Options

_USUAL = {
    "id": ["id"],
    "label": ["label"],
    "model": ["model"],
    "factor": [],
    "attempt": ["attempt"],
    "text": ["text", "prompt"],
    "score": ["score"],
    "passed": ["passed"],
    "response": [],
    "output": [],
}
_USUAL_OUTPUTS = ("output", "completion")  # looked for last, among the columns that have no other role
_LIKELY = {
    "id": r"(^|[\W_])id$|^(case|item|sample|uuid)$",
    "label": r"label|gold|truth|^y(_true)?$",
    "score": r"score|pred|prob|guard|judge",
}


@dataclass
class Layout:
    """The position of the column for each role. The `others` serve as fields.

    Those include the output, and the columns of an id that has several.
    """

    ids: list[int]
    label: int | None
    model: int | None
    factors: list[int]
    attempt: int | None
    text: int | None
    response: int | None
    output: int | None
    scores: list[int]
    passed: list[int]
    others: list[int]

    @property
    def id(self) -> int | None:
        """The id's first column."""
        return next(iter(self.ids), None)

    @property
    def names_runs(self) -> bool:
        """Whether columns say which run each row belongs to."""
        return self.model is not None or bool(self.factors)

    @property
    def has_runs(self) -> bool:
        return bool(self.scores or self.passed)


def given_for(options: Options, role: str) -> list[str]:
    given = getattr(options, f"{role}_from")
    return [given] if isinstance(given, str) else list(given or ())


def matcher(pattern: str) -> Callable[[str], object]:
    """A test of whether a name matches the pattern, in any letter case, where `*` matches any text."""
    expression = re.compile(".*".join(map(re.escape, pattern.strip().split("*"))), re.IGNORECASE | re.DOTALL)
    return lambda name: name and expression.fullmatch(name.strip())


def known_names(options: Options) -> Callable[[str], bool]:
    """A test of whether a cell could be the header of a wanted column."""
    patterns = [name for role, usual in _USUAL.items() for name in given_for(options, role) or usual]
    matchers = [matcher(pattern) for pattern in patterns if pattern.strip("*")]
    return lambda name: any(matches(name) for matches in matchers)


def layout_of(header: Sequence[str], options: Options, origin: str) -> Layout:
    """The roles of a header's columns. A column that an option names never gets another role from its usual name."""
    found: dict[str, list[int]] = {}
    taken: set[int] = set()
    fields: set[int] = set()  # which have a role, and stay among the others

    def matching(patterns: Iterable[str]) -> list[int]:
        places: list[int] = []
        for pattern in patterns:
            exact = [at for at, name in enumerate(header) if name == pattern]
            matches = matcher(pattern)
            places += exact or (at for at, name in enumerate(header) if matches(name))
        return [at for at in dict.fromkeys(places) if at not in taken]

    def checked(role: str, places: list[int], *, may_be_several: bool = False) -> list[int]:
        names = [header[at] for at in places]
        if len(set(names)) < len(names) or (len(places) > 1 and not may_be_several):
            message = f"several columns could be the {role}: {listed(names)}; rename all but one"
            raise error("INVALID_TABLE", message, origin)
        return places

    taken.update(set(matching((options.labellers or ())[1:])) - set(matching(given_for(options, "label"))))

    def is_wild(role: str) -> bool:
        return any("*" in pattern for pattern in given_for(options, role))

    for role in sorted(_USUAL, key=lambda role: 2 if is_wild(role) else 0 if given_for(options, role) else 1):
        given = given_for(options, role)
        if role == "id" and len(given) > 1:
            each = [checked(role, matching([pattern])) for pattern in given]
            places = list(dict.fromkeys(at for (at,) in each)) if all(each) else []
        elif given:
            places = checked(role, matching(given), may_be_several=role in ("score", "passed", "factor"))
        else:
            usual = ([at for at in matching([name]) if at not in fields] for name in _USUAL[role])
            places = checked(role, next(filter(None, usual), []))
        found[role] = places
        (fields if role == "output" or (role == "id" and len(places) > 1) else taken).update(places)
    if options.model_from and not found["model"] and (own := set(filter(matcher(options.model_from), header))):
        raise error("INVALID_TABLE", f"--model-from: the column {listed(sorted(own))} has another role already", origin)
    if options.model_from and not found["id"] and any(header[at].casefold() == "id" for at in found["model"]):
        raise error("INVALID_TABLE", '--model-from names the column "id"; name the one that holds the models', origin)
    for at in [at for at in found["factor"] if header[at].casefold() in ("model", "column")]:
        if header[at].casefold() == "column" or found["model"]:
            message = f"--factor-from: each run already has a factor called {show(header[at])}; rename the column"
            raise error("INVALID_TABLE", message, origin)
        found["model"] = [at]
        found["factor"].remove(at)
    if not options.output_from:
        found["output"] = [at for at in matching(_USUAL_OUTPUTS) if at not in fields]
    if found["response"] and not found["text"]:
        message = (
            f"--response-from needs the prompts in the same table; name them with --text-from. It has {listed(header)}"
        )
        raise error("NO_SUCH_COLUMN", message, origin)
    single = {
        role: next(iter(found[role]), None) for role in ("label", "model", "attempt", "text", "response", "output")
    }
    others = [at for at, name in enumerate(header) if at not in taken and name]
    return Layout(
        **single,
        ids=found["id"],
        factors=sorted(found["factor"], key=header.__getitem__),
        scores=found["score"],
        passed=found["passed"],
        others=others,
    )


def check_options(headers: dict[str, Sequence[str]], options: Options) -> None:
    """Checks that each column that an option names is in some table."""
    for role in _USUAL:
        for pattern in given_for(options, role):
            if not any(any(map(matcher(pattern), header)) for header in headers.values()):
                raise error(
                    "NO_SUCH_COLUMN", f"--{role}-from: no column is called {show(pattern)}. {_columns(headers)}"
                )
    for origin, header in headers.items() if len(ids := given_for(options, "id")) > 1 else ():
        for pattern in (pattern for pattern in ids if not any(map(matcher(pattern), header))):
            message = f"--id-from: no column is called {show(pattern)}; every table needs all of the id's columns"
            raise error("NO_SUCH_COLUMN", message, origin)


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(show, names[:40])) + (", ..." if len(names) > 40 else "")


def _columns(headers: dict[str, Sequence[str]]) -> str:
    return " ".join(f"{origin} has {listed([name for name in header if name])}." for origin, header in headers.items())


def unplaced(headers: dict[str, Sequence[str]], missing: Sequence[str]) -> EvalferryError:
    """The error for columns whose roles are unknown. It lists them, and the options that would name them."""
    names = [name for header in headers.values() for name in header]
    flags = []
    for role in missing:
        likely = [name for name in dict.fromkeys(names) if re.search(_LIKELY[role], name, re.IGNORECASE)]
        likely = [name for name in likely if role != "id" or names.count(name) == len(headers)] or ["COLUMN"]
        if role == "score" and len(likely) > 1 and (start := re.match(r"[^\W_]+[\W_]", likely[0])):
            likely = [f"{start[0]}*"] if all(name.startswith(start[0]) for name in likely) else likely
        flags += [f"--{role}-from {shlex.quote(name)}" for name in likely[: 4 if role == "score" else 1]]
    hints = ["--unsafe-value V --safe-value V say what its labels mean"] if "label" in missing else []
    hints += ["for outcomes without labels there is --passed-from"] if {"label", "score"} & set(missing) else []
    message = f"cannot tell which column holds the {' or the '.join(missing)}. {_columns(headers)} Add options such as "
    return error("UNPLACED_COLUMNS", message + "; ".join([" ".join(flags), *hints]))
