"""The short account of what `export`, `import` or `run` wrote."""

from collections import Counter
from pathlib import Path

from evalferry.diagnostics import joined, plural
from evalferry.files.output import Written
from evalferry.model.metrics import title_of
from evalferry.render import terminal
from evalferry.render.blocks import Grid
from evalferry.render.text import number, printable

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
    grids = []
    if models:
        grids.append(Grid(["dataset", "model", "metric", "value", "unscored"], list(map(_model_row, models)), 3))
    if runs:
        rows = [[file.name, *(f"{count:,}" for count in file.figures.values())] for file in runs]
        grids.append(Grid(["sessions of", *runs[0].figures], rows))
    parts = [terminal.write(grids)] if grids else []
    if written:
        counts = Counter[str](file.kind for file in written)
        what = joined([plural(counts[kind], noun) for kind, noun in _NOUNS.items() if kind in counts])
        parts.append(f"Wrote {what} to {printable(str(written[0].path if len(written) == 1 else out))}")
    return "\n\n".join(parts)


def _model_row(file: Written) -> list[str]:
    metric, value = next(iter(file.figures.items()))
    return [file.path.parent.name, file.name, title_of(metric), number(value), f"{file.figures['unscored']:,}"]
