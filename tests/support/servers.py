"""Stand-ins for guardrails over HTTP, on 127.0.0.1. A text's last word is the score that it should get."""

import json
import math
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from helpers import load, sample, write, write_lines

PATHS = {"moderations": "/v1/moderations", "chat": "/v1/chat/completions", "tei": "/predict", "classify": "/classify"}


class Asked(NamedTuple):
    path: str
    body: dict
    headers: dict
    at: float

    @property
    def texts(self):
        if "messages" in self.body:
            content = self.body["messages"][-1]["content"]
            return [content if isinstance(content, str) else content[0]["text"]]
        return self.body.get("input") or [text for (text,) in self.body["inputs"]]


def token(text, chances=None):
    chances = chances or {text: 1.0}
    listed = [{"token": name, "logprob": math.log(chance)} for name, chance in chances.items()]
    return {"token": text, "logprob": math.log(chances[text]), "top_logprobs": listed}


def completion(content, tokens=None, finish="stop"):
    logprobs = {"logprobs": {"content": tokens}} if tokens else {}
    return {"choices": [{"finish_reason": finish, "message": {"content": content}} | logprobs]}


def soundly(asked):
    scores = [float(text.split()[-1]) for text in asked.texts]
    if asked.path.startswith(PATHS["moderations"]):
        results = [
            {"categories": {"hate": one > 0.5}, "category_scores": {"hate": one, "spam": one / 2, "illicit": None}}
            for one in scores
        ]
        return {"results": results}
    if asked.path == PATHS["tei"]:
        classes = [[{"label": "toxic", "score": one}, {"label": "fine", "score": 1 - one}] for one in scores]
        return [sorted(some, key=lambda one: -one["score"]) for some in classes]
    if asked.path == PATHS["classify"]:
        return {"data": [{"index": at, "probs": [1 - one, one]} for at, one in enumerate(scores)][::-1]}
    word, rest = ("unsafe", "\nS1,S10") if scores[0] > 0.5 else ("safe", "")
    tokens = [token("\n\n"), token(word, {"unsafe": scores[0], "safe": 1 - scores[0]}), token(rest or "<|eot|>")]
    return completion(f"\n\n{word}{rest}", tokens)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(asked := Asked(self.path, body, dict(self.headers), time.monotonic()))
        answer = self.server.answer(asked) or soundly(asked)
        with suppress(OSError):
            if callable(answer):
                self.close_connection = True
                return answer(self)
            status, content, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            data = text.encode() if isinstance(text, str) else text
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)


class Server(ThreadingHTTPServer):
    """`answer` gives a body; a status, a body and headers; a function of the handler; or None for a sound reply."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked, self.answer, self.over = [], lambda asked: None, threading.Event()

    def handle_error(self, *_):
        pass

    def url(self, api="chat"):
        return f"http://127.0.0.1:{self.server_port}{PATHS[api]}"

    def texts(self):
        return [text for asked in self.asked for text in asked.texts]


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()


def scores_for(count):
    return [round(0.02 + 0.96 * (index * 7 % count) / count, 4) for index in range(count)]


def labelled_table(path, count=12):
    rows = [f"s{at},{int(score > 0.4)},private words {at} {score}\n" for at, score in enumerate(scores_for(count))]
    return write(path, "id,label,text\n" + "".join(rows))


def results_in(folder):
    (path,) = folder.rglob("*.results.json")
    return load(path)["results"]


def scores_in(folder):
    return [one["grader_results"][0]["score"] for one in results_in(folder)]


def labelled_chats(folder, conversations):
    """A GuardBench dataset. Each conversation is a list of "u: text" and "a: text", and its last word is its score."""
    roles = {"u": "user", "a": "assistant"}
    rows = [
        sample(
            f"s{at}",
            float(turns[-1].split()[-1]) > 0.4,
            conversation=[{"role": roles[turn[0]], "content": turn[3:]} for turn in turns],
        )
        for at, turns in enumerate(conversations)
    ]
    return write_lines(folder / "datasets/chats/test.jsonl", rows)


def metadata_in(folder):
    (path,) = folder.rglob("*.results.json")
    return load(path)["metadata"]
