"""Keeps keys and local paths out of the settings that are carried from a tool's files."""

import re
from typing import Any

_HIDDEN = "[hidden]"
SECRET_NAME = re.compile(r"api[\W_]?key|(^|[\W_])(secret|password|token|credentials?|authorization)$", re.IGNORECASE)
_SECRET_SETTING = re.compile(r"(^|[\W_])(key|headers|auth|cookies?|env)$", re.IGNORECASE)
LOCAL_PATH = re.compile(r"(file://|~?/[\w.-]+/|[A-Za-z]:\\)\S*")
_PATH_IN_TEXT = re.compile(rf"(?<![\w:/.]){LOCAL_PATH.pattern}")
_KEY_IN_TEXT = re.compile(r"\b(sk-|hf_|gsk_|xai-|ghp_|AIza|Bearer )[\w.-]{12,}")
_URL = re.compile(r"\b(https?://)(?:[^\s/]*@)?([^\s?]*)(?:\?\S*)?")


def scrubbed(setting: Any) -> Any:
    """A setting with its keys hidden, its local paths cut to their last part, and its URLs without login or query."""
    if isinstance(setting, dict):
        return {
            name: _HIDDEN if SECRET_NAME.search(name) or _SECRET_SETTING.search(name) else scrubbed(value)
            for name, value in setting.items()
        }
    if isinstance(setting, list):
        return list(map(scrubbed, setting))
    if not isinstance(setting, str):
        return setting
    if LOCAL_PATH.match(setting) and "\n" not in setting:  # a path may hold spaces
        setting = _last_part(setting)
    setting = _PATH_IN_TEXT.sub(lambda path: _last_part(path[0]), setting)
    return _KEY_IN_TEXT.sub(_HIDDEN, _URL.sub(r"\1\2", setting))


def _last_part(path: str) -> str:
    return ".../" + re.split(r"[/\\]", path.rstrip("/\\"))[-1]
