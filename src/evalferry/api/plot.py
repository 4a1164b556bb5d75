"""`evalferry.plot`: a figure for a paper."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalferry.analysis.case_details import shape_of
from evalferry.api.answers import also_takes
from evalferry.api.compare import Comparisons, Loaded, answer, load
from evalferry.diagnostics import error, how_to_install, public, usage_error, warn
from evalferry.files.output import Output
from evalferry.options import FigureKind, PathLike, check_choice, finite
from evalferry.sources.discovery import Inputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".pdf", ".svg", ".png")
_CURVE_POINTS = 1500
_MOST_INCHES = 100
_IGNORED = {"forest": ("slice",), "leaderboard": ("slice", "together"), "slices": ()}


@public
@also_takes(load)
def plot(
    paths: Inputs,
    out: PathLike | None = None,
    *,
    kind: FigureKind = "forest",
    width: float | None = None,
    **options: Any,
) -> "Figure":
    """Draw what `compare` finds with the same options. The figure is returned, and with `out` also written.

    `width` is in inches.
    """
    return draw(paths, out, kind, width, options)[1]


def draw(
    paths: Inputs, out: PathLike | None, kind: FigureKind, width: float | None, options: dict[str, Any]
) -> tuple[Comparisons, "Figure"]:
    check_choice("kind", kind, FigureKind)
    if out is not None and Path(out).suffix.lower() not in _FORMATS:
        raise usage_error(f"{out}: the file's name must end in {', '.join(_FORMATS)}")
    if width is not None and not 2 <= finite("--width", width) <= 20:
        raise usage_error(f"--width is {width:g}; expected inches, from 2 to 20")
    if kind == "slices" and not options.get("slice"):
        raise usage_error("--kind slices needs --slice KEY")
    if find_spec("matplotlib") is None:
        raise error("NO_MATPLOTLIB", f"figures need Matplotlib; {how_to_install('plot')}")
    for name in _IGNORED.get(kind, ("slice", "together", "metric", "at_fpr")):
        if options.get(name) and not (name == "slice" and options.get("gate_slices")):
            warn("NO_EFFECT", f"--{name.replace('_', '-')} changes nothing in a figure of --kind {kind}")
    uses_pairs = kind == "leaderboard" or options.get("fail_on_regression") or options.get("tolerance")
    if options.get("baseline") and not uses_pairs:
        warn("NO_EFFECT", f"--baseline changes nothing in a figure of --kind {kind}")
    if out is not None:
        Output().rehearse(Path(out))

    import matplotlib as mpl

    from evalferry.render.plots.score_curves import SUMMARIES
    from evalferry.render.plots.style import SETTINGS

    loaded = load(paths, **options)
    if kind in SUMMARIES and any(run.is_classifier for table in loaded.tables for run in table.runs):
        loaded.request.metrics = [SUMMARIES[kind]]
    elif kind not in SUMMARIES:
        loaded.request.metrics = loaded.request.metrics or list(loaded.request.at_fpr_metrics)
    found = answer(loaded)
    with mpl.rc_context(SETTINGS):
        figure = _figure(kind, found, loaded, width)
    if figure.get_figheight() > _MOST_INCHES:
        raise error("LIMIT", f"the figure would be over {_MOST_INCHES} inches high; choose fewer tables with --dataset")
    if out is not None:
        with Output(loaded.loader.inputs()).open(Path(out)) as file, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            figure.savefig(file, format=Path(out).suffix.lower()[1:])
        for said in dict.fromkeys(
            "the font lacks some characters of a name; .svg leaves them to the reader's fonts"
            if "Glyph" in str(one.message)
            else str(one.message)
            for one in caught
            if one.category is UserWarning
        ):
            warn("FIGURE_FLAWED", said, out)
    return found, figure


def _figure(kind: FigureKind, found: Comparisons, loaded: Loaded, width: float | None) -> "Figure":
    from evalferry.render.plots import forest, score_curves

    if kind == "forest":
        return forest.forest(found.comparisons, loaded.request.metrics, width)
    if kind == "leaderboard":
        return forest.leaderboard(found._board, width)
    if kind == "slices":
        return forest.slices(found.comparisons, loaded.request.metrics, width)
    shapes = {table.name: {run.label: shape_of(run, _CURVE_POINTS) for run in table.runs} for table in loaded.tables}
    return score_curves.curves(kind, found.comparisons, shapes, width)
