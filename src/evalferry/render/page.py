"""The report page, and the notebook view that shares its tables."""

import base64
import hashlib
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import PurePath

import jinja2
import msgspec
from markupsafe import Markup

from evalferry._version import __version__
from evalferry.analysis.conclusions import leaders, matchups
from evalferry.analysis.details import Details
from evalferry.analysis.figures import Comparison, GateCheck
from evalferry.diagnostics import Diagnostic, plural
from evalferry.metricnames import TITLES
from evalferry.render import phrases
from evalferry.render.text import number


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evalferry.render", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        phrases=phrases, titles=TITLES, number=number, plural=plural, leaders=leaders, matchups=matchups
    )
    return environment


def _asset(name: str) -> str:
    return files("evalferry.render").joinpath("assets", name).read_text(encoding="utf-8")


def page(
    comparisons: list[Comparison], gates: list[GateCheck], details: list[Details], notes: list[Diagnostic], text: bool
) -> str:
    """Only our own script may run, by its hash, and the page may load nothing."""
    script = "\n".join(map(_asset, ("charts.js", "guardrails.js", "verdicts.js")))
    data = msgspec.json.encode([one.guard for one in details]).decode().replace("<", "\\u003c")
    return (
        _templates()
        .get_template("report.html")
        .render(
            comparisons=comparisons,
            by_name={comparison.name: comparison for comparison in comparisons if comparison.kind != "together"},
            gates=gates,
            details=details,
            notes=[_for_others(note, text) for note in notes],
            text=text,
            version=__version__,
            style=Markup(_asset("report.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=Markup(data),
        )
    )


def _for_others(note: Diagnostic, text: bool) -> Diagnostic:
    """The page gets mailed: it names no local folder, and without text it quotes nothing from a file."""
    if note.file is None:
        return note
    message = note.message if text else f"{note.code}; the command printed the details"
    return replace(note, file="/".join(PurePath(note.file).parts[-2:]), message=message)


def notebook_view(comparisons: list[Comparison], gates: list[GateCheck]) -> str:
    return _templates().get_template("notebook.html").render(comparisons=comparisons, gates=gates)
