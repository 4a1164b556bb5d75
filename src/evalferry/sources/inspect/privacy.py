"""Keeps keys and local paths out of what is carried from a log."""

from pathlib import Path

from evalferry.diagnostics import show, warn
from evalferry.evalport.model import Metadata
from evalferry.files.plain import is_strict
from evalferry.sources.inspect.log_samples import Sample
from evalferry.sources.privacy import LOCAL_PATH, SECRET_NAME


def sample_metadata(sample: Sample, path: Path) -> Metadata:
    """Its metadata that can be sliced by: plain values, lists and objects of them, but no secrets or local paths."""

    def cleaned(fields: Metadata) -> Metadata:
        kept = {}
        for name, value in fields.items():
            texts = value if isinstance(value, list) else [value]
            if SECRET_NAME.search(name) or any(isinstance(one, str) and LOCAL_PATH.fullmatch(one) for one in texts):
                warn(
                    "LEFT_BEHIND",
                    f"the samples' metadata {show(name)} looks like a key or a local path, and is left out",
                    path,
                )
            elif isinstance(value, dict):
                kept[name] = cleaned(value)
            elif (
                not name.startswith(("openeval", "evalferry."))
                and is_strict(value)
                and not any(isinstance(one, dict) for one in texts)
            ):
                kept[name] = value
        return kept

    return cleaned(sample.metadata or {})
