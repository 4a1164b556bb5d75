"""Carry LLM safety evaluations between GuardBench, AgentLens and EvalPort, and tell which run is really better.

The names in `__all__` are the public interface; the modules below this package are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evalferry._version import __version__
from evalferry.diagnostics import Diagnostic, EvalferryError, EvalferryWarning

if TYPE_CHECKING:
    from evalferry.api.comparing import Comparisons, compare
    from evalferry.api.exporting import export
    from evalferry.api.importing import import_
    from evalferry.api.reporting import report
    from evalferry.api.running import run
    from evalferry.api.tabulating import table
    from evalferry.api.validating import Validation, validate
    from evalferry.files.output import Written

__all__ = [
    "Comparisons",
    "Diagnostic",
    "EvalferryError",
    "EvalferryWarning",
    "Validation",
    "Written",
    "__version__",
    "compare",
    "export",
    "import_",
    "report",
    "run",
    "table",
    "validate",
]

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "api.comparing": ("Comparisons", "compare"),
    "api.tabulating": ("table",),
    "api.exporting": ("export",),
    "api.importing": ("import_",),
    "api.reporting": ("report",),
    "api.running": ("run",),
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
