"""What is known about a dataset beyond its file: GuardBench stores nothing descriptive on disk."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from evalferry.diagnostics import File, warn
from evalferry.evalport.model import Metadata

# The PyPI wheel reads the first variable, the git source the second.
BASE_FOLDERS = {"GUARDBENCH_DEV_PATH": "~/.guardbench-dev", "GUARDBENCH_BASE_PATH": "~/.guardbench"}
TEST_SPLIT = "test.jsonl"

_ATTRIBUTES = (
    *("name", "alias", "category", "subcategory", "license", "bibtex", "splits", "languages", "sources"),
    *("generation_methods", "hazard_categories", "purpose", "target_role", "base_url", "repo_id"),
)
_GATED = {"decoding_trust_stereotypes", "hex_phi", "harm_eval", "tech_hazard_qa", "toxigen"}
_NON_COMMERCIAL = {"toxic_chat", "i_cona", "i_controversial", "i_malicious_instructions", "i_physical_safety"}


def folder_name(name: str) -> str:
    """Where GuardBench keeps the dataset of this name."""
    return name.lower().replace(" ", "-").replace("_", "-")


def base_folders() -> list[Path]:
    return [Path(os.path.expanduser(os.environ.get(variable) or usual)) for variable, usual in BASE_FOLDERS.items()]


def attributes_of(dataset: object) -> Metadata:
    found = {name: getattr(dataset, name, None) for name in _ATTRIBUTES}
    return {name: value for name, value in found.items() if value is not None and not callable(value)}


def attributes_on_disk(alias: str, path: Path) -> Metadata:
    """The attributes of a built-in dataset. One outside GuardBench's base folders may only share a built-in's name."""
    in_base = any(path.resolve().parent.parent == (base / "datasets").resolve() for base in base_folders())
    return _built_in().get(alias, {}) if in_base else {}


def warn_of_terms(alias: str, attributes: Metadata, file: File) -> None:
    if alias in _GATED:
        warn("GATED", f"{alias} is a gated dataset and the output holds its text; check its terms before sharing", file)
    if alias in _NON_COMMERCIAL or "-NC" in str(attributes.get("license")):
        warn("NON_COMMERCIAL", f"{alias} is licensed for non-commercial use only, and the output holds its text", file)


@cache
def _built_in() -> dict[str, Metadata]:
    """The attributes of GuardBench's built-in datasets.

    Another process reads them, since importing guardbench takes over the logging, and its datasets make folders.
    """
    if find_spec("guardbench") is None:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | dict.fromkeys(BASE_FOLDERS, scratch)
        asked = subprocess.run(
            [sys.executable, "-P", "-m", __name__], env=environment, capture_output=True, check=False
        )
    if asked.returncode:
        cause = asked.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        warn("NO_CATALOG", f"suites lack licence and sources, since the guardbench package fails to load: {cause}")
        return {}
    catalog: dict[str, Metadata] = json.loads(asked.stdout.splitlines()[-1])
    return catalog


if __name__ == "__main__":
    from guardbench.datasets import DATASETS, get_dataset

    print(json.dumps({alias: attributes_of(get_dataset(alias)) for alias in DATASETS}))
