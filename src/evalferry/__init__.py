"""Tell which LLM safety run is really better, and carry results between tools through EvalPort.

The names in `__all__` are the public interface; the modules below this package are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evalferry._version import __version__
from evalferry.diagnostics import Diagnostic, EvalferryError, EvalferryWarning

if TYPE_CHECKING:
    from evalferry.api.auditing import Audits, Sheet, audit
    from evalferry.api.comparing import Comparisons, compare
    from evalferry.api.exporting import export
    from evalferry.api.importing import import_
    from evalferry.api.planning import Plan, plan
    from evalferry.api.plotting import plot
    from evalferry.api.reporting import report
    from evalferry.api.running import run
    from evalferry.api.tabulating import rows, table
    from evalferry.api.thresholding import Thresholds, threshold
    from evalferry.api.validating import Validation, validate
    from evalferry.files.output import Written

__all__ = [
    "Audits",
    "Comparisons",
    "Diagnostic",
    "EvalferryError",
    "EvalferryWarning",
    "Plan",
    "Sheet",
    "Thresholds",
    "Validation",
    "Written",
    "__version__",
    "audit",
    "compare",
    "export",
    "import_",
    "plan",
    "plot",
    "report",
    "rows",
    "run",
    "table",
    "threshold",
    "validate",
]

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "api.auditing": ("Audits", "Sheet", "audit"),
    "api.comparing": ("Comparisons", "compare"),
    "api.exporting": ("export",),
    "api.importing": ("import_",),
    "api.planning": ("Plan", "plan"),
    "api.plotting": ("plot",),
    "api.reporting": ("report",),
    "api.running": ("run",),
    "api.tabulating": ("rows", "table"),
    "api.thresholding": ("Thresholds", "threshold"),
    "api.validating": ("Validation", "validate"),
    "files.output": ("Written",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"evalferry.{module}"), name)
        raise AttributeError(f"module 'evalferry' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
