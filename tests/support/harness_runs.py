"""A synthetic run of one task, as lm-evaluation-harness saves it."""

import hashlib
import json
import math
from typing import NamedTuple

from helpers import write

STAMP = "2026-01-15T10-00-00.000001"


class Document(NamedTuple):
    """`value` is None where the metric is NaN."""

    id: int
    text: str
    value: float | None
    fields: dict


def harness_run(folder, model, metric, documents):
    def line(document, value):
        doc = {"text": document.text, **document.fields}
        return {
            "doc_id": document.id,
            "doc": doc,
            "target": "yes",
            "arguments": {"gen_args_0": {"arg_0": document.text, "arg_1": {"until": ["."]}}},
            "resps": [["yes"]],
            "filtered_resps": ["yes"],
            "filter": "none",
            "doc_hash": hashlib.sha256(json.dumps(doc).encode()).hexdigest(),
            metric: value,
        }

    values = [math.nan if one.value is None else one.value for one in documents]
    results = {
        "results": {"study": {"alias": "study", f"{metric},none": sum(values) / len(values)}},
        "configs": {"study": {"metric_list": [{"metric": metric, "aggregation": "mean", "higher_is_better": True}]}},
        "n-samples": {"study": {"original": len(values), "effective": len(values)}},
        "date": 1768471200.0,
        "model_name": model,
    }
    write(folder / f"results_{STAMP}.json", json.dumps(results))
    write(folder / f"samples_study_{STAMP}.jsonl", "\n".join(map(json.dumps, map(line, documents, values))))
