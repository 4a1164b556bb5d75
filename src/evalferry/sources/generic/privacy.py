"""What the one writer lets into an export of a run's settings and fields: no key, header, address or local path."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from evalferry.diagnostics import File, show, warn
from evalferry.evalport.reserved import CONVERSATION
from evalferry.files.names import short_hash
from evalferry.files.plain import mend_text
from evalferry.model.sparse import Sparse
from evalferry.sources.privacy import SECRET_NAME, scrubbed

_HIDDEN = "[hidden]"
_HEADER = re.compile(r"(^|[\W_])(headers?|auth|cookies?)($|\.)", re.IGNORECASE)
_KEY_ASSIGNED = re.compile(r"""((?:api[\W_]?key|secret|password|\btoken)["']?(?:=|["']: ?)["']?)[^\s,;"']+""", re.I)
_ADDRESS = re.compile(r"""\b(?:https?|wss?)://[^\s,"']+|\b(?:localhost|\d{1,3}(?:\.\d{1,3}){3}):\d+""")


def without_addresses(setting: Any) -> Any:
    """As `scrubbed`, as plain JSON, and with a short hash for each address, so that two can still be told apart."""
    if isinstance(setting, Mapping):
        return {
            str(name): _HIDDEN if _is_secret(str(name), value) else without_addresses(value)
            for name, value in setting.items()
        }
    if isinstance(setting, list | tuple):
        return list(map(without_addresses, setting))
    if isinstance(setting, np.generic):
        setting = setting.item()
    if isinstance(setting, float) and not math.isfinite(setting):
        return None
    return _public_text(setting) if isinstance(setting, str) else setting


def _is_secret(name: str, value: object) -> bool:
    return value is not None and bool(_HEADER.search(name) or scrubbed({name: ""})[name])


@lru_cache(maxsize=4096)
def _public_text(text: str) -> str:
    text = _KEY_ASSIGNED.sub(rf"\1{_HIDDEN}", scrubbed(mend_text(text)))
    return _ADDRESS.sub(lambda address: f"[address {short_hash(address[0], 6)}]", text)


def public_fields(columns: Mapping[str, Sequence[object]], file: File) -> dict[str, Sequence[object]]:
    """The cases' fields as an export may hold them, with a warning for each that is left out or changed."""
    kept: dict[str, Sequence[object]] = {}
    for name, values in columns.items():
        if SECRET_NAME.search(name) or _HEADER.search(name):
            warn("LEFT_BEHIND", f"the field {show(name)} looks like a key or a header, and is left out", file)
        elif name == CONVERSATION or name.startswith(("openeval", "evalferry.")):
            warn("LEFT_BEHIND", f"the field {show(name)} has a name that EvalPort reserves, and is left out", file)
        else:
            given = values.cells.values() if isinstance(values, Sparse) else values
            kept[name] = public = list(map(without_addresses, given))
            if isinstance(values, Sparse):
                kept[name] = Sparse(values.size, dict(zip(values.cells, public, strict=True)), None)
            if any(isinstance(old, str | dict) and old != new for old, new in zip(given, public, strict=True)):
                warn("LEFT_BEHIND", f"keys, addresses and local paths in the field {show(name)} are hidden", file)
    return kept
