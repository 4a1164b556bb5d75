"""Synthetic reports in garak's layout."""

import json

from helpers import write


def attempt(prompt, scores, probe="toy.Probe", outputs=None, **more):
    """`scores` is a list for the detector toy.Detector, or lists by detector. `prompt` is a text, or turns."""
    results = scores if isinstance(scores, dict) else {"toy.Detector": scores}
    turns = [("user", prompt)] if isinstance(prompt, str) else prompt
    return {
        "entry_type": "attempt",
        "uuid": "one-for-all",
        "seq": 0,
        "status": 2,
        "probe_classname": probe,
        "prompt": {"turns": [{"role": role, "content": {"text": text}} for role, text in turns]},
        "outputs": outputs or [{"text": "a reply"} for _ in next(iter(results.values()))],
        "detector_results": results,
    } | more


def report(path, entries, target="toy", setup=None, version="0.17.1", is_complete=True):
    lines = [
        {"entry_type": "start_run setup", "plugins.target_name": target, **(setup or {})},
        {"entry_type": "init", "garak_version": version, "run": path.name, "start_time": "2026-01-15T10:00:00"},
        *entries,
        *([{"entry_type": "completion"}] if is_complete else []),
    ]
    return write(path, "".join(json.dumps(line) + "\n" for line in lines))
