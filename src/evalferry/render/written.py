"""The short account of what `export`, `import` or `run` wrote."""

from collections import Counter
from pathlib import Path

from evalferry.diagnostics import plural
from evalferry.files.output import Written
from evalferry.metricnames import TITLES
from evalferry.render.text import grid, number, printable

_NOUNS = {
    "suite": "suite",
    "resultset": "result set",
    "dataset": "dataset",
    "scores": "score file",
    "verdicts": "verdict file",
}


def account(written: list[Written], out: Path) -> str:
    runs = [file for file in written if "flagged" in file.figures]
    models = [file for file in written if file.figures and "flagged" not in file.figures]
    parts = []
    if models:
        parts.append(grid(["dataset", "model", "metric", "value", "unscored"], list(map(_model_row, models)), 3))
    if runs:
        rows = [[file.name, *(f"{count:,}" for count in file.figures.values())] for file in runs]
        parts.append(grid(["sessions of", *runs[0].figures], rows))
    if written:
        counts = Counter(file.kind for file in written)
        what = [plural(counts[kind], noun) for kind, noun in _NOUNS.items() if kind in counts]  # type: ignore[index]
        listed = " and ".join(filter(None, [", ".join(what[:-1]), what[-1]]))
        parts.append(f"Wrote {listed} to {printable(str(written[0].path if len(written) == 1 else out))}")
    return "\n\n".join(parts)


def _model_row(file: Written) -> list[str]:
    metric, value = next(iter(file.figures.items()))
    return [file.path.parent.name, file.name, TITLES[metric], number(value), f"{file.figures['unscored']:,}"]
