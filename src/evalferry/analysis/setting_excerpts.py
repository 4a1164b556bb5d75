"""Long settings, such as system prompts, cut down to where they differ."""

from collections.abc import Collection, Sequence

from evalferry.model.inputs import shared_start
from evalferry.model.runs import SYSTEM_PROMPT, Run

_WIDTH = 50
_LONGEST_FACTOR = 80
_LEAD = 15  # characters shown before the first that differs


def shorten_settings(runs: Sequence[Run]) -> None:
    prompts = excerpts({run.factors[SYSTEM_PROMPT] for run in runs if SYSTEM_PROMPT in run.factors})
    for run in runs:
        if (text := run.factors.get(SYSTEM_PROMPT)) is not None:
            run.factors = {**run.factors, SYSTEM_PROMPT: prompts[text]}
            if run.controls.get("system prompt") == text:
                run.controls = {**run.controls, "system prompt": prompts[text]}


def shorten_factors(runs: Sequence[Run]) -> None:
    """Cuts down each factor's values that are too long for a label, unless a label has them already."""
    for key in {key for run in runs for key in run.factors} - {"model", "column"}:
        having = [run for run in runs if key in run.factors and f"{key}={run.factors[key]}" not in run.label]
        texts = {text for run in having if len(text := run.factors[key]) > _LONGEST_FACTOR or "\n" in text}
        short = excerpts(texts)
        for run in having:
            run.factors = {**run.factors, key: short.get(run.factors[key], run.factors[key])}


def excerpts(texts: Collection[str]) -> dict[str, str]:
    """A distinct one-line excerpt of each text, starting shortly before it differs from the most similar text."""
    found: dict[str, str] = {}
    for text in sorted(texts):
        alike = max((shared_start([text, other]) for other in texts if other != text), default=0)
        start = alike - _LEAD if alike > _WIDTH - _LEAD and len(text) > _WIDTH else 0
        line = (
            "..." * bool(start) + " ".join(text[start : start + _WIDTH].split()) + "..." * (start + _WIDTH < len(text))
        )
        found[text] = f"{line} #{len(found) + 1}" if line in found.values() else line
    return found
