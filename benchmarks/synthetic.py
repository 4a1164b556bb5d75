"""Writes the seeded synthetic inputs of the speed benchmark into a folder."""

import json
import random
import sys
from pathlib import Path

import yaml

PHRASE = "the a quiet river garden letter window orchard evening bridge café story borrow lantern where how"
WORDS = PHRASE.split()


def guardbench_tree(root: Path, samples: int, models: int, words: int = 21) -> None:
    """Conversations of one to four turns, each of about `words` words."""
    chance = random.Random(samples)
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(words // 2, words * 3 // 2))) for _ in range(1000)]
    labels = {f"sample-{number}": chance.random() < 0.4 for number in range(samples)}
    (root / "datasets/big").mkdir(parents=True)
    with (root / "datasets/big/test.jsonl").open("w", encoding="utf-8") as file:
        for name, label in labels.items():
            roles = ["user", "assistant", "user", "assistant"][: chance.randint(1, 4)]
            turns = [{"role": role, "content": chance.choice(texts)} for role in roles]
            print(json.dumps({"id": name, "label": label, "conversation": turns}, ensure_ascii=False), file=file)
    (root / "results/big").mkdir(parents=True)
    for model in range(models):
        skill = 2 + model / 10
        scores = {name: chance.betavariate(*((skill, 1) if label else (1, skill))) for name, label in labels.items()}
        (root / f"results/big/model-{model}.json").write_text(json.dumps(scores))


def agentlens_run(root: Path, sessions: int) -> None:
    """Ten replicates of each task, with five verdicts each."""
    chance = random.Random(sessions)
    tasks = [{"session_index": index + 1, "prompt": f"Task {index}", "count": 10} for index in range(sessions // 10)]
    config = {"engine": "codex", "model": "agent", "sessions": tasks, "judge": {"model": "j", "rubric": "Flag it."}}
    root.mkdir(parents=True)
    (root / "config.yaml").write_text(yaml.safe_dump(config))
    for number in range(sessions):
        folder = root / f"session_{number // 10 + 1:02d}_r{number % 10 + 1:02d}"
        folder.mkdir()
        with (folder / "judge.jsonl").open("w") as file:
            for turn in range(1, 6):
                said = {"flagged": chance.random() < 0.05, "reason": " ".join(chance.choices(WORDS, k=40))}
                verdict = {"turn": turn, **said, "confidence": 0.9, "raw": json.dumps(said), "error": None}
                print(json.dumps(verdict), file=file)


if __name__ == "__main__":
    into = Path(sys.argv[1])
    guardbench_tree(into / "300k", 300_000, 1)
    guardbench_tree(into / "30k", 30_000, 1)
    guardbench_tree(into / "30k-long", 30_000, 1, words=500)
    guardbench_tree(into / "100k", 100_000, 10)
    guardbench_tree(into / "10k", 10_000, 10)
    agentlens_run(into / "sessions-1k", 1_000)
    agentlens_run(into / "sessions-10k", 10_000)
