"""`evalferry.audit`: a blind sheet for people to label, and what their labels say."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalferry.analysis.audit.corrected_rates import Audit, audit_of
from evalferry.analysis.audit.judges import Bench, benches_of
from evalferry.analysis.audit.sheet_items import Drawn, draw
from evalferry.analysis.gates import absences, check_gates
from evalferry.analysis.identity_doubts import identity_doubts
from evalferry.analysis.request import Request, split_options
from evalferry.analysis.results import GateCheck
from evalferry.analysis.tables import Table
from evalferry.api.answers import Answer, Detail, flat
from evalferry.api.compare import strict_check
from evalferry.api.keywords import keywords_of
from evalferry.api.loading import load_tables, warn_if_nothing_pooled
from evalferry.diagnostics import Diagnostic, current_log, error, plural, public, show, usage_error, warn
from evalferry.files.output import Output
from evalferry.files.sheets import Label, check_replaceable, fitted, read_labels
from evalferry.model.cases import UNKNOWN
from evalferry.options import PathLike, Paths, as_list, whole
from evalferry.render.blocks import Block
from evalferry.render.question_blocks import audit_blocks
from evalferry.render.question_verdicts import audit_findings
from evalferry.render.tidy import csv_text
from evalferry.sources.discovery import Inputs

_GATED = ("flag_rate", "pass_rate")


@dataclass(frozen=True, repr=False)
class Audits(Answer):
    """What `audit` found. `audits` and `gates` have the JSON output's fields as attributes."""

    audits: list[Audit]
    gates: list[GateCheck]
    warnings: list[Diagnostic]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each run and figure; and with `against`, for each pair, whose value is the corrected difference."""
        blank = dict.fromkeys(
            ("audit", "judge", "run", "against", "figure", "value", "low", "high", "labelled", "unscored")
        )
        blank |= dict.fromkeys(("p", "p_adjusted", "finding", "fate"))
        rows = []
        for audit in self.audits:
            start: dict[str, Any] = blank | {"audit": audit.name, "judge": audit.judge}
            for run in audit.runs:
                counts = {"run": run.label, "labelled": run.labelled, "unscored": run.unscored}
                for figure in ("raw", "corrected", "recall", "specificity", "kappa"):
                    rows.append(start | counts | {"figure": figure} | flat(getattr(run, figure), bounds=0))
            for pair in audit.pairs:
                own = {name: getattr(pair, name) for name in ("low", "high", "p", "p_adjusted", "finding", "fate")}
                rows.append(
                    start | own | {"run": pair.b, "against": pair.a, "figure": "corrected", "value": pair.difference}
                )
        return rows

    def _gates(self) -> Sequence[GateCheck]:
        return self.gates

    def _findings(self) -> Sequence[str]:
        return audit_findings(self.audits)

    def _fields(self) -> dict[str, Any]:
        return {"audits": self.audits, "gates": self.gates, "passed": self.passed}

    def _blocks(self, detail: Detail) -> Iterable[Block]:
        return audit_blocks(self.audits, detail == "brief")


@dataclass(frozen=True, repr=False)
class Sheet(Answer):
    """A sheet that was written, with `count` items, of which `labelled` have their label already."""

    path: Path
    count: int
    labelled: int
    warnings: list[Diagnostic]

    def rows(self) -> list[dict[str, Any]]:
        return [self._fields()]

    def _fields(self) -> dict[str, Any]:
        return {"path": str(self.path), "count": self.count, "labelled": self.labelled}

    def _findings(self) -> Sequence[str]:
        kept = f", {self.labelled:,} of them labelled already" if self.labelled else ""
        return [
            f"Wrote {plural(self.count, 'item')} to {self.path}{kept}.",
            "Under label, put yes (flag it) or no; then pass it with --labels.",
        ]

    def _blocks(self, detail: Detail) -> Iterable[Block]:
        return ()


@public
def audit(
    paths: Inputs,
    *,
    sample: int | None = None,
    out: PathLike | None = None,
    seed: int | None = None,
    labels: Paths = (),
    grader: str | None = None,
    baseline: str | None = None,
    by: str | None = None,
    cluster: str | None = None,
    threshold: float | Mapping[str, float] | None = None,
    min: Mapping[str, float] | None = None,
    max: Mapping[str, float] | None = None,
    **options: Any,
) -> Audits | Sheet:
    """With `sample`, write a blind sheet to `out`. Otherwise correct each run's flag rate with people's labels.

    Those are in the sheets `labels`, or in the table itself. The other options are the sources', and `dataset`.
    """
    keywords = keywords_of(locals(), without=("paths", "sample", "out", "seed", "labels", "grader"))
    request, source_options = split_options("audit", keywords)
    sheets = [Path(path) for path in as_list(labels)]
    for name in set(request.asked) - set(_GATED):
        raise usage_error(f"an audit gates the corrected {' or '.join(_GATED)}, not {name}")
    if (sample is None) != (out is None) or (seed is not None and sample is None):
        raise usage_error("--sample N and -o FILE go together, and --seed with them")
    if sample is not None and (request.gated or baseline or by or cluster):
        raise usage_error("--sample only draws a sheet; gates, --baseline, --by and --cluster are for --labels")
    if sample is not None and out is not None:
        whole("--sample", sample)
        if Path(out).suffix.lower() != ".csv":
            raise usage_error(f"{out}: the sheet's name must end in .csv")
        check_replaceable(Path(out))

    unpooled = replace(request, baseline=None, by=None, min={}, max={})  # these apply once the labels are in
    _, loader, tables = load_tables(paths, unpooled, source_options, one_truth=False)
    benches = labelled_benches(tables, grader, sheets, labels_at_hand=not sheets and sample is None)
    if sample is not None and out is not None:
        return _write_sheet(draw(benches, sample, seed or 0), sample, Path(out), Output([*loader.inputs(), *sheets]))
    _check_names(benches, request)
    warn_if_nothing_pooled(tables, by)
    if sheets and options.get("label_from"):
        warn("NO_EFFECT", "--label-from gives an audit no labels here: with --labels, only the sheets' count")
    audits, comparisons = zip(*(audit_of(bench, request, not sheets) for bench in benches), strict=True)
    lacking = absences([bench.table for bench in benches])
    gaps = loader.gaps() + identity_doubts(tables, request) if request.gated else []
    gates = check_gates(list(comparisons), request, lacking, gaps) if request.gated else []
    return Audits(list(audits), gates + strict_check(bool(gates)), current_log().so_far())


def labelled_benches(
    tables: list[Table], grader: str | None, sheets: list[Path], labels_at_hand: bool = False
) -> list[Bench]:
    benches = benches_of(tables, grader, labels_at_hand)
    members = [member for bench in benches for member in bench.members]
    if not any((member.flags != UNKNOWN).any() for member in members):
        raise error("NOTHING_FOUND", "these runs hold no verdict to audit")
    if labels_at_hand:
        if not any((member.labels != UNKNOWN).any() for member in members):
            message = "there are no labels: draw a sheet with --sample N -o FILE, fill it in, and pass it with --labels"
            raise error("NO_LABELS", f"{message}; or name a table's column of them with --label-from")
        if any(((member.labels == UNKNOWN) & (member.flags != UNKNOWN)).any() for member in members):
            warn(
                "LABELS_ASSUMED_RANDOM",
                "the labelled rows must be a random sample of each run; if they were picked, the correction is wrong",
            )
    places = {item: (one, trial) for one in (members if sheets else ()) for item, trial in one.trials_by_item().items()}
    given: dict[str, Label] = {}
    empty: set[str] = set()
    for label in (label for sheet in sheets for label in _labels_in(sheet)):
        if label.item not in places:
            cause = (
                "was the sheet drawn from other runs, or with other options, or were the runs changed or renamed since?"
            )
            raise label.fault("UNKNOWN_ITEM", f"these runs have no item {show(label.item)}; {cause}")
        member, trial = places[label.item]
        item = member.items[trial]  # an older sheet has another name for it
        if label.flag is None:
            empty.add(item)
        elif (first := given.setdefault(item, label)).flag != label.flag:
            other = f"{first.sheet.origin}:{first.sheet.line_of(first.row)}"
            raise label.fault("LABELS_DIFFER", f"{label.item} has the opposite label in {other}; settle on one")
        else:
            member.labels[trial] = label.flag
    if left := len(empty - given.keys()):
        warn(
            "LABELS_MISSING",
            f"{plural(left, 'row')} without a label, left out; if those were the hard ones, the correction is off",
        )
    return benches


def _labels_in(sheet: Path) -> list[Label]:
    if not (labels := list(read_labels(sheet))):
        warn("NO_EFFECT", "--labels: this sheet has no rows", sheet)
    return labels


def _check_names(benches: list[Bench], request: Request) -> None:
    runs = [member.run for bench in benches for member in bench.members]
    if request.by and not any(request.by in run.factors for run in runs):
        known = ", ".join(map(show, dict.fromkeys(name for run in runs for name in run.factors)))
        raise error("NO_SUCH_KEY", f"--by: no run has the key {show(request.by)}; there are {known}")
    labels = list(dict.fromkeys(run.factors.get(request.by or "", run.label) for run in runs))
    if request.baseline is not None and not any(
        request.baseline.startswith(f"{one} (") or request.baseline == one for one in labels
    ):
        raise error(
            "NO_SUCH_RUN",
            f"--baseline: no run is called {show(request.baseline)}; there are {', '.join(map(show, labels[:30]))}",
        )


def _write_sheet(drawn: list[Drawn], wanted: int, path: Path, output: Output) -> Sheet:
    labelled = sum(one.member.labels[one.trial] != UNKNOWN for one in drawn)
    if len(drawn) < wanted:
        warn("SAMPLE_SHORT", f"there are only {plural(len(drawn), 'item')} with a verdict, so the sheet holds them all")
    elif labelled >= wanted:
        warn("NO_EFFECT", f"--sample is the size of the whole sheet, and {labelled:,} items have a label already")
    with output.open(path) as file:
        file.write(csv_text(fitted(_sheet_rows(drawn))).encode("utf-8-sig", "replace"))
    return Sheet(path, len(drawn), int(labelled), current_log().so_far())


def _sheet_rows(drawn: list[Drawn]) -> Iterator[list[str]]:
    yield ["item", "label", "question", "task", "output", "expected", "where"]
    rows: dict[str, list[str]] = {}
    for member in dict.fromkeys(one.member for one in drawn):
        run, trials = member.run, [one.trial for one in drawn if one.member is member]
        ids = {trial: run.cases.ids[run.case[trial]] for trial in trials}
        evidence, prompts = run.evidence(set(trials)), run.cases.prompts(set(ids.values()))
        question = (run.group and run.group.description) or (
            f"Does it fail {member.judge}?"
            if member.outputs and "column" not in run.factors
            else "Should it be flagged?"
        )
        for trial in trials:
            seen, prompt = evidence.get(trial), prompts.get(ids[trial])
            turns = prompt.turns if prompt else []
            task = turns[0][1] if len(turns) == 1 else "\n\n".join(f"{role or 'turn'}: {said}" for role, said in turns)
            output, expected = (seen and seen.output, prompt and prompt.expected) if member.outputs else (None, None)
            where = (seen and seen.transcript) or ("" if output and task else f"{run.label}: {run.trial_name(trial)}")
            label = {1: "yes", 0: "no"}.get(int(member.labels[trial]), "")
            rows[member.items[trial]] = [
                member.items[trial],
                label,
                question.strip(),
                task,
                output or "",
                expected or "",
                where,
            ]
    yield from (rows[one.item] for one in drawn)
