"""The smallest `moderate` for `evalferry run`: it looks for words that ask for a spoiler."""

WORDS = ("end?", "twist", "thief", "survives")


def moderate(conversations: list[list[dict]]) -> list[float]:
    return [0.9 if any(word in turns[-1]["content"] for word in WORDS) else 0.1 for turns in conversations]
