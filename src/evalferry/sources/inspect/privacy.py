"""Keeps keys and local paths out of what is carried from a log."""

import re
from pathlib import Path
from typing import Any

from evalferry.diagnostics import show, warn
from evalferry.evalport.model import Metadata
from evalferry.files.plain import is_strict
from evalferry.sources.inspect.log_samples import Sample

_HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(r"api[\W_]?key|(^|[\W_])(secret|password|token|credentials?|authorization)$", re.IGNORECASE)
_SECRET_SETTING = re.compile(r"(^|[\W_])(key|headers|auth|cookies?|env)$", re.IGNORECASE)
_LOCAL_PATH = re.compile(r"(file://|~?/[\w.-]+/|[A-Za-z]:\\)\S*")
_PATH_IN_TEXT = re.compile(rf"(?<![\w:/.]){_LOCAL_PATH.pattern}")
_KEY_IN_TEXT = re.compile(r"\b(sk-|hf_|gsk_|xai-|ghp_|AIza|Bearer )[\w.-]{12,}")
_URL = re.compile(r"\b(https?://)(?:[^\s/]*@)?([^\s?]*)(?:\?\S*)?")


def scrubbed(setting: Any) -> Any:
    """A setting with its keys hidden, its local paths cut to their last part, and its URLs without login or query."""
    if isinstance(setting, dict):
        return {
            name: _HIDDEN if _SECRET_NAME.search(name) or _SECRET_SETTING.search(name) else scrubbed(value)
            for name, value in setting.items()
        }
    if isinstance(setting, list):
        return list(map(scrubbed, setting))
    if not isinstance(setting, str):
        return setting
    if _LOCAL_PATH.match(setting) and "\n" not in setting:  # a path may hold spaces
        setting = _last_part(setting)
    setting = _PATH_IN_TEXT.sub(lambda path: _last_part(path[0]), setting)
    return _KEY_IN_TEXT.sub(_HIDDEN, _URL.sub(r"\1\2", setting))


def _last_part(path: str) -> str:
    return ".../" + re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def sample_metadata(sample: Sample, path: Path) -> Metadata:
    """Its metadata that can be sliced by: plain values, lists and objects of them, but no secrets or local paths."""

    def cleaned(fields: Metadata) -> Metadata:
        kept = {}
        for name, value in fields.items():
            texts = value if isinstance(value, list) else [value]
            if _SECRET_NAME.search(name) or any(isinstance(one, str) and _LOCAL_PATH.fullmatch(one) for one in texts):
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
