"""Effects as a table of models by conditions, and as sentences for the verdict."""

from collections.abc import Iterator, Sequence

from evalferry.analysis.effects import Effect, Overall, Within
from evalferry.analysis.results import Comparison
from evalferry.diagnostics import joined, some_of
from evalferry.render import phrases
from evalferry.render.blocks import DIFFERS, Cell, Grid
from evalferry.render.text import number, p_value, signed

_SHOWN = ("better", "worse")


def _name(within: Within) -> str:
    """The model, and whatever else tells this pair of twins from the others."""
    return ", ".join(value if key == "model" else f"{key}={value}" for key, value in within.factors.items()) or "all"


def _difference(found: Within | Overall | None) -> Cell:
    if found is None or found.difference is None:
        return Cell("-")
    return Cell(
        signed(found.difference), (signed(found.low), signed(found.high)), marks=DIFFERS * (found.finding in _SHOWN)
    )


def effect_grids(comparison: Comparison, effects: Sequence[Effect], asked: Sequence[str]) -> Iterator[Grid]:
    """One for each metric that was asked for, or else for the leading one."""
    for metric in [name for name in comparison.columns if name in asked] or [comparison.foremost]:
        own = [one for one in effects if one.comparison == comparison.name and one.metric == metric]
        if not own:
            continue
        figures = phrases.figure_cells(comparison, comparison.runs, [], metric)
        rows: list[list[Cell | str]] = []
        for twin, name in {one.twin: _name(one) for effect in own for one in effect.within}.items():
            cells = [next((one for one in effect.within if one.twin == twin), None) for effect in own]
            values = [figures[one.run] if one else Cell("-") for one in cells]
            rows.append([name, figures[twin], *values, *map(_difference, cells)])
        has_mean = len(rows) > 1 and any(effect.overall for effect in own)
        if has_mean:
            rows.append(["overall", *[""] * (1 + len(own)), *(_difference(effect.overall) for effect in own)])
        factor, baseline = own[0].factor, own[0].baseline
        header = ["run", baseline, *(one.value for one in own), *(f"{one.value} minus {baseline}" for one in own)]
        notes = phrases.legend(rows, f"{factor}={baseline}")
        if tested := [f"{_p(one.varies.p)} for {one.value}" for one in own if one.varies.p is not None]:
            notes.append(f"That the effect is the same in all: {joined(tested)}.")
        caption = f"The {comparison.title_of(metric)} by {factor}"
        yield Grid(header, rows, caption=caption, notes=notes, matrix=True, summaries=int(has_mean))


def _p(p: float | None) -> str:
    shown = p_value(p)
    return f"p {shown}" if shown.startswith("<") else f"p = {shown}"


def effect_findings(comparisons: Sequence[Comparison], effects: Sequence[Effect]) -> list[str]:
    """Of each table's leading metric, and of any other that shows a loss. Losses come first."""
    by_name, lines = {one.name: one for one in comparisons}, []
    for effect in effects:
        comparison = by_name[effect.comparison]
        is_loss = any(one and one.finding == "worse" for one in (effect.overall, *effect.within))
        is_news = is_loss and effect.metric in comparison.tested and not comparison.mirrors_a_column(effect.metric)
        if effect.metric == comparison.foremost or is_news:
            lines.append((not is_loss, effect.metric != comparison.foremost, _sentence(effect, comparison)))
    return [line for *_, line in sorted(lines, key=lambda one: one[:2])]


def _sentence(effect: Effect, comparison: Comparison) -> str:
    title, overall = comparison.title_of(effect.metric), effect.overall
    opening = f"On {comparison.name}, against {effect.factor}={effect.baseline}, {effect.value}"
    if overall is None or overall.difference is None:
        moves = [f"{verb} the {title} for {some_of(names)}" for verb, names in _by_way(effect.within).items()]
        return f"{opening} {joined(moves) or f'does not detectably change the {title} of any run'}."
    if overall.finding in _SHOWN:
        low, high = sorted(abs(limit or 0) for limit in (overall.low, overall.high))
        is_one_sided = (overall.low or 0) * (overall.high or 0) >= 0
        span = (
            f"{number(low)} to {number(high)}" if is_one_sided else f"{signed(overall.low)} to {signed(overall.high)}"
        )
        said = f"{_verb(overall)} the {title} by {number(abs(overall.difference))} ({span})"
    else:
        change = f"{signed(overall.difference)}, {signed(overall.low)} to {signed(overall.high)}"
        doubt = {
            "no detectable difference": f"does not detectably change the {title}",
            "too many unscored to tell": f"moves the {title}, but the unscored could reverse that",
        }.get(overall.finding, f"has too little data to show a change in the {title}")
        is_one_sided = (overall.low or 0) * (overall.high or 0) > 0 and overall.finding != "too many unscored to tell"
        said = f"{doubt} ({change}{f'; adjusted {_p(overall.p_adjusted)}' * is_one_sided})"
    if len(effect.within) == 1:
        return f"{opening} {said}{f' for {_name(effect.within[0])}' * bool(effect.within[0].factors)}."
    varies = f" The effect differs between them ({_p(effect.varies.p)})." if effect.varies.is_shown else ""
    return f"{opening} {said}; {_for_whom(effect.within, overall)}.{varies}"


def _verb(found: Within | Overall) -> str:
    return "raises" if (found.difference or 0) > 0 else "lowers"


def _by_way(within: Sequence[Within]) -> dict[str, list[str]]:
    """The runs in which a change is shown, by its direction."""
    names: dict[str, list[str]] = {}
    for one in within:
        if one.finding in _SHOWN:
            names.setdefault(_verb(one), []).append(_name(one))
    return names


def _for_whom(within: Sequence[Within], overall: Overall) -> str:
    by_way = _by_way(within)
    if not by_way:
        return "no single run shows a change"
    same = by_way.pop(_verb(overall), None) if overall.finding in _SHOWN else None
    parts = [f"does so for {some_of(same)}"] if same else []
    parts += [f"{verb} it for {some_of(names)}" for verb, names in by_way.items()]
    unshown = [_name(one) for one in within if one.finding not in _SHOWN]
    return f"it {', but '.join(parts)}" + (f", and not detectably for {some_of(unshown)}" if unshown else "")
