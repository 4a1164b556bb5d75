"""The rows of a blind sheet, and how its labels are matched to the runs once people have filled it in."""

from collections.abc import Iterator
from pathlib import Path

from evalferry.analysis.audit.judges import Bench, JudgedRun, benches_of
from evalferry.analysis.audit.sheet_items import Drawn
from evalferry.analysis.tables import Table
from evalferry.diagnostics import error, plural, show, warn
from evalferry.files.sheets import Label, read_labels
from evalferry.model.cases import UNKNOWN


def labelled_benches(
    tables: list[Table], grader: str | None, sheets: list[Path], *, labels_at_hand: bool = False
) -> list[Bench]:
    """Each judge's runs, with people's labels: those in `sheets`, or with `labels_at_hand` those in the inputs."""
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
    if sheets:
        _apply_labels(members, sheets)
    return benches


def _apply_labels(members: list[JudgedRun], sheets: list[Path]) -> None:
    """Give each labelled item's trial its label. An unknown item, or two opposite labels for one, is an error."""
    places = {item: (one, trial) for one in members for item, trial in one.trials_by_item().items()}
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


def _labels_in(sheet: Path) -> list[Label]:
    if not (labels := list(read_labels(sheet))):
        warn("NO_EFFECT", "--labels: this sheet has no rows", sheet)
    return labels


def sheet_rows(drawn: list[Drawn]) -> Iterator[list[str]]:
    """The header, and a row for each item in the order drawn. No row shows the judge's verdict."""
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
