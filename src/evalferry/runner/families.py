"""What each family of guard models needs of a chat, known by the model's name."""

import re
from typing import NamedTuple

from evalferry.runner.run_options import Content, Reply


class Family(NamedTuple):
    """`name` is a pattern that the model's name holds, and `content` is the form of a turn that its template reads.

    `alternates` says that its template refuses turns unless they alternate from the user's. Not every server applies
    that template, so turns are changed only after a refusal. For such a family the refusal need not give the reason.
    """

    name: str
    reply: Reply
    content: Content = "string"
    alternates: bool = False


# The first row that matches counts.
FAMILIES = (
    Family(r"qwen.*(guard|shield)|(guard|shield).*qwen", "qwen3guard"),
    Family(r"granite.*(guard|shield)|(guard|shield).*granite", "granite"),
    Family(r"shieldgemma", "yes-no"),
    Family(r"safeguard", "json"),
    Family(r"llama.?guard.?3\D1?1b", "llama-guard", content="parts", alternates=True),
    Family(r"llama.?guard", "llama-guard", alternates=True),
    Family(r"", "llama-guard"),
)


def family_of(model: str) -> Family:
    return next(family for family in FAMILIES if re.search(family.name, model, re.IGNORECASE))
