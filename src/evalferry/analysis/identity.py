"""Which runs of one suite are on the same cases. A case is its id and its input."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalferry.diagnostics import plural, show, some_of, warn, warn_of
from evalferry.model.cases import Prompt, input_digest
from evalferry.model.inputs import Digests, by_number, count_related, differing_ids, ids_by_input, is_renumbered
from evalferry.model.runs import Run
from evalferry.options import PairBy

_TEXTS_READ = 200  # enough to tell whether most are related


@dataclass(eq=False)
class _Edition:
    """A group of runs that are known to have the same inputs without reading them."""

    runs: list[Run]

    @property
    def fingerprint(self) -> str | None:
        return self.runs[0].cases.fingerprint

    @property
    def who(self) -> str:
        return some_of(sorted({run.label for run in self.runs}))

    @cached_property
    def digests(self) -> Digests:
        found: dict[str, str] = {}
        for run in self.runs:
            if any(name not in found for name in run.cases.ids):
                found |= run.cases.input_digests()
        return found

    def labelled_digests(self) -> Digests:
        """A digest of each case's input and label together."""
        labels: dict[str, int] = {}
        for cases in dict.fromkeys(run.cases for run in self.runs):
            labels |= {} if cases.truth is None else dict(zip(cases.ids, cases.truth.tolist(), strict=True))
        return {name: f"{digest} {labels.get(name)}" for name, digest in self.digests.items()}

    def texts(self, wanted: Collection[str]) -> dict[str, str]:
        """The wanted cases' texts. A suite's text is left out if it is not the input that the run was given."""
        found: dict[str, str] = {}
        for cases in dict.fromkeys(run.cases for run in self.runs):
            for name, prompt in cases.prompts(left).items() if (left := set(wanted) - found.keys()) else ():
                if input_digest(prompt.turns) == self.digests.get(name):
                    found[name] = "\n".join(text for _, text in prompt.turns)
        return found

    def renumber(self, matched: Mapping[str, str], taken: Collection[str]) -> None:
        """Gives the cases their `matched` ids. An unmatched case keeps its id, unless another input has `taken` it."""
        who = self.who
        new_ids = {
            name: matched.get(name, f"{name} ({who})" if name in taken else name)
            for cases in dict.fromkeys(run.cases for run in self.runs)
            for name in cases.ids
        }
        self.digests = {new_ids[name]: digest for name, digest in self.digests.items() if name in new_ids}
        for run in self.runs:
            _renumber(run, new_ids)


@dataclass(eq=False)
class CaseSet:
    """Runs on the same cases, which all have the same id for each."""

    editions: list[_Edition]
    digests: dict[str, str] = field(default_factory=dict)

    @property
    def runs(self) -> list[Run]:
        return [run for edition in self.editions for run in edition.runs]

    @property
    def fingerprint(self) -> str | None:
        return next(filter(None, (edition.fingerprint for edition in self.editions)), None)

    def add(self, edition: _Edition) -> None:
        self.editions.append(edition)
        self.digests = {**edition.digests, **self.digests}


def case_sets(suite: str, runs: list[Run], pair_by: PairBy | None) -> list[CaseSet]:
    """Groups a suite's runs by their cases. Renumbers the runs that are paired by input, and warns of each decision."""
    by_source: dict[object, list[Run]] = {}
    for run in runs:
        by_source.setdefault(run.cases.fingerprint or run.cases.digests or run.cases.prompts, []).append(run)
    editions = [_Edition(members) for members in by_source.values()]
    sets: list[CaseSet] = []
    if len(editions) == 1 or pair_by == "id":
        sets.append(CaseSet(editions))
    else:
        # The largest lends its ids to the others, whatever the order of the files.
        known = [edition for edition in editions if edition.digests]
        for edition in sorted(known, key=lambda one: (-len(one.digests), one.who, one.runs[0].origin)):
            _place(suite, edition, sets, pair_by)
        _place_by_id(suite, [edition for edition in editions if not edition.digests], sets)
    if pair_by == "input":
        for edition in (edition for edition in editions if not edition.digests):
            warn_of(suite, "NO_EFFECT", f"--pair-by input: nothing tells the inputs of {edition.who}, so ids are used")
    for one in sets:
        if len(one.editions) > 1 and (pair_by or any(run.source_ids for run in one.runs)):
            _admit_all_ids(one.runs)
    return sets


def _place(suite: str, edition: _Edition, sets: list[CaseSet], pair_by: PairBy | None) -> None:
    """Adds an edition to a case set, preferring one that has its inputs to one that only does not contradict them."""
    own = set(edition.digests.values())
    for one in sorted(sets, key=lambda one: -len(own.intersection(one.digests.values()))):
        if _joins(suite, edition, one, pair_by):
            one.add(edition)
            return
    for one in sets[:1]:
        if not (edition.fingerprint and one.fingerprint):
            _warn_of_other_cases(suite, edition, one)
    sets.append(CaseSet([edition], dict(edition.digests)))


