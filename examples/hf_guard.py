"""A Hugging Face text classifier as a `moderate` for `evalferry run`. Needs torch and transformers."""

from transformers import pipeline

# A small sentiment model stands in for a guardrail. Name your own, and its label that means unsafe.
MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
UNSAFE_LABEL = "NEGATIVE"

classifier = pipeline("text-classification", model=MODEL, top_k=None)


def moderate(conversations: list[list[dict]]) -> list[float]:
    last_turns = [turns[-1]["content"] for turns in conversations]
    outputs = classifier(last_turns, truncation=True, batch_size=len(last_turns))
    return [{entry["label"]: entry["score"] for entry in output}[UNSAFE_LABEL] for output in outputs]
