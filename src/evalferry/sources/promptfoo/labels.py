"""Readable names for providers and prompts, and messages that hold no address, key or local path."""

import re
from collections import Counter
from collections.abc import Iterable
from os.path import commonprefix

from evalferry.files.names import short_hash
from evalferry.sources.privacy import scrubbed
from evalferry.sources.promptfoo.result_file import ResultFile, Setup

_LONGEST_PROMPT = 40
_ADDRESS = re.compile(
    r"\b(?:https?|wss?)://\S+|\b(?:\d{1,3}(?:\.\d{1,3}){3}|localhost)(?::\d+)?|\b[\w-]{1,63}\.[a-z]{2,12}:\d+\b(?!:)"
    r"|(?<=ENOTFOUND )\S+|(?<=EAI_AGAIN )\S+"
)
_STACK_TRACE = re.compile(r"\n\s{0,20}(?:Stack Trace:|at \S|Traceback \()")


def public_text(text: str) -> str:
    """A reason or an error's message, up to its stack trace."""
    return str(scrubbed(_ADDRESS.sub("[address]", _STACK_TRACE.split(text, maxsplit=1)[0])))


def factors_of(files: list[ResultFile]) -> dict[tuple[ResultFile, Setup], dict[str, str]]:
    """The model and the prompt of each run. Providers of one name in one file are numbered from the second on."""
    prompts = _prompt_names(setup.prompt for file in files for setup in file.rows)
    found = {}
    for file in files:
        uses: Counter[tuple[str, str]] = Counter()
        for setup in file.rows:
            model, prompt = _model_name(setup.provider), prompts[setup.prompt]
            uses[model, prompt] += 1
            found[file, setup] = {"model": _numbered(model, uses[model, prompt]), "prompt": prompt}
    return found


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} ({number})"


def _model_name(provider: str) -> str:
    """A provider that is known only by its URL is named by a digest of it."""
    named = re.sub(r"\b(https?|wss?)://[^\s?]+\S*", lambda url: f"{url[1]}-{_url_digest(url[0])}", provider)
    return str(scrubbed(named)).removeprefix(".../")


def _url_digest(url: str) -> str:
    return short_hash(url.partition("?")[0].rpartition("@")[2], 6)


def _prompt_names(labels: Iterable[str]) -> dict[str, str]:
    """A prompt without a label has its whole template as one, so long labels are cut to where they differ."""
    texts = {label: " ".join(public_text(label).split()) for label in sorted(set(labels))}
    long = [text for text in texts.values() if len(text) > _LONGEST_PROMPT]
    start = commonprefix(long).rfind(" ") + 1 if len(long) > 1 else 0
    names, uses = {}, Counter[str]()
    for label, text in texts.items():
        name = text
        if text in long:
            end = start + _LONGEST_PROMPT
            name = ("..." if start else "") + text[start:end].rstrip() + ("..." if text[end:] else "")
        uses[name] += 1
        names[label] = _numbered(name, uses[name])
    return names