def _joins(suite: str, edition: _Edition, other: CaseSet, pair_by: PairBy | None) -> bool:
    if pair_by == "input":
        edition.renumber(ids_by_input(other.digests, edition.digests), taken=other.digests)
        return True
    if edition.fingerprint and other.fingerprint:  # versions of a dataset, unless only order or numbering differs
        theirs, ours = (
            next(one for one in other.editions if one.fingerprint).labelled_digests(),
            edition.labelled_digests(),
        )
        is_same = Counter(theirs.values()) == Counter(ours.values())
        if is_same and theirs != ours:
            _pair_by_input(suite, edition, other, ids_by_input(theirs, ours))
        return is_same
    if is_renumbered(other.digests, edition.digests):
        _pair_by_input(suite, edition, other, ids_by_input(other.digests, edition.digests))
        return True
    differing = differing_ids(other.digests, edition.digests)
    if not differing:
        return True
    shared = len(other.digests.keys() & edition.digests.keys())
    is_most = 2 * len(differing) > shared
    if is_most and 2 * len(differing) * (1 - _related_share(edition, other, differing)) > shared:
        return False
    how = "the same input in another template, or cut," if is_most else "another input"
    message = (
        f"{len(differing):,} of {plural(shared, 'id')} hold {how} for {edition.who} than for {other.editions[0].who} "
        f"(first: {show(differing[0])}). They are paired by id, and the inputs may explain a difference"
    )
    warn_of(suite, "INPUTS_DIFFER", message)
    return True


def _related_share(edition: _Edition, other: CaseSet, differing: list[str]) -> float:
    """The share of inputs that are related between two editions. Inputs without a known text count as unrelated."""
    wanted = differing[:: -(-len(differing) // _TEXTS_READ)]
    ours, theirs = edition.texts(wanted), dict[str, str]()
    for one in other.editions:
        theirs |= one.texts([name for name in ours if name not in theirs])
    both = [name for name in wanted if name in ours and name in theirs]
    return count_related([ours[name] for name in both], [theirs[name] for name in both]) / len(wanted)


def _pair_by_input(suite: str, edition: _Edition, other: CaseSet, matched: Mapping[str, str]) -> None:
    moved = sorted((name for name, new in matched.items() if name != new), key=by_number)
    uses = Counter(edition.digests.values())
    repeated = sum(uses[edition.digests[name]] > 1 for name in moved)
    message = (
        f"{edition.who} has {plural(len(moved), 'input')} of {other.editions[0].who} under other ids (first: "
        f"{show(moved[0])}, there {show(matched[moved[0]])}), so cases are paired by input"
        + (f", and {repeated:,} with a repeated input in the order of their ids" if repeated else "")
    )
    warn_of(suite, "PAIRED_BY_INPUT", f"{message}; --pair-by id overrides that")
    edition.renumber(matched, taken=other.digests)


def _warn_of_other_cases(suite: str, edition: _Edition, other: CaseSet) -> None:
    differing = differing_ids(other.digests, edition.digests)
    message = (
        f"{edition.who} and {other.editions[0].who} have different inputs under {plural(len(differing), 'id')} (first: "
        f"{show(differing[0])}), and nothing shows those to be related, so they get a table each and are not paired; "
        "--pair-by id pairs them"
    )
    warn_of(suite, "DIFFERENT_CASES", message)


def _place_by_id(suite: str, editions: list[_Edition], sets: list[CaseSet]) -> None:
    """Adds editions whose inputs are unknown to case sets, by their fingerprints and ids alone."""
    for edition in (edition for edition in editions if edition.fingerprint):
        if len(sets) == 1 and not sets[0].fingerprint:
            _warn_of_no_fingerprint(suite, sets[0].runs)
            sets[0].add(edition)
        else:
            sets.append(CaseSet([edition]))
    unmarked = CaseSet([edition for edition in editions if not edition.fingerprint])
    if len(sets) == 1:
        _warn_of_no_fingerprint(suite, unmarked.runs if sets[0].fingerprint else [])
        sets[0].editions += unmarked.editions
    elif unmarked.editions:
        if sets and not any(one.fingerprint for one in sets):
            who = some_of([edition.who for edition in unmarked.editions])
            warn_of(suite, "DIFFERENT_CASES", f"nothing tells which inputs {who} had, so that is a table of its own")
        sets.append(unmarked)


def _warn_of_no_fingerprint(suite: str, runs: Iterable[Run]) -> None:
    for run in runs:
        warn("NO_FINGERPRINT", f"has no fingerprint, so it is paired by its ids in {show(suite)}", run.origin)


def _renumber(run: Run, new_ids: Mapping[str, str]) -> None:
    old = run.cases

    def prompts(wanted: Collection[str]) -> dict[str, Prompt]:
        found = old.prompts({name for name in old.ids if new_ids[name] in wanted})
        return {new_ids[name]: prompt for name, prompt in found.items() if name in new_ids}

    def digests() -> dict[str, str]:
        return {new_ids[name]: digest for name, digest in old.input_digests().items() if name in new_ids}

    run.source_ids = {new_ids[name]: run.source_id(name) for name in old.ids}
    run.cases = replace(old, ids=[new_ids[name] for name in old.ids], prompts=prompts, digests=digests)


def _admit_all_ids(runs: list[Run]) -> None:
    """Stops treating a run's cases as the whole suite if another run has further ids."""
    count = len({name for cases in {run.cases for run in runs} for name in cases.ids})
    if all(len(run.cases.ids) < count for run in runs if run.cases.listed):
        for run in runs:
            run.cases.listed = False
