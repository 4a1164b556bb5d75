"""Runs the tests in a fresh environment, with each of the product's dependencies at its lowest allowed version.

Inspect needs later versions of some of them, so the tests that have it write logs are left out.
"""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]

if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    own = [*project["dependencies"], *extras["guardbench"], *extras["parquet"], *extras["plot"], *extras["xlsx"]]
    tools = [one for one in extras["test"] if not one.startswith(("evalferry", "inspect-ai"))]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "venv", scratch], check=True)
        python = f"{scratch}/bin/python"
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", ROOT, *(one.replace(">=", "==") for one in own), *tools],
            check=True,
        )
        sys.exit(
            subprocess.run(
                [python, "-m", "pytest", "-q", "--numprocesses", "auto", "--dist", "loadfile"], cwd=ROOT
            ).returncode
        )
